"""Encoders keep ROOT at the end of a sentence, and tree algorithms at its start."""

import torch
from torch import Tensor


def root_first(states: Tensor, lengths: Tensor) -> Tensor:
    """Reorder right-padded `states` (batch, words + 1, width), so that word n stands at position n."""
    order = torch.arange(-1, states.size(1) - 1, device=states.device).repeat(len(states), 1)
    order[:, 0] = lengths
    return states[torch.arange(len(states), device=states.device)[:, None], order]
