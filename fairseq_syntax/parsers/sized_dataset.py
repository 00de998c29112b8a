"""Sentences in memory, batched by length."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from fairseq.data import FairseqDataset
from numpy.typing import NDArray

from fairseq_syntax.data.batching import batch_by_size


class SizedDataset(FairseqDataset):
    def __init__(self, items: Sequence[Any], sizes: Sequence[int]) -> None:
        self.items, self.sizes = items, np.array(sizes)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def size(self, index: int) -> int:
        return self.sizes[index]

    num_tokens = size

    def num_tokens_vec(self, indices: NDArray) -> NDArray:
        return self.sizes[indices]

    def ordered_indices(self) -> NDArray:
        shuffled = np.random.permutation(len(self))
        return shuffled[np.argsort(self.sizes[shuffled], kind="stable")]

    batch_by_size = batch_by_size
