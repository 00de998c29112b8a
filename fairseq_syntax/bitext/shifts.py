"""Where the lines of a corpus's two sides have slipped against each other, as their lengths show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.text.aligned import Pair

_FARTHEST = 10
_LARGEST_COST = 1.0  # So that a few junk lines decide nothing.
_CLEAR = 4.5  # In standard errors.
_FEWEST_PAIRS = 30
_BETTER_CORRELATION = 0.3
_LEAST_SPREAD, _LEAST_CORRELATION, _FEWEST_TO_CORRELATE = 0.3, 0.15, 500


class Shift(NamedTuple):
    start: int
    end: int
    lines: int  # A target belongs to the source that is this far below it.


def _log_lengths(pairs: Sequence[Pair]) -> NDArray:
    """The log of each line's length, as (2, pairs), with each side's median at zero."""
    lengths = np.log1p([(len(source), len(target)) for source, target in pairs]).T
    return lengths - np.median(lengths, axis=1, keepdims=True)


def _correlation(first: NDArray, second: NDArray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def shifted_stretch(pairs: Sequence[Pair]) -> Shift | None:
    """Find the stretch of pairs whose lengths fit clearly better if one side is moved, if there is one."""
    sources, targets = _log_lengths(pairs)
    candidates: list[tuple[float, Shift]] = []
    for lines in range(-_FARTHEST, _FARTHEST + 1):
        unmoved, moved = (
            np.abs(np.roll(sources, -by) - targets).clip(max=_LARGEST_COST) for by in (0, lines)
        )
        gains = unmoved - moved
        totals = np.append(0, np.cumsum(gains))
        end = int((totals - np.minimum.accumulate(totals)).argmax())
        start = int(totals[: end + 1].argmin())
        gain = totals[end] - totals[start]
        if end - start >= _FEWEST_PAIRS and gain > _CLEAR * np.linalg.norm(gains[start:end]):
            # A stretch of junk gains from any move, but its lengths then fit no better.
            before, after = (
                _correlation(np.roll(sources, -by)[start:end], targets[start:end]) for by in (0, lines)
            )
            if after > max(before, 0) + _BETTER_CORRELATION:
                candidates.append((gain, Shift(start, end, lines)))
    return max(candidates)[1] if candidates else None


def are_unrelated(pairs: Sequence[Pair]) -> bool:
    """Whether long sources go with short targets as often as with long ones."""
    if len(pairs) < _FEWEST_TO_CORRELATE:
        return False
    lengths = _log_lengths(pairs)
    return bool(lengths.std(axis=1).min() > _LEAST_SPREAD and _correlation(*lengths) < _LEAST_CORRELATION)
