"""Which automatic trees self-training and tri-training learn from."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from fairseq_syntax.trees.tree import Tree


def agreed(parses: Sequence[Iterable[Tree]]) -> Iterator[Tree]:
    """The trees in which all parsers give every word the same head and label."""
    for first, *others in zip(*parses, strict=True):
        all_agree = all(tree.heads == first.heads and tree.labels == first.labels for tree in others)
        if all_agree and None not in first.heads:
            yield first


def surest(trees: Iterable[Tree], share: float) -> list[Tree]:
    """The `share` of the parsed trees whose arcs have the highest mean confidence."""
    parsed = [tree for tree in trees if None not in tree.heads]
    parsed.sort(key=lambda tree: -fmean(confidence or 0 for confidence in tree.confidences))
    return parsed[: round(share * len(parsed))]
