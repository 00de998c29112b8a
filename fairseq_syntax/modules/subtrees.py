"""Operations on a batch of trees: each token's ancestors, and the nodes level by level."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.modules.loss import IGNORED


def ancestors(heads: Tensor) -> Tensor:
    """Whether `other` is the token or one of its ancestors, as (batch, token, other).

    `heads` (batch, length) is as in Arcs.
    """
    batch, length = heads.shape
    above = torch.eye(length, dtype=torch.bool, device=heads.device).expand(batch, -1, -1)
    jumps = torch.where(heads == IGNORED, torch.arange(length, device=heads.device), heads)
    # Each round doubles the distance that is covered.
    for _ in range(length.bit_length()):
        above = above | above.take_along_dim(jumps[:, :, None], dim=1)
        jumps = jumps.gather(1, jumps)
    return above


class Levels:
    """A forest's nodes grouped by depth, so that a recurrence takes one step for each level.

    In `parents` (nodes), a root has -1.
    """

    def __init__(self, parents: NDArray, device: torch.device) -> None:
        depths = np.zeros_like(parents)
        above = parents
        while (has_parent := above >= 0).any():
            depths += has_parent
            above = np.where(has_parent, parents[above], -1)
        order = depths.argsort(kind="stable")
        places = order.argsort()
        sizes = np.bincount(depths)
        rows = places - (sizes.cumsum() - sizes)[depths]
        self.sizes = sizes.tolist()
        self.order, self.places, parent_rows = (
            torch.from_numpy(array).to(device) for array in (order, places, rows[parents[order]])
        )
        # For each level, the rows of its nodes' parents in the level above. The roots' entries are unused.
        self.parents = parent_rows.split(self.sizes)

    def split(self, values: Tensor) -> tuple[Tensor, ...]:
        """Split `values` (nodes, width) into one tensor for each level, from the roots down."""
        return values.index_select(0, self.order).split(self.sizes)

    def join(self, levels: list[Tensor]) -> Tensor:
        """The reverse of `split`."""
        return torch.cat(levels).index_select(0, self.places)

    def run_down(self, cell: torch.nn.LSTMCell, inputs: Tensor) -> Tensor:
        """Compute each node's state (nodes, hidden) from `inputs` (nodes, width) and its parent's."""
        state = None
        outputs = []
        for level, parents in zip(self.split(inputs), self.parents, strict=True):
            state = cell(level, state and (state[0][parents], state[1][parents]))
            outputs.append(state[0])
        return self.join(outputs)
