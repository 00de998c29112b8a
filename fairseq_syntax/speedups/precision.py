"""Mixed precision by autocast. fairseq's own `--bf16` turns on TPU mode."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from omegaconf import II
from torch import nn

Precision: Any = ChoiceEnum(["auto", "bf16", "fp32"])


@dataclass
class PrecisionConfig(FairseqDataclass):
    precision: Precision = field(
        default="auto",
        metadata={"help": "type for the training forward pass; auto takes bf16 on hardware that has it"},
    )
    fp16: bool = II("common.fp16")
    amp: bool = II("common.amp")


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def in_precision(cfg: PrecisionConfig, model: nn.Module, criterion: nn.Module) -> Callable[..., Any]:
    """`criterion`, run in the chosen precision. fairseq's `--fp16` and `--amp` go first."""
    device = next(model.parameters()).device
    precision = str(cfg.precision)
    if cfg.fp16 or cfg.amp or precision == "fp32" or (precision == "auto" and not has_native_bf16(device)):
        return criterion
    return torch.autocast(device.type, torch.bfloat16)(criterion.__call__)
