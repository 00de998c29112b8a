"""Labels for the nodes of binary trees. Label 0 is the empty chain: the node is no phrase."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.modules.spans import SpanScorer
from fairseq_syntax.trees.constituency import single_labels
from fairseq_syntax.trees.span_search import children_and_heights

_STOP = 0  # Also what the label decoder starts from.


class ChainSymbols:
    """The chains of labels that training saw, and the single labels that they are made of."""

    def __init__(self, chains: Sequence[str]) -> None:
        self.chains = ["", *chains]
        self.atoms = ["", *single_labels(chains)]
        rows = [[self.atoms.index(label) for label in reversed(chain.split())] for chain in self.chains]
        longest = max(map(len, rows))
        # (chains, longest + 1): from the innermost label outwards, then _STOP, then IGNORED.
        self.sequences = torch.tensor([[*row, _STOP, *[IGNORED] * (longest - len(row))] for row in rows])


class SpanLabeler(nn.Module):
    """Predicts each node's whole chain as one class, from the node's span alone."""

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__()
        self.chains = np.array(symbols.chains, dtype=object)
        self.scorer = SpanScorer(input_dim, hidden_dim, len(symbols.chains), dropout)

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        """The summed cross-entropy of `labels` (count), which may be IGNORED.

        `nodes` is (count, 4): sentence, start, split, end.
        """
        scores = self.scorer(fences, mask, nodes[:, [0, 1, 3]])
        return cross_entropy(scores, labels, ignore_index=IGNORED, reduction="sum")

    def decode(self, fences: Tensor, mask: Tensor, nodes: Tensor) -> NDArray:
        return self.chains[self.scorer(fences, mask, nodes[:, [0, 1, 3]]).argmax(dim=1).cpu().numpy()]


class TreeLabeler(nn.Module):
    """A Tree-LSTM reads the tree, and an LSTM writes each node's chain label by label (Teng and Zhang, 2018).

    So it can write a chain that training never saw.
    """

    def __init__(self, input_dim: int, hidden_dim: int, symbols: ChainSymbols, dropout: float) -> None:
        super().__init__()
        self.symbols = symbols
        self.width = hidden_dim // 2
        # Gates: input, one to forget each child, output, and the candidate.
        self.from_span = SpanScorer(input_dim, hidden_dim, 5 * self.width, dropout)
        self.from_children = nn.Linear(2 * self.width, 5 * self.width, bias=False)
        self.dropout = Dropout(dropout)
        self.embed = nn.Embedding(len(symbols.atoms), self.width)
        self.writer = nn.LSTMCell(2 * self.width, self.width)
        self.output = nn.Linear(2 * self.width, len(symbols.atoms))

    def encode(self, fences: Tensor, mask: Tensor, nodes: Tensor) -> Tensor:
        """Encode the nodes as (count, width). All nodes of one height, in every sentence, take one step."""
        children, heights = children_and_heights(nodes.cpu().numpy())
        order = heights.argsort(kind="stable")
        # Row 0 of the states is zeros, and stands for the children that a word lacks.
        rows = order.argsort() + 1
        below = nodes.new_tensor(np.where(heights[:, None] > 0, rows[children], 0)[order])
        span_inputs = self.from_span(fences, mask, nodes[order][:, [0, 1, 3]]).to(self.embed.weight.dtype)
        sizes = np.bincount(heights).tolist()
        states = span_inputs.new_zeros(1, 2, self.width)
        for inputs, pair in zip(span_inputs.split(sizes), below.split(sizes), strict=True):
            hidden, cells = states[pair].unbind(dim=2)
            gates = (inputs + self.from_children(hidden.flatten(1))).unflatten(1, (5, -1))
            open_ = gates[:, :4].sigmoid()
            cell = open_[:, 0] * gates[:, 4].tanh() + (open_[:, 1:3] * cells).sum(dim=1)
            states = torch.cat([states, torch.stack([open_[:, 3] * cell.tanh(), cell], dim=1)])
        return self.dropout(states[nodes.new_tensor(rows), 0])

    def _step(
        self, tree: Tensor, previous: Tensor, state: tuple[Tensor, ...] | None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        state = self.writer(torch.cat([tree, self.embed(previous)], dim=1), state)
        assert state
        return self.output(torch.cat([tree, state[0]], dim=1)).float(), state

    def loss(self, fences: Tensor, mask: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
        """The summed cross-entropy of each chain's labels.

        The longest chains go first, so that each step works on the first rows of the step before.
        """
        chains = labels.cpu()
        sequences = self.symbols.sequences[chains].masked_fill((chains == IGNORED)[:, None], IGNORED)
        lengths, order = (sequences != IGNORED).sum(dim=1).sort(descending=True, stable=True)
        tree = self.encode(fences, mask, nodes)[order.to(labels.device)]
        targets = sequences[order].to(labels.device)
        previous = torch.full_like(labels, _STOP)
        state = None
        total = tree.new_zeros((), dtype=torch.float32)
        for step in range(int(lengths[0])):
            rows = int((lengths > step).sum())
            scores, state = self._step(
                tree[:rows], previous[:rows], state and tuple(part[:rows] for part in state)
            )
            previous = targets[:rows, step]
            total = total + cross_entropy(scores, previous, reduction="sum")
        return total

    def decode(self, fences: Tensor, mask: Tensor, nodes: Tensor) -> NDArray:
        tree = self.encode(fences, mask, nodes)
        atoms = np.array(self.symbols.atoms, dtype=object)
        chains = np.full(len(nodes), "", dtype=object)
        rows = np.arange(len(nodes))
        previous = torch.full_like(nodes[:, 0], _STOP)
        state = None
        for step in range(self.symbols.sequences.size(1) - 1):
            scores, state = self._step(tree, previous, state)
            best = scores.argmax(dim=1)
            unfinished = best != _STOP
            tree = tree[unfinished]
            state = tuple(part[unfinished] for part in state)
            previous = best[unfinished]
            rows = rows[unfinished.cpu().numpy()]
            chains[rows] = atoms[previous.cpu().numpy()] + (" " if step else "") + chains[rows]
        return chains
