"""A stack of bidirectional LSTM layers that returns every layer."""

import torch
from torch import Tensor, nn

from fairseq_syntax.modules.dropout import Dropout


class BiLSTMStack(nn.Module):
    """Padding may stand on either side, and never reaches a real token.

    Packed sequences would do that too, but on a CPU they leave oneDNN's fused kernel for a loop over
    time steps. So each direction runs on its own copy of the batch, ordered to end in the padding.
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
        if torch.is_autocast_enabled("cpu") and not torch.cpu._is_avx512_bf16_supported():
            # oneDNN has no bfloat16 LSTM for such a CPU.
            with torch.autocast("cpu", enabled=False):
                return self.forward(inputs.float(), mask)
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
            ahead = reorder(rightwards(reorder(states, to_front))[0], from_front)
            behind = reorder(leftwards(reorder(states, mirror))[0], mirror)
            states = torch.cat([ahead, behind], dim=-1)
            outputs.append(states.transpose(0, 1))
        return outputs


def _lstm(input_dim: int, hidden_dim: int) -> nn.LSTM:
    lstm = nn.LSTM(input_dim, hidden_dim)
    for name, parameter in lstm.named_parameters():
        # torch's default shrinks the signal at each layer, and a deep stack then starts slowly.
        if name.startswith("weight"):
            nn.init.xavier_uniform_(parameter)
        else:
            nn.init.zeros_(parameter)
    return lstm
