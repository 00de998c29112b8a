"""Checks run in other processes, so that one that crashes, hangs or upsets a GPU takes no other with it."""

import contextlib
import faulthandler
import importlib
import logging
import multiprocessing
import os
import signal
import time
import traceback
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from fairseq_syntax.doctor.checks import CheckFailed, CheckSkipped, Finding, Place
from fairseq_syntax.runner.signals import ignoring_ctrl_c

_LOG_LINES = 60
_SECONDS_TO_STOP = 10


class Workers:
    """The `place.processes` processes that run the checks. They are kept until a check fails."""

    def __init__(self, place: Place, timeout: float = 300, threads: int | None = 1) -> None:
        self.place = place
        self.timeout = timeout
        self.threads = threads
        self._processes: dict[Connection, BaseProcess] = {}
        self._log = place.folder / "workers.log"

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._stop(patient=error_type is None)

    def run(self, check: str, *arguments: str) -> Finding:
        """Call `check`, such as "gradients.resume", with its Place and `arguments` in every process.

        The first process's Finding is returned.
        """
        self._log.write_bytes(b"")
        if not self._processes:
            self._start()
        try:
            for pipe in self._processes:
                # A worker that has died is noticed when its answer is due.
                with contextlib.suppress(OSError):
                    pipe.send((check, arguments))
            return self._answer()
        except CheckFailed:
            self._stop(patient=False)
            raise

    def log(self) -> str:
        """The end of what the last check printed."""
        return "\n".join(self._log.read_text(encoding="utf-8", errors="replace").splitlines()[-_LOG_LINES:])

    def _stop(self, patient: bool) -> None:
        """Stop the workers.

        An idle one ends when its pipe closes, and SIGTERM lets a launcher stop its own.
        """
        for pipe in self._processes:
            pipe.close()
        for process in self._processes.values():
            process.join(_SECONDS_TO_STOP if patient else 1)
        for number in (signal.SIGTERM, signal.SIGKILL):
            for process in self._processes.values():
                assert process.pid
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, number)
                process.terminate()  # In case it has no group of its own yet.
            for process in self._processes.values():
                process.join(_SECONDS_TO_STOP)
        self._processes.clear()
        (self.place.folder / "process-group").unlink(missing_ok=True)

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        for rank in range(self.place.processes):
            our_end, workers_end = context.Pipe()
            place = replace(self.place, rank=rank)
            process = context.Process(target=_serve, args=(workers_end, place, self._log, self.threads))
            with ignoring_ctrl_c():  # Or it would print a traceback. `_stop` ends it.
                process.start()
            workers_end.close()
            self._processes[our_end] = process

    def _answer(self) -> Finding:
        deadline = time.monotonic() + self.timeout
        answers: dict[Connection, Finding | CheckSkipped] = {}
        while pending := [pipe for pipe in self._processes if pipe not in answers]:
            ready = wait(pending, deadline - time.monotonic())
            if not ready:
                raise CheckFailed(f"no result after {self.timeout:g} seconds")
            answers |= {pipe: self._receive(pipe) for pipe in pending if pipe in ready}
        first = answers[next(iter(self._processes))]
        if isinstance(first, CheckSkipped):
            raise first
        return first

    def _receive(self, pipe: Connection) -> Finding | CheckSkipped:
        try:
            answer = pipe.recv()
        except (EOFError, OSError):
            process = self._processes[pipe]
            process.join(_SECONDS_TO_STOP)
            code = process.exitcode or 0
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise CheckFailed(f"the process died: {cause}") from None
        if isinstance(answer, CheckFailed):
            raise answer
        return answer


def _serve(pipe: Connection, place: Place, log: Path, threads: int | None) -> None:
    os.setsid()
    with log.open("ab") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    faulthandler.enable()
    logging.basicConfig(level=logging.WARNING)
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)
    with contextlib.suppress(EOFError):
        while True:
            check, arguments = pipe.recv()
            pipe.send(_call(check, place, arguments))


def _call(check: str, place: Place, arguments: tuple[str, ...]) -> Finding | CheckFailed | CheckSkipped:
    module, function = check.split(".")
    try:
        return getattr(importlib.import_module(f"{__package__}.{module}"), function)(place, *arguments)
    except (CheckFailed, CheckSkipped) as verdict:
        return verdict
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = str(error).strip().partition("\n")[0]
        return CheckFailed(f"{type(error).__name__}: {cause} ({frame.filename}, line {frame.lineno})")
