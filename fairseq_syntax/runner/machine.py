"""How the steps that run side by side share the cores and GPUs."""

import os
from dataclasses import dataclass

import loky

from fairseq_syntax.errors import InputError


@dataclass(frozen=True)
class Slot:
    """One step's share of the machine."""

    threads: int
    gpus: str | None = None  # As CUDA_VISIBLE_DEVICES.


def training_slots(trainings: int, processes: int, jobs: int | None, launched: bool) -> list[Slot]:
    """One slot for each free GPU or, without any, each core. A launcher's training takes all there is."""
    import torch

    gpus = torch.cuda.device_count()
    if launched or not gpus:
        room = loky.cpu_count() // (processes * (_users_threads() or 1))
        slots = jobs or (1 if launched else max(1, min(trainings, room)))
        return [Slot(_threads(slots * processes))] * slots
    if processes > gpus:
        raise InputError(f"the recipe asks for {processes} processes, but there are {gpus} GPUs")
    names = (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpus)))).split(",")
    starts = range(0, gpus - processes + 1, processes)
    groups = [",".join(names[start : start + processes]) for start in starts]
    slots = jobs or len(groups)
    return [Slot(_threads(slots * processes), groups[index % len(groups)]) for index in range(slots)]


def data_slots(jobs: int | None) -> list[Slot]:
    """One for each language. A step with much text starts workers of its own."""
    slots = jobs or min(2, loky.cpu_count())
    return [Slot(_threads(slots))] * slots


def _threads(processes: int) -> int:
    return _users_threads() or max(1, loky.cpu_count() // processes)


def _users_threads() -> int | None:
    """Users set it where the machine is shared."""
    outer, _, _ = os.environ.get("OMP_NUM_THREADS", "").strip().partition(",")
    return int(outer) if outer.isdecimal() else None
