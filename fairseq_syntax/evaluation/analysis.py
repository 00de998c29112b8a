"""Where systems differ: by source length, and sentence by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fairseq_syntax.evaluation.outputs import TestOutputs
from fairseq_syntax.evaluation.significance import bleu_of
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import Tree

_GROUPS = 5
_SHOWN = 3
# One more match of each longer n-gram, or most sentences would score nothing.
_SMOOTHING = np.array([0, 0, 0, 1, 1, 1, 0, 1, 1, 1])


@dataclass(frozen=True)
class Change:
    gain: float  # In smoothed sentence BLEU.
    source: str
    reference: str
    before: str
    after: str
    tree: Tree | None


def bleu_by_length(tests: Sequence[TestOutputs]) -> dict[str, dict[str, float]]:
    """Each system's mean BLEU in groups of about equal size, over all test sets."""
    lengths = np.concatenate([np.array(test.source_words)[test.scorer.scored] for test in tests])
    ends = np.unique(np.quantile(lengths, np.arange(1, _GROUPS + 1) / _GROUPS, method="lower"))
    groups = {
        f"{low + 1}-{high}" if low + 1 < high else str(high): (low < lengths) & (lengths <= high)
        for low, high in pairwise([lengths.min() - 1, *ends])
    }
    counts = {
        system: np.concatenate([test.counts[system] for test in tests], axis=1) for system in tests[0].counts
    }
    return {
        system: {name: float(bleu_of(rows[:, chosen].sum(axis=1)).mean()) for name, chosen in groups.items()}
        for system, rows in counts.items()
    }


def largest_changes(tests: Sequence[TestOutputs], system: str, baseline: str) -> list[Change]:
    """The first seed's largest gains, then its largest losses."""
    found = []
    for number, test in enumerate(tests):
        ours, theirs = (bleu_of(test.counts[name][0] + _SMOOTHING) for name in (system, baseline))
        found += [
            (gain, number, index)
            for gain, index in zip((ours - theirs).tolist(), test.scorer.scored, strict=True)
        ]
    found.sort()
    shown = [item for item in found[::-1][:_SHOWN] if item[0] > 0] + [
        item for item in found[:_SHOWN] if item[0] < 0
    ]
    trees = {number: _trees(tests[number], system) for number in {number for _, number, _ in shown}}
    return [
        Change(
            gain,
            tests[number].sources[index],
            next(filter(None, (reference[index] for reference in tests[number].references))),
            tests[number].translations[baseline][0][index],
            tests[number].translations[system][0][index],
            trees[number].get(index),
        )
        for gain, number, index in shown
    ]


def _trees(test: TestOutputs, system: str) -> dict[int, Tree]:
    if system not in test.tree_files:
        return {}
    filled = (index for index, words in enumerate(test.source_words) if words)
    return dict(zip(filled, read_trees(test.tree_files[system]), strict=True))
