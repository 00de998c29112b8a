"""A test set with every system's translations of it."""

from dataclasses import dataclass, field
from pathlib import Path

from numpy.typing import NDArray

from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.text.test_sets import References


@dataclass
class TestOutputs:
    name: str
    sources: list[str]
    references: References
    scorer: Scorer
    source_words: list[int]
    translations: dict[str, list[list[str]]] = field(default_factory=dict)  # By system, then seed.
    counts: dict[str, NDArray] = field(default_factory=dict)  # (seeds, scored segments, 10), for BLEU.
    tree_files: dict[str, Path] = field(default_factory=dict)  # The first seed's trees of the sources.
