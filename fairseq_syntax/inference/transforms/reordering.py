"""A model that was trained with `reorder` gets its input in that order too."""

import re
from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.bitext.reordering import ReorderingRules, reorder_tree
from fairseq_syntax.data.tree_store import REORDERED, is_reordered
from fairseq_syntax.inference.folder_part import FolderPart, Training
from fairseq_syntax.trees.tree import Tree


class Reordering(FolderPart, name="reorders"):
    file = "reordering.json"
    needs_trees = True

    def __init__(self, folder: Path) -> None:
        self.rules = ReorderingRules.load(folder / self.file)

    @staticmethod
    def check(file: Path) -> None:
        ReorderingRules.load(file)

    @staticmethod
    def is_needed(training: Training) -> bool:
        """A run's data-bin may have no trees, but has the transform in its name."""
        return REORDERED in training.task_state or any(
            is_reordered(folder) or re.search(r"\+reorder-(source|shuffled)", folder.name)
            for folder in training.data_bins
        )

    def source(self, tree: Tree) -> Tree:
        return reorder_tree(tree, self.rules.order(tree))

    def findings(self, lines: Sequence[Sequence[Tree]]) -> dict[str, list[str]]:
        orders: list[list[int]] = [[] for _ in lines]
        for order, trees in zip(orders, lines, strict=True):
            for tree in trees:
                order += [len(order) + word for word in self.rules.order(tree)]
        return {} if self.rules.control else {".order": [" ".join(map(str, order)) for order in orders]}
