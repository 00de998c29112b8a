"""The speed and memory of training Transformer base, for `doctor --speed` and the benchmarks."""

import resource
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from fairseq import metrics
from fairseq.trainer import Trainer

from fairseq_syntax.doctor.checks import Finding, Place
from fairseq_syntax.doctor.systems import LOW_LOSS_SCALE, Flags, build, configure
from fairseq_syntax.modules.devices import clock
from fairseq_syntax.recipes.flags import TRANSLATION

Batch = dict[str, Any]

# fairseq's default architecture is Transformer base.
BASE: Flags = {"share_decoder_input_output_embed": True, "label_smoothing": 0.1, "lr": 1e-4}
SYSTEMS: dict[str, Flags] = {
    "stock": {"arch": "transformer", "task": "translation", "criterion": "label_smoothed_cross_entropy"},
    "baseline": {"arch": "transformer"},
    "share-equal": {"arch": "transformer_share_equal"},
    "stack-hidden": {"arch": "transformer_stack_hidden"},
}


def system_flags(system: str) -> dict[str, object]:
    """The flags that the system's users would give: our default precision, or --fp16 for stock on a GPU."""
    half = {"fp16": True, **LOW_LOSS_SCALE} if system == "stock" and torch.cuda.is_available() else {}
    return {**TRANSLATION, **SYSTEMS[system], **half}


def base_flags(system: str) -> dict[str, object]:
    return {**BASE, **system_flags(system), "max_tokens": 4096 if torch.cuda.is_available() else 2000}


def trainer_and_batches(data_bin: Path, flags: Flags, count: int) -> tuple[Trainer, list[Batch]]:
    """A fresh model's trainer, and the first batches of an epoch, which are the same for every system."""
    # A buffer's thread would outlive the epoch that is cut short here, and can abort Python as it exits.
    cfg = configure(data_bin, {**flags, "data_buffer_size": 0})
    task, model = build(cfg)
    trainer = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
    return trainer, list(islice(trainer.get_train_iterator(epoch=1).next_epoch_itr(), count))


def train_on(trainer: Trainer, batches: Sequence[Batch]) -> float:
    """Make an update for each batch. Return the peak memory in GiB: the GPU's, or else this process's."""
    peak = 0.0
    for batch in batches:
        trainer.train_step([batch], raise_oom=True)
        if trainer.cuda:
            # The trainer logs torch's peak after each update, and resets it.
            peak = max(peak, trainer.cuda_env.total_memory_in_GB - metrics.get_meter("train", "gb_free").val)
    unit = 1 if sys.platform == "darwin" else 2**10
    return peak if trainer.cuda else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30


def measure(place: Place, system: str) -> Finding:
    """Time a system's updates on other batches than the warm-up's, so that the cost of new shapes counts."""
    warm_up, timed = (10, 50) if place.gpus else (1, 3)
    trainer, batches = trainer_and_batches(
        place.folder / "base/data-bin", base_flags(system), warm_up + timed
    )
    train_on(trainer, batches[:warm_up])
    start = clock()
    memory = train_on(trainer, batches[warm_up:])
    speed = sum(batch["ntokens"] for batch in batches[warm_up:]) / (clock() - start)
    precision = "--fp16" if trainer.cfg.common.fp16 else "default precision"
    figures = {"tokens_per_second": round(speed, 1), "peak_memory_gib": round(memory, 2)}
    return Finding(f"{speed:,.0f} target tokens a second, peak memory {memory:.1f} GiB, {precision}", figures)
