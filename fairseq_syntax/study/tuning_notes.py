"""Signs that a system could have done better with a wider search or a longer training."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.schema import Recipe

_LAST_SHARE = 0.2
_MIN_FALL = 0.02  # In bits a subword.
_STEEP_FALL = 0.5  # For twice the updates.
_MIN_BLEU = 5
_LENGTHS = "max_update", "max_epoch", "total_num_update"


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


def why_undertrained(
    curves: Sequence[Sequence[Mapping[str, float]]], valid_bleu: Sequence[float]
) -> str | None:
    """From the validation curve and BLEU of each seed of a system. None if it is trained well enough."""
    if (bleu := fmean(valid_bleu)) < _MIN_BLEU:
        return f"its validation BLEU is {bleu:.2f}"
    if (fall := fmean(map(_fall_by_doubling, curves))) > _STEEP_FALL:
        return f"its validation loss still fell by {fall:.2f} bits as its updates doubled"
    return None


def _fall_by_doubling(curve: Sequence[Mapping[str, float]]) -> float:
    """The smaller of two, since a decaying learning rate makes any model's loss fall at the end."""
    points = [point for point in curve if "nll_loss" in point]
    if len(points) < 2:
        return 0
    updates, losses = ([point[key] for point in points] for key in ("updates", "nll_loss"))
    early, half, late = np.interp(np.array([0.3, 0.5, 0.6]) * updates[-1], updates, losses)
    return float(min(early - late, half - min(losses)))


def doubled_lengths(recipe: Recipe, resolved: Resolved) -> list[str]:
    """The assignments that make every training twice as long, so that the comparison stays fair."""
    doubled: dict[str, object] = {}
    for name, system in recipe.systems.items():
        flags = resolved.systems[name].flags
        for flag in _LENGTHS:
            places = {
                f"systems.{name}.grid": system.grid.get(flag),
                f"systems.{name}": system.others.get(flag),
                "grid": recipe.grid.get(flag),
                "train": recipe.train.get(flag) if flag == "total_num_update" else flags.get(flag),
            }
            if place := next((place for place, value in places.items() if value), None):
                value = places[place]
                twice = (
                    [2 * int(str(one)) for one in value] if isinstance(value, list) else 2 * int(str(value))
                )
                doubled[f"{place}.{flag}"] = twice
    return [f"{key}={json.dumps(value)}" for key, value in doubled.items()]
