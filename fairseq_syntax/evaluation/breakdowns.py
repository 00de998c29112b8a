"""BLEU within groups of test sentences: by length, by their trees, or as the user groups them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.evaluation.analysis import TestOutputs
from fairseq_syntax.evaluation.bleu import bleu_of
from fairseq_syntax.trees.tree import Tree

_GROUPS = 5

Breakdown = dict[str, dict[str, Any]]  # For each group: its `segments`, and `bleu` by system.


def tree_depth(tree: Tree) -> int:
    """The number of words on the longest path from a root."""
    depths = [0] * len(tree)
    for word in range(len(tree)):
        path = [word]
        while not depths[path[-1]] and (head := tree.heads[path[-1]]):
            path.append(head - 1)
        for depth, on_path in enumerate(reversed(path), depths[path[-1]] or 1):
            depths[on_path] = depth
    return max(depths, default=0)


def mean_distance(tree: Tree) -> float:
    """The mean distance in words between a dependent and its head."""
    return round(fmean([abs(head - word) for word, head in enumerate(tree.heads, 1) if head] or [0]), 1)


def swapped_percentage(order: Sequence[int]) -> int:
    """The percentage of all pairs of words that `order` swaps."""
    places = np.array(order)
    swapped = np.triu(places[:, None] > places[None, :]).sum()
    return round(200 * swapped / max(1, len(order) * (len(order) - 1)))


def breakdowns(tests: Sequence[TestOutputs]) -> dict[str, Breakdown]:
    """BLEU by group over all test sets, for each way to divide them.

    The trees and word orders are those of the first system that has any.
    """
    if not tests:
        return {}
    values: dict[str, list[Sequence[float]]] = {"source length": [test.source_lengths for test in tests]}
    if system := next(iter(tests[0].tree_files), None):
        trees = [test.trees(system) for test in tests]

        def of_trees(measure: Callable[[Tree], float]) -> list[Sequence[float]]:
            return [
                [
                    measure(test_trees[index]) if index in test_trees else 0
                    for index in range(len(test.sources))
                ]
                for test, test_trees in zip(tests, trees, strict=True)
            ]

        values["tree depth"] = of_trees(tree_depth)
        values["dependency distance"] = of_trees(mean_distance)
    if tests[0].new_pairs:
        values["new pairs"] = [test.new_pairs for test in tests]
    if tests[0].orders:
        values["reordering"] = [list(map(swapped_percentage, test.orders)) for test in tests]
    by_measure = {name: _scores(tests, _quantiles(_scored(tests, lists))) for name, lists in values.items()}
    for test in tests:
        if test.groups:
            names = _scored([test], [test.groups])
            members = {name: names == name for name in dict.fromkeys(names.tolist()) if name}
            by_measure[f"group of {test.name}"] = _scores([test], members)
    return by_measure


def novelty_halves(tests: Sequence[TestOutputs]) -> dict[str, NDArray]:
    """Divide the scored segments of all test sets at their median share of new pairs."""
    if not tests or not tests[0].new_pairs:
        return {}
    shares = _scored(tests, [test.new_pairs for test in tests])
    median = np.quantile(shares, 0.5, method="lower")
    if median == shares.max():
        return {}
    return {f"over {median}%": shares > median, f"up to {median}%": shares <= median}


def pooled_counts(tests: Sequence[TestOutputs], system: str) -> NDArray:
    """The system's BLEU counts over all test sets, as (seeds, scored segments, 10)."""
    return np.concatenate([test.counts[system] for test in tests], axis=1)


def _scored(tests: Sequence[TestOutputs], values: Sequence[Sequence[object]]) -> NDArray:
    return np.concatenate(
        [np.array(test_values)[test.scorer.scored] for test, test_values in zip(tests, values, strict=True)]
    )


def _quantiles(values: NDArray) -> dict[str, NDArray]:
    """Groups of about equal size, named by their lowest and highest value."""
    ends = np.unique(np.quantile(values, np.arange(1, _GROUPS + 1) / _GROUPS, method="lower"))
    groups = {}
    for below, high in pairwise([-np.inf, *ends]):
        members = (below < values) & (values <= high)
        low = values[members].min()
        groups[f"{low:g}-{high:g}" if low < high else f"{high:g}"] = members
    return groups


def _scores(tests: Sequence[TestOutputs], groups: Mapping[str, NDArray]) -> Breakdown:
    metric = tests[0].scorer.metric
    counts = {name: pooled_counts(tests, name) for name in tests[0].counts}
    return {
        group: {
            "segments": int(members.sum()),
            "bleu": {
                name: float(bleu_of(system_counts[:, members].sum(axis=1), metric).mean())
                for name, system_counts in counts.items()
            },
        }
        for group, members in groups.items()
    }
