"""Word trees onto subwords, and back. A word's rightmost piece stands for it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Literal

from fairseq_syntax.trees.tree import ROOT, Tree

SUBWORD_LABEL = "subword"
DEFAULT_MIN_CONFIDENCE = 0.8

Attach = Literal["next", "last"]  # What a word's other pieces depend on.


def project(tree: Tree, pieces: Sequence[Sequence[str]], attach: Attach = "next") -> Tree:
    """The tree over `pieces`, which holds one or more for each word."""
    ends = [ROOT, *accumulate(map(len, pieces))]
    projected = Tree([], [], [], [], [], tree.line)
    for word, (head, word_pieces) in enumerate(zip(tree.heads, pieces, strict=True)):
        inner, end = len(word_pieces) - 1, ends[word + 1]
        projected.words.extend(word_pieces)
        projected.heads.extend(range(end - inner + 1, end + 1) if attach == "next" else [end] * inner)
        projected.heads.append(None if head is None else ends[head])
        projected.labels.extend([*[SUBWORD_LABEL] * inner, tree.labels[word]])
        projected.confidences.extend([*[None] * inner, tree.confidences[word]])
        projected.tags.extend([tree.tags[word]] * (inner + 1))
    return projected


def fold(tree: Tree, words: Sequence[str], piece_counts: Sequence[int]) -> Tree:
    """The tree over `words` that a tree over their pieces stands for: the reverse of `project`."""
    word_of = [ROOT] + [word for word, count in enumerate(piece_counts, 1) for _ in range(count)]
    last = [end - 1 for end in accumulate(piece_counts)]
    return Tree(
        list(words),
        [None if (head := tree.heads[piece]) is None else word_of[head] for piece in last],
        [tree.labels[piece] for piece in last],
        [tree.confidences[piece] for piece in last],
        [tree.tags[piece] for piece in last],
        tree.line,
    )


def drop_unsure_arcs(tree: Tree, min_confidence: float) -> Tree:
    """`tree` without the arcs below `min_confidence`. An arc with no confidence is certain."""
    keep = [confidence is None or confidence >= min_confidence for confidence in tree.confidences]
    return replace(
        tree,
        heads=[head if kept else None for head, kept in zip(tree.heads, keep, strict=True)],
        labels=[label if kept else None for label, kept in zip(tree.labels, keep, strict=True)],
        confidences=[value if kept else None for value, kept in zip(tree.confidences, keep, strict=True)],
    )
