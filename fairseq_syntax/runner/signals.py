"""Ending on SIGTERM as on any error, so that scratch files and child processes go too."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 10  # For a process to clean up, before it is killed.


def _exit(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # A second one would cut the cleaning short.
    raise SystemExit(128 + number)


@contextmanager
def cleaning_up_on_sigterm() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, _exit)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is _exit:
            signal.signal(signal.SIGTERM, before)
