"""Beam search for a transition parser's most probable paths. `projected` is as in `engine`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_syntax.parsers.phrase.transitions.engine import TransitionParser
from fairseq_syntax.parsers.phrase.transitions.states import State


class Hypothesis(NamedTuple):
    state: State
    log_prob: float


Beam = list[Hypothesis]  # The most probable first.


@torch.no_grad()
def beam_search(
    parser: TransitionParser, projected: Tensor, lengths: Sequence[int], width: int
) -> list[Beam]:
    """Up to `width` final states for each row."""
    beams = [[Hypothesis(parser.system(length, parser.longest_chain), 0.0)] for length in lengths]
    while rows := [
        row for row, beam in enumerate(beams) if not all(hypothesis.state.is_final for hypothesis in beam)
    ]:
        best = (
            _next_scores(parser, projected, {row: beams[row] for row in rows}, width).flatten(1).topk(width)
        )
        for row, scores, choices in zip(rows, best.values.tolist(), best.indices.tolist(), strict=True):
            beam = []
            for score, choice in zip(scores, choices, strict=True):
                if score == -math.inf:
                    break
                place, number = divmod(choice, len(parser.actions))
                state, action = beams[row][place].state, parser.actions[number]
                if state.is_final:
                    beam.append(Hypothesis(state, score))
                elif state.legal()[action.kind]:
                    beam.append(Hypothesis(state.after(action), score))
            beams[row] = beam
    return beams


def _next_scores(parser: TransitionParser, projected: Tensor, beams: dict[int, Beam], width: int) -> Tensor:
    """Each path's log probability after each action, as (beams, width, actions).

    A final path has one entry.
    """
    so_far = torch.zeros(len(beams), width, 1)
    log_probs = torch.full((len(beams), width, len(parser.actions)), -math.inf)
    places, totals, growing, steps = [], [], [], []
    for at, (row, beam) in enumerate(beams.items()):
        for place, (state, log_prob) in enumerate(beam, at * width):
            places.append(place)
            totals.append(log_prob)
            if not state.is_final:
                growing.append(place)
                steps.append(parser.describe(row, state))
    so_far.view(-1)[places] = torch.tensor(totals)
    log_probs.flatten(0, 1)[places, 0] = 0
    log_probs.flatten(0, 1)[growing] = parser.log_probs(projected, steps).cpu()
    return so_far + log_probs
