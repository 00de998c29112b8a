"""The spans of a pair that can be replaced on both sides, and the classes within which they swap."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from fairseq_syntax.bitext.pairs import AlignedPair
from fairseq_syntax.bitext.subtrees import subtrees
from fairseq_syntax.bitext.word_classes import WordClasses
from fairseq_syntax.trees.tree import Tree, is_symbol

MAX_SOURCE_WORDS = 10
MAX_TARGET_WORDS = 20

SpanClass = tuple[str | None, ...]


class Span(NamedTuple):
    """A source span and its translation. Positions count from 0, and an end is the word after the last."""

    start: int
    end: int
    target_start: int
    target_end: int
    head: int  # The source word whose arc leaves the span.


class _Links:
    """A pair's links, arranged to test many spans."""

    def __init__(self, pair: AlignedPair) -> None:
        self.targets_of: list[list[int]] = [[] for _ in pair.source]
        links_to = [0] * len(pair.target)
        for source, target in {*pair.forward, *pair.reverse}:
            self.targets_of[source].append(target)
            links_to[target] += 1
        self.links_before_target = [0, *accumulate(links_to)]
        agreed = {source for source, _ in pair.agreed_links}
        self.agreed_before = [0, *accumulate(word in agreed for word in range(len(pair.source)))]

    def qualifying(self, start: int, end: int, head: int) -> Span | None:
        """Return the span with its translation, or None if it cannot be replaced.

        It must be short, and not the whole sentence. Both directions of alignment must agree on at least half
        of its words, and neither may link its translation to a word outside it.
        """
        size = end - start
        if size > MAX_SOURCE_WORDS or size == len(self.targets_of):
            return None
        if 2 * (self.agreed_before[end] - self.agreed_before[start]) < size:
            return None
        targets = [target for linked in self.targets_of[start:end] for target in linked]
        first, after_last = min(targets), max(targets) + 1
        if self.links_before_target[after_last] - self.links_before_target[first] != len(targets):
            return None
        return Span(start, end, first, after_last, head) if after_last - first <= MAX_TARGET_WORDS else None


def subtree_spans(classes: WordClasses, pair: AlignedPair) -> Iterator[tuple[Span, SpanClass]]:
    """The qualifying subtrees, and the content words that can be replaced while their dependents stay."""
    if not (tree := pair.tree):
        return
    links = _Links(pair)
    for word, start, end, units, is_whole in subtrees(tree.heads):
        if tree.heads[word] is None or is_symbol(tree.words[word]):
            continue
        if is_whole and (span := links.qualifying(start, end, word)):
            yield span, _subtree_class(classes, tree, word)
        is_content_head = len(units) > 1 and tree.tags[word] not in classes.function_tags
        if is_content_head and (span := links.qualifying(word, word + 1, word)):
            yield span, _word_class(classes, tree, word, units)


def _subtree_class(classes: WordClasses, tree: Tree, head: int) -> SpanClass:
    if tree.tags[head] in classes.noun_phrase_tags and tree.labels[head] in classes.noun_phrase_roles:
        return ("noun phrase",)
    return "subtree", tree.tags[head], tree.labels[head]


def _word_class(classes: WordClasses, tree: Tree, word: int, units: list[int]) -> SpanClass:
    """The class within which a single word is swapped.

    A coarse tag tells neither a verb's form nor its arguments, so its relation and its dependents' are added.
    """
    if tree.tags[word] in classes.noun_tags:
        return "word", tree.tags[word]
    dependents = {tree.labels[unit] or "" for unit in units if unit != word}
    return "word", tree.tags[word], tree.labels[word], *sorted(dependents)


def all_spans(pair: AlignedPair) -> Iterator[Span]:
    """Every qualifying span that is more than punctuation, whatever the tree."""
    links = _Links(pair)
    for start in range(len(pair.source)):
        for end in range(start + 1, min(start + MAX_SOURCE_WORDS, len(pair.source)) + 1):
            if (span := links.qualifying(start, end, start)) and not all(
                map(is_symbol, pair.source[start:end])
            ):
                yield span
