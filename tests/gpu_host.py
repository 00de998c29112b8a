"""A host that says it has a GPU, so that fairseq takes its GPU's branches. Every tensor stays on the CPU."""

from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode


class CudaIsCpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.cuda:
            return args[0]
        if function is torch.Tensor.to:
            args = [self.on_cpu(value) for value in args]
        return function(*args, **{name: self.on_cpu(value) for name, value in (kwargs or {}).items()})

    @staticmethod
    def on_cpu(value):
        return torch.device("cpu") if str(value).startswith("cuda") else value


def report_gpus(monkeypatch, count=1):
    properties = SimpleNamespace(name="test GPU", major=8, minor=0, total_memory=2**34)
    answers = {
        "is_available": True,
        "device_count": count,
        "current_device": None,  # The index of a CPU tensor's device, by which --fp16 sorts the weights.
        "get_device_properties": properties,
        "get_device_capability": (8, 0),
        "max_memory_allocated": 2**30,
        **dict.fromkeys(["get_rng_state", "manual_seed", "manual_seed_all"]),
        **dict.fromkeys(["empty_cache", "reset_peak_memory_stats"]),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
