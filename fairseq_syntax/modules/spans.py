"""Vectors and scores for spans, from the fences between a sentence's tokens."""

import torch
from torch import Tensor, nn

from fairseq_syntax.modules.dropout import Dropout


def fences(states: Tensor, mask: Tensor) -> Tensor:
    """(batch, length, 2 * width): fence k stands before token k, and has the states on both its sides.

    The last True in each row of `mask` is the end of sentence, whose fence closes the last span.
    """
    before = (states * mask[:, :, None]).roll(1, dims=1)
    return torch.cat([torch.cat([torch.zeros_like(before[:, :1]), before[:, 1:]], dim=1), states], dim=2)


def all_spans(mask: Tensor) -> Tensor:
    """(count, 3): the sentence, start and end of each span between fences where `mask` is True."""
    return (mask[:, :, None] & mask[:, None, :]).triu(1).nonzero()


class SpanScorer(nn.Module):
    """An MLP over a span's two fences. Its first layer runs once for each fence, and not for each span.

    It reads the fences' `difference`, or else both, and with `context` the sentence's outer fences too.
    """

    def __init__(
        self,
        input_dim: int,
        hidden_dim: int,
        outputs: int,
        dropout: float,
        difference: bool = False,
        context: bool = False,
    ) -> None:
        super().__init__()
        self.difference = difference
        self.project = nn.Linear(input_dim, hidden_dim * (1 if difference else 2))
        self.context = nn.Linear(2 * input_dim, hidden_dim) if context else None
        self.norm = nn.LayerNorm(hidden_dim)
        self.dropout = Dropout(dropout, shared_dim=1)
        self.output = nn.Linear(hidden_dim, outputs)

    def forward(self, fences: Tensor, mask: Tensor, spans: Tensor) -> Tensor:
        """Map `fences` (batch, length, input_dim) and `spans` (count, 3) to float32 (count, outputs)."""
        fences = self.dropout(fences)
        projected = self.project(fences)
        starts, ends = (-projected, projected) if self.difference else projected.chunk(2, dim=2)
        if self.context is not None:
            last = fences[torch.arange(len(fences), device=fences.device), mask.sum(dim=1) - 1]
            starts = starts + self.context(torch.cat([fences[:, 0], last], dim=1))[:, None]
        row, length = spans[:, 0], fences.size(1)
        hidden = starts.flatten(0, 1).index_select(0, row * length + spans[:, 1])
        hidden = hidden + ends.flatten(0, 1).index_select(0, row * length + spans[:, 2])
        return self.output(torch.relu(self.norm(hidden))).float()


def as_chart(values: Tensor, spans: Tensor, mask: Tensor) -> Tensor:
    """Lay `values` (count, ...) out as (batch, start, end, ...), with zeros where there is no span."""
    chart = values.new_zeros(*mask.shape, mask.size(1), *values.shape[1:])
    return chart.index_put(tuple(spans.T), values)
