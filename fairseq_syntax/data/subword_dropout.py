"""Subword dropout from a dictionary alone, so that it serves any data-bin.

BPE-dropout (Provilkov et al., 2020) skips merges. This undoes them: a subword falls into two that the
dictionary has, and so may each of those.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.text.escapes import BPE_MARK, CONTROL_SYMBOLS, count_marks
from fairseq_syntax.text.fallback import byte_of


class SubwordSplits:
    """Every way to write each of a dictionary's `symbols` as two others. One of whole words has none."""

    def __init__(self, symbols: Sequence[str]) -> None:
        ids = {
            symbol: number
            for number, symbol in enumerate(symbols)
            if symbol not in CONTROL_SYMBOLS and byte_of(symbol) is None
        }
        bpe_marks, word_marks = count_marks(ids)
        mark = BPE_MARK if bpe_marks > word_marks else ""
        self.counts = np.zeros(len(symbols), dtype=np.int64)
        halves = []
        if bpe_marks or word_marks:
            for symbol, number in ids.items():
                for cut in range(1, len(symbol.removesuffix(mark))):
                    left, right = symbol[:cut] + mark, symbol[cut:]
                    if left in ids and right in ids:
                        halves.append((ids[left], ids[right]))
                        self.counts[number] += 1
        self.halves = np.array(halves, dtype=np.int64).reshape(-1, 2)
        self.starts = np.cumsum(self.counts) - self.counts

    def draw(self, tokens: NDArray, rate: float, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """How many new tokens each of `tokens` becomes, and those."""
        origins = np.arange(len(tokens))
        new = tokens.astype(np.int64)
        is_open = np.ones(len(tokens), dtype=bool)
        while True:
            is_split = is_open & (self.counts[new] > 0) & (rng.random(len(new)) < rate)
            if not is_split.any():
                return np.bincount(origins, minlength=len(tokens)), new
            chosen = self.starts[new[is_split]] + rng.integers(self.counts[new[is_split]])
            origins = origins.repeat(1 + is_split)
            new = new.repeat(1 + is_split)
            is_open = is_split.repeat(1 + is_split)
            new[is_open] = self.halves[chosen].ravel()
