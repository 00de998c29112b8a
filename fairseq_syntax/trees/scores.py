"""Attachment scores, always on words."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.text.lines import zip_counted
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import Tree


@dataclass(frozen=True)
class AttachmentScores:
    uas: float
    las: float
    words: int


def is_punctuation(word: str, tag: str | None) -> bool:
    """By the UD or CTB tag, or else by the characters."""
    return tag in ("PUNCT", "PU") or all(unicodedata.category(char).startswith("P") for char in word)


def attachment_scores(pairs: Iterable[tuple[Tree, Tree]], punctuation: bool = True) -> AttachmentScores:
    """Percentages over (predicted, gold) trees. A word without a gold head is left out."""
    words = attached = labelled = 0
    for predicted, gold in pairs:
        for index, head in enumerate(gold.heads):
            if head is None or (not punctuation and is_punctuation(gold.words[index], gold.tags[index])):
                continue
            words += 1
            if predicted.heads[index] == head:
                attached += 1
                labelled += predicted.labels[index] == gold.labels[index]
    if not words:
        raise InputError("the gold trees have no annotated word to score")
    return AttachmentScores(100 * attached / words, 100 * labelled / words, words)


def paired_trees(predicted: Path, gold: Path, encoding: str = "utf-8") -> Iterator[tuple[Tree, Tree]]:
    """The trees of two files, which must hold the same words."""
    trees = read_trees(predicted, encoding), read_trees(gold, encoding)
    mismatch = None
    # Reading to the end first lets differing counts, the likelier cause, speak before differing words.
    for ours, theirs in zip_counted(*trees, f"trees in {predicted}", f"in {gold}"):
        if ours.words == theirs.words:
            yield ours, theirs
        elif mismatch is None:
            mismatch = InputError(
                f"the words differ\n  {place(predicted, ours.line)}: {excerpt(' '.join(ours.words))}"
                f"\n  {place(gold, theirs.line)}: {excerpt(' '.join(theirs.words))}"
            )
    if mismatch:
        raise mismatch
