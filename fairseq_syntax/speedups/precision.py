"""Mixed precision by autocast. fairseq's own `--bf16` turns on TPU mode."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import torch
from fairseq.criterions import FairseqCriterion
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from omegaconf import II
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fairseq_syntax.modules.bilstm import AutocastSafeLSTM
from fairseq_syntax.modules.devices import has_native_bf16
from fairseq_syntax.modules.loss import Log

Precision: Any = ChoiceEnum(["auto", "bf16", "fp32"])
Output = TypeVar("Output")


@dataclass
class PrecisionConfig(FairseqDataclass):
    precision: Precision = field(
        default="auto",
        metadata={"help": "type for the training forward pass; auto takes bf16 on hardware that has it"},
    )
    fp16: bool = II("common.fp16")
    amp: bool = II("common.amp")


def in_precision(
    cfg: PrecisionConfig, model: nn.Module, criterion: FairseqCriterion
) -> Callable[..., tuple[Tensor, int, Log]]:
    """Wrap `criterion` to run in the chosen precision. fairseq's `--fp16` and `--amp` take precedence."""
    device = next(model.parameters()).device
    precision = str(cfg.precision)
    if cfg.fp16 or cfg.amp or precision == "fp32" or (precision == "auto" and not has_native_bf16(device)):
        return criterion
    return torch.autocast(device.type, torch.bfloat16)(criterion.__call__)


def prepare_for_autocast(model: nn.Module) -> None:
    """Replace the parts of a fairseq model that would get wrong gradients under autocast."""
    for module in model.modules():
        if type(module) is nn.LSTM:
            module.__class__ = AutocastSafeLSTM
        # fairseq's --checkpoint-activations leaves these two attributes.
        if original := vars(module).get("precheckpoint_forward"):
            offload = vars(module)["forward"].args[1]
            module.forward = partial(_checkpointed, original, offload)


def _checkpointed(forward: Callable[..., Output], offload: bool, *args: object, **kwargs: object) -> Output:
    """Activation checkpointing by torch, in place of fairseq's.

    fairseq's recomputes a layer without autocast, and so with other dropout masks on a GPU. It also runs a
    backward pass of its own, which DistributedDataParallel refuses for a layer that is used twice.
    """
    # Pinned copies would lose their strides, and the layer would then be recomputed by other operations.
    with torch.autograd.graph.save_on_cpu() if offload else nullcontext():
        return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False)
