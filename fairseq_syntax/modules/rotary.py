"""Rotary positions (Su et al., 2021): attention scores then depend on how far apart two tokens are."""

import torch
from torch import Tensor


def rotate(states: Tensor) -> Tensor:
    """Turn each pair of columns of `states` (..., length, width) by an angle that grows with the position."""
    length, width = states.shape[-2:]
    speeds = 10_000 ** (-torch.arange(0, width, 2, device=states.device) / width)
    angles = torch.arange(length, device=states.device)[:, None] * speeds
    cos, sin = angles.cos().to(states.dtype), angles.sin().to(states.dtype)
    swapped = states.roll(width // 2, dims=-1)
    return torch.addcmul(states * cos.repeat(1, 2), swapped, torch.cat([-sin, sin], dim=1))
