"""What every outside parser promises: one tree a line, with one root, whose words spell the line."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.text.lines import squeeze
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.tree import ROOT, Tree

Line = tuple[int, str]  # With its number, for messages.
Answers = Generator[list[Tree], None, None]  # For each line, the trees of its sentences.

# UD's relation between clauses that stand side by side.
JOINING_LABEL = "parataxis"


class Segmented(NamedTuple):
    number: int
    words: Sequence[str]
    written: str = ""  # The line with its true spacing, where that is known.


class Request(NamedTuple):
    number: int
    text: str  # Raw, or with a space between all words.
    written: str = ""


class OutsideParser(ABC):
    """A parser that others trained.

    Its methods stream, and a blank line gives a tree of no words. `workers` defaults to the number of cores.
    """

    name: str
    words_only = False  # The caller reads no arcs, so a parser may leave them out.

    @abstractmethod
    def identity(self) -> list[str | Path]:
        """The names and files that the parser's trees depend on, for a step's key."""

    def parse_text(self, lines: Iterable[Line], reader: Segmenter, writer: Segmenter) -> Iterator[Tree]:
        """Parse lines that `reader` segments or, if it is raw, the parser does.

        `writer` normalises the words.
        """
        if reader.is_raw:
            trees = self.parse_lines((number, reader.normalize(line)) for number, line in lines)
        else:
            trees = self.parse_words(_split(number, line, reader) for number, line in lines)
        return (replace(tree, words=list(map(writer.normalize, tree.words))) for tree in trees)

    def parse_lines(self, lines: Iterable[Line], workers: int | None = None) -> Iterator[Tree]:
        """Segment and parse raw text."""
        return self._parse((Request(number, squeeze(text)) for number, text in lines), False, workers)

    def parse_words(self, sentences: Iterable[Segmented], workers: int | None = None) -> Iterator[Tree]:
        """Parse text that is segmented already. Each tree has exactly the words that were given."""
        sentences, ahead = tee(sentences)
        requests = (
            Request(sentence.number, " ".join(map(spelling, sentence.words)), sentence.written)
            for sentence in ahead
        )
        with closing(self._parse(requests, True, workers)) as trees:
            for (number, words, _), tree in zip(sentences, trees, strict=True):
                if tree.words != list(map(spelling, words)):
                    error = self.other_words(Request(number, " ".join(words)), tree.words)
                    raise InputError(f"{error}. This text is segmented, so the parser must keep its words")
                yield replace(tree, words=list(words))

    def _parse(
        self, lines: Iterable[Request], segmented: bool, workers: int | None
    ) -> Generator[Tree, None, None]:
        lines, ahead = tee(lines)
        answers = self._sentences((line for line in ahead if line.text.strip()), segmented, workers)
        with closing(answers):
            for line in lines:
                tree = join_sentences(next(answers) if line.text.strip() else [], line.number)
                if "".join(tree.words) != spelling(line.text):
                    raise self.other_words(line, tree.words)
                if tree.words and ROOT not in tree.heads and not self.words_only:
                    cause = f"{self.name} returned words without a dependency tree"
                    raise InputError(f"line {line.number}: {cause}")
                yield tree

    @abstractmethod
    def _sentences(self, lines: Iterable[Request], segmented: bool, workers: int | None) -> Answers:
        """Parse the `lines`, none of which is blank.

        With `segmented`, their spaces are the word boundaries.
        """

    def other_words(self, line: Request, words: Sequence[str]) -> InputError:
        cause = f"{self.name} returned the words {excerpt(' '.join(words))} for {excerpt(line.text)}"
        return InputError(f"line {line.number}: {cause}")


def _split(number: int, line: str, reader: Segmenter) -> Segmented:
    """The line's words, and the line as written unless it came segmented, which hides its spacing."""
    words = reader.split(line)
    if reader.tool != "spaces":
        return Segmented(number, words, reader.normalize(line))
    return Segmented(number, words)


def spelling(text: str) -> str:
    return squeeze(text).replace(" ", "")


def join_sentences(sentences: Sequence[Tree], line: int = 0) -> Tree:
    """Join the sentences into one tree without whitespace tokens. Every later root depends on the first."""
    joined = Tree([], [], [], [], [], line)
    root = None
    for tree in sentences:
        words = list(map(spelling, tree.words))
        kept = [index for index, word in enumerate(words) if word]
        numbers = {index + 1: number for number, index in enumerate(kept, len(joined) + 1)}
        for index in kept:
            head, label = tree.heads[index], tree.labels[index]
            while head and head not in numbers:  # A whitespace token hands its arc to its dependents.
                label = tree.labels[head - 1]
                head = tree.heads[head - 1]
            if head:
                head = numbers[head]
            elif head == ROOT and root:
                head = root
                label = JOINING_LABEL
            elif head == ROOT:
                root = numbers[index + 1]
            joined.words.append(words[index])
            joined.heads.append(head)
            joined.labels.append(label)
            joined.confidences.append(tree.confidences[index])
            joined.tags.append(tree.tags[index])
    return joined
