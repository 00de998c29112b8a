"""The output layer and its label-smoothed loss as one operation, for the CPU.

The scores of a whole batch are larger than the cache, and a stock update passes over them a dozen times.
Here a few rows at a time go from states to gradients, and padding is never scored.
"""

import math
from typing import Any

import torch
from fairseq.models import FairseqEncoderDecoderModel
from fairseq.models.transformer import TransformerDecoderBase
from torch import Tensor, nn

from fairseq_syntax.modules.devices import takes_cpu_shortcuts

_ROWS = 512
_ROW_STEP = 32


def can_project(model: FairseqEncoderDecoderModel) -> bool:
    """Whether `projected_loss` can replace the model's output layer, and would be faster.

    A GPU has the memory bandwidth for the stock code, and --find-unused-parameters must see the output layer
    run inside the model.
    """
    # fairseq's distributed wrapper passes this attribute on.
    if getattr(model, "find_unused_parameters", False) or not isinstance(
        model.decoder, TransformerDecoderBase
    ):
        return False
    if hasattr(model, "alignment_layer"):  # fairseq's transformer_align cannot stop before its output layer.
        return False
    layer = model.decoder.output_projection
    if type(layer) is not nn.Linear or (layer.bias is not None and layer.bias.requires_grad):
        return False
    return takes_cpu_shortcuts(layer.weight)


def projected_loss(
    states: Tensor, weight: Tensor, target: Tensor, smoothing: float, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the summed label-smoothed loss, and the summed negative log-likelihood.

    `states` is (tokens, width), `weight` (vocabulary, width) and `target` (tokens), with no padding.
    `bias` (vocabulary) gets no gradient.
    """
    device_type = states.device.type
    dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else weight.dtype
    learning = torch.is_grad_enabled()
    with torch.autocast(device_type, enabled=False):
        return _ProjectedLoss.apply(states.to(dtype), weight.to(dtype), target, smoothing, bias, learning)


class _ProjectedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        target: Tensor,
        smoothing: float,
        bias: Tensor | None,
        learning: bool,
    ) -> tuple[Tensor, Tensor]:
        share_of_each = smoothing / (len(weight) - 1)
        extra_for_target = 1 - smoothing - share_of_each
        nll, smoothing_loss = states.new_zeros(2, dtype=torch.float32)
        # oneDNN compiles a kernel for each shape. Rows of zeros add nothing to the weight's gradient.
        states = nn.functional.pad(states, (0, 0, 0, -len(states) % _ROW_STEP))
        states_gradient = torch.empty_like(states)
        weight_gradient = None
        for start in range(0, len(states), _ROWS):
            rows = slice(start, start + _ROWS)
            scores = (states[rows] @ weight.T).float()
            if bias is not None:
                scores += bias
            at_target = torch.arange(len(target[rows]), device=target.device), target[rows]
            scores -= scores.amax(dim=1, keepdim=True)
            nll, smoothing_loss = (
                nll - scores[at_target].sum(),
                smoothing_loss - scores[: len(at_target[0])].sum(),
            )
            # One exponential serves loss and gradient, and exp2 is the cheapest.
            totals = scores.mul_(math.log2(math.e)).exp2_().sum(dim=1, keepdim=True)
            normalizers = totals[: len(at_target[0])].log().sum()
            nll, smoothing_loss = nll + normalizers, smoothing_loss + len(weight) * normalizers
            if learning:
                gradient = scores.mul_(1 / totals).sub_(share_of_each)
                gradient[at_target] -= extra_for_target
                gradient = gradient.to(weight.dtype)
                torch.mm(gradient, weight, out=states_gradient[rows])
                if weight_gradient is None:
                    weight_gradient = (gradient.T @ states[rows]).float()
                elif weight.dtype == torch.float32:
                    weight_gradient.addmm_(gradient.T, states[rows])
                else:
                    weight_gradient += gradient.T @ states[rows]
        ctx.gradients = states_gradient[: len(target)], weight_gradient
        ctx.mark_non_differentiable(nll)
        return extra_for_target * nll + share_of_each * smoothing_loss, nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        states_gradient, weight_gradient = ctx.gradients
        return states_gradient * scale, weight_gradient * scale, None, None, None, None
