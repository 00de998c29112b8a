"""Training through fairseq's own command, from wherever an earlier try stopped."""

import logging
import math
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import torch
from fairseq import checkpoint_utils, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli.train import cli_main

from fairseq_syntax.data.checkpoint_files import read_state, update_count
from fairseq_syntax.errors import InputError
from fairseq_syntax.learning.late_decay import SCHEDULE, LateDecayConfig, decay_start
from fairseq_syntax.recipes.flags import FlagValues, command_line, parse_flags
from fairseq_syntax.runner.steps import stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.records import Findings
from fairseq_syntax.study.training_log import read_log, validation_curve

logger = logging.getLogger(__name__)

LAST, BEST = "checkpoint_last.pt", "checkpoint_best.pt"
_ALWAYS_KEPT = 5
_SAVES, _MIN_INTERVAL = 20, 10
_NEVER = 10**6  # In epochs.
# fairseq's two series of checkpoints: the flags for their spacing and their number, and their names.
_SERIES = [
    ("save_interval", "keep_last_epochs", re.compile(r"checkpoint(\d+)\.pt")),
    ("save_interval_updates", "keep_interval_updates", re.compile(r"checkpoint_\d+_(\d+)\.pt")),
]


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
    changed_defaults: FlagValues | None = None,
) -> None:
    """With `match`, another system's flags, the encoder is widened to as many parameters as that has.

    `plugins`, the sources of the user's own methods, and `changed_defaults` are there for the step's key.
    """
    processes = processes or 1
    keep = max(keep or 0, _ALWAYS_KEPT)
    if match:
        flags = flags | {"encoder_ffn_embed_dim": matching_width(data, flags, match)}
        flags.setdefault("decoder_ffn_embed_dim", parse_flags(match).decoder_ffn_embed_dim)
    spacing: FlagValues = {}
    if flags.get("lr_scheduler") == SCHEDULE:
        rewind(out, flags)
        spacing, keep = late_decay_checkpoints(flags, keep)
    updates = recover(out)
    # fairseq would make one more update before it looked at the limit.
    if 0 < _count(flags, "max_update") <= updates:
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


def _count(flags: Mapping[str, object], flag: str) -> int:
    return int(str(flags.get(flag) or 0))


def extendable_limits(flags: Mapping[str, object]) -> list[str]:
    """The limits that leave all updates before them as they are, so that a training can go on past them."""
    if _count(flags, "patience") > 0:
        return []
    schedule = flags.get("lr_scheduler", "fixed")
    has_own_end = schedule == "polynomial_decay" and "total_num_update" in flags
    if has_own_end or schedule in ("fixed", "inverse_sqrt", SCHEDULE):
        return ["max_epoch", "max_update"]
    return [] if "max_update" in flags else ["max_epoch"]


def late_decay_checkpoints(flags: Mapping[str, object], keep: int) -> tuple[FlagValues, int]:
    """When to save and validate, and how many checkpoints to keep so that one precedes the decay."""
    updates = _count(flags, "max_update")
    interval = _count(flags, "save_interval_updates") or max(_MIN_INTERVAL, math.ceil(updates / _SAVES))
    decaying = updates - decay_start(updates, _decay_share(flags))
    not_by_epochs: FlagValues = {"save_interval": _NEVER, "validate_interval": _NEVER}
    return not_by_epochs | {"save_interval_updates": interval}, max(keep, decaying // interval + 3)


def _decay_share(flags: Mapping[str, object]) -> float:
    return float(str(flags.get("decay_share", LateDecayConfig.decay_share)))


def rewind(folder: Path, flags: Mapping[str, object]) -> None:
    """Leave only the checkpoints that a training of this length would have saved too.

    The newest of the others stays as `ended_at_N.pt`.
    """
    length = _count(flags, "max_update")
    off_course = {}
    for path in filter(zipfile.is_zipfile, sorted(folder.glob("checkpoint*.pt"))):
        state = read_state(path)
        own = state["cfg"]["optimization"]["max_update"]
        if own != length and update_count(state) > decay_start(min(own, length), _decay_share(flags)):
            off_course[path] = update_count(state)
    if off_course:
        newest = max(off_course, key=off_course.__getitem__)
        newest.replace(folder / f"ended_at_{off_course[newest]}.pt")
        for path in off_course:
            path.unlink(missing_ok=True)


def has_last_checkpoints(folder: Path, flags: Mapping[str, object], needed: int) -> bool:
    """Whether the last `needed` checkpoints that the training saved are still there, and whole."""
    if not zipfile.is_zipfile(folder / LAST):
        return False
    if flags.get("lr_scheduler") == SCHEDULE:
        flags = late_decay_checkpoints(flags, needed)[0] | dict(flags)
    if needed > 1 and not flags.get("no_epoch_checkpoints") and not any(folder.glob("checkpoint[0-9]*.pt")):
        epoch = read_state(folder / LAST)["extra_state"]["train_iterator"]["epoch"]
        if epoch > (_count(flags, "save_interval") or 1):
            return False
    for spacing_flag, number_flag, pattern in _SERIES:
        series = {int(found[1]): path for path in folder.iterdir() if (found := pattern.fullmatch(path.name))}
        last = sorted(series)[-needed:]
        if not all(zipfile.is_zipfile(series[number]) for number in last):
            return False
        earlier_are_gone = bool(last) and last[0] > (_count(flags, spacing_flag) or 1)
        if len(last) < needed and earlier_are_gone and number_flag not in flags:
            return False
    return True


def saved_checkpoints(folder: Path) -> dict[int, Path]:
    """The checkpoints of the training's own sequence, by rising update count."""
    paths = (path for path in sorted(folder.glob("checkpoint*.pt"), reverse=True) if "best" not in path.name)
    found = {}
    for path in paths:
        # A damaged one that matters has made the training run again; see `has_last_checkpoints`.
        if zipfile.is_zipfile(path):
            found[update_count(read_state(path))] = path
    if not found:
        raise InputError(f"{folder} holds no whole checkpoint: remove it to train again")
    return dict(sorted(found.items()))


def best_checkpoint(folder: Path) -> Path:
    return folder / BEST if (folder / BEST).exists() else folder / LAST


def recover(folder: Path) -> int:
    """Make the newest whole checkpoint the one that fairseq resumes from, and return its update count.

    fairseq writes one file safely and then copies it, so a kill or a full disk can cut the copies off.
    """
    whole = {}
    for path in sorted(folder.glob("checkpoint*.pt")):
        try:
            whole[path] = update_count(read_state(path))
        except InputError as error:
            logger.warning("%s: training goes on from the newest whole checkpoint", error)
            path.replace(path.with_suffix(".damaged"))
    if not whole:
        return 0
    newest = max(whole, key=lambda path: (whole[path], path.name == LAST))
    extra = read_state(newest)["extra_state"]
    is_best = extra.get("val_loss") is not None and extra["val_loss"] == extra.get("best")
    for name in [LAST, BEST] if is_best else [LAST]:
        if whole.get(folder / name) != whole[newest]:
            with staged(folder / name) as draft:
                shutil.copyfile(newest, draft)
    logger.info("%s: resuming after %d updates", folder, whole[newest])
    return whole[newest]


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
