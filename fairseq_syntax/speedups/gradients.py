"""Scaling and clipping all gradients in a few operations. fairseq issues three for each weight."""

from collections.abc import Callable
from functools import partial

import torch
from fairseq.optim import FairseqOptimizer
from torch import Tensor


def treat_gradients_together(optimizer: FairseqOptimizer) -> None:
    """Replace the optimizer's methods for scaling and clipping, unless its class overrides them.

    They are set on the instance, because checkpoints hold the name of the optimizer's class.
    """
    # Under --fp16, fairseq's wrapper hands this work to the optimizer inside it.
    inner = vars(optimizer).get("fp32_optimizer", optimizer)
    for name, method in (("multiply_grads", _multiply), ("clip_grad_norm", _clip)):
        if name not in vars(inner) and getattr(type(inner), name) is getattr(FairseqOptimizer, name):
            setattr(inner, name, partial(method, inner))


def _gradients(optimizer: FairseqOptimizer) -> list[Tensor]:
    return [weight.grad for weight in optimizer.params if weight.grad is not None]


@torch.no_grad()
def _multiply(optimizer: FairseqOptimizer, factor: Tensor | float) -> None:
    if gradients := _gradients(optimizer):
        torch._foreach_mul_(gradients, factor)


@torch.no_grad()
def _clip(
    optimizer: FairseqOptimizer, max_norm: float, aggregate_norm_fn: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """Clip the gradients, and return their norm before that. With a `max_norm` of 0, nothing is clipped."""
    gradients = _gradients(optimizer)
    # Sharded weights and experts are counted by rules of fairseq's own.
    if not gradients or aggregate_norm_fn or any(hasattr(weight, "expert") for weight in optimizer.params):
        return FairseqOptimizer.clip_grad_norm(optimizer, max_norm, aggregate_norm_fn)
    norm = torch.stack(torch._foreach_norm(gradients, 2, torch.float32)).norm()
    if max_norm > 0:
        torch._foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp(max=1))
    return norm
