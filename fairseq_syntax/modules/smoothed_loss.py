"""fairseq's label-smoothed cross-entropy, with fewer passes over the vocabulary."""

from typing import Any

import torch
from torch import Tensor


def smoothed_loss(logits: Tensor, target: Tensor, smoothing: float, pad: int) -> tuple[Tensor, Tensor]:
    """The summed loss and its unsmoothed part, for `logits` (tokens, vocabulary) and `target` (tokens)."""
    return _SmoothedLoss.apply(logits, target, smoothing, pad)


class _SmoothedLoss(torch.autograd.Function):
    """The gradient is the softmax less the smoothed target. Autograd would build it from five tensors."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, target: Tensor, smoothing: float, pad: int
    ) -> tuple[Tensor, Tensor]:
        log_probs = logits.log_softmax(dim=1, dtype=torch.float32)
        real = target != pad
        ctx.each = smoothing / (logits.size(1) - 1)
        ctx.extra = 1 - smoothing - ctx.each
        ctx.dtype = logits.dtype
        ctx.save_for_backward(log_probs, target, real)
        nll = -(log_probs.gather(1, target[:, None])[:, 0] * real).sum()
        ctx.mark_non_differentiable(nll)
        return ctx.extra * nll - ctx.each * (log_probs.sum(dim=1) * real).sum(), nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor, None, None, None]:
        log_probs, target, real = ctx.saved_tensors
        gradient = log_probs.exp().sub_(ctx.each)
        gradient[torch.arange(len(target), device=target.device), target] -= ctx.extra
        return gradient.mul_((real * scale)[:, None]).to(ctx.dtype), None, None, None
