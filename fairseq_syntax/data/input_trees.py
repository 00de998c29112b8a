"""Whole trees as a part of the encoder's input, alike from a data-bin and from a parser."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.data.arcs import Arcs, pad_arcs
from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.trees.layers import Sentence, to_layers

Names = Mapping[str, Sequence[str | None]]  # The `labels` and the `tags`, in the order of their numbers.


class InputTree(Arcs):
    """No arc is dropped for its confidence. Only a sentence that was too long to parse lacks heads."""

    tags: Tensor  # (batch, length): the tag of the piece's word, or IGNORED.


def input_tree(rows: Callable[[str], NDArray], mask: NDArray, theirs: Names, ours: Names) -> InputTree:
    """`rows` lays a layer over `mask` (batch, length). Numbers among `theirs` become those among `ours`."""

    def renumbered(layer: str) -> NDArray:
        numbers = {name: number for number, name in enumerate(ours[layer])}
        return np.array([*(numbers.get(name, IGNORED) for name in theirs[layer]), IGNORED])[rows(layer)]

    word_ends = rows("word_ends")
    # A model must not depend on the --attach of its data-bin, which a parser knows nothing of.
    heads = np.where(word_ends, rows("heads"), mask.cumsum(axis=1) + 1).astype(int)
    is_piece = mask & (mask.cumsum(axis=1) < mask.sum(axis=1, keepdims=True))
    tags = torch.from_numpy(np.where(is_piece, renumbered("tags"), IGNORED))
    return {**pad_arcs(mask, heads, renumbered("labels"), word_ends), "tags": tags}


def parsed_input(sentences: Sequence[Sentence], mask: NDArray, ours: Names) -> InputTree:
    """The trees of `sentences`, whose pieces, or the first of them, stand where `mask` is True."""
    layers = to_layers(sentences)
    sizes = layers.arrays["sizes"]
    places = (sizes.cumsum() - sizes)[:, None] + np.maximum(mask.cumsum(axis=1) - 1, 0)
    return input_tree(lambda layer: layers.arrays[layer][places], mask, layers.names, ours)
