"""One AdamW update through torch's fused kernel, for fairseq's Adam and for Muon's other weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor


def fused_adamw(
    weights: Sequence[Tensor],
    gradients: Sequence[Tensor],
    means: Sequence[Tensor],
    mean_squares: Sequence[Tensor],
    step: int,
    group: Mapping[str, Any],
    eps: float,
) -> None:
    """Update the `weights` and their two running averages in place. Each tensor has its weight's shape.

    All weights are at the same `step`, counted from 1. `group` is the optimizer's parameter group, which
    gives the learning rate, the betas and the weight decay. `eps` is added after the bias correction.
    """
    torch._fused_adamw_(
        list(weights),
        list(gradients),
        list(means),
        list(mean_squares),
        [],
        [torch.full((), float(step), device=weights[0].device)] * len(weights),
        lr=group["lr"],
        beta1=group["betas"][0],
        beta2=group["betas"][1],
        weight_decay=group["weight_decay"],
        eps=eps,
        amsgrad=False,
        maximize=False,
    )
