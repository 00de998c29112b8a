"""Signs that a system could have done better with a wider search or a longer training."""

from collections.abc import Mapping, Sequence

_LAST_SHARE = 0.2
_MIN_FALL = 0.02  # In bits a subword.


def flags_at_edge(grid: Mapping[str, Sequence[object]], chosen: Mapping[str, object]) -> list[str]:
    """The numeric flags whose chosen value is the highest tried, or the lowest and above zero."""
    found = []
    for flag, values in grid.items():
        numbers = [
            value for value in values if isinstance(value, int | float) and not isinstance(value, bool)
        ]
        if len(numbers) == len(values) > 1 and chosen[flag] in (max(numbers), min(numbers) or None):
            found.append(flag)
    return found


def was_still_improving(curve: Sequence[Mapping[str, float]]) -> bool:
    """Whether validation loss fell clearly in the last fifth of the updates."""
    points = [point for point in curve if "nll_loss" in point]
    earlier = [point for point in points if point["updates"] <= (1 - _LAST_SHARE) * points[-1]["updates"]]
    return bool(earlier) and points[-1]["nll_loss"] <= min(point["nll_loss"] for point in earlier) - _MIN_FALL
