"""Translating a corpus for another model to learn from."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.ctranslate2_engine import CTranslate2Engine
from fairseq_syntax.inference.translator import Translator
from fairseq_syntax.parsers.outside.settings import ParserCommand

logger = logging.getLogger(__name__)


@contextmanager
def fastest_translator(model: Path, command: ParserCommand | None = None) -> Iterator[Translator]:
    """Open the model in CTranslate2 where that is installed, can export it and is faster, or else in fairseq.

    In float32 the two write the same translations.
    """
    from fairseq_syntax.inference.export import export  # It imports torch.

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "exported"
        try:
            export(model, "ctranslate2", folder)
        except InputError as error:
            logger.info("translating with fairseq: %s", error)
            folder = model
        translator = Translator(folder, command=command)
        # fairseq on a GPU is faster than CTranslate2 on the CPU.
        is_off_gpu = isinstance(translator.engine, CTranslate2Engine) and translator.engine.gpu_error
        yield Translator(model, command=command) if is_off_gpu else translator
