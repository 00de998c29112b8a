"""A run's progress on standard error: bars on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from fairseq_syntax.runner.steps import Ledger, Step
from fairseq_syntax.study.training_log import parse_entry

_QUIET_SECONDS = 60


@dataclass
class _Row:
    task: TaskID
    started: float = field(default_factory=time.monotonic)
    printed: float = field(default_factory=time.monotonic)
    read: int = 0  # Bytes of the step's log.


class RunProgress:
    """A context manager that serves as the runner's Watcher."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.rows: dict[Step, _Row] = {}
        self.finished = 0
        console = Console(stderr=True)
        self.live = console.is_terminal
        text, note = (
            TextColumn(form, markup=False) for form in ("{task.description}", "{task.fields[note]}")
        )
        columns = text, BarColumn(), TimeElapsedColumn(), note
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

    def plan(self, steps: Sequence[Step]) -> None:
        total = self.finished + len(steps)
        self.bars.update(
            self.overall, total=total, completed=self.finished, note=f"{self.finished}/{total}", visible=True
        )

    def start(self, step: Step) -> None:
        self.rows[step] = _Row(self.bars.add_task(step.title, total=None, note=""))

    def tick(self, step: Step) -> None:
        row, log = self.rows[step], self.ledger.log_of(step)
        if "flags" not in step.arguments or not log.exists():
            return
        with log.open("rb") as stream:
            stream.seek(row.read)
            text = stream.read().rpartition(b"\n")[0]
        row.read += len(text)
        entries = filter(None, map(parse_entry, text.decode(errors="replace").splitlines()))
        if not (latest := [numbers for tag, numbers in entries if tag != "valid"][-1:]):
            return
        numbers, flags = latest[0], step.arguments["flags"]
        done = {"max_update": numbers["num_updates"], "max_epoch": numbers.get("update", numbers["epoch"])}
        share = max(
            (done[limit] / int(flags[limit]) for limit in done if int(flags.get(limit) or 0)), default=0
        )
        note = "  ".join(f"{key} {numbers[key]:g}" for key in ("epoch", "loss", "uas") if key in numbers)
        self.bars.update(row.task, total=1, completed=share, note=note)
        if not self.live and time.monotonic() - row.printed > _QUIET_SECONDS:
            row.printed = time.monotonic()
            print(f"{share:>8.0%}  {step.title}: {note}", file=sys.stderr)

    def finish(self, step: Step) -> None:
        row = self.rows.pop(step)
        self.finished += 1
        self.bars.remove_task(row.task)
        print(
            f"{timedelta(seconds=round(time.monotonic() - row.started))!s:>8}  {step.title}", file=sys.stderr
        )
