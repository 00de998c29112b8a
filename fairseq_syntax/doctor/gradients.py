"""Checks that a few updates by fairseq's Trainer give the same loss and gradients in two settings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import torch
from fairseq.dataclass.configs import CommonConfig, DistributedTrainingConfig, FairseqConfig
from fairseq.distributed.utils import distributed_init
from fairseq.trainer import Trainer
from torch import Tensor

from fairseq_syntax.doctor.checks import CheckFailed, Finding, Place, Precision
from fairseq_syntax.doctor.corpus import PAIRS
from fairseq_syntax.doctor.systems import Flags, build, mode_flags, tiny_config
from fairseq_syntax.learning.muon import is_matrix, step_scale

_UPDATES = 3
_BATCH_SIZE = 6
_DROPOUT = 0.3

# The largest relative error that rounding explains: of the loss, of all gradients, and of any one weight's.
# In half precision, each is at least four times what the checks show on a CPU.
_LIMITS: dict[Precision, tuple[float, float, float]] = {
    "fp32": (0.001, 0.001, 0.01),
    "fp16": (0.005, 0.04, 0.2),
    "amp": (0.005, 0.04, 0.2),
    "bf16": (0.01, 0.08, 0.3),
}
# For one computation done twice: a GPU adds in no fixed order, and may pick another kernel.
_REPEAT_LIMITS = (0.002, 0.03, 0.15)


@dataclass(frozen=True)
class Updates:
    loss: float  # Of the last update.
    gradients: dict[str, Tensor]  # For each weight, their running mean over the updates, flattened.


def process_group(place: Place) -> Finding:
    _join(place)
    total = torch.ones(1, device="cuda" if place.gpus else "cpu")
    torch.distributed.all_reduce(total)
    if total.item() != place.processes:
        raise CheckFailed(f"{place.processes} processes each gave 1, and the sum is {total.item()}")
    return Finding(f"{place.processes} processes meet over {torch.distributed.get_backend()}")


def against_float32(place: Place, system: str, precision: Precision) -> Finding:
    updates = _update(_trainer(place, system, mode_flags(system, place.gpus > 0, precision)), place)
    if place.rank:
        return Finding("the first process compares")
    # cuDNN rounds float32 to TF32, which has as many digits as float16.
    limits = _LIMITS["fp16" if place.gpus and precision == "fp32" else precision]
    return _compare(updates, _reference(replace(place, processes=1), system), limits, "float32 on one CPU")


def checkpoint_activations(place: Place, system: str, precision: Precision) -> Finding:
    """Check that recomputing activations changes no gradient.

    Dropout is on, because the second forward pass must draw the same masks.
    """
    flags = mode_flags(system, place.gpus > 0, precision, _DROPOUT)
    expected = _update(_trainer(place, system, flags), place)
    updates = _update(_trainer(place, system, flags | {"checkpoint_activations": True}), place)
    return _compare(updates, expected, _REPEAT_LIMITS, "training without the flag")


def muon_step(place: Place, precision: Precision) -> Finding:
    """Check that an orthogonalised step goes downhill, and is about equally long in every direction."""
    trainer = _trainer(place, "baseline", mode_flags("baseline", place.gpus > 0, precision))
    matrices = [weight for weight in trainer.optimizer.params if is_matrix(weight)]
    before = [weight.detach().clone() for weight in matrices]
    _update(trainer, place, [0])
    lengths = []
    for weight, earlier in zip(matrices, before, strict=True):
        step = (weight.detach() - earlier).cpu() / (trainer.get_lr() * step_scale(weight.shape))
        slope = (step * trainer.optimizer.optimizer.state[weight]["exp_avg"].cpu()).sum()
        lengths.append(torch.linalg.matrix_norm(step, 2).item() if slope < 0 else 0)
    detail = f"the steps' largest singular values are {min(lengths):.2f} to {max(lengths):.2f}"
    if not all(0.6 < length < 1.4 for length in lengths):
        raise CheckFailed(f"{detail}, and should be near 1")
    return Finding(detail)


def resume(place: Place, system: str) -> Finding:
    flags = mode_flags(system, place.gpus > 0, dropout=_DROPOUT)
    path = str(place.folder / "resume.pt")
    unbroken = _trainer(place, system, flags)
    _update(unbroken, place, range(_UPDATES - 1))
    unbroken.consolidate_optimizer()
    unbroken.save_checkpoint(path, {"train_iterator": {"version": 2, "epoch": 1, "iterations_in_epoch": 1}})
    if place.processes > 1:
        torch.distributed.barrier()
    expected = _update(unbroken, place, [_UPDATES - 1])

    resumed = _trainer(place, system, flags, noise_seed=2)
    resumed.load_checkpoint(path)
    return _compare(_update(resumed, place, [_UPDATES - 1]), expected, _REPEAT_LIMITS, "unbroken training")


@cache
def _join(place: Place) -> None:
    if place.gpus:
        torch.cuda.set_device(place.rank)
    settings = DistributedTrainingConfig(
        distributed_init_method=f"file://{place.folder}/process-group",
        distributed_world_size=place.processes,
        distributed_rank=place.rank,
    )
    distributed_init(FairseqConfig(common=CommonConfig(cpu=not place.gpus), distributed_training=settings))


@cache
def _reference(place: Place, system: str) -> Updates:
    return _update(_trainer(place, system, mode_flags(system, on_gpu=False, precision="fp32")), place)


def _trainer(place: Place, system: str, flags: Flags, noise_seed: int = 1) -> Trainer:
    flags = dict(flags)
    if place.processes > 1:
        _join(place)
        flags |= {"distributed_world_size": place.processes, "distributed_rank": place.rank}
        flags |= {"device_id": place.rank}
    cfg = tiny_config(place, system, flags)
    task, model = build(cfg)
    # A parser head starts from zeros, which would pass no gradient down.
    noise = torch.Generator().manual_seed(noise_seed)
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.randn(weight.shape, generator=noise), alpha=0.05)
    trainer = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
    task.load_dataset("train")
    return trainer


def _update(trainer: Trainer, place: Place, numbers: Iterable[int] = range(_UPDATES)) -> Updates:
    """Make a few updates. Each has the same batches, however many processes share them."""
    dataset = trainer.task.dataset("train")
    for number in numbers:
        shares = range(place.rank, place.all_processes, place.processes)
        starts = [(number * place.all_processes + share) * _BATCH_SIZE % len(PAIRS) for share in shares]
        batches = [[dataset[index] for index in range(start, start + _BATCH_SIZE)] for start in starts]
        log = trainer.train_step([dataset.collater(batch) for batch in batches], raise_oom=True)
        if trainer.get_num_updates() != number + 1:
            raise CheckFailed(f"update {number + 1} was skipped: its gradients overflowed")
    return Updates(float(log["loss"]), _mean_gradients(trainer))


def _mean_gradients(trainer: Trainer) -> dict[str, Tensor]:
    """The optimizer's first moments. In every precision they are unscaled float32 sums over the workers."""
    optimizer = trainer.optimizer.optimizer
    # Under --fp16 Adam holds one tensor with all the weights end to end.
    moments = [
        optimizer.state[weight].get("exp_avg", torch.zeros_like(weight)).detach().flatten().float().cpu()
        for group in optimizer.param_groups
        for weight in group["params"]
    ]
    sizes = {name: w.numel() for name, w in trainer.get_model().named_parameters() if w.requires_grad}
    return dict(zip(sizes, torch.cat(moments).split(list(sizes.values())), strict=True))


