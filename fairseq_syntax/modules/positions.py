"""Positions in a padded batch: where each word and ROOT stand, and rotary position embeddings."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from fairseq_syntax.modules.devices import takes_cpu_shortcuts

POSITION_BASE = 10_000
_LENGTH_STEP = 256


def word_spans(words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the last position of each token's word. `words` is True at each word's last subword.

    All are (batch, length). Padding is a word of its own at each position.
    """
    length = words.size(1)
    position, ends = torch.arange(length, device=words.device), words | ~mask
    starts = torch.cat([torch.ones_like(ends[:, :1]), ends[:, :-1]], dim=1)
    first = torch.where(starts, position, 0).cummax(dim=1).values
    last = torch.where(ends, position, length - 1).flip(1).cummin(dim=1).values.flip(1)
    return first, last


def padding_last(mask: Tensor) -> Tensor:
    """Positions (batch, length) that gather each row's tokens to its front, in order."""
    return (~mask).int().argsort(dim=1, stable=True)


def root_first(states: Tensor, lengths: Tensor) -> Tensor:
    """Reorder right-padded `states` (batch, words + 1, width), so that word n stands at position n.

    Encoders keep ROOT at the end of a sentence, and tree algorithms at its start.
    """
    order = torch.arange(-1, states.size(1) - 1, device=states.device).repeat(len(states), 1)
    order[:, 0] = lengths
    return states[torch.arange(len(states), device=states.device)[:, None], order]


def root_positions(mask: Tensor) -> Tensor:
    """Find ROOT (batch, 1): the end of sentence, which is the last True of `mask` (batch, length)."""
    return mask.cumsum(dim=1).argmax(dim=1, keepdim=True)


def last_states(states: Tensor, mask: Tensor) -> Tensor:
    """Take each row's last state (batch, width) from right-padded `states` (batch, length, width)."""
    return states[torch.arange(len(states), device=states.device), mask.sum(dim=1) - 1]


def position_angles(length: int, width: int, device: torch.device) -> Tensor:
    """The angles (length, width / 2) of sinusoidal and rotary position embeddings."""
    speeds = POSITION_BASE ** (-torch.arange(0, width, 2, device=device) / width)
    return torch.arange(length, device=device)[:, None] * speeds


def rotate(states: Tensor) -> Tensor:
    """Apply rotary positions (Su et al., 2021) to `states` (..., length, width)."""
    length, width = states.shape[-2:]
    if takes_cpu_shortcuts(states) and states.dim() == 3:
        # One matrix product. The formula would pass over the states three times, and six more backwards.
        turns = _rotations(_rounded(length), width, states.dtype)[:length]
        return torch.bmm(states.transpose(0, 1), turns).transpose(0, 1)
    return _turned(states)


def _turned(states: Tensor) -> Tensor:
    length, width = states.shape[-2:]
    cos, sin = _factors(_rounded(length), width, states.dtype, states.device)
    return torch.addcmul(states * cos[:length], states.roll(width // 2, dims=-1), sin[:length])


def _rounded(length: int) -> int:
    return math.ceil(length / _LENGTH_STEP) * _LENGTH_STEP


@lru_cache(16)
@torch.inference_mode(False)
def _factors(length: int, width: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """The cosines that multiply each column, and the sines that multiply its partner: (length, width)."""
    angles = position_angles(length, width, device)
    cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
    return torch.cat([cos, cos], dim=1), torch.cat([-sin, sin], dim=1)


@lru_cache(8)
@torch.inference_mode(False)
def _rotations(length: int, width: int, dtype: torch.dtype) -> Tensor:
    """The rotation matrix of each position, as (length, width, width)."""
    return _turned(torch.eye(width)[:, None, :].expand(-1, length, -1)).transpose(0, 1).contiguous().to(dtype)
