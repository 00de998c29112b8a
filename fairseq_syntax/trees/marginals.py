"""Each arc's probability over all single-rooted trees, by the matrix-tree theorem (Koo et al., 2007)."""

import numpy as np
from numpy.typing import NDArray

# The least weight of an arc against its dependent's best. Without it, best heads that form a cycle
# with near certainty would make the matrix singular.
_FLOOR = 1e-10


def arc_marginals(scores: NDArray, lengths: NDArray) -> NDArray:
    """Map `scores` (batch, words + 1, words + 1), as in `search`, to probabilities (batch, words, words + 1).

    Rows and columns past a sentence's length are padding, and come out as zero.
    """
    size = scores.shape[1] - 1
    words = np.arange(size)
    real = words < lengths[:, None]
    possible = real[:, :, None] & (np.arange(size + 1) <= lengths[:, None, None])
    possible[:, words, words + 1] = False
    logits = np.where(possible, scores[:, 1:], -1e30).astype(np.float64)
    weights = np.where(possible, np.maximum(np.exp(logits - logits.max(axis=2, keepdims=True)), _FLOOR), 0)
    from_root = weights[:, :, 0]
    from_word = weights[:, :, 1:]
    from_root /= from_root.max(axis=1, keepdims=True)

    # The Laplacian as (dependent, head), with the root weights in its first column.
    laplacian = -from_word
    laplacian[:, words, words] = np.where(real, from_word.sum(axis=2), 1)
    laplacian[:, :, 0] = from_root
    gradient = np.linalg.inv(laplacian).transpose(0, 2, 1)
    as_root = gradient[:, :, :1].copy()
    gradient[:, :, 0] = 0
    as_dependent = gradient[:, words, words, None] - gradient
    return (weights * np.concatenate([as_root, as_dependent], axis=2)).clip(0, 1)