def _compare(actual: Updates, expected: Updates, limits: tuple[float, float, float], peer: str) -> Finding:
    sizes = torch.stack([gradient.norm() for gradient in expected.gradients.values()])
    errors = torch.stack(
        [
            (actual.gradients[name] - expected_gradient).norm()
            for name, expected_gradient in expected.gradients.items()
        ]
    )
    # Some gradients, such as that of the keys' bias, are zero but for rounding.
    by_weight = errors / sizes.clamp(min=0.1 * sizes.median().item())
    figures = {
        "loss_error": abs(actual.loss / expected.loss - 1),
        "gradient_error": (errors.norm() / sizes.norm()).item(),
        "worst_weight_error": by_weight.max().item(),
    }

    # NaN passes no comparison.
    if all(error <= limit for error, limit in zip(figures.values(), limits, strict=True)):
        return Finding(f"gradients within {figures['gradient_error']:.2%} of {peer}", figures)
    worst = list(expected.gradients)[int(by_weight.argmax())]
    loss, gradients, weight = (
        f"{error:.1%} (limit {limit:.1%})" for error, limit in zip(figures.values(), limits, strict=True)
    )
    raise CheckFailed(
        f"against {peer}, the loss is off by {loss}, all gradients by {gradients}, "
        f"and that of {worst} by {weight}"
    )
