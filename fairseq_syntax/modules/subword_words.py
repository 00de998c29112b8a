"""Where the words lie in a padded batch of subwords."""

import torch
from torch import Tensor


def word_spans(words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the last position of each token's word. `words` is True at each word's last piece.

    All are (batch, length). Padding is a word of its own at each position.
    """
    length = words.size(1)
    position, ends = torch.arange(length, device=words.device), words | ~mask
    starts = torch.cat([torch.ones_like(ends[:, :1]), ends[:, :-1]], dim=1)
    first = torch.where(starts, position, 0).cummax(dim=1).values
    last = torch.where(ends, position, length - 1).flip(1).cummin(dim=1).values.flip(1)
    return first, last


def padding_last(mask: Tensor) -> Tensor:
    """Positions (batch, length) that gather each row's tokens to its front, in order."""
    return (~mask).int().argsort(dim=1, stable=True)
