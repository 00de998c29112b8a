"""Learning the same merges as subword-nmt, with its own bookkeeping.

Its loop searches all pairs for the best one at every merge, which is most of its time. Here a heap does.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping

from subword_nmt import learn_bpe

Pair = tuple[str, str]

_MIN_COUNT = 2


def _rank(pair: Pair, count: int) -> tuple[int, tuple[int, ...], tuple[int, ...], Pair]:
    """A sort key that puts the most frequent pair first and, among equals, the last in string order."""
    return -count, _descending(pair[0]), _descending(pair[1]), pair


def _descending(symbol: str) -> tuple[int, ...]:
    """A key that reverses string order. The closing 1 puts a prefix after the longer string."""
    return *(-ord(char) for char in symbol), 1


def learn_merges(counts: Mapping[str, int], limit: int) -> Iterator[Pair]:
    words = [((*word[:-1], f"{word[-1]}</w>"), count) for word, count in counts.items()]
    totals, places = learn_bpe.get_pair_statistics(words)
    heap = [_rank(pair, count) for pair, count in totals.items() if count >= _MIN_COUNT]
    heapq.heapify(heap)
    while heap and limit:
        rank = heapq.heappop(heap)
        best = rank[-1]
        ranked_count = -rank[0]
        if totals[best] != ranked_count:
            # A pair is not ranked anew when its count falls, only when its old rank comes up.
            if _MIN_COUNT <= totals[best] < ranked_count:
                heapq.heappush(heap, _rank(best, totals[best]))
            continue
        yield best
        limit -= 1
        changes: dict[Pair, int] = defaultdict(int)
        learn_bpe.update_pair_statistics(best, learn_bpe.replace_pair(best, words, places), changes, places)
        for pair, change in changes.items():
            totals[pair] += change
            if change > 0 and totals[pair] >= _MIN_COUNT:
                heapq.heappush(heap, _rank(pair, totals[pair]))
        totals[best] = 0
