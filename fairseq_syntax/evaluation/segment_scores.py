"""Another tool's score for each segment, such as COMET's."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.evaluation.significance import MEAN, Test, compare, judge
from fairseq_syntax.text.lines import different_counts, trim_blank_end

_COMET_LINE = re.compile(r"(?P<file>.*?)\t(?P<segment>Segment [0-9]+\t)?score: (?P<score>\S+)")


def parse_scores(lines: Iterable[str], path: Path | str) -> list[float]:
    """Read one number on each line, or what `comet-score` prints for one file, without its closing mean."""
    scores = []
    files = set()
    for number, line in enumerate(trim_blank_end(list(lines)), 1):
        text = line.strip()
        if comet := _COMET_LINE.fullmatch(text):
            files.add(comet["file"])
            if len(files) > 1:
                raise InputError.at(
                    path, number, "these are a second system's scores: give each its own file"
                )
            if not comet["segment"]:
                continue
            text = comet["score"]
        try:
            scores.append(float(text))
        except ValueError:
            scores.append(math.nan)
        if not math.isfinite(scores[-1]):
            raise InputError.at(path, number, f"expected one number, such as 0.85, not {excerpt(line)}")
    if not scores:
        raise InputError(f"{path} holds no score of a segment")
    return scores


def as_counts(seeds: Sequence[Sequence[float]]) -> NDArray:
    """The scores as counts (seeds, segments, 2) for the measure MEAN."""
    scores = np.array(seeds, dtype=float)
    return np.stack([scores, np.ones_like(scores)], axis=2)


def compare_scores(systems: Sequence[dict[str, list[float]]], test: Test) -> dict[str, Any]:
    """Compare each system with the first, the baseline. A system has one file of scores for each seed."""
    (first, expected), *others = (item for seeds in systems for item in seeds.items())
    for name, scores in others:
        if len(scores) != len(expected):
            raise different_counts(f"{len(scores)} scores in {name}", f"{len(expected)} in {first}")
    counts = [as_counts(list(seeds.values())) for seeds in systems]
    entries: list[dict[str, Any]] = [
        {"system": ",".join(seeds), "score": float(system_counts[..., 0].mean()), "p_value": None}
        for seeds, system_counts in zip(systems, counts, strict=True)
    ]
    differences = [compare([counts[0]], [other], test, MEAN, better=None) for other in counts[1:]]
    for entry, judged in zip(entries[1:], judge(differences, needs_seeds=False), strict=True):
        entry |= judged
    return {"systems": entries}
