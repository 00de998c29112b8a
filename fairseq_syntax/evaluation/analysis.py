"""Every system's translations of a test set, and the sentences in which two differ most."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.evaluation.bleu import Scorer, bleu_of
from fairseq_syntax.text.test_sets import References
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import Tree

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
    # By metric, then system: (seeds, segments, 2), for scores that are means. A compound is one segment.
    means: dict[str, dict[str, NDArray]] = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)  # The name of each segment's group, from the user.
    orders: list[list[int]] = field(default_factory=list)  # Each source's word order, after reordering.
    new_pairs: list[int] = field(default_factory=list)  # For each source, from `new_pair_percentages`.

    def trees(self, system: str) -> dict[int, Tree]:
        """The system's trees, by the index of the source sentence. An empty sentence has no tree."""
        return self.trees_in(self.tree_files[system]) if system in self.tree_files else {}

    def trees_in(self, path: Path) -> dict[int, Tree]:
        indices = (index for index, length in enumerate(self.source_lengths) if length)
        return dict(zip(indices, read_trees(path), strict=True))


@dataclass(frozen=True)
class Change:
    gain: float  # In smoothed sentence BLEU.
    source: str
    reference: str
    before: str
    after: str
    tree: Tree | None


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
    trees = {number: tests[number].trees(system) for number in {item[1] for item in gains + losses}}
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
