"""Beam search for a transition parser's most probable path. `projected` is as in `engine`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.parsers.phrase.transitions.engine import TransitionParser
from fairseq_syntax.parsers.phrase.transitions.states import Action, State


class Hypothesis(NamedTuple):
    log_prob: float
    state: State
    pending: Action | None = None  # Counted in `log_prob`. Only what stays in the beam is worth a copy.

    def advanced(self) -> "Hypothesis":
        return Hypothesis(self.log_prob, self.state.after(self.pending)) if self.pending else self


@torch.no_grad()
def beam_search(
    parser: TransitionParser, projected: Tensor, lengths: Sequence[int], width: int
) -> list[State]:
    """A final state for each row."""
    beams = [[Hypothesis(0.0, parser.system(length, parser.longest_chain))] for length in lengths]
    # No action raises a path's probability, so a final state at the top of its beam stays there.
    while rows := [row for row, beam in enumerate(beams) if not beam[0].state.is_final]:
        growing = [(row, one) for row in rows for one in beams[row] if not one.state.is_final]
        extended = _extend(parser, projected, growing, width)
        for row in rows:
            options = [one for one in beams[row] if one.state.is_final] + extended[row]
            options.sort(key=lambda one: -one.log_prob)
            beams[row] = [one.advanced() for one in options[:width]]
    return [beam[0].state for beam in beams]


def _extend(
    parser: TransitionParser, projected: Tensor, growing: Sequence[tuple[int, Hypothesis]], width: int
) -> dict[int, list[Hypothesis]]:
    """By row, each hypothesis with each of its `width` best legal actions."""
    log_probs = parser.log_probs(projected, [parser.describe(row, one.state) for row, one in growing])
    best = log_probs.topk(min(width, len(parser.actions)), dim=1)
    extended = defaultdict(list)
    for (row, one), scores, numbers in zip(growing, best.values.tolist(), best.indices.tolist(), strict=True):
        legal = one.state.legal()
        for score, number in zip(scores, numbers, strict=True):
            action = parser.actions[number]
            if legal[action.kind]:
                extended[row].append(Hypothesis(one.log_prob + score, one.state, action))
    return extended
