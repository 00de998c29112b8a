"""The head for constituency trees.

It scores a span by its fences: the gaps between tokens at its two ends.
"""

import math

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.loss import IGNORED, Loss, TreeBatch
from fairseq_syntax.modules.positions import last_states
from fairseq_syntax.trees.span_search import chart_split_scores, cky


def fences(states: Tensor, mask: Tensor) -> Tensor:
    """Map `states` (batch, length, width) to fences (batch, length, 2 * width).

    Fence k stands before token k, and joins the states of the tokens on both its sides.

    The last True in each row of `mask` is the end of sentence, whose fence closes the last span.
    """
    before = states.masked_fill(~mask[:, :, None], 0).roll(1, dims=1)
    return torch.cat([torch.cat([torch.zeros_like(before[:, :1]), before[:, 1:]], dim=1), states], dim=2)


def all_spans(mask: Tensor) -> Tensor:
    """List every span (count, 3) as its sentence, start and end. `mask` is True at the fences."""
    return (mask[:, :, None] & mask[:, None, :]).triu(1).nonzero()


class SpanScorer(nn.Module):
    """An MLP over a span's two fences. Its first layer runs once for each fence, and not for each span.

    With `difference` it reads the end fence minus the start fence, and otherwise both. With `context` it also
    reads the first and the last fence of the sentence.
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
            outer = torch.cat([fences[:, 0], last_states(fences, mask)], dim=1)
            starts = starts + self.context(outer)[:, None]
        row, length = spans[:, 0], fences.size(1)
        hidden = starts.flatten(0, 1).index_select(0, row * length + spans[:, 1])
        hidden = hidden + ends.flatten(0, 1).index_select(0, row * length + spans[:, 2])
        return self.output(torch.relu(self.norm(hidden))).float()


def as_chart(values: Tensor, spans: Tensor, mask: Tensor) -> Tensor:
    """Lay `values` (count, ...) out as (batch, start, end, ...), with zeros where there is no span."""
    chart = values.new_zeros(*mask.shape, mask.size(1), *values.shape[1:])
    return chart.index_put(tuple(spans.T), values)


class SpanHead(nn.Module):
    """The joint models' head for constituency trees. Class 0 means no phrase, and class n is label n - 1."""

    loss_name = "span"
    metric_names: tuple[str, ...] = ()

    def __init__(self, input_dim: int, hidden_dim: int, labels: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(input_dim)
        self.scorer = SpanScorer(2 * input_dim, hidden_dim, labels + 1, dropout)
        # Most spans are no phrase. Without this head start, their loss would swamp the first updates.
        with torch.no_grad():
            self.scorer.output.bias[0] += math.log(1 + 5 * labels)

    def loss(self, states: Tensor, mask: Tensor, trees: TreeBatch) -> Loss:
        """Sum the cross-entropy over all spans, from `states` (batch, length, input_dim).

        The loss is counted in tokens, not in spans.
        """
        spans, phrases = trees["spans"], trees["phrases"]
        scores = self.scorer(fences(self.norm(states), mask), mask, spans)
        labels = phrases[:, 3]
        classes = as_chart(torch.where(labels == IGNORED, IGNORED, labels + 1), phrases[:, :3], mask)
        total = cross_entropy(scores, classes[tuple(spans.T)], ignore_index=IGNORED, reduction="sum")
        has_tree = mask.new_zeros(len(mask)).index_fill(0, spans[:, 0], True)
        return Loss(self.loss_name, total, (mask.sum(dim=1) - 1).masked_fill(~has_tree, 0).sum())

    def decode(
        self, states: Tensor, mask: Tensor, bounds: Tensor, lengths: NDArray
    ) -> tuple[NDArray, NDArray]:
        """The nodes (count, 4) of the best trees over words, and their classes.

        `bounds` (batch, words + 1) has the fence before each word, and `lengths` counts the words.
        """
        between = fences(self.norm(states), mask).take_along_dim(bounds[:, :, None], dim=1)
        inside = torch.arange(bounds.size(1), device=mask.device) <= bounds.new_tensor(lengths)[:, None]
        spans = all_spans(inside)
        scores = self.scorer(between, inside, spans)
        gains, classes = (
            as_chart(part, spans, inside).cpu().numpy() for part in (scores - scores[:, :1]).max(dim=1)
        )
        nodes = cky(chart_split_scores(gains), lengths)
        return nodes, classes[nodes[:, 0], nodes[:, 1], nodes[:, 3]]
