"""The schedule of self-training and the three tri-trainings."""

from collections.abc import Sequence


def voters(method: str, number: int, member: int) -> list[tuple[int, int]]:
    """Each (round, member) whose trees teach `member` in round `number`. Member 0 is the main model."""
    if method == "self":
        return [(number - 1, 0)]
    if method == "i-tri":
        return [(number - 1, 0), (number - 2, 0) if number > 1 else (0, 1)]
    return [(number - 1, other) for other in range(3) if method == "v-tri" or other != member]


def last_round(scores: Sequence[float], rounds: int, patience: int) -> int:
    """The last round that the main model's validation `scores` so far, from round 0, call for."""
    best = max(range(len(scores)), key=scores.__getitem__, default=0)
    return min(rounds, best + patience)
