"""Training and validation batches."""

import numpy as np
from fairseq.data import FairseqDataset, data_utils
from numpy.typing import NDArray


def batch_by_size(
    dataset: FairseqDataset,
    indices: NDArray,
    max_tokens: int | None = None,
    max_sentences: int | None = None,
    required_batch_size_multiple: int = 1,
) -> list[NDArray]:
    """As fairseq's method, but a sentence longer than `max_tokens` gets a batch to itself, not an error."""
    sizes = dataset.num_tokens_vec(indices).astype(np.int64)
    if max_tokens:
        sizes = np.minimum(sizes, max_tokens)
    return data_utils.batch_by_size(
        indices, dataset.num_tokens, sizes, max_tokens, max_sentences, required_batch_size_multiple
    )
