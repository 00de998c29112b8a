"""A run's progress on standard error: bars on a terminal, and a line now and then in a log."""

import re
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from fairseq_syntax.runner.steps import Step, log_path
from fairseq_syntax.study.status import StatusWriter, running_steps, seconds_left
from fairseq_syntax.study.training_log import read_log, training_progress

_QUIET_SECONDS = 60
_ESTIMATE_SECONDS = 10  # Each estimate reads the trainings' whole logs.
_LOG_TAIL_BYTES = 20_000
# What a training can do for minutes before its first update.
_PREPARING = re.compile(r"(aligning subwords: pass|running the encoder:) \d+ of \d+.*")


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@dataclass
class _Row:
    task: TaskID
    printed: float = field(default_factory=time.monotonic)


class RunProgress(StatusWriter):
    """A context manager that serves as the scheduler's Watcher."""

    def __init__(self, out: Path) -> None:
        super().__init__(out)
        self.rows: dict[Step, _Row] = {}
        self.time_left = ""
        self.estimated = time.monotonic()
        console = Console(stderr=True)
        self.live = console.is_terminal
        title = TextColumn("{task.description}", markup=False)
        note = TextColumn("{task.fields[note]}", markup=False)
        columns = title, BarColumn(), TimeElapsedColumn(), note
        self.bars = Progress(
            *columns, console=console, transient=True, disable=not self.live, refresh_per_second=2
        )
        self.overall = self.bars.add_task("all steps", note="", visible=False)

    def __enter__(self) -> "RunProgress":
        if self.live:
            self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.live:
            self.bars.stop()

    @property
    def count(self) -> str:
        return f"{self.status.done}/{len(self.status.steps)}"

    def _show_count(self) -> None:
        total = len(self.status.steps)
        note = self.count + self.time_left
        self.bars.update(self.overall, total=total, completed=self.status.done, note=note, visible=True)

    def _estimate(self) -> None:
        self.estimated = time.monotonic()
        seconds = seconds_left(self.status, running_steps(self.status, self.out))
        self.time_left = f"  about {duration(seconds)} of training left" if seconds else ""
        self._show_count()

    def expect(self, steps: Mapping[Step, str | None], slots: int) -> None:
        super().expect(steps, slots)
        self._show_count()

    def start(self, step: Step) -> None:
        super().start(step)
        self.rows[step] = _Row(self.bars.add_task(step.title, total=None, note=""))

    def tick(self, step: Step) -> None:
        if time.monotonic() - self.estimated > _ESTIMATE_SECONDS:
            self._estimate()
        log = self.out / log_path(step.name)
        limits = self.status.steps[step.name].limits
        if not (limits and log.exists()):
            return
        lines = read_log(log, max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        if lines and (preparing := _PREPARING.search(lines[-1])):
            self._show(step, 0, preparing[0])
        elif progress := training_progress(lines, limits):
            shown = [key for key in ("epoch", "loss", "uas") if key in progress.numbers]
            self._show(step, progress.share, "  ".join(f"{key} {progress.numbers[key]:g}" for key in shown))

    def _show(self, step: Step, share: float, note: str) -> None:
        row = self.rows[step]
        self.bars.update(row.task, total=1, completed=share, note=note)
        if not self.live and time.monotonic() - row.printed > _QUIET_SECONDS:
            row.printed = time.monotonic()
            print(f"{share:>8.0%}  {step.title}: {note}{self.time_left}", file=sys.stderr)

    def finish(self, step: Step, failed: bool) -> None:
        super().finish(step, failed)
        self.bars.remove_task(self.rows.pop(step).task)
        self._show_count()
        if not failed:
            seconds = self.status.steps[step.name].seconds or 0
            print(f"{duration(seconds):>8}  {step.title}  [{self.count}]", file=sys.stderr)
