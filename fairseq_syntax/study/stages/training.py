"""Training through fairseq's own command, from wherever an earlier try stopped."""

import logging
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli.train import cli_main

from fairseq_syntax.data.checkpoint_files import read_state, update_count
from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.flags import command_line, parse_flags
from fairseq_syntax.storage import staged
from fairseq_syntax.study.training_log import validation_curve

logger = logging.getLogger(__name__)

LAST = "checkpoint_last.pt"


def train(
    data: Path,
    flags: dict[str, Any],
    out: Path,
    processes: int = 1,
    match: Mapping[str, Any] | None = None,
    launcher: Sequence[str] = (),
    keep: int = 5,
) -> None:
    """With `match`, another system's flags, the encoder is widened to as many parameters as that has."""
    if match:
        flags = flags | {"encoder_ffn_embed_dim": matching_width(data, flags, match)}
        flags.setdefault("decoder_ffn_embed_dim", parse_flags(match).decoder_ffn_embed_dim)
    updates = recover(out)
    # fairseq would make one more update before it looked at the limit.
    if 0 < (flags.get("max_update") or 0) <= updates:
        return
    on_gpu = torch.cuda.is_available() and not flags.get("cpu")
    defaults = {
        "user_dir": "fairseq_syntax",
        "save_dir": out,
        "log_format": "json",
        "log_interval": 10,
        "keep_last_epochs": keep,
        "keep_interval_updates": keep,
        "num_workers": 2 if on_gpu else 0,
        "distributed_world_size": processes,
    }
    if processes > 1 and not on_gpu:
        # The default backend passes device numbers, which a CPU does not have.
        defaults |= {"ddp_backend": "legacy_ddp", "distributed_backend": "gloo"}
    arguments = [str(data), *command_line(defaults | flags)]
    if processes == 1 and not launcher:
        # fairseq keeps the best score on this function, where a training before this one left its own.
        vars(checkpoint_utils.save_checkpoint).pop("best", None)
        sys.argv = ["fairseq-train", *arguments]
        cli_main()
    else:
        torchrun = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--standalone",
            f"--nproc-per-node={processes}",
        ]
        if code := subprocess.run(
            [*(launcher or torchrun), "-m", "fairseq_cli.train", *arguments]
        ).returncode:
            raise RuntimeError(f"the launcher ended with code {code}")


def saved_checkpoints(folder: Path) -> dict[int, Path]:
    """The whole checkpoints of the training's own sequence, by rising update count."""
    found = {}
    for path in sorted(folder.glob("checkpoint*.pt"), reverse=True):
        if "best" not in path.name:
            try:
                found[update_count(read_state(path))] = path
            except InputError as error:
                logger.warning("%s: left out", error)
    return dict(sorted(found.items()))


def best_checkpoint(folder: Path) -> Path:
    return best if (best := folder / "checkpoint_best.pt").exists() else folder / LAST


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
    for name in [LAST, *["checkpoint_best.pt"] * is_best]:
        if whole.get(folder / name) != whole[newest]:
            with staged(folder / name) as draft:
                shutil.copyfile(newest, draft)
    logger.info("%s: resuming after %d updates", folder, whole[newest])
    return whole[newest]


def matching_width(data: Path, flags: Mapping[str, Any], other: Mapping[str, Any]) -> int:
    """The encoder's feed-forward width that gives `flags` the parameter count of `other`."""
    args = parse_flags(flags)
    missing = _parameter_count(data, other) - _parameter_count(data, flags)
    return args.encoder_ffn_embed_dim + round(
        missing / (args.encoder_layers * (2 * args.encoder_embed_dim + 1))
    )


def _parameter_count(data: Path, flags: Mapping[str, Any]) -> int:
    cfg = convert_namespace_to_omegaconf(parse_flags(flags, str(data)))
    return sum(weight.numel() for weight in tasks.setup_task(cfg.task).build_model(cfg.model).parameters())


def training_summary(checkpoints: Path, log: Path) -> dict[str, Any]:
    updates, path = saved_checkpoints(checkpoints).popitem()
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines() if log.exists() else []
    return {
        "updates": updates,
        # After a distributed training it is a tensor.
        "train_seconds": round(float(read_state(path)["extra_state"]["previous_training_time"]), 1),
        "curve": validation_curve(lines),
    }
