"""`--optimizer muon`: Muon (Jordan et al., 2024) for the hidden matrices, and AdamW for the other weights.

torch's own Muon takes matrices alone, one at a time, and always in bf16, which most CPUs emulate.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, List  # noqa: UP035  (fairseq reads a flag's type from its name)

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II
from torch import Tensor, nn

from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.devices import has_native_bf16
from fairseq_syntax.speedups.adamw import fused_adamw
from fairseq_syntax.text.parallel import chunked

OPTIMIZER = "muon"
_NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 5
# An orthogonal update is scaled to this root mean square, which is about Adam's, so one rate serves both.
_UPDATE_SIZE = 0.2
_STACK_WEIGHTS = 2**25  # Orthogonalising takes several copies of a stack, so this bounds its memory.


@dataclass
class MuonConfig(FairseqDataclass):
    muon_momentum: float = field(default=0.95, metadata={"help": "Nesterov momentum of the matrices"})
    adam_betas: str = field(default="(0.9, 0.98)", metadata={"help": "betas of AdamW, for the other weights"})
    adam_eps: float = field(default=1e-8, metadata={"help": "epsilon of AdamW"})
    weight_decay: float = field(default=0.0, metadata={"help": "decoupled weight decay"})
    lr: List[float] = II("optimization.lr")  # noqa: UP006


def mark_matrices(model: nn.Module) -> None:
    """Mark the weights that Muon updates: the hidden matrices, without embeddings and output layers.

    The mark is `param_group`, because fairseq gives an optimizer weights without their names, and the copies
    that it makes under --fp16 keep only that attribute.
    """
    tables = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
    for name, module in model.named_modules():
        is_output = name.endswith(("output_projection", "fc_out"))
        if isinstance(module, nn.Linear | nn.LSTM | nn.LSTMCell) and not is_output:
            for weight in module.parameters(recurse=False):
                if weight.dim() == 2 and id(weight) not in tables:
                    weight.param_group = OPTIMIZER  # type: ignore[attr-defined]


def step_scale(shape: Sequence[int]) -> float:
    return _UPDATE_SIZE * max(shape) ** 0.5


def orthogonalized(matrices: Tensor) -> Tensor:
    """Bring the singular values of `matrices` (count, rows, columns) near 1, by Newton-Schulz iteration."""
    if matrices.size(1) > matrices.size(2):  # The products are then smaller.
        return orthogonalized(matrices.mT).mT
    dtype = torch.bfloat16 if has_native_bf16(matrices.device) else torch.float32
    estimate = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        gram = torch.bmm(estimate, estimate.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        polynomial.diagonal(dim1=1, dim2=2).add_(linear)
        estimate = torch.bmm(polynomial, estimate)
    return estimate


class MuonWithAdam(torch.optim.Optimizer):
    """Muon for the marked matrices, and AdamW for the other weights.

    All state is in float32. `exp_avg` is the running mean of the gradient, for either kind of weight.
    """

    supports_memory_efficient_fp16 = True

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        stepping = [weight for weight in group["params"] if weight.grad is not None]
        self._step_matrices([weight for weight in stepping if is_matrix(weight)], group)
        self._step_others([weight for weight in stepping if not is_matrix(weight)], group)

    def _step_matrices(self, weights: Sequence[Tensor], group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        stacks = (
            stack
            for shape, same_shape in by_shape.items()
            for stack in chunked(same_shape, _STACK_WEIGHTS // shape.numel() + 1)
        )
        for same_shape in stacks:
            gradients = _gradients(same_shape)
            means = self._states(same_shape, "exp_avg")
            torch._foreach_lerp_(means, gradients, 1 - group["momentum"])
            nesterov = torch._foreach_lerp(gradients, means, group["momentum"])
            # A GPU subtracts them in one kernel only if they have the weights' type and layout.
            steps = orthogonalized(torch.stack(nesterov)).float().contiguous()
            torch._foreach_mul_(same_shape, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(
                same_shape, steps.unbind(), alpha=group["lr"] * step_scale(same_shape[0].shape)
            )

    def _step_others(self, weights: Sequence[Tensor], group: dict[str, Any]) -> None:
        by_count = defaultdict(list)
        for weight in weights:
            self.state[weight]["step"] = self.state[weight].get("step", 0) + 1
            by_count[int(self.state[weight]["step"])].append(weight)
        for count, same_step in by_count.items():
            in_float32 = [weight.float() for weight in same_step]
            means = self._states(same_step, "exp_avg")
            mean_squares = self._states(same_step, "exp_avg_sq")
            fused_adamw(in_float32, _gradients(same_step), means, mean_squares, count, group, group["eps"])
            if same_step[0].dtype != torch.float32:
                torch._foreach_copy_(same_step, in_float32)

    def _states(self, weights: Sequence[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            state = self.state[weight]
            if name not in state:
                state[name] = torch.zeros_like(weight, dtype=torch.float32)
            # Resuming under --memory-efficient-fp16 leaves the state on the CPU.
            state[name] = state[name].to(weight.device)
        return [self.state[weight][name] for weight in weights]


def is_matrix(weight: Tensor) -> bool:
    return getattr(weight, "param_group", None) == OPTIMIZER


def _gradients(weights: Iterable[Tensor]) -> list[Tensor]:
    return [weight.grad.float() for weight in weights if weight.grad is not None]


@register_optimizer(OPTIMIZER, dataclass=MuonConfig)
class FairseqMuon(FairseqOptimizer):
    def __init__(self, cfg: MuonConfig, params: Sequence[Tensor]) -> None:
        super().__init__(cfg)
        if not any(map(is_matrix, params)):
            raise InputError(f"--optimizer {OPTIMIZER} needs --task syntax_translation")
        self._optimizer = MuonWithAdam(params, self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return {
            "lr": self.cfg.lr[0],
            "momentum": self.cfg.muon_momentum,
            "betas": ast.literal_eval(self.cfg.adam_betas),
            "eps": self.cfg.adam_eps,
            "weight_decay": self.cfg.weight_decay,
        }
