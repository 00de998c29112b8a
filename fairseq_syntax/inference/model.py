"""The Python API: what `translate` and `parse` do, on lists."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.translator import Translator
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.trees.confidence import Confidence
from fairseq_syntax.trees.constituency import PhraseTree
from fairseq_syntax.trees.tree import Tree

if TYPE_CHECKING:
    from fairseq_syntax.inference.export import Format, Quantization
    from fairseq_syntax.inference.parser import Parser
    from fairseq_syntax.inference.phrase_parser import PhraseParser


class Model:
    """A model folder. Its weights load at the first call; `device` defaults to a GPU if there is one."""

    def __init__(
        self, folder: str | os.PathLike[str], device: str | None = None, parser_command: str | None = None
    ) -> None:
        self.folder = Path(folder).absolute()
        self.device = device
        self.command = ParserCommand(parser_command) if parser_command else None
        self.settings = ModelSettings.load(self.folder)
        self._parsers: dict[tuple[str | None, Confidence | None], Parser | PhraseParser] = {}

    @cached_property
    def _translator(self) -> Translator:
        with _logging_untouched():
            return Translator(self.folder, self.device, self.command)

    def translate(
        self, lines: Iterable[str], beam: int | None = None, lenpen: float | None = None
    ) -> list[str]:
        """One translation for each raw line."""
        _refuse_string(lines)
        return list(self._translator.translate(lines, beam, lenpen))

    def export(
        self, to: "Format", out: str | os.PathLike[str], quantization: "Quantization" = "float32"
    ) -> "Model":
        """Write a folder for plain fairseq or for CTranslate2, and open it."""
        with _logging_untouched():
            from fairseq_syntax.inference.export import export

        export(self.folder, to, Path(out), quantization)
        return Model(out, self.device, self.command.line if self.command else None)

    def parse(
        self,
        sentences: Iterable[str | Sequence[str]],
        scheme: str | None = None,
        projective: bool = False,
        confidence: Confidence | None = None,
    ) -> list[Tree | PhraseTree]:
        """One tree for each sentence: a raw string, or a list of words."""
        with _logging_untouched():
            from fairseq_syntax.inference.phrase_parser import open_parser

        _refuse_string(sentences)
        words = self._words(list(sentences))
        if outside := self.settings.outside_parser(self.command):
            return list(outside.parse_words(enumerate(words, 1)))
        if (key := (scheme, confidence)) not in self._parsers:
            self._parsers[key] = open_parser(self.folder, scheme, self.device, confidence)
        return list(self._parsers[key].parse(enumerate(words, 1), projective))

    def _words(self, sentences: list[str | Sequence[str]]) -> list[Sequence[str]]:
        source = self.settings.source
        raw = [(number, text) for number, text in enumerate(sentences, 1) if isinstance(text, str)]
        if raw and (outside := self.settings.outside_segmenter(self.command)):
            split = (tree.words for tree in outside.parse_text(raw, source.unsegmented(), source))
        else:
            split = (source.split(text) for _, text in raw)
        return [next(split) if isinstance(text, str) else text for text in sentences]


@contextmanager
def _logging_untouched() -> Iterator[None]:
    """Importing fairseq sets up the whole program's logging, unless that has a handler already."""
    handler = logging.NullHandler()
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)


def _refuse_string(sentences: object) -> None:
    if isinstance(sentences, str):
        raise TypeError("pass a list of sentences: a string would be read one character at a time")
