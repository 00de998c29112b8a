"""Ending on SIGTERM or Ctrl-C as on any error, so that scratch files and child processes go too."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

GRACE_SECONDS = 10  # For a process to clean up, before it is killed.


def _exit(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # A second one would cut the cleaning short.
    raise SystemExit(128 + number)


def cleaning_up_on_sigterm() -> AbstractContextManager[None]:
    return _handling(signal.SIGTERM, _exit)


def ignoring_ctrl_c() -> AbstractContextManager[None]:
    """Ignore Ctrl-C inside this context. A process that is started there ignores it for good."""
    return _handling(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _handling(number: int, handler: Callable[[int, object], None] | signal.Handlers) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        if signal.getsignal(number) is handler:
            signal.signal(number, before)
