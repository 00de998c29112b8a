"""CTranslate2's beam search. Nothing here imports torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import loky

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import CTRANSLATE2_FOLDER, part_of
from fairseq_syntax.trees.layers import Sentence

_BATCH_TOKENS = 2500  # Over all beams.


def import_ctranslate2() -> Any:
    try:
        import ctranslate2
    except ModuleNotFoundError:
        raise InputError("this needs CTranslate2: pip install ctranslate2") from None
    return ctranslate2


class CTranslate2Engine:
    def __init__(self, folder: Path, device: str | None = None) -> None:
        library, path = import_ctranslate2(), part_of(folder, CTRANSLATE2_FOLDER)
        kind, _, index = (device or ("cuda" if library.get_cuda_device_count() else "cpu")).partition(":")
        # Whole batches side by side use a CPU better than threads within one.
        workers = loky.cpu_count() if kind == "cpu" else 1
        try:
            self.translator = library.Translator(
                str(path),
                kind,
                device_index=int(index or 0),
                inter_threads=workers,
                intra_threads=1,
                max_queued_batches=-1,
            )
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{path} cannot be loaded: {error}") from None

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
