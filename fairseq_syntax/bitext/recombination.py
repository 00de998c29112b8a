"""Synthetic pairs: real ones in which aligned spans are replaced, on both sides, by others of their class."""

import hashlib
import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.bitext.packed_corpus import COPY, PackedCorpus, map_array
from fairseq_syntax.bitext.pairs import AlignedPair
from fairseq_syntax.bitext.spans import Span
from fairseq_syntax.storage import read_versioned
from fairseq_syntax.trees.tree import Tree

FORMAT_VERSION = 1
SETTINGS_FILE = "index.json"


@dataclass(frozen=True)
class Depth:
    """How far recombination goes.

    A phrase that the corpus has n times is drawn with the weight min(n, count_cap) ** count_power.
    """

    max_swaps: int
    nested: bool  # Whether a span inside an inserted phrase can be replaced in turn.
    count_power: float
    count_cap: int | None


DEPTHS: dict[str, Depth] = {
    "shallow": Depth(max_swaps=2, nested=False, count_power=0.5, count_cap=None),
    "deep": Depth(max_swaps=3, nested=True, count_power=1.0, count_cap=3),
}
CONTROL_SUFFIX = "-control"
INDEX_NAMES = [*DEPTHS, *(depth + CONTROL_SUFFIX for depth in DEPTHS)]


def parse_index_name(name: str) -> tuple[Depth, bool]:
    """The depth of one of INDEX_NAMES, and whether it is the control."""
    return DEPTHS[name.removesuffix(CONTROL_SUFFIX)], name.endswith(CONTROL_SUFFIX)


class Swap(NamedTuple):
    """The replacement of one span by another. Positions count over the whole corpus."""

    old: Span
    new: Span
    copy: int  # Where `old` lies: 0 is the real pair, and n the phrase that the nth swap inserted.


