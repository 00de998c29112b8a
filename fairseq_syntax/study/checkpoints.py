"""The checkpoints that a training wrote into its folder. Any other file there is the user's."""

import logging
import math
import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from fairseq_syntax.data.checkpoint_files import read_state, update_count
from fairseq_syntax.errors import InputError
from fairseq_syntax.learning.late_decay import SCHEDULE, LateDecayConfig, decay_start
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.storage import staged

logger = logging.getLogger(__name__)

LAST, BEST = "checkpoint_last.pt", "checkpoint_best.pt"
_BY_EPOCH = re.compile(r"checkpoint(\d+)\.pt")
_BY_UPDATES = re.compile(r"checkpoint_\d+_(\d+)\.pt")
_BY_SCORE = re.compile(r"checkpoint\.best_\w+_\d+\.?\d*\.pt")
# fairseq's two series, each with the flags for its spacing and for the number that is kept.
_SERIES = [
    (_BY_EPOCH, "save_interval", "keep_last_epochs"),
    (_BY_UPDATES, "save_interval_updates", "keep_interval_updates"),
]
_SAVES, _MIN_INTERVAL = 20, 10
_NEVER = 10**6  # In epochs.


def own_checkpoints(folder: Path) -> list[Path]:
    """Those that fairseq saved, whole or not."""
    return [path for path in _with_fairseqs_names(folder) if not _is_misnamed(path)]


def _with_fairseqs_names(folder: Path) -> list[Path]:
    patterns = _BY_EPOCH, _BY_UPDATES, _BY_SCORE
    return [
        path
        for path in sorted(folder.glob("checkpoint*.pt"))
        if path.name in (LAST, BEST) or any(pattern.fullmatch(path.name) for pattern in patterns)
    ]


def _is_misnamed(path: Path) -> bool:
    """Whether its name states another epoch or update than it holds, as in a user's `checkpoint2027.pt`."""
    stated = _BY_EPOCH.fullmatch(path.name) or _BY_UPDATES.fullmatch(path.name)
    if not stated:
        return False
    try:
        state = read_state(path)
    except InputError:  # A kill or a full disk has cut it off.
        return False
    if stated.re is _BY_UPDATES:
        return update_count(state) != int(stated[1])
    next_epoch = state.get("extra_state", {}).get("train_iterator", {}).get("epoch")
    return next_epoch != int(stated[1]) + 1


def protect_users_files(folder: Path) -> None:
    """fairseq overwrites and deletes checkpoints by their names alone."""
    if misnamed := list(filter(_is_misnamed, _with_fairseqs_names(folder))):
        raise InputError(
            f"this training did not write {misnamed[0].absolute()}, but fairseq could delete a file of that "
            "name as one of its own: rename it"
        )


def count_of(flags: Mapping[str, object], flag: str) -> int:
    return int(str(flags.get(flag) or 0))


