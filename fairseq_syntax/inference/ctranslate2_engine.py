"""CTranslate2's beam search. Nothing here imports torch."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

import loky

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import CTRANSLATE2_FOLDER, reading_parts
from fairseq_syntax.trees.layers import Sentence

logger = logging.getLogger(__name__)

_BATCH_TOKENS = 2500  # Over all beams.


def import_ctranslate2() -> ModuleType:
    try:
        import ctranslate2
    except ModuleNotFoundError:
        raise InputError("this needs CTranslate2: pip install ctranslate2") from None
    return ctranslate2


class CTranslate2Engine:
    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.library = import_ctranslate2()
        self.path = folder / CTRANSLATE2_FOLDER
        kind, _, index = (device or ("cuda" if self.library.get_cuda_device_count() else "cpu")).partition(
            ":"
        )
        if kind != "cpu":
            try:
                self._load(kind, int(index or 0), workers=1)
                # CTranslate2 looks for its CUDA libraries only at the first translation.
                self.translator.translate_batch([["<unk>"]], max_decoding_length=1)
                return
            except (RuntimeError, ValueError) as error:
                logger.warning("translating on the CPU, as CTranslate2 cannot use the GPU: %s", error)
        with reading_parts(folder):
            try:
                # Whole batches side by side use a CPU better than threads within one.
                self._load("cpu", 0, workers=loky.cpu_count())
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
        self,
        sources: Sequence[list[str]],
        max_length: int,
        beam: int,
        lenpen: float,
        trees: Sequence[Sentence] = (),
    ) -> Iterator[list[str]]:
        """The work starts at once, and the iterator waits for it."""
        pending = self.translator.translate_batch(
            sources,
            asynchronous=True,
            max_batch_size=max(1, _BATCH_TOKENS // beam),
            batch_type="tokens",
            beam_size=beam,
            length_penalty=lenpen,
            max_input_length=0,
            max_decoding_length=max_length,
        )
        return (result.result().hypotheses[0] for result in pending)
