"""What fairseq's JSON log says about a training."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_ENTRY = re.compile(r"\| INFO \| (train_inner|train|valid) \| (\{.*\})$")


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


def validation_curve(lines: Iterable[str]) -> list[dict[str, Any]]:
    """One point for each validation. Where resuming repeated one, the later stands."""
    points = {}
    for tag, numbers in filter(None, map(parse_entry, lines)):
        if tag == "valid":
            kept = {key: value for key, value in numbers.items() if re.search("loss|^[ul]as|^f1|^epoch", key)}
            points[int(numbers["num_updates"])] = {key: kept[key] for key in kept if "best" not in key}
    return [{"updates": updates, **points[updates]} for updates in sorted(points)]
