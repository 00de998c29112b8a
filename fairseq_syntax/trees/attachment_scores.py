"""Attachment scores, always on words.

Where predicted and gold words differ, the scores are F1 over aligned words, as in the CoNLL 2018 shared task.
"""

import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.text.lines import zip_counted
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import ROOT, Multiword, Tree, tokens_of


@dataclass(frozen=True)
class AttachmentScores:
    uas: float
    las: float
    words: int  # In the gold trees.


@dataclass(frozen=True)
class RelationScores:
    relation: str
    words: int  # In the gold trees.
    precision: float
    recall: float
    f1: float


class ScoredWord(NamedTuple):
    """A predicted word with its gold word, or either one alone."""

    label: str | None  # None: there is no predicted word.
    gold_label: str | None  # None: there is no gold word.
    has_right_head: bool = False
    confidence: float | None = None


def is_punctuation(word: str, tag: str | None) -> bool:
    """Whether the word is punctuation, by its UD or CTB tag, or else by its characters."""
    return tag in ("PUNCT", "PU") or all(unicodedata.category(char).startswith("P") for char in word)


def scored_words(
    pairs: Iterable[tuple[Tree, Tree]], punctuation: bool = True, subtypes: bool = True
) -> Iterator[ScoredWord]:
    """Pair the words of (predicted, gold) trees for scoring.

    A word without a gold head is left out, and so is what was predicted there.

    Without `subtypes`, `acl:relcl` counts as `acl`.
    """

    def label(tree: Tree, word: int) -> str:
        full = tree.labels[word] or "_"
        return full if subtypes else full.partition(":")[0]

    for predicted, gold in pairs:
        counted = [
            head is not None and (punctuation or not is_punctuation(word, tag))
            for word, head, tag in zip(gold.words, gold.heads, gold.tags, strict=True)
        ]
        aligned, starts_in = _align_words(predicted, gold)
        gold_head = {ROOT: ROOT} | {
            predicted_word + 1: gold_word + 1 for predicted_word, gold_word in aligned.items()
        }
        for word, (head, confidence) in enumerate(zip(predicted.heads, predicted.confidences, strict=True)):
            if word not in aligned:
                if counted[starts_in[word]]:
                    yield ScoredWord(label(predicted, word), None, False, confidence)
            elif counted[gold_word := aligned[word]]:
                is_right = head is not None and gold_head.get(head) == gold.heads[gold_word]
                yield ScoredWord(label(predicted, word), label(gold, gold_word), is_right, confidence)
        missed = set(range(len(gold))) - set(aligned.values())
        yield from (ScoredWord(None, label(gold, word)) for word in missed if counted[word])


def _align_words(predicted: Tree, gold: Tree) -> tuple[dict[int, int], Sequence[int]]:
    """The gold word of each predicted word that has one, and the gold word in which each starts.

    Words are aligned if they cover the same characters, and around multiword tokens by their forms.
    """
    if predicted.words == gold.words:
        return {word: word for word in range(len(gold))}, range(len(gold))
    predicted_tokens, gold_tokens = (tokens_of(tree.words, tree.multiwords) for tree in (predicted, gold))
    predicted_starts, gold_starts = _offsets(predicted_tokens), _offsets(gold_tokens)
    predicted_at = {start: token for token, start in enumerate(predicted_starts)}
    gold_at = {start: token for token, start in enumerate(gold_starts)}
    aligned = {}
    # Between two boundaries that both trees have: one word each, multiword tokens, or nothing to align.
    for start, end in pairwise(sorted(predicted_at.keys() & gold_at.keys())):
        predicted_run = predicted_tokens[predicted_at[start] : predicted_at[end]]
        gold_run = gold_tokens[gold_at[start] : gold_at[end]]
        predicted_words = range(predicted_run[0].start, predicted_run[-1].end)
        gold_words = range(gold_run[0].start, gold_run[-1].end)
        if len(predicted_words) == len(gold_words) == 1:
            aligned[predicted_words[0]] = gold_words[0]
        elif len(predicted_words) > len(predicted_run) or len(gold_words) > len(gold_run):
            common = _common_forms(
                [predicted.words[i] for i in predicted_words], [gold.words[i] for i in gold_words]
            )
            aligned |= {predicted_words[first]: gold_words[second] for first, second in common}
    starts_in = [
        gold_tokens[min(bisect_right(gold_starts, start), len(gold_tokens)) - 1].start
        for token, start in zip(predicted_tokens, predicted_starts, strict=False)
        for _ in range(token.start, token.end)
    ]
    return aligned, starts_in


