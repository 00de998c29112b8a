"""How far a run is. The run keeps `steps/status.json` current, and any other shell may read it."""

import time
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ValidationError

from fairseq_syntax.errors import InputError
from fairseq_syntax.runner.records import RECORDS, StepRecords
from fairseq_syntax.runner.steps import Step, log_path
from fairseq_syntax.storage import check_version, write_versioned
from fairseq_syntax.study.records import CHOICE, Findings, read_record
from fairseq_syntax.study.training_log import (
    Progress,
    first_update_time,
    read_log,
    training_progress,
    validation_curve,
)

FORMAT_VERSION = 1
STATUS = RECORDS / "status.json"


class StepStatus(BaseModel):
    title: str
    state: Literal["waiting", "running", "done", "failed"]
    cost: float
    limits: dict[str, int] = {}  # A training's max_epoch and max_update.
    validation: Path | None = None  # Where its validation BLEU will stand.
    started: float | None = None
    log_start: int = 0  # The log's size then, as a resumed training has its earlier lines too.
    seconds: float | None = None


class RunStatus(BaseModel):
    format_version: int = FORMAT_VERSION
    slots: int = 1
    steps: dict[str, StepStatus] = {}

    @property
    def done(self) -> int:
        return sum(step.state == "done" for step in self.steps.values())


class StatusWriter:
    """The part of a run's Watcher that keeps the file current."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.status = RunStatus()

    def expect(self, steps: Mapping[Step, str | None], slots: int) -> None:
        if not _read_status(self.out):
            StepRecords(self.out).set_aside([STATUS])
        earlier = self.status.steps
        self.status = RunStatus(slots=slots)
        for step, reason in steps.items():
            ran = step.name in earlier and earlier[step.name].started
            self.status.steps[step.name] = earlier[step.name] if ran else _new_entry(step, is_done=not reason)
        self._save()

    def start(self, step: Step) -> None:
        entry = self.status.steps[step.name] = _new_entry(step, is_done=False)
        log = self.out / log_path(step.name)
        entry.state = "running"
        entry.started = time.time()
        entry.log_start = log.stat().st_size if log.exists() else 0
        self._save()

    def finish(self, step: Step, failed: bool) -> None:
        entry = self.status.steps[step.name]
        assert entry.started
        entry.state = "failed" if failed else "done"
        entry.seconds = time.time() - entry.started
        self._save()

    def _save(self) -> None:
        write_versioned(self.out / STATUS, FORMAT_VERSION, self.status.model_dump(mode="json"))


def _new_entry(step: Step, is_done: bool) -> StepStatus:
    flags = step.call.arguments.get("flags")
    limits = ("max_epoch", "max_update") if isinstance(flags, dict) else ()
    return StepStatus(
        title=step.title,
        state="done" if is_done else "waiting",
        cost=step.cost,
        limits={limit: int(flags[limit]) for limit in limits if isinstance(flags, dict) and flags.get(limit)},
        validation=next((output for output in step.outputs if output.name == CHOICE), None),
    )


def _read_status(out: Path) -> RunStatus | None:
    try:
        status = RunStatus.model_validate_json((out / STATUS).read_bytes())
    except (OSError, ValidationError):
        return None
    check_version(out / STATUS, status.format_version, FORMAT_VERSION)
    return status if "steps" in status.model_fields_set else None


def describe_run(out: Path) -> Findings:
    """What `fairseq-syntax status --json` prints."""
    status = _read_status(out)
    if status is None:
        raise InputError(f"{out} has no {STATUS}: name the --out of a run, or run its recipe again")
    is_active = StepRecords(out).is_locked()
    running = running_steps(status, out) if is_active else []
    validation = []
    for step in status.steps.values():
        if step.state == "done" and step.validation and (out / step.validation).exists():
            bleu = read_record(out / step.validation)["valid_bleu"]
            validation.append({"model": step.validation.parent.as_posix(), "valid_bleu": bleu})
    return {
        "active": is_active,
        "done": status.done,
        "total": len(status.steps),
        "running": running,
        "failed": [step.title for step in status.steps.values() if step.state == "failed"],
        "validation": validation,
        "seconds_left": seconds_left(status, running) if is_active else None,
    }


def running_steps(status: RunStatus, out: Path) -> list[Findings]:
    steps = status.steps.items()
    return [_describe_running(step, out / log_path(name)) for name, step in steps if step.state == "running"]


def _describe_running(step: StepStatus, log: Path) -> Findings:
    assert step.started
    seconds = time.time() - step.started
    found: Findings = {"title": step.title, "seconds": round(seconds), "cost": step.cost}
    earlier = read_log(log, 0, step.log_start)
    own = read_log(log, step.log_start)
    before = training_progress(earlier, step.limits) or Progress(0, {})
    # A training that is made longer goes back to an earlier checkpoint.
    first = next(filter(None, (training_progress([line], step.limits) for line in own)), before)
    before = first if first.share < before.share else before
    now = training_progress(own, step.limits)
    if now and now.share > before.share:
        found["share"] = now.share
        updating = time.time() - (first_update_time(own) or step.started)
        found["seconds_left"] = round(updating * (1 - now.share) / (now.share - before.share))
    if curve := validation_curve(earlier + own):
        found["validation"] = curve[-1]
    return found


def seconds_left(status: RunStatus, running: list[Findings]) -> int | None:
    """From the pace of this run's trainings so far. Quick steps and decoding are not counted."""
    paces = [step.seconds / step.cost for step in status.steps.values() if step.seconds and step.cost >= 1]
    timed = [step for step in running if "seconds_left" in step]
    paces += [
        step["seconds_left"] / (1 - step["share"]) / step["cost"]
        for step in timed
        if step["cost"] >= 1 and step["share"] < 1
    ]
    waiting = sum(step.cost for step in status.steps.values() if step.state == "waiting")
    waiting += sum(step["cost"] for step in running if step not in timed)
    if waiting and not paces:
        return None
    left = [step["seconds_left"] for step in timed]
    work = sum(left) + (waiting * fmean(paces) if waiting else 0)
    return round(max([work / status.slots, *left]))
