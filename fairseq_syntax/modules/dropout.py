"""Dropout with masks that are cheap to draw on a CPU."""

import torch
from torch import Tensor, nn

from fairseq_syntax.modules.devices import takes_cpu_shortcuts

_LEVELS = 2**16


def dropout_mask(like: Tensor, shape: torch.Size, rate: float) -> Tensor:
    """Draw a mask with a share `rate` of zeros (to within 1/65536), in the type and device of `like`.

    Drawing random numbers is most of dropout's cost on a CPU, so each 64-bit draw serves four entries.
    """
    size = shape.numel()
    draws = torch.empty((size + 3) // 4, dtype=torch.int64, device=like.device).random_(-(2**63), None)
    cut = min(round(rate * _LEVELS), _LEVELS - 1) - _LEVELS // 2
    return draws.view(torch.int16)[:size].view(shape).ge_(cut).to(like.dtype)


def dropout(inputs: Tensor, rate: float, shared_dim: int | None = None) -> Tensor:
    """Training-time dropout, with one mask for the whole of `shared_dim` if that is given."""
    if rate == 0:
        return inputs
    if rate == 1 or (shared_dim is None and not takes_cpu_shortcuts(inputs)):
        return nn.functional.dropout(inputs, rate)
    shape = list(inputs.shape)
    if shared_dim is not None:
        shape[shared_dim] = 1
    # The scale stays out of the mask, where bfloat16 would round it and bias every activation.
    return (inputs * dropout_mask(inputs, torch.Size(shape), rate)).mul_(1 / (1 - rate))


class Dropout(nn.Module):
    def __init__(self, rate: float, shared_dim: int | None = None) -> None:
        super().__init__()
        self.rate = rate
        self.shared_dim = shared_dim

    def forward(self, inputs: Tensor) -> Tensor:
        return dropout(inputs, self.rate, self.shared_dim) if self.training else inputs

    def extra_repr(self) -> str:
        return f"rate={self.rate}"
