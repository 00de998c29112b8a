"""What a check is given, and how it ends. It passes by returning a Finding."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Precision = Literal["auto", "fp32", "bf16", "fp16", "amp"]


class CheckFailed(Exception):
    """A check has failed. The message says what was wrong."""


class CheckSkipped(Exception):
    """A check cannot run here. The message says why."""


@dataclass(frozen=True)
class Gpu:
    name: str
    memory_gib: float
    has_bf16: bool


@dataclass(frozen=True)
class Finding:
    detail: str
    figures: dict[str, float] = field(default_factory=dict)
    gpus: tuple[Gpu, ...] = ()


@dataclass(frozen=True)
class Place:
    """Where a check runs."""

    folder: Path  # Scratch space, which all checks share.
    gpus: int = 0
    rank: int = 0
    processes: int = 1

    @property
    def all_processes(self) -> int:
        """The processes of a distributed check: one for each GPU, and at least two."""
        return max(self.gpus, 2)
