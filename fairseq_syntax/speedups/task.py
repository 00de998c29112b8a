"""The speed-ups of an update, which every task here shares."""

import math
import os
from collections import defaultdict
from contextlib import AbstractContextManager
from typing import Any

import torch
from fairseq.criterions import FairseqCriterion
from fairseq.models import BaseFairseqModel
from fairseq.optim import FairseqOptimizer
from fairseq.optim.adam import Adam, FairseqAdam
from fairseq.tasks import FairseqTask
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairseq_syntax.modules.loss import Log
from fairseq_syntax.speedups.adamw import fused_adamw
from fairseq_syntax.speedups.gradients import treat_gradients_together
from fairseq_syntax.speedups.precision import in_precision


class SpeedupTask(FairseqTask):
    """A task whose updates use mixed precision and the faster kernels. Its `cfg` is a PrecisionConfig."""

    def train_step(
        self,
        sample: dict[str, Any],
        model: BaseFairseqModel,
        criterion: FairseqCriterion,
        optimizer: FairseqOptimizer,
        update_num: int,
        ignore_grad: bool = False,
    ) -> tuple[Tensor, int, Log]:
        treat_gradients_together(optimizer)
        criterion = in_precision(self.cfg, model, criterion)
        with without_cudnn_attention():
            return super().train_step(sample, model, criterion, optimizer, update_num, ignore_grad)

    def valid_step(
        self, sample: dict[str, Any], model: BaseFairseqModel, criterion: FairseqCriterion
    ) -> tuple[Tensor, int, Log]:
        with without_cudnn_attention():
            return super().valid_step(sample, model, criterion)

    def inference_step(self, *args: Any, **kwargs: Any) -> list[list[dict[str, Tensor]]]:
        with without_cudnn_attention():
            return super().inference_step(*args, **kwargs)

    def optimizer_step(self, optimizer: FairseqOptimizer, model: BaseFairseqModel, update_num: int) -> None:
        optimizer_step(optimizer)


def without_cudnn_attention() -> AbstractContextManager:
    """Keep torch from cuDNN's attention, which it prefers on recent GPUs.

    cuDNN makes a plan for each new shape, and an epoch has thousands of shapes.
    """
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def keep_compiled_kernels() -> None:
    """Enlarge oneDNN's cache of kernels.

    Its default of 1,024 holds a Transformer's few shapes, but not a BiLSTM's beside them.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "2048")


def optimizer_step(optimizer: FairseqOptimizer) -> None:
    """Take fairseq's Adam step with torch's fused kernel, in one pass over each weight instead of eight.

    The state stays fairseq's, so checkpoints pass both ways. Any other optimiser steps as it would.
    """
    plain = type(optimizer) is FairseqAdam and type(optimizer.optimizer) is Adam
    if not plain or any(weight.dtype != torch.float32 for weight in optimizer.params):
        optimizer.step()
        return
    states = optimizer.optimizer.state
    for group in optimizer.param_groups:
        by_step = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if not (state := states[weight]):
                    state.update(
                        step=0, exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight)
                    )
                state["step"] += 1
                by_step[int(state["step"])].append(weight)
        for step, weights in by_step.items():
            fused_adamw(
                [weight.data for weight in weights],
                [weight.grad for weight in weights],
                [states[weight]["exp_avg"] for weight in weights],
                [states[weight]["exp_avg_sq"] for weight in weights],
                step,
                group,
                # fairseq adds its epsilon before the bias correction, and torch after it.
                eps=group["eps"] / math.sqrt(1 - group["betas"][1] ** step),
            )
