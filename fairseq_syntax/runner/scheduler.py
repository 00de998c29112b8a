"""Runs the steps that are not done, side by side, each in a process of its own."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Protocol

import loky

from fairseq_syntax.errors import InputError
from fairseq_syntax.runner.steps import Ledger, Step
from fairseq_syntax.runner.worker import Slot, work

logger = logging.getLogger(__name__)

_TEXT_STAGES = ["fairseq_syntax.study.stages.data_bin", "sacremoses"]
_ALL_STAGES = ["fairseq_syntax.study.preload"]
_TICK_SECONDS = 0.5


class Watcher(Protocol):
    def plan(self, steps: Sequence[Step]) -> None: ...
    def start(self, step: Step) -> None: ...
    def tick(self, step: Step) -> None: ...
    def finish(self, step: Step) -> None: ...


def share_machine(trainings: int, processes: int, jobs: int | None, launched: bool) -> list[Slot]:
    """One slot for each free GPU or, without any, each core. A launcher's training takes all there is."""
    import torch

    cores, count = loky.cpu_count(), torch.cuda.device_count()
    if launched or not count:
        slots = jobs or (1 if launched else max(1, min(trainings, cores // processes)))
        return [Slot(max(1, cores // (slots * processes)))] * slots
    if processes > count:
        raise InputError(f"the recipe asks for {processes} processes, but there are {count} GPUs")
    names = (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")
    groups = [
        ",".join(names[start : start + processes]) for start in range(0, count - processes + 1, processes)
    ]
    slots = jobs or len(groups)
    return [Slot(max(1, cores // (slots * processes)), groups[index % len(groups)]) for index in range(slots)]


def data_slots(jobs: int | None) -> list[Slot]:
    """One for each language. A step with much text starts workers of its own."""
    cores = loky.cpu_count()
    slots = jobs or min(2, cores)
    return [Slot(max(1, cores // slots))] * slots


@dataclass
class _Job:
    step: Step
    slot: Slot
    process: BaseProcess
    pipe: Connection
    error: str | None = None


class Runner:
    def __init__(self, ledger: Ledger, slots: Sequence[Slot], watcher: Watcher, trains: bool) -> None:
        self.ledger, self.free, self.watcher = ledger, list(slots), watcher
        self.context = multiprocessing.get_context("forkserver")
        # Importing once saves seconds a step. With GPUs, torch must wait for the step's share of them.
        self.context.set_forkserver_preload(_ALL_STAGES if trains and slots[0].gpus is None else _TEXT_STAGES)
        forkserver.ensure_running()

    def run(self, goals: Sequence[Step]) -> None:
        """After a failure no step starts, but those under way may finish."""
        jobs: list[_Job] = []
        failures: list[str] = []
        pending = self._pending(goals)
        self.ledger.sweep(pending)
        try:
            while jobs or (pending and not failures):
                self.watcher.plan(pending)
                busy = [job.step for job in jobs]
                ready = [step for step in pending if step not in busy and not set(step.needs) & set(pending)]
                jobs += map(self._start, [] if failures else ready[: len(self.free)])
                for job in self._wait(jobs):
                    jobs.remove(job)
                    self.free.append(job.slot)
                    if job.error:
                        failures.append(f"{job.step.title}: {job.error}")
                        if jobs:
                            logger.warning("%s\nThe steps under way go on; Ctrl-C stops them.", failures[-1])
                    else:
                        self.ledger.finish(job.step)
                        self.watcher.finish(job.step)
                pending = self._pending(goals)
        finally:
            for job in jobs:
                _stop(job.process)
        if failures:
            raise InputError("\n".join(failures))

    def _pending(self, goals: Iterable[Step]) -> list[Step]:
        """The steps that stand between the folder and `goals`, those with most work behind them first."""
        behind: dict[Step, float] = {}
        done: dict[Step, bool] = {}

        def visit(step: Step, later: float) -> None:
            if step not in done:
                done[step] = self.ledger.is_done(step)
            if not done[step] and behind.get(step, -1) < later + step.cost:
                behind[step] = later + step.cost
                for need in step.needs:
                    visit(need, behind[step])

        for goal in goals:
            visit(goal, 0)
        # Quick steps go first of all: they bring out bad input before hours of training, and results early.
        return sorted(behind, key=lambda step: (step.cost > 0, -behind[step]))

    def _start(self, step: Step) -> _Job:
        self.ledger.start(step)
        self.watcher.start(step)
        ours, theirs = self.context.Pipe(duplex=False)
        slot, out, log = self.free.pop(0), self.ledger.out.absolute(), self.ledger.log_of(step).absolute()
        arguments = step.stage, step.arguments | step.options, out, log, slot, theirs
        process = self.context.Process(target=work, args=arguments)
        process.start()
        theirs.close()
        return _Job(step, slot, process, ours)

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
                    job.error = f"{cause}\nThe log is {self.ledger.log_of(job.step)}"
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
    process.join()