class Recombiner:
    """Draws from the folder that `span_index.build_index` wrote.

    It has no state: a pair depends on the seed, the epoch and its number alone. Its arrays are
    memory-mapped, so data workers share them, and a pickled one holds only the folder's name.
    """

    def __init__(self, folder: Path) -> None:
        settings = read_versioned(folder / SETTINGS_FILE, FORMAT_VERSION)
        self.folder = folder
        self.depth = Depth(**settings["depth"])
        self.has_trees: bool = settings["has_trees"]
        self.corpus = PackedCorpus(folder)
        # Five numbers a span, as in Span. They are sorted by start, the longer first.
        self._spans = map_array(folder, "spans")
        self._span_classes = map_array(folder, "span_classes")
        self._span_phrases = map_array(folder, "span_phrases")
        self._span_starts = map_array(folder, "span_starts")  # For each pair, and one more.
        self._hosts = map_array(folder, "hosts")  # The pairs that have a span.
        self._phrases = map_array(folder, "phrases")  # A span for each distinct phrase, class by class.
        self._phrase_starts = map_array(folder, "phrase_starts")  # For each class, and one more.
        self._weight_before = map_array(folder, "weight_before")  # For each phrase, and one more.

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Recombiner, (self.folder,)

    def draw(self, seed: int, epoch: int, number: int) -> AlignedPair:
        """Synthetic pair `number` of `epoch`, with its links and, unless this is the control, its tree."""
        host, swaps = self.swaps(seed, epoch, number)
        source, target = self._spliced(host, swaps)
        words = self.corpus.words(host, source, target)
        tree = self._tree(words[0], source, swaps) if self.has_trees else None
        return AlignedPair(*words, *self.corpus.links(source, target), tree)

    def draw_tree(self, seed: int, epoch: int, number: int) -> tuple[Tree, list[str]]:
        """The source's tree and the target words of the pair that `draw` gives. This is faster."""
        host, swaps = self.swaps(seed, epoch, number)
        source, target = self._spliced(host, swaps)
        source_words, target_words = self.corpus.words(host, source, target)
        return self._tree(source_words, source, swaps), target_words

    def _tree(self, words: list[str], source: list[int], swaps: list[Swap]) -> Tree:
        heads = [
            (swap.old.head + swap.copy * COPY, swap.new.head + copy * COPY)
            for copy, swap in enumerate(swaps, 1)
        ]
        return self.corpus.tree(words, source, heads)

    def draw_words(self, seed: int, epoch: int, number: int) -> tuple[list[str], list[str]]:
        """The source and target words of the pair that `draw` gives. This is faster."""
        host, swaps = self.swaps(seed, epoch, number)
        return self.corpus.words(host, *self._spliced(host, swaps))

    def swaps(self, seed: int, epoch: int, number: int) -> tuple[int, list[Swap]]:
        """The number of the real pair that a synthetic one is made from, and the swaps that make it."""
        uniform = _uniform_numbers(f"{seed} {epoch} {number}", 2 + 2 * self.depth.max_swaps)
        host = self._hosts[int(next(uniform) * len(self._hosts))]
        open_spans = [(0, row) for row in range(self._span_starts[host], self._span_starts[host + 1])]
        swap_count = 1 + int(next(uniform) * self.depth.max_swaps)
        swaps: list[Swap] = []
        while True:
            copy, old_row = open_spans[int(next(uniform) * len(open_spans))]
            new_row = self._other_phrase(old_row, next(uniform))
            old = self._span(old_row)
            swaps.append(Swap(old, self._span(new_row), copy))
            if len(swaps) == swap_count:
                return host, swaps
            open_spans = [
                (other, row)
                for other, row in open_spans
                if other != copy or self._spans[row, 1] <= old.start or old.end <= self._spans[row, 0]
            ]
            if self.depth.nested:
                open_spans += [(len(swaps), row) for row in self._spans_inside(new_row)]
            if not open_spans:
                return host, swaps

    def _span(self, row: int) -> Span:
        return Span._make(self._spans[row : row + 1].tolist()[0])

    def _spans_inside(self, outer: int) -> Iterator[int]:
        end = self._spans[outer, 1]
        for row in range(outer + 1, len(self._spans)):
            if self._spans[row, 0] >= end:
                return
            if self._spans[row, 1] <= end:
                yield row

    def _other_phrase(self, row: int, uniform: float) -> int:
        """Draw a span of the same class with other source words. Every class has two phrases or more."""
        span_class = self._span_classes[row]
        first, end = self._phrase_starts[span_class], self._phrase_starts[span_class + 1]
        current = self._span_phrases[row]
        before = self._weight_before
        current_weight = before[current + 1] - before[current]
        point = before[first] + uniform * (before[end] - before[first] - current_weight)
        if point < before[current] or current + 1 == end:
            return self._phrases[bisect_right(before, point, first + 1, current) - 1]
        return self._phrases[bisect_right(before, point + current_weight, current + 2, end) - 1]

    def _spliced(self, host: int, swaps: list[Swap]) -> tuple[list[int], list[int]]:
        source, target = map(list, self.corpus.positions(host))
        for copy, (old, new, old_copy) in enumerate(swaps, 1):
            at = source.index(old.start + old_copy * COPY)
            source[at : at + old.end - old.start] = range(new.start + copy * COPY, new.end + copy * COPY)
            at = target.index(old.target_start + old_copy * COPY)
            inserted = range(new.target_start + copy * COPY, new.target_end + copy * COPY)
            target[at : at + old.target_end - old.target_start] = inserted
        return source, target


def _uniform_numbers(key: str, count: int) -> Iterator[float]:
    """Numbers in [0, 1) that `key` fixes.

    Hashing is faster than seeding a generator, and gives the same numbers in every version of Python.
    """
    digest = hashlib.shake_128(key.encode()).digest(8 * count)
    return iter([(bits >> 11) / 2**53 for bits in struct.unpack(f"<{count}Q", digest)])
