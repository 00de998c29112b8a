"""Time and memory of all preprocessing, parsing included, as the corpus grows tenfold."""

import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import psutil

from benchmarks.material import Material


def tree_memory(process: psutil.Process) -> int:
    """Proportional set sizes, so that pages which several processes share count once."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += member.memory_full_info().pss
    return total


def seconds_and_memory(command: Sequence[object]) -> tuple[float, float]:
    """The most memory, in GB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, tree_memory(process))
        time.sleep(0.5)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak / 1e9


def measure(material: Material) -> Iterator[str]:
    pairs, out, first = material.tatoeba() + material.news(), material.work / "scaled", 0.0
    for size in (125_000, 1_250_000):
        shutil.rmtree(out, ignore_errors=True)
        command = material.data_command(material.corpus(str(size), pairs, size), out, 32000, trees=True)
        seconds, memory = seconds_and_memory(command)
        first = first or seconds
        yield f"{size:,} pairs: {seconds:.0f} s ({seconds / first:.1f}x), at most {memory:.2f} GB"
