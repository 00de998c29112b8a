"""The two max-margin parsers of Stern et al. (2017). Arguments are as in `local_structures`."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot, pad

from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.modules.spans import SpanScorer, all_spans, as_chart
from fairseq_syntax.parsers.phrase.labelers import ChainSymbols
from fairseq_syntax.parsers.phrase.local_structures import Structure
from fairseq_syntax.trees.span_search import (
    SplitScores,
    candidate_splits,
    chart_split_scores,
    cky,
    oracle_splits,
    top_down,
)


class Chart(Structure):
    """A tree scores the sum over its labels. The gold tree must win by the number of labels that differ."""

    labeler = None

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, symbols, dropout)
        self.chains = np.array(symbols.chains, dtype=object)
        self.labels = SpanScorer(input_dim, hidden_dim, len(self.chains) - 1, dropout, difference=True)

    def label_scores(self, fences: Tensor, mask: Tensor, spans: Tensor) -> Tensor:
        """Score the spans' chains, as (count, chains).

        The empty chain scores 0, so that all binarisations of a tree score alike.
        """
        return pad(self.labels(fences, mask, spans), (1, 0))

    def margins(
        self, fences: Tensor, mask: Tensor, spans: Tensor, nodes: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For each of `spans`: its best score when each wrong label gains 1, and the gold label's score."""
        known = labels.masked_fill(labels == IGNORED, 0)
        gold = as_chart(known, nodes[:, [0, 1, 3]], mask)[tuple(spans.T)]
        scores = self.label_scores(fences, mask, spans)
        best = (scores + 1 - one_hot(gold, len(self.chains))).amax(dim=1)
        return best, scores.gather(1, gold[:, None])[:, 0]

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        spans = all_spans(mask)
        best, gold = self.margins(fences, mask, spans, nodes, labels)
        chart = as_chart(best, spans, mask)
        rival = nodes.new_tensor(cky(chart_split_scores(chart.detach().cpu().numpy()), _lengths(mask)))
        # The gold tree is among the rivals, so no sentence's difference is negative.
        return chart[tuple(rival[:, [0, 1, 3]].T)].sum() - gold.sum()

    def split_scores(self, fences: Tensor, mask: Tensor) -> SplitScores:
        spans = all_spans(mask)
        return chart_split_scores(
            as_chart(self.label_scores(fences, mask, spans).amax(dim=1), spans, mask).cpu().numpy()
        )

    def label(self, fences: Tensor, mask: Tensor, nodes: Tensor) -> NDArray:
        return self.chains[self.label_scores(fences, mask, nodes[:, [0, 1, 3]]).argmax(dim=1).cpu().numpy()]


class TopDown(Chart):
    """A margin for each label and split on the model's own way down, against a dynamic oracle's choice."""

    decoders = ("top-down", "cky")

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__(input_dim, hidden_dim, symbols, dropout)
        self.spans = SpanScorer(input_dim, hidden_dim, 1, dropout, difference=True)

    def chart(self, fences: Tensor, mask: Tensor) -> Tensor:
        spans = all_spans(mask)
        return as_chart(self.spans(fences, mask, spans)[:, 0], spans, mask)

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        chart = self.chart(fences, mask)
        visited = top_down(chart_split_scores(chart.detach().cpu().numpy()), _lengths(mask))
        best, gold = self.margins(fences, mask, nodes.new_tensor(visited[:, [0, 1, 3]]), nodes, labels)
        wide = visited[visited[:, 2] > visited[:, 1]]
        right = nodes.new_tensor(oracle_splits(nodes[labels != 0].cpu().numpy(), wide))[:, None]
        row, start, _, end = nodes.new_tensor(wide).T[:, :, None]
        split = nodes.new_tensor(candidate_splits(wide[:, 1], wide[:, 3]))
        scores = chart[row, start, split] + chart[row, split, end]
        hinges = (scores + (split != right)).amax(dim=1) - scores.gather(1, right - start - 1)[:, 0]
        return (best - gold).sum() + hinges.sum()

    def split_scores(self, fences: Tensor, mask: Tensor) -> SplitScores:
        return chart_split_scores(self.chart(fences, mask).cpu().numpy())


def _lengths(mask: Tensor) -> NDArray:
    return mask.sum(dim=1).cpu().numpy() - 1
