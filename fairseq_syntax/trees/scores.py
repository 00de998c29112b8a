"""Attachment scores, always on words."""

import unicodedata
from collections import Counter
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


@dataclass(frozen=True)
class RelationScores:
    relation: str
    words: int  # In the gold trees.
    precision: float
    recall: float
    f1: float


def is_punctuation(word: str, tag: str | None) -> bool:
    """By the UD or CTB tag, or else by the characters."""
    return tag in ("PUNCT", "PU") or all(unicodedata.category(char).startswith("P") for char in word)


def _scored_words(
    pairs: Iterable[tuple[Tree, Tree]], punctuation: bool, subtypes: bool
) -> Iterator[tuple[bool, str, str]]:
    """For each word with a gold head: whether its head is right, and its predicted and gold label."""
    for predicted, gold in pairs:
        for index, head in enumerate(gold.heads):
            if head is not None and (punctuation or not is_punctuation(gold.words[index], gold.tags[index])):
                found, wanted = predicted.labels[index] or "_", gold.labels[index] or "_"
                if not subtypes:
                    found, wanted = found.partition(":")[0], wanted.partition(":")[0]
                yield predicted.heads[index] == head, found, wanted


def attachment_scores(
    pairs: Iterable[tuple[Tree, Tree]], punctuation: bool = True, subtypes: bool = True
) -> AttachmentScores:
    """Percentages over (predicted, gold) trees. A word without a gold head is left out.

    Without `subtypes`, `acl:relcl` counts as `acl`.
    """
    words = attached = labelled = 0
    for right, found, wanted in _scored_words(pairs, punctuation, subtypes):
        words += 1
        attached += right
        labelled += right and found == wanted
    if not words:
        raise InputError("the gold trees have no annotated word to score")
    return AttachmentScores(100 * attached / words, 100 * labelled / words, words)


def relation_scores(
    pairs: Iterable[tuple[Tree, Tree]], punctuation: bool = True, subtypes: bool = True
) -> list[RelationScores]:
    """An arc is right if its head and its label are. The most frequent gold relation comes first."""
    arcs = Counter(_scored_words(pairs, punctuation, subtypes))
    predicted: Counter[str] = Counter()
    gold: Counter[str] = Counter()
    for (_, found, wanted), count in arcs.items():
        predicted[found] += count
        gold[wanted] += count
    scores = []
    for name in sorted({*gold, *predicted}, key=lambda name: (-gold[name], name)):
        right = 100 * arcs[True, name, name]
        precision, recall = right / (predicted[name] or 1), right / (gold[name] or 1)
        scores.append(
            RelationScores(name, gold[name], precision, recall, 2 * right / (predicted[name] + gold[name]))
        )
    return scores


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
