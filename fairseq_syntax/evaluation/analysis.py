"""Where systems differ: by source length, and sentence by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.evaluation.bleu import Scorer, bleu_of
from fairseq_syntax.text.test_sets import References
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import Tree

_LENGTH_GROUPS = 5
_CHANGES_SHOWN = 3
# Add-one smoothing of the longer n-grams, or most sentences would score nothing.
_SMOOTHING = np.array([0, 0, 0, 1, 1, 1, 0, 1, 1, 1])


@dataclass
class TestOutputs:
    """A test set with every system's translations of it."""

    name: str
    sources: list[str]
    references: References
    scorer: Scorer
    source_lengths: list[int]  # In words.
    translations: dict[str, list[list[str]]] = field(default_factory=dict)  # By system, then seed.
    counts: dict[str, NDArray] = field(default_factory=dict)  # (seeds, scored segments, 10), for BLEU.
    tree_files: dict[str, Path] = field(default_factory=dict)  # The first seed's trees of the sources.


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
    lengths = np.concatenate([np.array(test.source_lengths)[test.scorer.scored] for test in tests])
    ends = np.unique(np.quantile(lengths, np.arange(1, _LENGTH_GROUPS + 1) / _LENGTH_GROUPS, method="lower"))
    groups = {}
    for low, high in pairwise([lengths.min() - 1, *ends]):
        name = f"{low + 1}-{high}" if low + 1 < high else str(high)
        groups[name] = (low < lengths) & (lengths <= high)
    scores = {}
    for system in tests[0].counts:
        counts = np.concatenate([test.counts[system] for test in tests], axis=1)
        scores[system] = {
            name: float(bleu_of(counts[:, members].sum(axis=1), tests[0].scorer.metric).mean())
            for name, members in groups.items()
        }
    return scores


def largest_changes(tests: Sequence[TestOutputs], system: str, baseline: str) -> list[Change]:
    """The first seed's largest gains, then its largest losses."""
    ranked = []
    for number, test in enumerate(tests):
        after, before = (bleu_of(test.counts[name][0] + _SMOOTHING) for name in (system, baseline))
        for gain, index in zip((after - before).tolist(), test.scorer.scored, strict=True):
            ranked.append((gain, number, index))
    ranked.sort()
    gains = [item for item in reversed(ranked[-_CHANGES_SHOWN:]) if item[0] > 0]
    losses = [item for item in ranked[:_CHANGES_SHOWN] if item[0] < 0]
    trees = {number: _trees(tests[number], system) for number in {item[1] for item in gains + losses}}
    return [
        Change(
            gain=gain,
            source=tests[number].sources[index],
            reference=next(filter(None, (reference[index] for reference in tests[number].references))),
            before=tests[number].translations[baseline][0][index],
            after=tests[number].translations[system][0][index],
            tree=trees[number].get(index),
        )
        for gain, number, index in gains + losses
    ]


def _trees(test: TestOutputs, system: str) -> dict[int, Tree]:
    """By the index of the source sentence. An empty one has no tree."""
    if system not in test.tree_files:
        return {}
    indices = (index for index, length in enumerate(test.source_lengths) if length)
    return dict(zip(indices, read_trees(test.tree_files[system]), strict=True))
