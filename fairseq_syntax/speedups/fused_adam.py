"""fairseq's Adam step through torch's fused kernel: one pass over each weight, where fairseq makes eight."""

import math
from collections import defaultdict
from typing import Any

import torch
from fairseq.optim.adam import Adam, FairseqAdam


def optimizer_step(optimizer: Any) -> None:
    """The state stays fairseq's, so checkpoints pass both ways. Any other optimiser steps as it would."""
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
            torch._fused_adamw_(
                [weight.data for weight in weights],
                [weight.grad for weight in weights],
                [states[weight]["exp_avg"] for weight in weights],
                [states[weight]["exp_avg_sq"] for weight in weights],
                [],
                [torch.tensor(float(step), device=weights[0].device)] * len(weights),
                lr=group["lr"],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=group["weight_decay"],
                # fairseq adds its epsilon before the bias correction, and torch after it.
                eps=group["eps"] / math.sqrt(1 - group["betas"][1] ** step),
                amsgrad=False,
                maximize=False,
            )
