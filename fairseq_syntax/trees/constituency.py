"""The constituency tree, and its binary form. Both are flat, so no nesting troubles Python's stack."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

from fairseq_syntax.trees.tree import Multiword, is_symbol, tokens_of

MAX_PHRASE_WORDS = 300  # A chart grows with the square of a sentence, and its search with the cube.
TOP = "TOP"
TRACE = "-NONE-"
WRAPPERS = ("", TOP, "ROOT", "S1")  # Outer brackets that are no phrase.

_FUNCTION_TAGS = re.compile("(?<=.)[-=].*")


EMPTY = ""  # The label of a node that is no phrase.


class Span(NamedTuple):
    start: int  # The first word, counted from 0.
    end: int  # The one after the last.
    label: str


@dataclass(frozen=True)
class PhraseTree:
    """A constituency tree.

    `spans` are in the order of their opening brackets, and do not include the tags.
    """

    words: list[str]
    tags: list[str | None]
    spans: list[Span]
    line: int = field(default=0, compare=False)  # Where it starts in its file, for messages.

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def unparsed(cls, words: Sequence[str], line: int = 0) -> "PhraseTree":
        return cls(list(words), [None] * len(words), [], line)

    @property
    def chains(self) -> dict[tuple[int, int], str]:
        """The label of each (start, end). A unary chain's labels are joined by spaces, outermost first."""
        chains: dict[tuple[int, int], str] = {}
        for start, end, label in self.spans:
            chains[start, end] = f"{chains[start, end]} {label}" if (start, end) in chains else label
        return chains

    @property
    def labels(self) -> list[str]:
        return list(self.chains.values())


def category(label: str) -> str:
    """The label without its function tags and indices: `NP` for `NP-SBJ-1` or `NP=2`."""
    return label if label.startswith("-") else _FUNCTION_TAGS.sub("", label)


def keep_words(tree: PhraseTree, kept: Sequence[bool]) -> PhraseTree:
    """`tree` with only the `kept` words, and without the phrases that have none left."""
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


def without_traces(tree: PhraseTree) -> PhraseTree:
    return keep_words(tree, [tag != TRACE for tag in tree.tags])


def strip_annotations(tree: PhraseTree) -> PhraseTree:
    """Remove traces, function tags and the outer bracket, which parsers do not learn."""
    tree = without_traces(tree)
    spans = [span._replace(label=category(span.label)) for span in tree.spans]
    return replace(tree, spans=[span for span in spans if span.label not in WRAPPERS])


def under_top(tree: PhraseTree) -> PhraseTree:
    return replace(tree, spans=[Span(0, len(tree), TOP), *tree.spans])


def merge_phrase_words(tree: PhraseTree, multiwords: Iterable[Multiword]) -> PhraseTree:
    """Merge each of `multiwords` into one word.

    That word stands where its longest part stood, and a part that is punctuation counts only if all are.

    Of phrases that come to cover the same words, the outermost stays, so no new unary chain arises.
    """
    tokens = tokens_of(tree.words, multiwords)
    kept = [False] * len(tree)
    for start, end, _ in tokens:
        kept[min(range(start, end), key=lambda at: (is_symbol(tree.words[at]), -len(tree.words[at])))] = True
    place = [0, *accumulate(kept)]
    outermost: dict[tuple[int, int], tuple[int, int]] = {}
    spans = [
        span
        for span in tree.spans
        if outermost.setdefault((place[span.start], place[span.end]), span[:2]) == span[:2]
    ]
    merged = keep_words(replace(tree, spans=spans), kept)
    return replace(merged, words=[token.form for token in tokens])


def project_phrases(tree: PhraseTree, subwords: Sequence[Sequence[str]]) -> PhraseTree:
    """Return the tree over `subwords`, which has a list for each word. A subword takes its word's tag."""
    bounds = [0, *accumulate(map(len, subwords))]
    return PhraseTree(
        [subword for word_subwords in subwords for subword in word_subwords],
        [tag for tag, word_subwords in zip(tree.tags, subwords, strict=True) for _ in word_subwords],
        [Span(bounds[start], bounds[end], label) for start, end, label in tree.spans],
        tree.line,
    )


class Node(NamedTuple):
    start: int
    split: int  # Where its second child starts. A word's node has its `start` here.
    end: int
    chain: str  # As in `PhraseTree.chains`.


def single_labels(chains: Sequence[str]) -> list[str]:
    return sorted({label for chain in chains for label in chain.split()})


def binarize(tree: PhraseTree) -> list[Node]:
    """The 2n - 1 nodes of a tree, parents first. Later children go under EMPTY nodes."""
    chains = tree.chains
    ends: list[list[int]] = [[start + 1] for start in range(len(tree))]
    for start, end in reversed(chains):
        ends[start].append(end)
    nodes = []
    waiting = [(0, len(tree))] if tree.words else []
    while waiting:
        start, end = waiting.pop()
        split = max((other for other in ends[start] if other < end), default=start)
        nodes.append(Node(start, split, end, chains.get((start, end), EMPTY)))
        if split > start:
            waiting += [(split, end), (start, split)]
    return nodes


def unbinarize(
    words: Sequence[str], tags: Sequence[str | None], nodes: Iterable[Node], line: int = 0
) -> PhraseTree:
    """The reverse of `binarize`, for `nodes` in any order."""
    ordered = sorted((node for node in nodes if node.chain), key=lambda node: (node.start, -node.end))
    spans = [Span(node.start, node.end, label) for node in ordered for label in node.chain.split(" ")]
    return PhraseTree(list(words), list(tags), spans, line)
