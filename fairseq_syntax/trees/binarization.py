"""Constituency trees as binary trees with one label a node, and back."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fairseq_syntax.trees.phrases import PhraseTree, Span

EMPTY = ""  # The label of a node that is no phrase.


class Node(NamedTuple):
    start: int
    split: int  # Where its second child starts. A word's node has its `start` here.
    end: int
    chain: str  # As in `PhraseTree.chains`.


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
