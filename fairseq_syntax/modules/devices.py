"""Where a CPU and a GPU take different paths to one result."""

import time

import torch
from torch import Tensor

SHORTCUT_DEVICES = {"cpu"}  # Without "cpu" here, a CPU runs the GPU's code, as tests need.


def takes_cpu_shortcuts(tensor: Tensor) -> bool:
    return tensor.device.type in SHORTCUT_DEVICES


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def clock() -> float:
    """The time in seconds, once the GPU has done all that it was given."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()
