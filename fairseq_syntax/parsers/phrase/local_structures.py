"""Ways to score binary trees that learn one decision at a time, and leave the labels to a labeler.

Throughout, `fences` is (batch, length, width), `mask` (batch, length) is True at a sentence's fences, gold
`nodes` is (count, 4) as `span_search` has them, and `labels` (count) numbers their chains.
"""

from collections.abc import Callable

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, logsigmoid

from fairseq_syntax.modules.bilstm import BiLSTMStack
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.modules.spans import SpanScorer, all_spans, as_chart
from fairseq_syntax.parsers.phrase.labelers import ChainSymbols
from fairseq_syntax.trees.span_search import (
    SplitScores,
    candidate_splits,
    chart_split_scores,
    children_and_heights,
)

_RULE_DIM = 64


class Structure(nn.Module):
    decoders: tuple[str, ...] = ("cky", "top-down")  # The first is the default.
    labeler: str | None = "tree-lstm"  # The default. None if the structure has a `label` method.

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__()

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def split_scores(self, fences: Tensor, mask: Tensor) -> SplitScores:
        raise NotImplementedError

    def label(self, fences: Tensor, mask: Tensor, nodes: Tensor) -> NDArray:
        raise NotImplementedError


class BinarySpans(Structure):
    """Is this span a node of the binarised tree? (Teng and Zhang, 2018, as are the next three.)"""

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, symbols, dropout)
        self.scorer = SpanScorer(input_dim, hidden_dim, 1, dropout)

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        spans = all_spans(mask)
        gold = as_chart(torch.ones_like(labels), nodes[:, [0, 1, 3]], mask)[tuple(spans.T)]
        return binary_cross_entropy_with_logits(
            self.scorer(fences, mask, spans)[:, 0], gold.float(), reduction="sum"
        )

    def log_chances(self, scores: Tensor) -> Tensor:
        return logsigmoid(scores[:, 0])

    def split_scores(self, fences: Tensor, mask: Tensor) -> SplitScores:
        spans = all_spans(mask)
        return chart_split_scores(
            as_chart(self.log_chances(self.scorer(fences, mask, spans)), spans, mask).cpu().numpy()
        )


class MultiClassSpans(BinarySpans):
    """Which label has this span? Class 0 is a node that is no phrase, and the last is no node at all."""

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, symbols, dropout)
        self.scorer = SpanScorer(input_dim, hidden_dim, len(symbols.atoms) + 1, dropout)
        # Each label of a chain adds a term to the loss. Only the empty chain counts its stop.
        self.classes = symbols.sequences.masked_fill(symbols.sequences == 0, IGNORED)
        self.classes[0, 0] = 0

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        spans = all_spans(mask)
        log_probs = self.scorer(fences, mask, spans).log_softmax(dim=1)
        numbers = as_chart(torch.arange(len(spans), device=spans.device), spans, mask)
        rows = numbers[tuple(nodes[:, [0, 1, 3]].T)]
        classes = self.classes.to(labels.device)[labels]
        unused = (classes == IGNORED) | (labels == IGNORED)[:, None]
        gold = log_probs[rows].gather(1, classes.clamp(min=0)).masked_fill(unused, 0)
        return log_probs[rows, -1].sum() - log_probs[:, -1].sum() - gold.sum()

    def log_chances(self, scores: Tensor) -> Tensor:
        return scores[:, :-1].logsumexp(dim=1) - scores.logsumexp(dim=1)


class LinearRules(Structure):
    """Where does this span divide? A softmax over its splits, each scored by the two children."""

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, symbols, dropout)
        self.scorer = SpanScorer(input_dim, hidden_dim, 2, dropout, context=True)

    def combine(self, chart: Tensor, row: Tensor, start: Tensor, split: Tensor, end: Tensor) -> Tensor:
        """Scores from the scorer's `chart`, in the shape of `split` (spans, splits). The rest broadcast."""
        return chart[row, start, split, 0] + chart[row, split, end, 1]

    def _rules(self, fences: Tensor, mask: Tensor) -> Callable[..., Tensor]:
        spans = all_spans(mask)
        chart = as_chart(self.scorer(fences, mask, spans), spans, mask)

        def log_probs(*arrays: NDArray) -> Tensor:
            row, start, split, end = (torch.as_tensor(array, device=chart.device) for array in arrays)
            repeated = start + torch.arange(1, split.size(1) + 1, device=chart.device) >= end
            return self.combine(chart, row, start, split, end).masked_fill(repeated, -1e9).log_softmax(dim=1)

        return log_probs

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        wide = nodes[nodes[:, 2] > nodes[:, 1]]
        row, start, _, end = wide.cpu().numpy().T
        log_probs = self._rules(fences, mask)(
            row[:, None], start[:, None], candidate_splits(start, end), end[:, None]
        )
        return cross_entropy(log_probs, wide[:, 2] - wide[:, 1] - 1, reduction="sum")

    def split_scores(self, fences: Tensor, mask: Tensor) -> SplitScores:
        log_probs = self._rules(fences, mask)
        return lambda *arrays: log_probs(*arrays).cpu().numpy()


class BiaffineRules(LinearRules):
    """A split's score is a biaffine form of the parent and each child."""

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, symbols, dropout)
        # A vector as left child and one as right child. The parent's two already hold the forms' matrices.
        self.scorer = SpanScorer(input_dim, hidden_dim, 2 * _RULE_DIM, dropout, context=True)

    def combine(self, chart: Tensor, row: Tensor, start: Tensor, split: Tensor, end: Tensor) -> Tensor:
        left, right, parent = chart.split([_RULE_DIM // 2, _RULE_DIM // 2, _RULE_DIM], dim=3)
        children = torch.cat([left[row, start, split], right[row, split, end]], dim=2)
        return (children * parent[row, start, end]).sum(dim=2) / _RULE_DIM**0.5


class Distances(Structure):
    """A height for each gap between words, which ranks the splits (Shen et al., 2018)."""

    decoders = ("top-down",)
    labeler = "span"

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, symbols, dropout)
        # A fence has the words on both sides, so this layer is the paper's convolution.
        self.gaps = nn.Sequential(nn.Linear(input_dim, hidden_dim), nn.ReLU())
        self.bilstm = BiLSTMStack(hidden_dim, hidden_dim // 2, 1, dropout)
        self.output = nn.Sequential(
            nn.Linear(self.bilstm.output_dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, 1)
        )

    def distances(self, fences: Tensor, mask: Tensor) -> Tensor:
        return self.output(self.bilstm(self.gaps(fences), mask)[0])[:, :, 0].float()

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        """A hinge for each pair of gaps of different heights, averaged over a gap's partners."""
        heights = nodes.new_tensor(children_and_heights(nodes.cpu().numpy())[1])
        gold = torch.zeros_like(mask, dtype=torch.long).index_put(
            (nodes[:, 0], nodes[:, 2]), heights, accumulate=True
        )
        predicted = self.distances(fences, mask)
        higher = (gold[:, :, None] > gold[:, None, :]) & (gold[:, None, :] > 0)
        hinges = torch.relu(1 - (predicted[:, :, None] - predicted[:, None, :])).masked_fill(~higher, 0)
        return 2 * (hinges.sum(dim=(1, 2)) / mask.sum(dim=1)).sum()

    def split_scores(self, fences: Tensor, mask: Tensor) -> SplitScores:
        predicted = self.distances(fences, mask).cpu().numpy()
        return lambda row, start, split, end: predicted[row, split]
