"""Runs the steps that are not done, side by side, each in a process of its own."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Protocol

from fairseq_syntax.errors import InputError
from fairseq_syntax.runner.machine import Slot
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.signals import GRACE_SECONDS, ignoring_ctrl_c
from fairseq_syntax.runner.steps import Step
from fairseq_syntax.runner.worker import work

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5


# Runs steps and those that they need, and tells whether they are done afterwards. A preview runs none.
Run = Callable[[Sequence[Step]], bool]


class Watcher(Protocol):
    def expect(self, steps: Mapping[Step, str | None], slots: int) -> None: ...
    def start(self, step: Step) -> None: ...
    def tick(self, step: Step) -> None: ...
    def finish(self, step: Step, failed: bool) -> None: ...


def pending_steps(goals: Iterable[Step], why_pending: Callable[[Step], str | None]) -> dict[Step, str]:
    """The steps still to do for `goals`, in the order to start them, each with its reason."""
    reasons: dict[Step, str | None] = {}
    work_behind: dict[Step, float] = {}

    def visit(step: Step, later: float) -> None:
        if step not in reasons:
            reasons[step] = why_pending(step)
        if reasons[step] and work_behind.get(step, -1) < later + step.cost:
            work_behind[step] = later + step.cost
            for need in step.needs:
                visit(need, work_behind[step])

    for goal in goals:
        visit(goal, 0)
    # Quick steps go first of all: they bring out bad input before hours of training, and results early.
    order = sorted(work_behind, key=lambda step: (step.cost > 0, step.turn, -work_behind[step]))
    return {step: str(reasons[step]) for step in order}


class Preview:
    """Stands in for a Scheduler, and only notes what would be done.

    `forced` gives more reasons to do a step.
    """

    def __init__(self, records: StepRecords, forced: Callable[[Step], str | None] = lambda _: None) -> None:
        self.records = records
        self.forced = forced
        self.reasons: dict[Step, str | None] = {}  # Each step after those that it needs.

    def run(self, goals: Sequence[Step]) -> bool:
        pending = pending_steps(goals, lambda step: self.forced(step) or self.records.why_pending(step))

        def note(step: Step) -> None:
            if step not in self.reasons or (step in pending and not self.reasons[step]):
                for need in step.needs:
                    note(need)
                self.reasons[step] = pending.get(step)

        for goal in goals:
            note(goal)
        return not pending


@dataclass
class _Job:
    step: Step
    slot: Slot
    process: BaseProcess
    pipe: Connection
    resumed: bool
    error: str | None = None


class Scheduler:
    """Runs steps in processes.

    They are forked from a server that has imported the modules `preload`, which saves seconds for each step.
    """

    def __init__(
        self, records: StepRecords, slots: Sequence[Slot], watcher: Watcher, preload: Sequence[str]
    ) -> None:
        self.records = records
        self.free = list(slots)
        self.watcher = watcher
        self.ran: set[Step] = set()
        self.finished: set[Step] = set()
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(list(preload))
        # The server takes seconds to import, and would answer Ctrl-C with a traceback. The runner stops it.
        with ignoring_ctrl_c():
            forkserver.ensure_running()

    def run(self, goals: Sequence[Step]) -> bool:
        """Do the `goals` and the steps that they need.

        After a failure no step starts, but those running may end.
        """
        jobs: list[_Job] = []
        failures: list[str] = []
        pending = pending_steps(goals, self._why_pending)
        self.records.protect_inputs(output for step in pending for output in step.outputs)
        self.records.sweep(pending)
        try:
            while jobs or (pending and not failures):
                if not failures:
                    waiting = [step for step in pending if all(job.step is not step for job in jobs)]
                    ready = [step for step in waiting if pending.keys().isdisjoint(step.needs)]
                    jobs += map(self._start, ready[: len(self.free)])
                for job in self._wait(jobs):
                    jobs.remove(job)
                    self._finish(job)
                    if job.error:
                        failures.append(f"{job.step.title}: {job.error}")
                        if jobs:
                            logger.warning("%s\nThe steps under way go on; Ctrl-C stops them.", failures[-1])
                pending = pending_steps(goals, self._why_pending)
        finally:
            for job in jobs:
                _stop(job.process)
        if failures:
            raise InputError("\n".join(failures))
        return True

    def _why_pending(self, step: Step) -> str | None:
        return None if step in self.finished else self.records.why_pending(step)

    def _start(self, step: Step) -> _Job:
        resumed = self.records.resumes(step)
        self.records.start(step)
        self.watcher.start(step)
        receiver, sender = self.context.Pipe(duplex=False)
        slot = self.free.pop(0)
        places = self.records.out.absolute(), self.records.log_of(step).absolute()
        process = self.context.Process(target=work, args=(step.call, *places, slot, sender))
        process.start()
        sender.close()
        return _Job(step, slot, process, receiver, resumed)

    def _finish(self, job: _Job) -> None:
        self.free.append(job.slot)
        if job.error:
            # With the disk full this fails too, and the step's own message says more.
            with suppress(OSError):
                self.records.finish(job.step, done=False)
                self.watcher.finish(job.step, failed=True)
        else:
            self.records.finish(job.step)
            # A resumed step is checked again, because what the earlier run left may not have sufficed.
            if not job.resumed:
                self.finished.add(job.step)
            self.ran.add(job.step)
            self.watcher.finish(job.step, failed=False)

    def _wait(self, jobs: Sequence[_Job]) -> list[_Job]:
        """Pass on messages and progress until a job ends."""
        while True:
            wait([job.process.sentinel for job in jobs], _TICK_SECONDS)
            ended = [job for job in jobs if not job.process.is_alive()]
            for job in jobs:
                self._read_messages(job)
                self.watcher.tick(job.step)
            for job in ended:
                job.pipe.close()
                if (code := job.process.exitcode) and not job.error:
                    cause = (
                        f"killed by signal {-code}, perhaps for memory" if code < 0 else f"exit code {code}"
                    )
                    job.error = f"{cause}\nThe log is {self.records.log_of(job.step)}"
            if ended:
                return ended

    @staticmethod
    def _read_messages(job: _Job) -> None:
        with suppress(EOFError):
            while job.pipe.poll():
                level, text = job.pipe.recv()
                if level >= logging.ERROR:
                    job.error = text
                else:
                    logger.log(level, "%s", text)


def _stop(process: BaseProcess) -> None:
    assert process.pid
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
    process.terminate()
    process.join(GRACE_SECONDS)
    process.kill()
    process.join()
