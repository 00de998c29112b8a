"""Checks of what is installed. Each imports only what it checks, since that may be what is broken."""

import importlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, requires, version

from fairseq_syntax.doctor.checks import CheckFailed, Finding, Gpu, Place

_SHOWN = ["fairseq-syntax", "torch", "fairseq", "numpy", "hydra-core", "ctranslate2", "transformers"]


def versions() -> dict[str, str | None]:
    """The versions of Python and the main packages, with None for one that is not installed."""
    return {"python": platform.python_version()} | {name: _version(name) for name in _SHOWN}


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def requirements(_: Place) -> Finding:
    from packaging.requirements import Requirement

    needed = [Requirement(line) for line in requires("fairseq-syntax") or ()]
    needed = [need for need in needed if not need.marker or need.marker.evaluate({"extra": ""})]
    unmet = [
        f"{need} is needed, and {installed or 'none'} is installed"
        for need in needed
        if not (installed := _version(need.name)) or not need.specifier.contains(installed, prereleases=True)
    ]
    if unmet:
        raise CheckFailed("; ".join(unmet))
    return Finding(f"all {len(needed)} are installed in a supported version")


def import_hook(_: Place) -> Finding:
    from fairseq_syntax_compat import RepairFinder

    if RepairFinder not in sys.meta_path:
        raise CheckFailed("Python did not run fairseq_syntax_compat.pth, so fairseq is not repaired")
    return Finding("Python installs it at start-up")


def torch_devices(_: Place) -> Finding:
    import torch

    gpus = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        properties = torch.cuda.get_device_properties(index)
        torch.cuda.set_device(index)
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        gpus.append(Gpu(properties.name, round(properties.total_memory / 2**30, 1), has_bf16))
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    devices = ", ".join(f"{gpu.name} ({gpu.memory_gib:g} GiB)" for gpu in gpus) or "no GPU"
    return Finding(f"{torch.__version__}, built {build}; {devices}", gpus=tuple(gpus))


def gpus_in_use(place: Place) -> Finding:
    """Check that torch computes on the GPUs. A build that does not suit the driver silently takes the CPU."""
    import torch

    for index in range(place.gpus):
        # A build without kernels for a GPU lists it all the same.
        (torch.ones(2, device=f"cuda:{index}") + 1).sum().item()
    if place.gpus:
        return Finding(f"torch computes on {place.gpus} GPU(s)")
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Finding("CUDA_VISIBLE_DEVICES hides all GPUs, so the checks run on the CPU")
    if program := shutil.which("nvidia-smi"):
        listing = subprocess.run([program, "--list-gpus"], capture_output=True, text=True).stdout
        if count := sum(line.startswith("GPU ") for line in listing.splitlines()):
            raise CheckFailed(f"nvidia-smi lists {count} GPU(s), and torch {torch.__version__} can use none")
    return Finding("there is none, so the checks run on the CPU")


def fairseq_and_plugin(_: Place) -> Finding:
    # The second is compiled, and fairseq imports it only once training has begun.
    for module in ("fairseq", "fairseq.data.data_utils_fast", "fairseq_syntax.plugin"):
        importlib.import_module(module)
    return Finding("fairseq, its compiled parts and the plugin load")


def repairs(_: Place) -> Finding:
    from fairseq_syntax_compat.repairs import SOURCE_EDITS, RepairLoader

    unmatched = []
    for module, edits in SOURCE_EDITS.items():
        spec = importlib.util.find_spec(module)
        loader = spec.loader if spec else None
        source = loader.get_source(module) if isinstance(loader, RepairLoader) else None
        if not source or any(source.count(edit.old) != edit.places for edit in edits):
            unmatched.append(module)
    if unmatched:
        raise CheckFailed(f"these modules are not the released ones: {', '.join(unmatched)}")
    return Finding(f"all {len(SOURCE_EDITS)} edited modules are the released ones")
