"""Rounding tensors to a few shapes, which speeds up bf16 on a CPU.

oneDNN compiles a kernel for each shape. An epoch's thousands overflow its cache and scatter the heap, which
costs an update a quarter of its time and the process gigabytes. A few rows of zeros cost far less.
"""

import torch
from torch import Tensor, nn

from fairseq_syntax.modules.devices import takes_cpu_shortcuts


def compiles_each_shape(tensor: Tensor) -> bool:
    return takes_cpu_shortcuts(tensor) and torch.is_autocast_enabled("cpu")


def with_rounded_rows(tensor: Tensor, sizes_an_octave: int = 8) -> Tensor:
    """Cast `tensor` (rows, ...) to bf16, and pad it with rows of zeros to the next of a few sizes."""
    step = max(1, 2 ** (len(tensor).bit_length() - 1) // sizes_an_octave)
    tensor = tensor.to(torch.get_autocast_dtype("cpu"))
    if missing := -len(tensor) % step:
        return torch.cat([tensor, tensor.new_zeros(missing, *tensor.shape[1:])])
    return tensor


class FewShapesLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        if not (compiles_each_shape(inputs) and inputs.numel()):
            return super().forward(inputs)
        rows = inputs.reshape(-1, self.in_features)
        return super().forward(with_rounded_rows(rows))[: len(rows)].view(*inputs.shape[:-1], -1)
