"""CTranslate2's beam search. Nothing here imports torch."""

import logging
import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from types import ModuleType

import loky

from fairseq_syntax.errors import InputError, how_to_install
from fairseq_syntax.inference.engine import GPU_BATCH_TOKENS, Hypothesis, Resources, Search, Subwords
from fairseq_syntax.inference.folder import CTRANSLATE2_FOLDER, Tags, reading_parts
from fairseq_syntax.trees.layers import Sentence

logger = logging.getLogger(__name__)

_BATCH_TOKENS = 2500  # On a CPU, over all beams.
# A small model's weights are quick to read for each batch, and a small batch stays in a CPU's cache.
_SMALL_BATCH_TOKENS = 700
_SMALL_MODEL_BYTES = 20_000_000
PAD = "<blank>"


def import_ctranslate2() -> ModuleType:
    try:
        import ctranslate2
    except ModuleNotFoundError:
        raise InputError(f"this needs CTranslate2: {how_to_install('ctranslate2')}") from None
    return ctranslate2


class CTranslate2Engine:
    def __init__(
        self, folder: Path, resources: Resources, shortlist: bool = False, tags: Tags | None = None
    ) -> None:
        self.library = import_ctranslate2()
        self.path = folder / CTRANSLATE2_FOLDER
        self.batch_size = resources.batch_size
        self.batch_tokens = GPU_BATCH_TOKENS
        self.shortlist = shortlist
        self.tags = tags or Tags()
        self.banned = [[PAD]] if tags else None  # Marian has not learnt to avoid it.
        self.gpu_error: str | None = None
        device = resources.device or ("cuda" if self.library.get_cuda_device_count() else "cpu")
        kind, _, index = device.partition(":")
        if kind != "cpu":
            try:
                self._load(kind, int(index or 0), workers=1)
                # CTranslate2 looks for its CUDA libraries only at the first translation.
                self.translator.translate_batch([["<unk>"]], max_decoding_length=1)
                return
            except (RuntimeError, ValueError) as error:
                self.gpu_error = str(error)
                logger.warning("translating on the CPU, as CTranslate2 cannot use the GPU: %s", error)
        is_small = (self.path / "model.bin").stat().st_size < _SMALL_MODEL_BYTES
        self.batch_tokens = _SMALL_BATCH_TOKENS if is_small else _BATCH_TOKENS
        with reading_parts(folder):
            try:
                # Whole batches side by side use a CPU better than threads within one.
                self._load("cpu", 0, workers=resources.threads or loky.cpu_count())
            except (RuntimeError, ValueError) as error:
                raise InputError(f"{CTRANSLATE2_FOLDER} cannot be loaded: {error}") from None

    def _load(self, kind: str, index: int, workers: int) -> None:
        self.translator = self.library.Translator(
            str(self.path),
            kind,
            device_index=index,
            inter_threads=workers,
            intra_threads=1,
            max_queued_batches=-1,
        )

    def search(
        self, sources: Sequence[Subwords], search: Search, trees: Sequence[Sentence]
    ) -> Iterator[list[Hypothesis]]:
        """All batches are handed over at once, so that the workers stay busy while the iterator waits."""
        prefix = self.tags.before_target
        pending = []
        for limit, rows in groupby(range(len(sources)), key=search.max_lengths.__getitem__):
            tagged = [self._tagged(sources[row]) for row in rows]
            pending += self.translator.translate_batch(
                tagged,
                target_prefix=[prefix] * len(tagged) if prefix else None,
                suppress_sequences=self.banned,
                beam_size=search.beam,
                num_hypotheses=search.nbest,
                length_penalty=search.lenpen,
                min_decoding_length=search.min_length + len(prefix),
                max_decoding_length=limit + len(prefix),
                no_repeat_ngram_size=search.no_repeat,
                return_scores=True,
                use_vmap=self.shortlist,
                **self._batching(search.beam),
            )
        return (
            [
                self._hypothesis(subwords, score, search.lenpen)
                for subwords, score in zip(done.hypotheses, done.scores, strict=True)
            ]
            for done in (result.result() for result in pending)
        )

    def _tagged(self, source: Subwords) -> Subwords:
        return [*self.tags.before_source, *source, *self.tags.after_source]

    def _hypothesis(self, subwords: Subwords, score: float, lenpen: float) -> Hypothesis:
        """A forced tag adds nothing to the log probability, but CTranslate2 counts it in the length."""
        own = subwords[len(self.tags.before_target) :]
        return Hypothesis(own, score * ((len(subwords) + 1) / (len(own) + 1)) ** lenpen / math.log(2))

    def log_probs(
        self, sources: Sequence[Subwords], targets: Sequence[Subwords], trees: Sequence[Sentence]
    ) -> Iterator[list[float]]:
        prefix = self.tags.before_target
        pending = self.translator.score_batch(
            list(map(self._tagged, sources)),
            [[*prefix, *target] for target in targets],
            **self._batching(beam=2),
        )
        return (result.result().log_probs[len(prefix) :] for result in pending)

    def _batching(self, beam: int) -> dict[str, object]:
        size, unit = (
            (self.batch_size, "examples")
            if self.batch_size
            else (max(1, self.batch_tokens // beam), "tokens")
        )
        return {"asynchronous": True, "max_batch_size": size, "batch_type": unit, "max_input_length": 0}
