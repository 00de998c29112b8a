"""Trees with no syntax in them. A gain that they give too does not come from syntax."""

from functools import lru_cache

import numpy as np

from fairseq_syntax.trees.tree import ROOT

BALANCED = "balanced"  # The control of constituency trees. The others are dependency trees.
CONTROLS = ("chain", "random", BALANCED)


@lru_cache(100_000)
def control_heads(control: str, length: int, sentence: int) -> tuple[int, ...]:
    """Heads, counted from 1, for `length` tokens. A sentence always gets the same random tree."""
    if control == "chain":
        return (*range(2, length + 1), ROOT)[:length]
    rng = np.random.default_rng([sentence, length])
    # Tokens join in a random order, each under any that joined before it.
    order = rng.permutation(length)
    heads = np.empty(length, dtype=int)
    heads[order] = order[(rng.random(length) * np.arange(length)).astype(int)] + 1
    heads[order[:1]] = ROOT
    return tuple(heads.tolist())


@lru_cache(10_000)
def balanced_spans(length: int) -> tuple[tuple[int, int], ...]:
    """The start and end of each phrase, if every span of two tokens or more divides in its middle."""
    if length < 2:
        return ()
    middle = length // 2
    right = ((middle + start, middle + end) for start, end in balanced_spans(length - middle))
    return ((0, length), *balanced_spans(middle), *right)
