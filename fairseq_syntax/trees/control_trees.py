"""Trees with no syntax in them. What they gain is not owed to syntax."""

from functools import lru_cache

import numpy as np

from fairseq_syntax.trees.tree import ROOT

CONTROLS = ("chain", "random")


@lru_cache(100_000)
def control_heads(control: str, length: int, sentence: int) -> tuple[int, ...]:
    """Heads, counted from 1, for `length` tokens. A sentence keeps its random tree for good."""
    if control == "chain":
        return (*range(2, length + 1), ROOT)[:length]
    rng = np.random.default_rng([sentence, length])
    # Tokens join in a random order, each under any that joined before it.
    order = rng.permutation(length)
    heads = np.empty(length, dtype=int)
    heads[order] = order[(rng.random(length) * np.arange(length)).astype(int)] + 1
    heads[order[:1]] = ROOT
    return tuple(heads.tolist())
