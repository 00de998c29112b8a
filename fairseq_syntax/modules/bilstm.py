"""A stack of bidirectional LSTM layers that returns every layer, and a learned mix of such layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fairseq_syntax.modules.devices import has_native_bf16
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.shapes import compiles_each_shape, with_rounded_rows


class AutocastSafeLSTM(nn.LSTM):
    """An LSTM that runs in float32 under bfloat16 autocast, unless the device can run it in bfloat16.

    cuDNN would take float16, with no loss scaling to keep small gradients. oneDNN needs the CPU's support.
    """

    def forward(self, inputs: Any, start: tuple[Tensor, Tensor] | None = None) -> Any:
        """Like torch's LSTM, this takes and returns either a tensor or a PackedSequence."""
        device = next(self.parameters()).device
        in_bf16 = (
            torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type) == torch.bfloat16
        )
        if not in_bf16 or (device.type == "cpu" and has_native_bf16(device)):
            return super().forward(inputs, start)
        with torch.autocast(device.type, enabled=False):
            return super().forward(inputs.float(), start and (start[0].float(), start[1].float()))


class BiLSTMStack(nn.Module):
    """Bidirectional LSTM layers in which padding, on either side, never reaches a real token.

    Packed sequences would do that too, but on a CPU they replace oneDNN's fused kernel with a loop over time
    steps. So each direction runs on its own copy of the batch, reordered so that the padding comes last.
    """

    def __init__(self, input_dim: int, hidden_dim: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.output_dim = 2 * hidden_dim
        widths = [input_dim] + [self.output_dim] * (layers - 1)
        self.rightwards = nn.ModuleList(_lstm(width, hidden_dim) for width in widths)
        self.leftwards = nn.ModuleList(_lstm(width, hidden_dim) for width in widths)
        self.dropout = Dropout(dropout, shared_dim=0)

    def forward(self, inputs: Tensor, mask: Tensor) -> list[Tensor]:
        """Map `inputs` (batch, length, input_dim) to one (batch, length, 2 * hidden_dim) for each layer.

        `mask` (batch, length) is True at real tokens. Outputs at padding are meaningless.
        """
        batch, length = mask.shape
        time = torch.arange(length, device=mask.device)[:, None]
        column = torch.arange(batch, device=mask.device)
        first = mask.int().argmax(dim=1)
        last = first + mask.sum(dim=1) - 1
        # Row numbers in the flattened (length * batch) states. Mirroring is its own inverse.
        to_front = ((time + first) % length * batch + column).flatten()
        from_front = ((time - first) % length * batch + column).flatten()
        mirror = ((last - time) % length * batch + column).flatten()

        def reorder(states: Tensor, rows: Tensor) -> Tensor:
            return states.reshape(length * batch, -1).index_select(0, rows).view(length, batch, -1)

        outputs: list[Tensor] = []
        states = inputs.transpose(0, 1)
        for rightwards, leftwards in zip(self.rightwards, self.leftwards, strict=True):
            if outputs:
                states = self.dropout(states)
            ahead = reorder(_run(rightwards, reorder(states, to_front)), from_front)
            behind = reorder(_run(leftwards, reorder(states, mirror)), mirror)
            states = torch.cat([ahead, behind], dim=-1)
            outputs.append(states.transpose(0, 1))
        return outputs


def _run(lstm: nn.Module, states: Tensor) -> Tensor:
    """Run `lstm` over `states` (length, batch, width). Their padding comes last, so more can be added."""
    if compiles_each_shape(states) and has_native_bf16(states.device):
        return lstm(with_rounded_rows(states, sizes_an_octave=4))[0][: len(states)]
    return lstm(states)[0]


def _lstm(input_dim: int, hidden_dim: int) -> nn.LSTM:
    lstm = AutocastSafeLSTM(input_dim, hidden_dim)
    for name, parameter in lstm.named_parameters():
        # torch's default shrinks the signal at each layer, and a deep stack then starts slowly.
        if name.startswith("weight"):
            nn.init.xavier_uniform_(parameter)
        else:
            nn.init.zeros_(parameter)
    return lstm


class LayerMix(nn.Module):
    """A learned weighted mean of layers."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(layers))

    def forward(self, layers: Sequence[Tensor]) -> Tensor:
        """Map tensors of one shape to their mix, of that shape."""
        weights = self.logits.softmax(dim=0)
        mixed = weights[0] * layers[0]
        for weight, layer in zip(weights[1:], layers[1:], strict=True):
            mixed = mixed + weight * layer
        return mixed
