"""The phrase tree. It is flat, so that no depth of nesting troubles Python's stack."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

MAX_PHRASE_WORDS = 300  # A chart grows with the square of a sentence, and its search with the cube.
TOP = "TOP"
TRACE = "-NONE-"
WRAPPERS = ("", TOP, "ROOT", "S1")  # Outer brackets that are no phrase.

_FUNCTION_TAGS = re.compile("(?<=.)[-=].*")


class Span(NamedTuple):
    start: int  # The first word, counted from 0.
    end: int  # The one after the last.
    label: str


@dataclass(frozen=True)
class PhraseTree:
    """`spans` are in the order of their opening brackets, without the brackets of the tags."""

    words: list[str]
    tags: list[str | None]
    spans: list[Span]
    line: int = field(default=0, compare=False)  # Where it starts in its file, for messages.

    def __len__(self) -> int:
        return len(self.words)

    @property
    def chains(self) -> dict[tuple[int, int], str]:
        """One label for each extent: those of a unary chain, outermost first, with spaces between them."""
        chains: dict[tuple[int, int], str] = {}
        for start, end, label in self.spans:
            chains[start, end] = f"{chains[start, end]} {label}" if (start, end) in chains else label
        return chains

    @property
    def labels(self) -> list[str]:
        return list(self.chains.values())


def category(label: str) -> str:
    """`NP` for `NP-SBJ-1` or `NP=2`."""
    return label if label.startswith("-") else _FUNCTION_TAGS.sub("", label)


def keep_words(tree: PhraseTree, kept: Sequence[bool]) -> PhraseTree:
    """A phrase goes with its last word."""
    place = [0, *accumulate(kept)]
    return PhraseTree(
        [word for word, keep in zip(tree.words, kept, strict=True) if keep],
        [tag for tag, keep in zip(tree.tags, kept, strict=True) if keep],
        [
            Span(place[start], place[end], label)
            for start, end, label in tree.spans
            if place[start] < place[end]
        ],
        tree.line,
    )


def plain(tree: PhraseTree) -> PhraseTree:
    """What parsers learn: no traces, function tags or outer bracket."""
    tree = keep_words(tree, [tag != TRACE for tag in tree.tags])
    spans = [span._replace(label=category(span.label)) for span in tree.spans]
    return replace(tree, spans=[span for span in spans if span.label not in WRAPPERS])


def wrapped(tree: PhraseTree) -> PhraseTree:
    return replace(tree, spans=[Span(0, len(tree), TOP), *tree.spans])


def project_phrases(tree: PhraseTree, pieces: Sequence[Sequence[str]]) -> PhraseTree:
    """The tree over `pieces`, which holds one or more for each word. Each piece has its word's tag."""
    bounds = [0, *accumulate(map(len, pieces))]
    tags = [tag for tag, own in zip(tree.tags, pieces, strict=True) for _ in own]
    spans = _moved(tree, bounds.__getitem__)
    return PhraseTree([piece for own in pieces for piece in own], tags, spans, tree.line)


def fold_phrases(tree: PhraseTree, words: Sequence[str], piece_counts: Sequence[int]) -> PhraseTree:
    """The reverse of `project_phrases`."""
    bounds = [0, *accumulate(piece_counts)]
    place = {bound: word for word, bound in enumerate(bounds)}
    tags = [tree.tags[bound] for bound in bounds[:-1]]
    return PhraseTree(list(words), tags, _moved(tree, place.__getitem__), tree.line)


def _moved(tree: PhraseTree, move: Callable[[int], int]) -> list[Span]:
    return [Span(move(start), move(end), label) for start, end, label in tree.spans]
