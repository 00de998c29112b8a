"""A step of a run, and the record that tells whether its outputs are current.

A step's key covers its arguments and the keys of the steps that it needs. A relative path is a place in the
run's folder and counts by name. An absolute path is a user's input and counts by content.
"""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from functools import cached_property, lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fairseq_syntax.storage import read_versioned, write_versioned

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(eq=False)
class Step:
    name: str  # Also names its record and its log.
    title: str
    stage: str  # `module.function` in `stages`. Naming it spares the runner its imports.
    arguments: dict[str, Any]
    outputs: Sequence[Path]
    needs: Sequence["Step"] = ()
    options: dict[str, Any] = field(default_factory=dict)  # Arguments that do not change the result.
    precious: bool = False  # Outdated outputs are set aside, not deleted.
    resumable: bool = False  # The stage goes on from its own partial outputs. Nothing but a step reads them.
    cost: float = 0  # Rough, in trainings: the longest chain of steps starts first.

    @cached_property
    def key(self) -> str:
        content = [self.stage, self.arguments, sorted(step.key for step in self.needs)]
        return hashlib.sha256(json.dumps(content, sort_keys=True, default=_describe).encode()).hexdigest()


def _describe(value: Any) -> Any:
    if isinstance(value, Path):
        return _digest(value) if value.is_absolute() else value.as_posix()
    if isinstance(value, BaseModel):
        # Without defaults, a key that a later release adds leaves finished steps current.
        return value.model_dump(exclude_defaults=True)
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    raise TypeError(f"a step cannot take {value!r}")


def _digest(path: Path) -> Any:
    if path.is_dir():
        return {part.name: _digest(part) for part in path.iterdir()}
    status = path.stat()
    return _file_digest(path, status.st_size, status.st_ctime_ns)


@lru_cache(1000)
def _file_digest(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Ledger:
    """Which steps were started and finished in the folder `out`, and with what key."""

    def __init__(self, out: Path) -> None:
        self.out = out

    def log_of(self, step: Step) -> Path:
        return self.out / log_path(step.name)

    def _path(self, step: Step) -> Path:
        return self.out / "steps" / f"{step.name}.json"

    def _record(self, step: Step) -> dict[str, Any]:
        return read_versioned(self._path(step), FORMAT_VERSION) if self._path(step).is_file() else {}

    def is_done(self, step: Step) -> bool:
        whole = all((self.out / output).exists() for output in step.outputs)
        return whole and self._record(step) == {"key": step.key, "done": True}

    def start(self, step: Step) -> None:
        """Clear the way. What another setting trained, and what no step wrote, goes to `superseded`."""
        record = self._record(step)
        if not (step.resumable and record.get("key") == step.key):
            present = [output for output in step.outputs if (self.out / output).exists()]
            if not record or step.precious:
                self.set_aside(present + [log_path(step.name)] * bool(present and step.resumable))
            for path in (self.out / output for output in [*step.outputs, log_path(step.name)]):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        self.log_of(step).parent.mkdir(parents=True, exist_ok=True)
        write_versioned(self._path(step), FORMAT_VERSION, {"key": step.key, "done": False})

    def finish(self, step: Step) -> None:
        write_versioned(self._path(step), FORMAT_VERSION, {"key": step.key, "done": True})

    def set_aside(self, outputs: Sequence[Path]) -> None:
        folders = (self.out / "superseded" / str(number) for number in count(1))
        folder = next(free for free in folders if not any((free / output).exists() for output in outputs))
        for output in outputs:
            if (self.out / output).exists():
                (folder / output).parent.mkdir(parents=True, exist_ok=True)
                (self.out / output).rename(folder / output)
                logger.info("kept the earlier %s as %s", output, folder / output)

    def sweep(self, steps: Iterable[Step]) -> None:
        """Remove the drafts that a killed run left. No step may be running."""
        places = {folder for step in steps for output in step.outputs for folder in output.parents}
        for folder in places | {Path("steps")}:
            for draft in (self.out / folder).glob(".partial-*"):
                shutil.rmtree(draft)


def step_name(folder: Path, *action: str) -> str:
    return ".".join([*folder.parts, *action])


def log_path(name: str) -> Path:
    return Path("logs") / f"{name}.log"
