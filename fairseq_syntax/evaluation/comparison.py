"""Any systems' outputs against a baseline's."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.evaluation.significance import Test, compare, holm, verdict

Outputs = tuple[str, Sequence[Sequence[str]]]  # A system's name, and the translations of each of its seeds.


def compare_outputs(
    systems: Sequence[Outputs], scorer: Scorer, test: Test = "randomization"
) -> dict[str, Any]:
    """The first system is the baseline, and has no p-value."""
    counts = [[np.stack([scorer.counts(lines) for lines in seeds])] for _, seeds in systems]
    entries: list[dict[str, Any]] = []
    for name, seeds in systems:
        scores = [scorer.score(lines) for lines in seeds]
        means = {key: fmean(getattr(score, key) for score in scores) for key in ("bleu", "chrf")}
        entries.append(
            {"system": name, **means, "seed_bleu": [score.bleu for score in scores], "p_value": None}
        )
    found = [compare(counts[0], other, test) for other in counts[1:]]
    for entry, result, adjusted in zip(entries[1:], found, holm([r.p_value for r in found]), strict=True):
        entry |= {**asdict(result), "p_adjusted": adjusted, "verdict": verdict(result.difference, adjusted)}
    return {"systems": entries, "signature": scores[0].signature}
