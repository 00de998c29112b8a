"""Timing contenders in turn."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing import get_context
from statistics import median

from fairseq_syntax.text.parallel import stop_workers

Work = Callable[[], float | None]  # It may return the seconds that count, where those are not all.
Contender = Callable[[], Work]  # Does the set-up, which is not timed. It must be picklable.
Times = dict[str, list[float]]

_work: Work


@dataclass(frozen=True)
class Ratio:
    work: str
    peer: str
    median: float
    low: float
    high: float
    seconds: tuple[float, float]  # The medians of the dividend and the divisor.


def ratio(work: str, peer: str, dividend: list[float], divisor: list[float]) -> Ratio:
    """Each round gives one ratio, so a machine that slows down for a while slows both sides."""
    ratios = [first / second for first, second in zip(dividend, divisor, strict=True)]
    return Ratio(work, peer, median(ratios), min(ratios), max(ratios), (median(dividend), median(divisor)))


def in_turn(contenders: Mapping[str, Contender], rounds: int) -> Times:
    """Each contender's seconds in each round, after one round that warms up.

    Separate processes keep our allocator and thread settings from reaching the peer.
    """
    with ExitStack() as stack:
        pools = {
            name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), _keep_quiet))
            for name in contenders
        }
        for ready in [pools[name].submit(_set_up, contenders[name]) for name in pools]:
            ready.result()
        times = _rounds(list(pools), rounds, lambda name: pools[name].submit(_time_own).result())
        for pool in pools.values():
            pool.submit(stop_workers).result()
    return times


def in_one_process(contenders: Mapping[str, Contender], rounds: int) -> Times:
    """As `in_turn`, for many contenders that are all ours."""
    works = {name: contender() for name, contender in contenders.items()}
    return _rounds(list(works), rounds, lambda name: _time(works[name]))


def _rounds(names: list[str], rounds: int, timed: Callable[[str], float]) -> Times:
    times: Times = {name: [] for name in names}
    for number in range(rounds + 1):
        for name in reversed(names) if number % 2 else names:
            times[name].append(timed(name))
    return {name: seconds[1:] for name, seconds in times.items()}


def _keep_quiet() -> None:
    """The peers' logs and deprecation notices would bury the table."""
    logging.getLogger().addHandler(logging.NullHandler())
    warnings.simplefilter("ignore")


def _set_up(contender: Contender) -> None:
    global _work
    _work = contender()


def _time_own() -> float:
    return _time(_work)


def _time(work: Work) -> float:
    _wait_for_gpu()
    start = time.perf_counter()
    counted = work()
    _wait_for_gpu()
    return counted or time.perf_counter() - start


def _wait_for_gpu() -> None:
    """A GPU works on after the call has returned. A contender that needs no torch is not made to load it."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()
