"""The Python API: what `translate` and `parse` do, on lists."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from fairseq_syntax.bitext.pairs import BitextFiles, read_pairs
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.documents import DocumentTranslator
from fairseq_syntax.inference.engine import Resources
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.translator import WINDOW, Options, Translation, Translator
from fairseq_syntax.parsers.outside.parser import Segmented
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.text.glossary import read_glossary
from fairseq_syntax.text.lines import zip_counted
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.trees.confidence import Confidence
from fairseq_syntax.trees.constituency import PhraseTree
from fairseq_syntax.trees.tree import Tree

if TYPE_CHECKING:
    from fairseq_syntax.inference.export import Format, Quantization
    from fairseq_syntax.inference.parser import Parser
    from fairseq_syntax.inference.phrase_parser import PhraseParser


StrPath = str | os.PathLike[str]


class TranslatedLine(str):
    """A translation, with the `warnings` about it."""

    warnings: tuple[str, ...] = ()


class Model:
    """A model folder, or an ensemble of several. Weights load at the first call. Threads take turns."""

    def __init__(
        self, folders: Sequence[StrPath], resources: Resources, parser_command: str | None = None
    ) -> None:
        if not folders:
            raise InputError("name a model folder")
        self.folders = [Path(folder).absolute() for folder in folders]
        self.folder = self.folders[0]
        self.resources = resources
        self.command = ParserCommand(parser_command) if parser_command else None
        self.settings = ModelSettings.load(self.folder)
        self._parsers: dict[tuple[str | None, Confidence | None], Parser | PhraseParser] = {}
        self._lock = threading.RLock()

    @cached_property
    def _translator(self) -> Translator:
        with _logging_untouched():
            return Translator(*self.folders, resources=self.resources, command=self.command)

    @cached_property
    def _documents(self) -> DocumentTranslator:
        return DocumentTranslator(self._translator)

    def translate(
        self,
        lines: Iterable[str],
        beam: int | None = None,
        lenpen: float | None = None,
        min_length: int = 1,
        max_length: int | None = None,
        keep_segments: bool = False,
        glossary: Mapping[str, str] | StrPath | None = None,
        model_only: bool = False,
    ) -> list[TranslatedLine]:
        """One translation for each raw line. A `glossary`, or its file, sets the translations of terms."""
        found = self.nbest(
            lines, 1, beam, lenpen, min_length, max_length, keep_segments, glossary, model_only
        )
        translations = []
        for (best,) in found:
            translations.append(TranslatedLine(best.text))
            translations[-1].warnings = best.warnings
        return translations

    def nbest(
        self,
        lines: Iterable[str],
        count: int,
        beam: int | None = None,
        lenpen: float | None = None,
        min_length: int = 1,
        max_length: int | None = None,
        keep_segments: bool = False,
        glossary: Mapping[str, str] | StrPath | None = None,
        model_only: bool = False,
    ) -> list[list[Translation]]:
        """Up to `count` translations of each line, the best first, with `text`, `score` and `warnings`."""
        _refuse_string(lines)
        options = Options(beam, lenpen, count, min_length, max_length, keep_segments, model_only)
        with self._lock:
            if isinstance(glossary, str | os.PathLike):
                terms = read_glossary(Path(glossary), self._documents.langs)
            else:
                terms = list((glossary or {}).items())
            return list(self._documents.translate(chunked(lines, WINDOW), options, terms))

    def score(self, lines: Iterable[str], translations: Iterable[str]) -> list[float]:
        """The mean log2 probability of each translation's subwords, as in `fairseq-generate`."""
        _refuse_string(lines)
        _refuse_string(translations)
        pairs = zip_counted(lines, translations, "lines", "translations")
        with self._lock:
            return list(self._documents.score(chunked(pairs, WINDOW)))

    @overload
    def export(self, to: Literal["transformers"], out: StrPath) -> None: ...

    @overload
    def export(
        self,
        to: "Format",
        out: StrPath,
        quantization: "Quantization" = ...,
        shortlist: Sequence[StrPath] = ...,
    ) -> "Model": ...

    def export(
        self,
        to: 'Format | Literal["transformers"]',
        out: StrPath,
        quantization: "Quantization" = "float32",
        shortlist: Sequence[StrPath] = (),
    ) -> "Model | None":
        """Write a folder for plain fairseq or for CTranslate2, and open it; or one for transformers.

        `shortlist` names segmented source and target text, and one or two files of their links.
        """
        with _logging_untouched():
            from fairseq_syntax.inference.export import export

        if shortlist and len(shortlist) not in (3, 4):
            raise InputError("a shortlist takes the source, the target, and one or two files of links")
        pairs = read_pairs(BitextFiles(*map(Path, shortlist))) if shortlist else None
        export(self._only_folder(), to, Path(out), quantization, pairs)
        if to == "transformers":
            return None
        return Model([out], self.resources, self.command.line if self.command else None)

    def _only_folder(self) -> Path:
        if len(self.folders) > 1:
            raise InputError("an ensemble only translates and scores: load one of its folders")
        return self.folder

    def parse(
        self,
        sentences: Iterable[str | Sequence[str]],
        scheme: str | None = None,
        projective: bool = False,
        confidence: Confidence | None = None,
    ) -> list[Tree | PhraseTree]:
        """One tree for each sentence: a raw string, or a list of words."""
        _refuse_string(sentences)
        sentences = list(sentences)
        with self._lock:
            words = self._words(sentences)
            if outside := self.settings.outside_parser(self.command):
                normalize = self.settings.source.normalize
                written = (normalize(one) if isinstance(one, str) else "" for one in sentences)
                return list(outside.parse_words(map(Segmented, count(1), words, written)))
            return list(self._parser(scheme, confidence).parse(enumerate(words, 1), projective))

    def log_probs(self, sentences: Iterable[str | Sequence[str]], samples: int = 100) -> list[float]:
        """The log2 probability of each sentence by a constituency parser's reranker, over all its trees."""
        with _logging_untouched():
            from fairseq_syntax.inference.phrase_parser import PhraseParser
            from fairseq_syntax.parsers.phrase.transitions.head import NO_PROBABILITY

        if self.settings.translation or not isinstance(parser := self._parser(None, None), PhraseParser):
            raise InputError(NO_PROBABILITY)
        _refuse_string(sentences)
        with self._lock:
            return list(parser.log_probs(self._words(list(sentences)), samples))

    def _parser(self, scheme: str | None, confidence: Confidence | None) -> "Parser | PhraseParser":
        with _logging_untouched():
            from fairseq_syntax.inference.phrase_parser import open_parser

        if (key := (scheme, confidence)) not in self._parsers:
            self._parsers[key] = open_parser(self._only_folder(), scheme, self.resources.device, confidence)
        return self._parsers[key]

    def _words(self, sentences: Sequence[str | Sequence[str]]) -> list[Sequence[str]]:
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
