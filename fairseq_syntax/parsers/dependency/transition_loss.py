"""The transition parser's loss along the oracle's path, and its attachment counts."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.parsers.dependency.transition import SlotTables, TransitionParser
from fairseq_syntax.trees.arc_standard import LEFT, SHIFT, Configurations, oracle, projectivize
from fairseq_syntax.trees.tree import Tree

LabelIds = Mapping[str | None, int]


def transition_loss(
    model: TransitionParser, tables: SlotTables, trees: Sequence[Tree], label_ids: LabelIds
) -> Tensor:
    """Move and label cross-entropy, summed. A partly annotated tree has no single path, and adds nothing."""
    width = max(map(len, trees)) + 1
    lengths = np.array([0 if None in tree.heads else len(tree) for tree in trees])
    if not lengths.any():
        # Distributed training needs a gradient for every weight.
        return 0 * sum((weight.sum() for weight in model.parameters()), tables.labels.sum())
    paths = np.zeros((len(trees), 2 * width, 2), dtype=np.int64)
    for row in np.flatnonzero(lengths).tolist():
        tree = trees[row]
        paths[row, : 2 * len(tree)] = [
            (move, IGNORED if move == SHIFT else label_ids.get(tree.labels[word - 1], IGNORED))
            for move, word in oracle(projectivize([head or 0 for head in tree.heads]))
        ]
    state, steps = Configurations(lengths, width), []
    while len(state.rows):
        wanted = paths[state.rows, state.step]
        steps.append((*state.features(), state.allowed(), wanted))
        state.apply(*wanted.T)
    tokens, children, allowed, wanted = map(np.concatenate, zip(*steps, strict=True))
    move_scores, label_scores = model.score(tables, tokens, children, allowed)
    moves, labels = torch.from_numpy(wanted).to(move_scores.device).unbind(1)
    label_scores = label_scores[torch.arange(len(moves)), moves - LEFT]
    return cross_entropy(move_scores, moves, reduction="sum") + cross_entropy(
        label_scores, labels, ignore_index=IGNORED, reduction="sum"
    )


def greedy_counts(
    model: TransitionParser, tables: SlotTables, trees: Sequence[Tree], label_ids: LabelIds
) -> dict[str, int]:
    """As `arc_loss` counts, for the parser's own moves."""
    heads, labels, _ = model.decode(tables, np.array([len(tree) for tree in trees]))
    counts = dict.fromkeys(["words", "attached", "labelled"], 0)
    for tree, found_heads, found_labels in zip(trees, heads.tolist(), labels.tolist(), strict=True):
        for gold, name, head, label in zip(tree.heads, tree.labels, found_heads, found_labels, strict=False):
            counts["words"] += gold is not None
            counts["attached"] += head == gold
            counts["labelled"] += head == gold and label == label_ids.get(name)
    return counts
