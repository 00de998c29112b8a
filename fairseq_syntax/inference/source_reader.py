"""Raw lines to what an engine takes: sentences of a length that it can translate, in subwords, with trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from fairseq_syntax.inference.folder import PARSER_FOLDER, ModelSettings, part_of
from fairseq_syntax.inference.parts import parts_in
from fairseq_syntax.parsers.outside.parser import Line
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.text.moses_scripts import truecase
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.sentences import halves
from fairseq_syntax.trees.layers import Sentence
from fairseq_syntax.trees.tree import Tree

MAX_SOURCE_CHARS = 5_000


@dataclass
class Prepared:
    """It serves every model with the same text settings and parser. Only a blank line has no part."""

    # For each part:
    sources: list[list[str]] = field(default_factory=list)
    trees: list[Sentence] = field(default_factory=list)  # Empty, unless translating needs a parser.
    # For each line, its parts as they were written:
    lines: list[list[Tree]] = field(default_factory=list)

    @property
    def part_counts(self) -> list[int]:
        return list(map(len, self.lines))


class SourceReader:
    def __init__(
        self, folder: Path, settings: ModelSettings, device: str | None, command: ParserCommand | None
    ) -> None:
        assert settings.translation
        self.settings = settings.translation
        self.segmenter = settings.source
        self.max_subwords = self.settings.max_source_positions - 1
        self.subwords = settings.known_subwords(folder, "source")
        self.outside = settings.outside_parser(command) or settings.outside_segmenter(command)
        self.parts = [part(folder) for part in parts_in(self.settings)]
        if self.settings.carries_parser:
            from fairseq_syntax.inference.parser import MAX_WORDS, Parser

            self.parser = Parser(part_of(folder, PARSER_FOLDER), device=device)
            self.max_parsed_words = MAX_WORDS

    def prepare(self, lines: Sequence[Line], segmented: bool = False) -> Prepared:
        """`lines` come with their numbers, for messages. `segmented` ones have the words of training."""
        by_line = list(self._fitting(lines, segmented))
        if self.settings.carries_parser:
            words = ((part.line, part.words) for parts in by_line for part in parts)
            trees = iter(list(self.parser.parse(words, self.settings.projective)))
            by_line = [list(islice(trees, len(parts))) for parts in by_line]
        return self._prepared(by_line)

    def prepare_parsed(self, trees: Sequence[Tree]) -> Prepared:
        """Sentences that have their trees. One that is too long is divided, and parsed again."""
        return self._prepared(
            [
                [tree]
                if self._fits(tree.words)
                else self.prepare([(tree.line, " ".join(tree.words))], True).lines[0]
                for tree in trees
            ]
        )

    def _prepared(self, lines: list[list[Tree]]) -> Prepared:
        prepared = Prepared(lines=lines)
        for part in chain.from_iterable(lines):
            for own in self.parts:
                part = own.source(part)
            if self.segmenter.truecased:
                part = replace(part, words=truecase(part.words, self.subwords))
            # Only a single character, which cannot be divided, may still be too long.
            prepared.sources.append(self.subwords.encode(part.words)[: self.max_subwords])
            if self.settings.needs_trees:
                prepared.trees.append((part, self.subwords.split(part.words)))
        return prepared

    def _fitting(self, texts: Sequence[Line], segmented: bool) -> Iterator[list[Tree]]:
        """For each text its words, in several parts if it is too long, and in none if it is blank."""
        found = iter(self._segment([line for line in texts if len(line[1]) <= MAX_SOURCE_CHARS], segmented))
        for number, text in texts:
            tree = next(found) if len(text) <= MAX_SOURCE_CHARS else None
            if tree is None or (len(text) > 1 and not self._fits(tree.words)):
                yield list(chain(*self._fitting([(number, half) for half in halves(text)], segmented)))
            else:
                yield [tree] if self.subwords.encode(tree.words) else []

    def _fits(self, words: list[str]) -> bool:
        if self.settings.carries_parser and len(words) > self.max_parsed_words:
            return False
        return len(self.subwords.encode(words)) <= self.max_subwords

    def _segment(self, texts: Sequence[Line], segmented: bool) -> list[Tree]:
        """They have their arcs too, if the model reads an outside parser's."""
        reader = self.segmenter
        if segmented and not reader.is_raw:
            reader = Segmenter(reader.lang, "spaces")
        elif self.settings.outside and self.settings.outside.segments:
            reader = reader.unsegmented()
        if self.outside and texts:
            return list(self.outside.parse_text(texts, reader, self.segmenter))
        return [Tree.unparsed(reader.split(text), number) for number, text in texts]
