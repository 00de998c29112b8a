"""The best binary tree of each sentence in a batch: exactly by CKY, or greedily from the top."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

# The score of dividing a span. It takes arrays that broadcast: sentence, start, split and end.
SplitScores = Callable[[NDArray, NDArray, NDArray, NDArray], NDArray]
_Chooser = Callable[[NDArray, NDArray, NDArray], NDArray]


def chart_split_scores(chart: NDArray) -> SplitScores:
    """Split scores under which a tree scores the sum of its spans in `chart` (batch, start, end)."""
    return lambda row, start, split, end: chart[row, start, split] + chart[row, split, end]


def cky(scores: SplitScores, lengths: NDArray) -> NDArray:
    """Find the trees with the highest sum of split scores, as nodes (count, 4): sentence, start, split, end.

    A word's node has its start as its split. All spans of one width, in every sentence, are one step.
    """
    size = lengths.max() + 1
    best = np.zeros((len(lengths), size, size), np.float32)
    splits = np.zeros(best.shape, int)
    for width in range(2, size):
        row, start = (part[:, None] for part in np.nonzero(np.arange(size) + width <= lengths[:, None]))
        split = start + np.arange(1, width)
        end = start + width
        totals = scores(row, start, split, end) + best[row, start, split] + best[row, split, end]
        chosen = totals.argmax(axis=1)[:, None]
        best[row, start, end] = np.take_along_axis(totals, chosen, axis=1)
        splits[row, start, end] = start + 1 + chosen
    return _descend(lambda row, start, end: splits[row, start, end], lengths)


def top_down(scores: SplitScores, lengths: NDArray) -> NDArray:
    """As `cky`, but each span takes its best split with no look at what lies below."""

    def choose(row: NDArray, start: NDArray, end: NDArray) -> NDArray:
        split = candidate_splits(start, end)
        chosen = scores(row[:, None], start[:, None], split, end[:, None]).argmax(axis=1)
        return split[np.arange(len(split)), chosen]

    return _descend(choose, lengths)


def candidate_splits(start: NDArray, end: NDArray) -> NDArray:
    """Each span's possible splits, as (spans, splits). A narrower span repeats its last split as padding."""
    return np.minimum(start[:, None] + np.arange(1, (end - start).max(initial=2)), end[:, None] - 1)


def _descend(choose: _Chooser, lengths: NDArray) -> NDArray:
    levels = []
    row = np.arange(len(lengths))
    start = np.zeros_like(lengths)
    end = lengths
    while len(row):
        wide = end - start > 1
        split = start.copy()
        split[wide] = choose(row[wide], start[wide], end[wide])
        levels.append(np.stack([row, start, split, end], axis=1))
        row, start, split, end = levels[-1][wide].T
        # The next level: all left children, then all right ones.
        row = np.tile(row, 2)
        start = np.concatenate([start, split])
        end = np.concatenate([split, end])
    return np.concatenate(levels)


def children_and_heights(nodes: NDArray) -> tuple[NDArray, NDArray]:
    """Each node's two children as rows of `nodes` (count, 2), and its height (count).

    A word is its own two children, and has height 0.
    """
    row, start, split, end = nodes.T
    index = np.zeros((row.max() + 1, end.max(), end.max() + 1), int)
    index[row, start, end] = np.arange(len(nodes))
    wide = split > start
    children = np.stack([index[row, start, np.where(wide, split, end)], index[row, split, end]], axis=1)
    heights = np.zeros(len(nodes), int)
    while ((higher := np.where(wide, heights[children].max(axis=1) + 1, 0)) != heights).any():
        heights = higher
    return children, heights


def oracle_splits(phrases: NDArray, nodes: NDArray) -> NDArray:
    """For each of `nodes`, the split that keeps every gold phrase that is still within reach.

    It is the leftmost boundary between children of the smallest phrase around the node (Stern et al., 2017):
    the gap that lies within the fewest `phrases`. Both are (count, 4), and no node is a word.
    """
    steps = np.zeros(np.concatenate([phrases, nodes])[:, [0, 3]].max(axis=0, initial=0) + 1, int)
    np.add.at(steps, (phrases[:, 0], phrases[:, 1] + 1), 1)
    np.add.at(steps, (phrases[:, 0], phrases[:, 3]), -1)
    split = candidate_splits(nodes[:, 1], nodes[:, 3])
    return split[np.arange(len(split)), steps.cumsum(axis=1)[nodes[:, :1], split].argmin(axis=1)]
