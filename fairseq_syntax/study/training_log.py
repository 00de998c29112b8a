"""What fairseq's JSON log says about a training."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

_ENTRY = re.compile(r"\| INFO \| (train_inner|train|valid) \| (\{.*\})$")
_BEGINNING = re.compile(r"([-\d]+ [:\d]+)[,\d]* \| INFO \| fairseq.trainer \| begin training epoch")


class Progress(NamedTuple):
    share: float
    numbers: dict[str, float]  # The last that were logged.


def read_log(path: Path, start: int = 0, end: int | None = None) -> list[str]:
    """The lines between two byte offsets. A log that users deleted has none."""
    if not path.exists():
        return []
    with path.open("rb") as stream:
        stream.seek(start)
        return stream.read(-1 if end is None else end - start).decode(errors="replace").splitlines()


def training_progress(lines: Sequence[str], limits: Mapping[str, int]) -> Progress | None:
    """How near the training is to the first of its `limits`, max_epoch and max_update."""
    for tag, numbers in filter(None, map(parse_entry, reversed(lines))):
        if tag != "valid":
            done = {
                "max_update": numbers["num_updates"],
                "max_epoch": numbers.get("update", numbers["epoch"]),
            }
            return Progress(
                min(1, max((done[name] / limit for name, limit in limits.items()), default=0)), numbers
            )
    return None


def first_update_time(lines: Iterable[str]) -> float | None:
    """When the updates began, as `time.time` counts. Aligning or an encoder can take minutes before that."""
    match = next(filter(None, map(_BEGINNING.match, lines)), None)
    return datetime.fromisoformat(match[1]).timestamp() if match else None


def parse_entry(line: str) -> tuple[str, dict[str, float]] | None:
    """A line's tag and its finite numbers. A killed run can leave half a line."""
    if not (match := _ENTRY.search(line.rstrip())):
        return None
    numbers = {}
    with suppress(ValueError):
        for key, value in json.loads(match[2]).items():
            with suppress(ValueError, TypeError):
                if math.isfinite(number := float(value)):
                    numbers[key.removeprefix(f"{match[1]}_")] = number
        return match[1], numbers
    return None


def validation_curve(lines: Iterable[str]) -> list[dict[str, float]]:
    """One point for each validation. Where a training went back to a checkpoint, the later ones stand."""
    points: dict[int, dict[str, float]] = {}
    for tag, numbers in filter(None, map(parse_entry, lines)):
        if tag == "valid":
            kept = {key: value for key, value in numbers.items() if re.search("loss|^[ul]as|^f1|^epoch", key)}
            points = {updates: point for updates, point in points.items() if updates < numbers["num_updates"]}
            points[int(numbers["num_updates"])] = {key: kept[key] for key in kept if "best" not in key}
    return [{"updates": updates, **points[updates]} for updates in sorted(points)]
