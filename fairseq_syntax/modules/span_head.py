"""The joint models' head for phrase trees: each span is one chain of labels, or no phrase."""

import math

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.modules.spans import SpanScorer, all_spans, as_chart, fences
from fairseq_syntax.trees.span_search import by_spans, cky


class SpanHead(nn.Module):
    """Class 0 is no phrase, and class n is label n - 1."""

    def __init__(self, input_dim: int, hidden_dim: int, labels: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(input_dim)
        self.scorer = SpanScorer(2 * input_dim, hidden_dim, labels + 1, dropout)
        # Most spans are no phrase. Without this head start, their loss would swamp the first updates.
        with torch.no_grad():
            self.scorer.output.bias[0] += math.log(1 + 5 * labels)

    def loss(self, states: Tensor, mask: Tensor, phrases: Tensor) -> tuple[Tensor, int]:
        """The sum over all spans, and the number of tokens.

        `phrases` (count, 4) has the sentence, the start and end in its padded row, and the label or IGNORED.
        """
        spans = all_spans(mask)
        scores = self.scorer(fences(self.norm(states), mask), mask, spans)
        labels = phrases[:, 3]
        classes = as_chart(torch.where(labels == IGNORED, IGNORED, labels + 1), phrases[:, :3], mask)
        total = cross_entropy(scores, classes[tuple(spans.T)], ignore_index=IGNORED, reduction="sum")
        return total, int(mask.sum()) - len(mask)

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
        nodes = cky(by_spans(gains), lengths)
        return nodes, classes[nodes[:, 0], nodes[:, 1], nodes[:, 3]]
