"""A step of a run: a call of a stage, its outputs, and the steps that it needs.

A step's key covers its stage's name, its arguments and the keys of the steps that it needs.
A relative path is a place in the run's folder and counts by name. An absolute path is a user's input and
counts by content.

A stage's revision is not in the key, but in the step's record. After a correction the step is done again,
and the steps after it only if its result has changed, which no key could tell in advance.
"""

import hashlib
import inspect
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec

from pydantic import BaseModel

from fairseq_syntax.runner.implied import IMPLIED
from fairseq_syntax.storage import file_digest

Parameters = ParamSpec("Parameters")
# A function of the stage's arguments serves a correction that concerns only some of its calls.
Revision = int | Callable[[Mapping[str, Any]], int]

_stages: dict[Callable[..., None], tuple[str, Revision]] = {}


class Call(NamedTuple):
    """A stage and its arguments.

    The stage is named and not imported, so that a worker can set up its share of the machine first.
    """

    module: str
    function: str
    arguments: dict[str, object]
    stage: str
    revision: int = 1


def stage(
    name: str, revision: Revision = 1
) -> Callable[[Callable[Parameters, None]], Callable[Parameters, None]]:
    """Declare a function that steps may call. Its `name` stays, wherever the function moves.

    Raise its `revision` when a correction changes its result, so that finished runs make that again.
    """

    def declare(function: Callable[Parameters, None]) -> Callable[Parameters, None]:
        for parameter in inspect.signature(function).parameters.values():
            if parameter.default not in (None, parameter.empty):
                raise TypeError(f"no key would show the default of {parameter.name} in {name}: make it None")
        _stages[function] = name, revision
        return function

    return declare


def call(function: Callable[Parameters, None], *args: Parameters.args, **kwargs: Parameters.kwargs) -> Call:
    """Describe a call of a stage, for a worker to make later.

    An optional argument that is None is left out, so that a stage can gain one and keep its keys.
    """
    signature = inspect.signature(function)
    given = signature.bind(*args, **kwargs).arguments
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given |= given.pop(name, {})
    optional = {name for name, parameter in signature.parameters.items() if parameter.default is None}
    arguments = {name: value for name, value in given.items() if not (value is None and name in optional)}
    stage_name, revision = _stages[function]
    number = revision(arguments) if callable(revision) else revision
    return Call(function.__module__, function.__name__, arguments, stage_name, number)


class Extent(NamedTuple):
    """How far a resumable step goes. It can resume from a step that differs only in having lower limits."""

    unlimited: Call  # The step's call without its limits.
    limits: dict[str, int]  # A limit that is absent is infinite.
    rewinds: bool = False  # The step can also resume from one that had higher limits.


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
    group: str | None = None  # The system that it belongs to, which `--redo` names.
    cost: float = 0  # A rough estimate, where one training costs 1.
    turn: int = 0  # Among ready steps the lowest turn starts first, and then the longest chain.

    @cached_property
    def key(self) -> str:
        return self.key_for(self.call)

    def key_for(self, called: Call) -> str:
        arguments = {name: value for name, value in called.arguments.items() if name not in self.unkeyed}
        return digest([called.stage, arguments, sorted(step.key for step in self.needs)])

    @cached_property
    def revised_ancestors(self) -> frozenset["Step"]:
        """The steps that this one needs, directly or not, whose stage has ever been corrected."""
        direct = frozenset(need for need in self.needs if need.call.revision > 1)
        return direct.union(*(need.revised_ancestors for need in self.needs))


def digest(content: object) -> str:
    """Hash plain values, settings and files."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=_describe).encode()).hexdigest()


def _describe(value: object) -> object:
    """Describe a value for JSON. A setting counts by its value, whether that was given or is the default."""
    if isinstance(value, Path):
        return _content(value) if value.is_absolute() else value.as_posix()
    if isinstance(value, BaseModel):
        return {
            name: setting for name, setting in value if setting is not None and setting != IMPLIED.get(name)
        }
    if is_dataclass(value):
        return {
            field.name: getattr(value, field.name)
            for field in fields(value)
            if "implied" not in field.metadata or getattr(value, field.name) != field.metadata["implied"]
        }
    raise TypeError(f"a step cannot take {value!r}")


def _content(path: Path) -> object:
    return {part.name: _content(part) for part in path.iterdir()} if path.is_dir() else file_digest(path)


def step_name(folder: Path, *action: str) -> str:
    return ".".join([*folder.parts, *action])


def log_path(name: str) -> Path:
    return Path("logs") / f"{name}.log"
