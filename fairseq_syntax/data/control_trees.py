"""Control trees over the source's subwords, made batch by batch. They need no parser and no treebank."""

import numpy as np
import torch
from numpy.typing import NDArray

from fairseq_syntax.data.arcs import pad_arcs
from fairseq_syntax.data.input_trees import InputTree, Names
from fairseq_syntax.data.syntax_dataset import TreeBatch
from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.trees.controls import control_heads

CONTROL_LABEL = "dep"


class ControlTrees:
    def __init__(self, control: str) -> None:
        self.control = control

    def on_source(self, ids: NDArray, mask: NDArray) -> TreeBatch:
        sentences = zip(
            (mask.sum(axis=1) - 1).tolist(), (ids * (self.control != "chain")).tolist(), strict=True
        )
        heads = np.full(mask.shape, IGNORED)
        heads[mask] = [
            head for size, index in sentences for head in (*control_heads(self.control, size, index), IGNORED)
        ]
        return TreeBatch(
            scheme=self.control, arcs=pad_arcs(mask, heads, np.zeros_like(heads), word_ends=mask)
        )

    def as_input(self, ids: NDArray, mask: NDArray, names: Names) -> InputTree:
        # A sentence to translate has no number, so its random tree depends on its length alone.
        arcs = self.on_source(np.zeros_like(ids), mask)["arcs"]
        return {**arcs, "tags": torch.full_like(arcs["heads"], IGNORED)}
