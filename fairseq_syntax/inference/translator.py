"""Raw lines to raw translations, around an engine that sees only subwords."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Protocol

from fairseq_syntax.bitext.reordering import ReorderingRules, reorder_tree
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.ctranslate2_engine import CTranslate2Engine
from fairseq_syntax.inference.folder import PARSER_FOLDER, REORDERING, ModelSettings, part_of
from fairseq_syntax.inference.integrity import verify
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.trees.layers import Sentence
from fairseq_syntax.trees.tree import ROOT, Tree

logger = logging.getLogger(__name__)

WINDOW = 10_000  # Lines that are read, sorted by length and batched together.
MAX_SOURCE_CHARS = 5_000
_LENGTH_STEP = 8


class Engine(Protocol):
    def search(
        self,
        sources: Sequence[list[str]],
        max_length: int,
        beam: int,
        lenpen: float,
        trees: Sequence[Sentence] = (),
    ) -> Iterable[list[str]]:
        """The best subwords, at most `max_length`, for each of `sources`, which are sorted by length."""


class Prepared(NamedTuple):
    """Lines as an engine takes them. They serve every model with the same text settings and parser."""

    words: list[list[str]]
    sources: list[list[str]]
    trees: list[Sentence]  # Empty, unless the model reads a parser's trees.
    too_long: list[int]  # The numbers of the lines that were cut, or that the model gets without their arcs.
    parsed: list[Tree]  # That parser's trees, in the source's own order.
    orders: list[list[int]]  # Empty, unless the model reorders: each new position's word.


def _load_engine(folder: Path, settings: ModelSettings, device: str | None) -> Engine:
    if settings.translation and settings.translation.engine == "ctranslate2":
        return CTranslate2Engine(folder, device)
    from fairseq_syntax.inference.fairseq_engine import FairseqEngine

    return FairseqEngine(folder, settings, device)


class Translator:
    def __init__(self, folder: Path, device: str | None = None, command: ParserCommand | None = None) -> None:
        settings = ModelSettings.load(folder)
        if settings.translation is None:
            raise InputError(f"{folder} holds a parser, which cannot translate")
        verify(folder, settings)
        self.settings = settings.translation
        self.source = settings.source
        self.outside = settings.outside_segmenter(command) or settings.outside_parser(command)
        self.source_subwords = settings.subwords(folder, "source")
        self.target_subwords = settings.subwords(folder, "target")
        self.engine = _load_engine(folder, settings, device)
        self.rules = ReorderingRules.load(folder / REORDERING) if self.settings.reorders else None
        if self.settings.carries_parser:
            from fairseq_syntax.inference.parser import Parser

            self.parser = Parser(part_of(folder, PARSER_FOLDER), device=device)

    def translate(
        self,
        lines: Iterable[str],
        beam: int | None = None,
        lenpen: float | None = None,
        window: int = WINDOW,
        too_long: list[int] | None = None,
    ) -> Iterator[str]:
        """One line for each of `lines`. `beam` and `lenpen` default to the folder's.

        The numbers of the lines that could not be translated whole are added to `too_long`.
        """
        for chunk in chunked(enumerate(lines, 1), window):
            prepared = self.prepare(chunk)
            if too_long is not None:
                too_long += prepared.too_long
            yield from self.translate_prepared(prepared, beam, lenpen)

    def prepare(self, lines: Sequence[tuple[int, str]]) -> Prepared:
        """`lines` come with their numbers."""
        words, parsed = self._analyze([(number, line[:MAX_SOURCE_CHARS]) for number, line in lines])
        trees = parsed
        orders = []
        if self.rules:
            orders = list(map(self.rules.order, parsed))
            trees = list(map(reorder_tree, parsed, orders))
            words = [tree.words for tree in trees]
        sources = []
        too_long = {tree.line for tree in trees if tree.words and ROOT not in tree.heads}
        for (number, line), sentence in zip(lines, words, strict=True):
            subwords = self.source_subwords.encode(sentence)
            sources.append(kept := subwords[: self.settings.max_source_positions - 1])
            if len(kept) < len(subwords) or line[MAX_SOURCE_CHARS:].strip():
                logger.warning("line %d is too long: cut to its first %d subwords", number, len(kept))
                too_long.add(number)
        sentences: list[Sentence] = [(tree, self.source_subwords.split(tree.words)) for tree in trees]
        return Prepared(words, sources, sentences, sorted(too_long), parsed, orders)

    def _analyze(self, lines: list[tuple[int, str]]) -> tuple[list[list[str]], list[Tree]]:
        """Each line's words, and its tree if the model reads trees."""
        if self.outside and self.settings.outside:
            reader = self.source.unsegmented() if self.settings.outside.segments else self.source
            trees = list(self.outside.parse_text(lines, reader, self.source))
            return [tree.words for tree in trees], trees if self.settings.reads_outside_trees else []
        words = [self.source.split(line) for _, line in lines]
        if not self.settings.carries_parser:
            return words, []
        sentences = zip((number for number, _ in lines), words, strict=True)
        return words, list(self.parser.parse(sentences, self.settings.projective))

    def translate_prepared(
        self, lines: Prepared, beam: int | None = None, lenpen: float | None = None
    ) -> list[str]:
        found = self.search(lines.sources, beam, lenpen, lines.trees)
        return [self.settings.target.join(self.target_subwords.decode(subwords)) for subwords in found]

    def search(
        self,
        sources: Sequence[list[str]],
        beam: int | None = None,
        lenpen: float | None = None,
        trees: Sequence[Sentence] = (),
    ) -> list[list[str]]:
        """Subwords to subwords, in order. An empty source stays empty."""
        beam = beam or self.settings.beam
        lenpen = self.settings.lenpen if lenpen is None else lenpen
        # Engines take one length limit a batch. Only sentences with the same limit share a batch,
        # so even a translation that never ends does not depend on its neighbours.
        groups: dict[int, list[int]] = defaultdict(list)
        for index in sorted(range(len(sources)), key=lambda index: len(sources[index])):
            if sources[index]:
                groups[self._max_length(len(sources[index]))].append(index)
        # All groups are handed over first, so that an engine with workers keeps them busy.
        searches = []
        for limit, indices in groups.items():
            own_trees = [trees[index] for index in indices] if trees else []
            outputs = self.engine.search(
                [sources[index] for index in indices], limit, beam, lenpen, own_trees
            )
            searches.append(zip(indices, outputs, strict=True))
        found = dict(chain.from_iterable(searches))
        return [found.get(index, []) for index in range(len(sources))]

    def _max_length(self, source_length: int) -> int:
        rounded = math.ceil(source_length / _LENGTH_STEP) * _LENGTH_STEP
        return min(3 * rounded + 10, self.settings.max_target_positions - 1)
