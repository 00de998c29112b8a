"""The batches that fairseq will make of a corpus, from a sample of its pairs' lengths.

fairseq sorts pairs by length, so the larger a corpus is, the less padding its batches have. A sample's own
batches would hold far fewer subwords.
"""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np
from fairseq.data import data_utils
from numpy.typing import NDArray

_MAX_PAIRS = 2_000_000  # More would not make a batch any fuller.


def corpus_batches(lengths: NDArray, pairs: int, args: Namespace, scale: float = 1) -> list[NDArray]:
    """Rows of `lengths` (sample, 2), each as often as in a corpus of that many `pairs`.

    `args` are the training's flags, and `scale` enlarges its `max_tokens`.
    """
    order = np.lexsort((lengths[:, 1], lengths[:, 0]))
    rows = order[np.linspace(0, len(order), min(pairs, _MAX_PAIRS), endpoint=False).astype(np.int64)]
    max_tokens = round(scale * args.max_tokens) if args.max_tokens else None
    sizes = lengths[rows].max(axis=1).clip(max=max_tokens).astype(np.int64)
    multiple = args.required_batch_size_multiple
    return data_utils.batch_by_size(rows, None, sizes, max_tokens, args.batch_size, multiple)


def subwords_a_batch(lengths: NDArray, batches: Sequence[NDArray]) -> float:
    """Of the target."""
    return float(lengths[np.concatenate(batches), 1].sum() / len(batches))
