"""Training through fairseq's own command, from wherever an earlier try stopped."""

import logging
import math
import platform
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import torch
from fairseq import checkpoint_utils, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli.train import cli_main

from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.learning.late_decay import SCHEDULE
from fairseq_syntax.recipes.flags import FlagValues, command_line, parse_flags
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.study.checkpoints import (
    count_of,
    keep_needed,
    late_decay_checkpoints,
    protect_users_files,
    recover,
    rewind,
    saved_checkpoints,
)
from fairseq_syntax.study.records import Findings
from fairseq_syntax.study.training_log import read_log, validation_curve

logger = logging.getLogger(__name__)

_ALWAYS_KEPT = 5


@stage("training.train")
def train(
    data: Path,
    flags: FlagValues,
    out: Path,
    processes: int | None = None,
    match: FlagValues | None = None,
    launcher: Sequence[str] | None = None,
    keep: int | None = None,
    tensorboard: bool | None = None,
    plugins: list[Path] | None = None,
    sharing_gpus: int | None = None,
) -> None:
    """Train one model.

    With `match`, another system's flags, widen the encoder to as many parameters as that has.

    `plugins`, the sources of the user's own methods, are there for the step's key.
    `sharing_gpus` divide each update's batches among them, which gives the updates of one process.
    """
    flags, sharing = with_share_of_update(flags, sharing_gpus or 1)
    processes = sharing * (processes or 1)
    needed = keep or 1
    keep = max(needed, _ALWAYS_KEPT)
    if match:
        flags = flags | {"encoder_ffn_embed_dim": matching_width(data, flags, match)}
        flags.setdefault("decoder_ffn_embed_dim", parse_flags(match).decoder_ffn_embed_dim)
    protect_users_files(out)
    spacing: FlagValues = {}
    if flags.get("lr_scheduler") == SCHEDULE:
        rewind(out, flags)
        spacing, keep = late_decay_checkpoints(flags, keep)
    if updates := recover(out):
        logger.info("%s: resuming after %d updates", out, updates)
    # fairseq would make one more update before it looked at the limit.
    if 0 < count_of(flags, "max_update") <= updates:
        return
    defaults: FlagValues = {
        "user_dir": "fairseq_syntax",
        "save_dir": out,
        "log_format": "json",
        "log_interval": 10,
        "keep_last_epochs": keep,
        "keep_interval_updates": keep,
        "distributed_world_size": processes,
        **spacing,
    }
    if tensorboard:
        defaults["tensorboard_logdir"] = out / "tensorboard"
    # A launcher's workers may have GPUs that this host lacks, so fairseq's default stands for them.
    if not launcher:
        defaults["num_workers"] = 2 if torch.cuda.is_available() and not flags.get("cpu") else 0
    arguments = [str(data), *command_line(defaults | flags)]
    _run_fairseq(arguments, processes, launcher)
    keep_needed(out, flags, needed)


def _run_fairseq(arguments: Sequence[str], processes: int, launcher: Sequence[str] | None) -> None:
    if processes == 1 and not launcher:
        # fairseq keeps the best score on this function, where a training before this one left its own.
        vars(checkpoint_utils.save_checkpoint).pop("best", None)
        sys.argv = ["fairseq-train", *arguments]
        cli_main()
        return
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        f"--nproc-per-node={processes}",
    ]
    if code := subprocess.run([*(launcher or torchrun), "-m", "fairseq_cli.train", *arguments]).returncode:
        raise RuntimeError(f"the launcher ended with code {code}")


def with_share_of_update(flags: FlagValues, gpus: int) -> tuple[FlagValues, int]:
    """The flags for each of as many of `gpus` as can take equal shares of an update, and their number."""
    batches = flags.get("update_freq")
    if not isinstance(batches, int):
        return flags, 1
    sharing = math.gcd(batches, gpus)
    return flags | {"update_freq": batches // sharing}, sharing


def extendable_limits(flags: Mapping[str, object]) -> list[str]:
    """The limits that leave all updates before them as they are, so that a training can go on past them."""
    if count_of(flags, "patience") > 0:
        return []
    schedule = flags.get("lr_scheduler", "fixed")
    has_own_end = schedule == "polynomial_decay" and "total_num_update" in flags
    if has_own_end or schedule in ("fixed", "inverse_sqrt", SCHEDULE):
        return ["max_epoch", "max_update"]
    return [] if "max_update" in flags else ["max_epoch"]


def matching_width(data: Path, flags: Mapping[str, object], other: Mapping[str, object]) -> int:
    """The encoder's feed-forward width that gives `flags` the parameter count of `other`."""
    args = parse_flags(flags)
    missing = _parameter_count(data, other) - _parameter_count(data, flags)
    per_unit = args.encoder_layers * (2 * args.encoder_embed_dim + 1)
    return args.encoder_ffn_embed_dim + round(missing / per_unit)


def _parameter_count(data: Path, flags: Mapping[str, object]) -> int:
    # The weights of a starting checkpoint do not count, and need not fit before the width is known.
    fresh = {
        flag: value for flag, value in flags.items() if flag not in ("finetune_from_model", "lexical_start")
    }
    cfg = convert_namespace_to_omegaconf(parse_flags(fresh, str(data)))
    return sum(weight.numel() for weight in tasks.setup_task(cfg.task).build_model(cfg.model).parameters())


def training_summary(checkpoints: Path, log: Path) -> Findings:
    updates, path = saved_checkpoints(checkpoints).popitem()
    return {
        "updates": updates,
        # After a distributed training it is a tensor.
        "train_seconds": round(float(read_state(path)["extra_state"]["previous_training_time"]), 1),
        "curve": validation_curve(read_log(log)),
        "versions": ", ".join(f"{name} {version(name)}" for name in ("fairseq-syntax", "fairseq", "torch")),
        "hardware": torch.cuda.get_device_name()
        if torch.cuda.is_available()
        else f"CPU, {platform.machine()}, {torch.backends.cpu.get_cpu_capability()}",
    }
