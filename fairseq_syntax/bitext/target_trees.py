"""A target sentence with its tree's brackets among its subwords (Aharoni and Goldberg, 2017)."""

from collections.abc import Iterable, Sequence

from fairseq_syntax.bitext.subtrees import subtrees
from fairseq_syntax.trees.constituency import PhraseTree, Span
from fairseq_syntax.trees.tree import Tree

_OPENING = "<phrase:"
CLOSING = "</phrase:>"


def is_bracket(symbol: str) -> bool:
    return symbol == CLOSING or (symbol.startswith(_OPENING) and symbol.endswith(">"))


def without_brackets(symbols: Iterable[str]) -> list[str]:
    return [symbol for symbol in symbols if not is_bracket(symbol)]


def with_brackets(tree: Tree | PhraseTree, subwords: Sequence[Sequence[str]]) -> list[str]:
    """`subwords` has one or more for each word."""
    before: list[list[str]] = [[] for _ in subwords]
    after: list[list[str]] = [[] for _ in subwords]
    for start, end, label in tree.spans if isinstance(tree, PhraseTree) else _subtrees(tree):
        before[start].append(f"{_OPENING}{'_'.join(label.split())}>")
        after[end - 1].append(CLOSING)
    return [
        symbol for parts in zip(before, subwords, after, strict=True) for part in parts for symbol in part
    ]


def _subtrees(tree: Tree) -> list[Span]:
    """Those of several words with no gap, under their head's relation."""
    spans = [
        Span(subtree.start, subtree.end, tree.labels[subtree.head] or "dep")
        for subtree in subtrees(tree.heads)
        if subtree.is_whole and subtree.end - subtree.start > 1
    ]
    return sorted(spans, key=lambda span: (span.start, -span.end))
