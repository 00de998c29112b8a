"""A step of a run: a call of a stage, its outputs, and the steps that it needs.

A step's key covers its stage's name, its arguments and the keys of the steps that it needs. A relative path
is a place in the run's folder and counts by name. An absolute path is a user's input and counts by content.
"""

import hashlib
import inspect
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, ParamSpec

from pydantic import BaseModel

from fairseq_syntax.storage import file_digest

Parameters = ParamSpec("Parameters")


class Call(NamedTuple):
    """A stage by name, so that a worker can set up its share of the machine before it imports anything."""

    module: str
    function: str
    arguments: dict[str, object]

    @property
    def stage(self) -> str:
        """Keys hash this name: renaming a stage, or its file, would redo users' finished steps."""
        return f"{self.module.rpartition('.')[2]}.{self.function}"


def call(stage: Callable[Parameters, None], *args: Parameters.args, **kwargs: Parameters.kwargs) -> Call:
    """An optional argument that is None is left out, so a stage can gain one and keep its keys."""
    signature = inspect.signature(stage)
    given = signature.bind(*args, **kwargs).arguments
    optional = {name for name, parameter in signature.parameters.items() if parameter.default is None}
    arguments = {name: value for name, value in given.items() if not (value is None and name in optional)}
    return Call(stage.__module__, stage.__name__, arguments)


class Extent(NamedTuple):
    """How far a resumable step goes. It resumes from one that differs only in lower limits."""

    unlimited: Call  # Its call without them.
    limits: dict[str, int]  # One that is absent is endless.


@dataclass(eq=False)
class Step:
    name: str  # Also names its record and its log.
    title: str
    call: Call
    outputs: Sequence[Path]
    needs: Sequence["Step"] = ()
    unkeyed: Collection[str] = ()  # Arguments that do not change the result.
    keep_outdated: bool = False  # Outdated outputs are set aside, not deleted.
    resumable: bool = False  # The stage goes on from its own partial outputs. Nothing but a step reads them.
    editable: Collection[Path] = ()  # Output files that users may change.
    deletable: Collection[Path] = ()  # Outputs that users may delete.
    suffices: Callable[[Path], bool] | None = None  # Whether a finished step's folder serves today's run.
    extent: Extent | None = None
    group: str | None = None  # What it belongs to, for those who want that done again.
    cost: float = 0  # Rough, in trainings: the longest chain of steps starts first.

    @cached_property
    def key(self) -> str:
        return self.key_for(self.call)

    def key_for(self, stage: Call) -> str:
        arguments = {name: value for name, value in stage.arguments.items() if name not in self.unkeyed}
        content = [stage.stage, arguments, sorted(step.key for step in self.needs)]
        return hashlib.sha256(json.dumps(content, sort_keys=True, default=_describe).encode()).hexdigest()


def _describe(value: object) -> object:
    """Settings at their defaults are left out, so that a new setting leaves finished steps current."""
    if isinstance(value, Path):
        return _content(value) if value.is_absolute() else value.as_posix()
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_defaults=True)
    if is_dataclass(value):
        return {
            field.name: getattr(value, field.name)
            for field in fields(value)
            if not (field.metadata.get("optional") and getattr(value, field.name) == field.default)
        }
    raise TypeError(f"a step cannot take {value!r}")


def _content(path: Path) -> object:
    return {part.name: _content(part) for part in path.iterdir()} if path.is_dir() else file_digest(path)


def step_name(folder: Path, *action: str) -> str:
    return ".".join([*folder.parts, *action])


def log_path(name: str) -> Path:
    return Path("logs") / f"{name}.log"