def _spelling(token: Multiword) -> str:
    return unicodedata.normalize("NFD", "".join(token.form.split()))


def _offsets(tokens: Sequence[Multiword]) -> list[int]:
    """Where each token starts, and where the last ends."""
    return [0, *accumulate(len(_spelling(token)) for token in tokens)]


def _common_forms(first: Sequence[str], second: Sequence[str]) -> list[tuple[int, int]]:
    """The positions of a longest common subsequence, whatever the case."""
    best: list[list[tuple[int, int]]] = [[]] * (len(second) + 1)
    for i, word in enumerate(first):
        row = best[:1]
        for j, other in enumerate(second):
            extended = [*best[j], (i, j)] if word.lower() == other.lower() else []
            row.append(max(best[j + 1], row[j], extended, key=len))
        best = row
    return best[-1]


def _count(words: Iterable[ScoredWord]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for word in words:
        counts["predicted"] += word.label is not None
        counts["gold"] += word.gold_label is not None
        counts["aligned"] += word.label is not None and word.gold_label is not None
        counts["attached"] += word.has_right_head
        counts["labelled"] += word.has_right_head and word.label == word.gold_label
    if not counts["gold"]:
        raise InputError("the gold trees have no annotated word to score")
    return counts


def _f1(counts: Counter[str], right: str) -> float:
    """The F1 of the count named `right`. With the same words on both sides, it equals the accuracy."""
    return 200 * counts[right] / (counts["predicted"] + counts["gold"])


def attachment_scores(
    pairs: Iterable[tuple[Tree, Tree]], punctuation: bool = True, subtypes: bool = True
) -> AttachmentScores:
    """Percentages over the `scored_words` of (predicted, gold) trees."""
    counts = _count(scored_words(pairs, punctuation, subtypes))
    return AttachmentScores(_f1(counts, "attached"), _f1(counts, "labelled"), counts["gold"])


def word_f1(pairs: Iterable[tuple[Tree, Tree]], punctuation: bool = True) -> float:
    """The F1 of the predicted words themselves, which is an upper bound on the attachment scores."""
    return _f1(_count(scored_words(pairs, punctuation)), "aligned")


def relation_scores(
    pairs: Iterable[tuple[Tree, Tree]], punctuation: bool = True, subtypes: bool = True
) -> list[RelationScores]:
    """Score each relation, the most frequent first. An arc is right if both its head and its label are."""
    words = list(scored_words(pairs, punctuation, subtypes))
    predicted = Counter(word.label for word in words if word.label)
    gold = Counter(word.gold_label for word in words if word.gold_label)
    right = Counter(word.label for word in words if word.has_right_head and word.label == word.gold_label)
    return [
        RelationScores(
            name,
            gold[name],
            precision=100 * right[name] / (predicted[name] or 1),
            recall=100 * right[name] / (gold[name] or 1),
            f1=200 * right[name] / (predicted[name] + gold[name]),
        )
        for name in sorted({*gold, *predicted}, key=lambda name: (-gold[name], name))
    ]


def paired_trees(predicted: Path, gold: Path, encoding: str = "utf-8") -> Iterator[tuple[Tree, Tree]]:
    """The trees of two files, which must spell the same sentences."""
    trees = read_trees(predicted, encoding), read_trees(gold, encoding)
    mismatch = None
    # Reading to the end first lets differing counts, the likelier cause, speak before differing words.
    for predicted_tree, gold_tree in zip_counted(*trees, f"trees in {predicted}", f"in {gold}"):
        if predicted_tree.words == gold_tree.words or _text(predicted_tree) == _text(gold_tree):
            yield predicted_tree, gold_tree
        elif mismatch is None:
            mismatch = InputError(
                f"the words differ, and not only in their boundaries"
                f"\n  {place(predicted, predicted_tree.line)}: {excerpt(' '.join(predicted_tree.words))}"
                f"\n  {place(gold, gold_tree.line)}: {excerpt(' '.join(gold_tree.words))}"
            )
    if mismatch:
        raise mismatch


def _text(tree: Tree) -> str:
    return "".join(map(_spelling, tokens_of(tree.words, tree.multiwords)))