def late_decay_checkpoints(flags: Mapping[str, object], keep: int) -> tuple[FlagValues, int]:
    """When to save and validate, and how many checkpoints to keep so that one precedes the decay."""
    updates = count_of(flags, "max_update")
    interval = count_of(flags, "save_interval_updates") or max(_MIN_INTERVAL, math.ceil(updates / _SAVES))
    decaying = updates - decay_start(updates, _decay_share(flags))
    not_by_epochs: FlagValues = {"save_interval": _NEVER, "validate_interval": _NEVER}
    return not_by_epochs | {"save_interval_updates": interval}, max(keep, decaying // interval + 3)


def _decay_share(flags: Mapping[str, object]) -> float:
    return float(str(flags.get("decay_share", LateDecayConfig.decay_share)))


def rewind(folder: Path, flags: Mapping[str, object]) -> None:
    """Leave only the checkpoints that a training of this length would have saved too.

    The newest of the others stays as `ended_at_N.pt`.
    """
    length = count_of(flags, "max_update")
    off_course = {}
    for path in filter(zipfile.is_zipfile, own_checkpoints(folder)):
        state = read_state(path)
        own = state["cfg"]["optimization"]["max_update"]
        if own != length and update_count(state) > decay_start(min(own, length), _decay_share(flags)):
            off_course[path] = update_count(state)
    if off_course:
        newest = max(off_course, key=off_course.__getitem__)
        _rename_to_free(newest, f"ended_at_{off_course[newest]}", ".pt")
        for path in off_course:
            path.unlink(missing_ok=True)


def _keeps_few(flags: Mapping[str, object]) -> bool:
    """A recipe that says what to save keeps all of it."""
    has_own = any(flag.startswith(("keep_", "save_interval", "best_checkpoint")) for flag in flags)
    return flags.get("lr_scheduler") == SCHEDULE and not has_own


def keep_needed(folder: Path, flags: Mapping[str, object], needed: int) -> None:
    """Of a finished training: the last ones for its model, and one before the decay to go on from."""
    if not _keeps_few(flags):
        return
    series = {
        int(found[1]): path for path in own_checkpoints(folder) if (found := _BY_UPDATES.fullmatch(path.name))
    }
    start = decay_start(count_of(flags, "max_update"), _decay_share(flags))
    kept = sorted(series)[-needed:] if needed > 1 else []
    kept.append(max((updates for updates in series if updates <= start), default=0))
    for path in [folder / BEST, *(path for updates, path in series.items() if updates not in kept)]:
        path.unlink(missing_ok=True)


def _rename_to_free(path: Path, stem: str, suffix: str) -> None:
    """To `stem` and `suffix`, with a number between them if that name is taken."""
    free = path.with_name(f"{stem}{suffix}")
    number = 1
    while free.exists():
        number += 1
        free = path.with_name(f"{stem}.{number}{suffix}")
    path.rename(free)


def has_last_checkpoints(folder: Path, flags: Mapping[str, object], needed: int) -> bool:
    """Whether the last `needed` checkpoints that the training saved are still there, and whole."""
    if not zipfile.is_zipfile(folder / LAST):
        return False
    if _keeps_few(flags):
        interval = count_of(late_decay_checkpoints(flags, needed)[0], "save_interval_updates")
        end = update_count(read_state(folder / LAST))
        return {*range(interval, end, interval)[::-1][: needed - 1]} <= saved_checkpoints(folder).keys()
    if flags.get("lr_scheduler") == SCHEDULE:
        flags = late_decay_checkpoints(flags, needed)[0] | dict(flags)
    saved = own_checkpoints(folder)
    has_epochs = any(_BY_EPOCH.fullmatch(path.name) for path in saved)
    if needed > 1 and not flags.get("no_epoch_checkpoints") and not has_epochs:
        epoch = read_state(folder / LAST)["extra_state"]["train_iterator"]["epoch"]
        if epoch > (count_of(flags, "save_interval") or 1):
            return False
    for pattern, spacing_flag, number_flag in _SERIES:
        series = {int(found[1]): path for path in saved if (found := pattern.fullmatch(path.name))}
        last = sorted(series)[-needed:]
        if not all(zipfile.is_zipfile(series[number]) for number in last):
            return False
        earlier_are_gone = bool(last) and last[0] > (count_of(flags, spacing_flag) or 1)
        if len(last) < needed and earlier_are_gone and number_flag not in flags:
            return False
    return True


def saved_checkpoints(folder: Path) -> dict[int, Path]:
    """The checkpoints of the training's own sequence, by rising update count."""
    found = {}
    for path in reversed(own_checkpoints(folder)):
        # A damaged one that matters has made the training run again; see `has_last_checkpoints`.
        if "best" not in path.name and zipfile.is_zipfile(path):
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
    for path in own_checkpoints(folder):
        try:
            whole[path] = update_count(read_state(path))
        except InputError as error:
            logger.warning("%s: training goes on from the newest whole checkpoint", error)
            _rename_to_free(path, path.stem, ".damaged")
    if not whole:
        return 0
    newest = max(whole, key=lambda path: (whole[path], path.name == LAST))
    extra = read_state(newest)["extra_state"]
    is_best = extra.get("val_loss") is not None and extra["val_loss"] == extra.get("best")
    for name in [LAST, BEST] if is_best else [LAST]:
        if whole.get(folder / name) != whole[newest]:
            with staged(folder / name) as draft:
                shutil.copyfile(newest, draft)
    return whole[newest]
