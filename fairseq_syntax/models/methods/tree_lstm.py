"""A Tree-LSTM up the source tree and an LSTM down it (Eriguchi et al., 2016; Chen et al., 2017)."""

from argparse import Namespace

import numpy as np
import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.method import Method, Source
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.modules.subtrees import Levels


class TreeLstm(Method, name="tree-lstm"):
    """It reads the encoder's output, and both directions' states are added to that."""

    reads_trees = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        self.width = width = max(1, args.encoder_embed_dim // 2)
        # Gates: input, output, the candidate, and the one that forgets a child.
        self.from_token = nn.Linear(args.encoder_embed_dim, 4 * width)
        self.from_child = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.LSTMCell(width, width)
        self.output = nn.Linear(2 * width, args.encoder_embed_dim)
        self.dropout = Dropout(args.dropout)

    def start_neutral(self) -> None:
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def finish(self, states: Tensor, source: Source) -> Tensor:
        heads = source.tree["heads"].cpu().numpy()
        parents = np.where(heads == IGNORED, -1, heads + heads.shape[1] * np.arange(len(heads))[:, None])
        levels = Levels(parents.ravel(), states.device)
        upward = self.run_up(states.flatten(0, 1), levels)
        both = torch.cat([upward, levels.run_down(self.down, upward)], dim=1)
        return states + self.dropout(self.output(both)).view_as(states)

    def run_up(self, states: Tensor, levels: Levels) -> Tensor:
        """The child-sum Tree-LSTM (Tai et al., 2015), from `states` (tokens, any) to (tokens, width)."""
        outputs: list[Tensor] = []
        below: tuple[Tensor, Tensor, Tensor] | None = None
        for own, parents in zip(
            levels.split(self.from_token(states))[::-1], levels.parents[::-1], strict=True
        ):
            gates, forget = own.split([3 * self.width, self.width], dim=1)
            kept = torch.zeros_like(forget)
            if below:
                child_states, child_cells, rows = below
                summands, own_forget = self.from_child(child_states).split(
                    [3 * self.width, self.width], dim=1
                )
                gates = gates.index_add(0, rows, summands)
                kept = kept.index_add(0, rows, (forget[rows] + own_forget).sigmoid() * child_cells)
            input_gate, output_gate, candidate = gates.chunk(3, dim=1)
            cells = input_gate.sigmoid() * candidate.tanh() + kept
            outputs.append(output_gate.sigmoid() * cells.tanh())
            below = outputs[-1], cells, parents
        return levels.join(outputs[::-1])
