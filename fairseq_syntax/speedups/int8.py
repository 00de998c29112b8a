"""A frozen model's linear layers in 8-bit integers, for an x86 CPU that has no bf16."""

import torch
from torch import Tensor, nn

# Without VNNI the CPU sums two products in 16 bits, which weights of 8 whole bits could overflow.
_LARGEST_WEIGHT, _LARGEST_INPUT = 63, 127
_INPUT_ZERO = 128


def has_fast_int8(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


class Int8Linear(nn.Module):
    """Each input row has its own scale. With torch's single one, a sentence would depend on its batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self.weight = None  # T5 looks at this, to choose its input's type.
        self.scales = _scales(weight, _LARGEST_WEIGHT)[:, 0]
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().char(), None)
        self.bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        scales = _scales(inputs, _LARGEST_INPUT)
        rounded = torch.addcdiv(torch.tensor(_INPUT_ZERO + 0.5), inputs, scales).byte()
        weight = self.packed, self.scales, self.zero_points
        outputs = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, _INPUT_ZERO, *weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, outputs, scales, out=outputs)


def _scales(rows: Tensor, largest: int) -> Tensor:
    """(..., 1): what each of `rows` (..., width) is divided by."""
    extremes = torch.maximum(rows.amax(dim=-1, keepdim=True), -rows.amin(dim=-1, keepdim=True))
    return extremes.clamp_(min=1e-12) / largest


def use_int8(model: nn.Module) -> None:
    for module in list(model.modules()):
        for name, child in list(module.named_children()):
            if type(child) is nn.Linear:
                setattr(module, name, Int8Linear(child))
