"""A batch of trees as the parser head's targets."""

from typing import NotRequired, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.modules.biaffine import IGNORED


class Arcs(TypedDict):
    """Each is (batch, length), aligned with the padded tokens. fairseq moves only plain dicts to a GPU."""

    heads: Tensor  # The head's position in the padded row, or IGNORED.
    labels: Tensor  # IGNORED also where the label is missing or was never seen in training.
    words: Tensor  # True at each token that stands for a word, and at the end of sentence, which is ROOT.
    soft_heads: NotRequired[Tensor]  # (batch, length, length): a distribution to learn in place of `heads`.


def pad_arcs(mask: NDArray, heads: NDArray, labels: NDArray, word_ends: NDArray) -> Arcs:
    """Turn heads that count from 1 within the sentence (0 is ROOT) into positions in the padded rows.

    All are (batch, length). `mask` is True at tokens, the last of which in each row is the end of sentence.
    """
    first = mask.argmax(axis=1)[:, None]
    lengths = mask.sum(axis=1)[:, None]
    is_root = np.arange(mask.shape[1]) == first + lengths - 1
    # A head at or past the row's length was cut off by --truncate-source.
    supervised = mask & ~is_root & (heads != IGNORED) & (heads < lengths)
    positions = first + np.where(heads == 0, lengths, heads) - 1
    return Arcs(
        heads=torch.from_numpy(np.where(supervised, positions, IGNORED)).long(),
        labels=torch.from_numpy(np.where(supervised, labels, IGNORED)).long(),
        words=torch.from_numpy((mask & word_ends) | is_root),
    )
