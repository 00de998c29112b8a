"""Projecting word trees onto subwords. A word's rightmost subword stands for the word."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Literal

from fairseq_syntax.trees.tree import ROOT, Tree

SUBWORD_LABEL = "subword"
DEFAULT_MIN_CONFIDENCE = 0.8

Attach = Literal["next", "last"]  # What a word's other subwords depend on.


def project(tree: Tree, subwords: Sequence[Sequence[str]], attach: Attach = "next") -> Tree:
    """Return the tree over `subwords`, which has a list of one or more subwords for each word."""
    ends = [ROOT, *accumulate(map(len, subwords))]
    projected = Tree([], [], [], [], [], tree.line, is_reordered=tree.is_reordered)
    for word, (head, word_subwords) in enumerate(zip(tree.heads, subwords, strict=True)):
        inner = len(word_subwords) - 1
        end = ends[word + 1]
        projected.words.extend(word_subwords)
        projected.heads.extend(range(end - inner + 1, end + 1) if attach == "next" else [end] * inner)
        projected.heads.append(None if head is None else ends[head])
        projected.labels.extend([*[SUBWORD_LABEL] * inner, tree.labels[word]])
        projected.confidences.extend([*[None] * inner, tree.confidences[word]])
        projected.tags.extend([tree.tags[word]] * len(word_subwords))
    return projected


def drop_unsure_arcs(tree: Tree, min_confidence: float) -> Tree:
    """`tree` without the arcs below `min_confidence`. An arc with no confidence is certain."""
    keep = [confidence is None or confidence >= min_confidence for confidence in tree.confidences]
    return replace(
        tree,
        heads=[head if kept else None for head, kept in zip(tree.heads, keep, strict=True)],
        labels=[label if kept else None for label, kept in zip(tree.labels, keep, strict=True)],
        confidences=[value if kept else None for value, kept in zip(tree.confidences, keep, strict=True)],
    )
