"""A self-attentive encoder with the interface of the BiLSTM stack."""

import torch
from torch import Tensor, nn

_HEADS = 4


class SelfAttentionStack(nn.Module):
    def __init__(self, input_dim: int, hidden_dim: int, layers: int, dropout: float) -> None:
        """It is as wide as a BiLSTM of `hidden_dim` in each direction."""
        super().__init__()
        self.output_dim = width = -(-2 * hidden_dim // _HEADS) * _HEADS
        self.project, self.norm = nn.Linear(input_dim, width), nn.LayerNorm(width)
        # Attention has many more places for dropout than a BiLSTM, so each takes half.
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, _HEADS, 2 * width, dropout / 2, batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )

    def forward(self, inputs: Tensor, mask: Tensor) -> list[Tensor]:
        """Map right-padded `inputs` (batch, length, input_dim) to each layer's (batch, length, width)."""
        speeds = 10_000 ** (-torch.arange(0, self.output_dim, 2, device=mask.device) / self.output_dim)
        angles = torch.arange(mask.size(1), device=mask.device)[:, None] * speeds
        states = self.project(inputs)
        states, outputs = states + torch.cat([angles.sin(), angles.cos()], dim=1).to(states.dtype), []
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~mask)
            outputs.append(self.norm(states))
        return outputs
