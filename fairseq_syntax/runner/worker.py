"""The process that runs one step, in the run's folder, and tells the runner how it went."""

import importlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from fairseq_syntax.errors import InputError, describe_os_error
from fairseq_syntax.runner.machine import Slot
from fairseq_syntax.runner.signals import GRACE_SECONDS, cleaning_up_on_sigterm
from fairseq_syntax.runner.steps import Call
from fairseq_syntax.storage import NO_ROOM
from fairseq_syntax.text.parallel import stop_workers

_READERS = "fairseq_syntax.text", "fairseq_syntax.trees"  # They count what they leave out.
_LOG_FORMAT = "%(asctime)s | %(levelname)s | %(name)s | %(message)s"


class _Forward(logging.Handler):
    """Warnings, and the notes of stages and readers, reach the runner as (level, text)."""

    def __init__(self, pipe: Connection, package: str) -> None:
        super().__init__()
        self.pipe = pipe
        self.package = package

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING or record.name.startswith((self.package, *_READERS)):
            self.pipe.send((record.levelno, record.getMessage()))


def work(call: Call, out: Path, log: Path, slot: Slot, pipe: Connection) -> None:
    """Run one step's call. A failure reaches the runner as a message at the level ERROR."""
    os.setsid()
    threading.Thread(target=_die_with_runner, daemon=True).start()
    try:
        with log.open("ab") as stream:
            for descriptor in (1, 2):
                os.dup2(stream.fileno(), descriptor)
        os.chdir(out)
        logging.basicConfig(level=logging.INFO, format=_LOG_FORMAT, stream=sys.stdout, force=True)
        logging.getLogger("fairseq_syntax").addHandler(_Forward(pipe, call.module.rpartition(".")[0]))
        os.environ["OMP_NUM_THREADS"] = str(slot.threads)
        if slot.gpus is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = slot.gpus
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(slot.threads)
        with cleaning_up_on_sigterm():
            getattr(importlib.import_module(call.module), call.function)(**call.arguments)
    except Exception as error:
        with suppress(BrokenPipeError):  # The runner was stopped as it started this step.
            pipe.send((logging.ERROR, _explain(error, log)))
            traceback.print_exc()
        sys.exit(1)
    finally:
        # A child process ends only after its own children, and idle workers wait a minute for more.
        stop_workers()


def _die_with_runner() -> None:
    """End this step when the runner ends, even if that is killed outright.

    A step that lived on would write beside the next run.
    """
    runner = multiprocessing.parent_process()
    assert runner
    runner.join()
    os.killpg(0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _explain(error: Exception, log: Path) -> str:
    for cause in _causes(error):
        # torch's writer hides the system's error behind its own.
        if (isinstance(cause, OSError) and cause.errno in NO_ROOM) or "failed writing file" in str(cause):
            place = getattr(cause, "filename", None) or log.parent.parent
            return f"the disk is full at {place}. Finished work is kept: make room, and run this again"
    if isinstance(error, InputError):
        return str(error)
    cause_text = (
        describe_os_error(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
    )
    return f"{cause_text}\nThe log is {log}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
