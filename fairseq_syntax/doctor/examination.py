"""Which checks run, in what order, and what to do about each that fails."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from fairseq_syntax.doctor.checks import CheckFailed, CheckSkipped, Finding, Gpu, Place, Precision
from fairseq_syntax.doctor.workers import Workers
from fairseq_syntax.runner.machine import SUITABLE_TORCH

_JOINT = ["share-equal", "stack-hidden"]
_TRANSLATORS = ["baseline", *_JOINT]
_SYSTEMS = [*_TRANSLATORS, "parser"]

_INSTALL = "install into a fresh environment: `uv pip install .` in the checkout"
_OTHER_TORCH = "try another release of torch"
_OTHER_PRECISION: dict[Precision, str] = {
    "fp32": f"do not train here until this passes: {_OTHER_TORCH}, or another device",
    "bf16": "train with --precision fp32, or with --fp16 if that passes",
    "fp16": "train without --fp16",
    "amp": "train without --amp",
}
_ONE_DEVICE = "or train on one device with --distributed-world-size 1"


@dataclass(frozen=True)
class Check:
    name: str
    remedy: str
    function: str  # As MODULE.FUNCTION in this package. Only the workers import it.
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    name: str
    status: Literal["pass", "fail", "skip"]
    detail: str
    figures: dict[str, float] = field(default_factory=dict)
    remedy: str | None = None  # Only a failure has these two.
    log: str | None = None


class Examination:
    """Runs the checks, and gives `report` each result.

    `only` picks some of the checks that train, by name.
    """

    def __init__(self, report: Callable[[Result], None], only: str = "") -> None:
        self.report = report
        self.only = only
        self.results: list[Result] = []
        self.gpus: tuple[Gpu, ...] = ()

    def run(self, speed: bool = False) -> None:
        with tempfile.TemporaryDirectory(prefix="fairseq-syntax-doctor-") as folder:
            place = self._installation(Place(Path(folder)))
            if place is None:
                self._add(Result("training", "skip", "it needs what failed above"))
                return
            self._one_device(place)
            self._all_devices(place)
            if speed:
                self._speed(place)

    def _installation(self, place: Place) -> Place | None:
        """Check the installation. Return where to train, or None if nothing can be trained."""
        with Workers(place) as workers:
            self._run(workers, Check("requirements", _INSTALL, "installation.requirements"))
            remedy = f"run Python without -S, and {_INSTALL}"
            self._run(workers, Check("import hook", remedy, "installation.import_hook"))
            if not (torch := self._run(workers, Check("torch", _INSTALL, "installation.torch_devices"))):
                return None
        self.gpus = torch.gpus
        place = replace(place, gpus=len(self.gpus))
        with Workers(place) as workers:
            if not self._run(workers, Check("GPUs", SUITABLE_TORCH, "installation.gpus_in_use")):
                place = replace(place, gpus=0)
            remedy = f"with a C++ compiler at hand, {_INSTALL}"
            if not self._run(workers, Check("fairseq", remedy, "installation.fairseq_and_plugin")):
                return None
            remedy = f"use fairseq 0.12.2 from PyPI with the hydra that it asks for: {_INSTALL}"
            self._run(workers, Check("repairs to fairseq", remedy, "installation.repairs"))
            remedy = f"set TMPDIR to a folder with room, or {_INSTALL}"
            return place if self._run(workers, Check("sample", remedy, "corpus.write_small")) else None

    def _precisions(self, place: Place) -> list[Precision]:
        if not place.gpus:
            return ["fp32", "bf16", "fp16"]
        if all(gpu.has_bf16 for gpu in self.gpus):
            return ["fp32", "bf16", "fp16", "amp"]
        return ["fp32", "fp16", "amp"]

    def _one_device(self, place: Place) -> None:
        precisions = self._precisions(place)
        checks = _update_checks(precisions, "on one GPU" if place.gpus else "on the CPU")
        steps = [
            Check(f"Muon in {precision}", "train with --optimizer adam", "gradients.muon_step", (precision,))
            for precision in precisions
        ]
        with Workers(place) as workers:
            for check in self._chosen(checks, steps, _checkpointing_checks(precisions), _model_checks()):
                self._run(workers, check)

    def _all_devices(self, place: Place) -> None:
        if place.gpus == 1:
            self._add(Result("several devices", "skip", "there is one GPU"))
            return
        where = f"on {place.gpus} GPUs" if place.gpus else "in 2 CPU processes"
        hint = "run with NCCL_DEBUG=INFO, try NCCL_P2P_DISABLE=1" if place.gpus else "set GLOO_SOCKET_IFNAME"
        meeting = Check("several devices", f"{hint}, {_ONE_DEVICE}", "gradients.process_group")
        also = f"; if it passed on one device, try --ddp-backend legacy_ddp, {_ONE_DEVICE}"
        if checks := self._chosen(_update_checks(self._precisions(place), where, also)):
            with Workers(replace(place, processes=place.all_processes)) as workers:
                # Where the processes cannot meet, every further check would wait for its whole time limit.
                if not self._run(workers, meeting):
                    return
                for check in checks:
                    self._run(workers, check)
        remedy = f"try --num-workers 0 and --ddp-backend legacy_ddp, {_ONE_DEVICE}"
        for check in self._chosen([Check(f"fairseq-train {where}", remedy, "models.train_command")]):
            with Workers(place) as workers:
                self._run(workers, check)

    def _speed(self, place: Place) -> None:
        remedy = "stop other programs on the device: this needs about 8 GiB of its memory"
        with Workers(place) as workers:
            if not self._run(workers, Check("sample at base size", remedy, "corpus.write_base")):
                return
        stock_speed = None
        for system in ("stock", *_TRANSLATORS):
            # A process of its own keeps one system's peak memory and allocator settings from the next.
            with Workers(place, timeout=1200, threads=None) as workers:
                result, _ = _attempt(workers, Check(f"speed of {system}", remedy, "speed.measure", (system,)))
            speed = result.figures.get("tokens_per_second")
            if system == "stock":
                stock_speed = speed
            elif speed and stock_speed:
                ratio = round(stock_speed / speed, 2)
                detail = f"{result.detail}; {ratio:.2f}x stock's time"
                result = replace(
                    result, detail=detail, figures=result.figures | {"time_against_stock": ratio}
                )
            self._add(result)

    def _chosen(self, *groups: Iterable[Check]) -> list[Check]:
        return [check for group in groups for check in group if self.only in check.name]

    def _run(self, workers: Workers, check: Check) -> Finding | None:
        result, finding = _attempt(workers, check)
        self._add(result)
        return finding

    def _add(self, result: Result) -> None:
        self.results.append(result)
        self.report(result)


def _update_checks(precisions: list[Precision], where: str, further_remedy: str = "") -> Iterator[Check]:
    for system in _SYSTEMS:
        for precision in precisions:
            name, remedy = f"{system} in {precision} {where}", _OTHER_PRECISION[precision] + further_remedy
            yield Check(name, remedy, "gradients.against_float32", (system, precision))
        remedy = f"do not count on resuming a training, and {_OTHER_TORCH}{further_remedy}"
        yield Check(f"{system} resumes {where}", remedy, "gradients.resume", (system,))


def _checkpointing_checks(precisions: list[Precision]) -> Iterator[Check]:
    remedy = "train without --checkpoint-activations, with a lower --max-tokens if need be"
    for system in _JOINT:
        for precision in precisions:
            name = f"{system} in {precision} with --checkpoint-activations"
            yield Check(name, remedy, "gradients.checkpoint_activations", (system, precision))


def _model_checks() -> Iterator[Check]:
    remedy = f"if a precision failed above, avoid it; else {_OTHER_TORCH}"
    for system in _TRANSLATORS:
        yield Check(f"{system} learns and translates", remedy, "models.translate", (system,))
    for system in (*_JOINT, "parser"):
        yield Check(f"{system} learns and parses", remedy, "models.parse", (system,))
    yield Check("export to fairseq", remedy, "models.export", ("fairseq",))
    remedy = "upgrade ctranslate2, translate with --cpu, or ship the model folder without exporting it"
    yield Check("export to ctranslate2", remedy, "models.export", ("ctranslate2",))


def _attempt(workers: Workers, check: Check) -> tuple[Result, Finding | None]:
    try:
        finding = workers.run(check.function, *check.arguments)
    except CheckSkipped as reason:
        return Result(check.name, "skip", str(reason)), None
    except CheckFailed as cause:
        return Result(check.name, "fail", str(cause), remedy=check.remedy, log=workers.log()), None
    return Result(check.name, "pass", finding.detail, finding.figures), finding
