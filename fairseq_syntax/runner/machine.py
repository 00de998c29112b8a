"""How the steps that run side by side share the cores and GPUs."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import loky

from fairseq_syntax.errors import InputError

SUITABLE_TORCH = (
    "install a torch that suits the driver and the GPU: "
    "`uv pip install . --reinstall-package torch --torch-backend=auto` in the checkout"
)
_BYTES_A_PARAMETER = 26  # In training: the weights, their gradients, the optimizer's state and a batch.


@dataclass(frozen=True)
class Slot:
    """One step's share of the machine."""

    threads: int
    gpus: str | None = None  # As CUDA_VISIBLE_DEVICES.


@dataclass(frozen=True)
class Machine:
    """The hardware for a run's `trainings`.

    A launcher's training has all of its own, and none of these `gpus`.
    """

    trainings: int
    gpus: Sequence[str] = ()  # As in CUDA_VISIBLE_DEVICES.
    jobs: int | None = None
    is_launched: bool = False
    parameters: int | None = None  # Of a model that is known to be large.

    @property
    def gpus_for_each(self) -> int:
        """The most GPUs that one training can have while all trainings run side by side."""
        return max(1, len(self.gpus) // (self.jobs or max(1, self.trainings)))

    def slots(self, processes: int) -> list[Slot]:
        """One slot for each group of `processes` GPUs, or of cores if there is no GPU."""
        if not self.gpus:
            room = 1 if self.is_launched else loky.cpu_count() // (processes * (_users_threads() or 1))
            if self.parameters:
                memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
                room = min(room, memory // (processes * _BYTES_A_PARAMETER * self.parameters))
            slots = self.jobs or max(1, min(self.trainings, room))
            return [Slot(_threads(slots * processes))] * slots
        if processes > len(self.gpus):
            raise InputError(
                f"the recipe asks for {processes} processes, but there are {len(self.gpus)} GPUs"
            )
        starts = range(0, len(self.gpus) - processes + 1, processes)
        groups = [",".join(self.gpus[start : start + processes]) for start in starts]
        slots = self.jobs or max(1, min(self.trainings, len(groups)))
        return [Slot(_threads(slots * processes), groups[index % len(groups)]) for index in range(slots)]


def usable_gpus(are_wanted: bool) -> list[str]:
    """The GPUs that torch can use, named as in CUDA_VISIBLE_DEVICES.

    torch also counts GPUs whose driver is too old for it, and fairseq would then train on the CPU.
    """
    import torch

    with warnings.catch_warnings(record=True) as reasons:
        warnings.simplefilter("always")
        count = torch.cuda.device_count()
        is_usable = bool(count) and torch.cuda.is_available()
    if is_usable:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return visible.split(",")[:count] if visible else list(map(str, range(count)))
    if count and are_wanted:
        reason = f" ({str(reasons[-1].message).partition('. ')[0]})" if reasons else ""
        raise InputError(
            f"this machine has {count} GPU(s), and torch {torch.__version__} can use none{reason}. "
            f"Update the driver, or {SUITABLE_TORCH}. To train on the CPU, set CUDA_VISIBLE_DEVICES=''"
        )
    return []


def data_slots(jobs: int | None) -> list[Slot]:
    """Slots for a run that only makes data: one for each language.

    A step with much text starts more workers.
    """
    slots = jobs or min(2, loky.cpu_count())
    return [Slot(_threads(slots))] * slots


def _threads(processes: int) -> int:
    return _users_threads() or max(1, loky.cpu_count() // processes)


def _users_threads() -> int | None:
    """The user's OMP_NUM_THREADS, which people set on a shared machine."""
    outer, _, _ = os.environ.get("OMP_NUM_THREADS", "").strip().partition(",")
    return int(outer) if outer.isdecimal() else None
