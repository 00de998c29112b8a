"""Soft links between the subwords of a batch, from an HMM aligner whose two directions learn to agree.

The model is that of Liang, Taskar and Klein (2006). It draws nothing at random, and its result does not
depend on the number of threads, so a resumed training gets the same links.
"""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fairseq_syntax.text.parallel import chunked

logger = logging.getLogger(__name__)

PASSES_WITHOUT_ORDER, PASSES_WITH_ORDER = 2, 2

_MAX_SLOTS = 2**25
_HASH_FACTORS = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F
_MAX_JUMP = 8  # Longer jumps share one probability.
_NULL_SHARE = 0.1
_SMOOTHING = 0.01
_NEGLIGIBLE = 1e-3
_CONFIDENT = 0.1
_BATCHES_AT_ONCE = 64
_COPY_COUNT = 100


class Batch(NamedTuple):
    """Token numbers, padded on either side."""

    source: NDArray  # (batch, source length)
    target: NDArray  # (batch, target length)


class PairCounts:
    """A count for each pair of a source and a target subword.

    Large vocabularies have too many pairs for a slot each. A pair then adds to two hashed slots, and reads
    the smaller (a count-min sketch).
    """

    def __init__(self, sizes: tuple[int, int]) -> None:
        self.width = sizes[1]
        self.is_hashed = sizes[0] * sizes[1] > _MAX_SLOTS
        self.slots = np.zeros(min(sizes[0] * sizes[1], _MAX_SLOTS), np.float32)

    def _places(self, source: NDArray, target: NDArray) -> list[NDArray]:
        keys = source.astype(np.int64) * self.width + target
        if not self.is_hashed:
            return [keys]
        shift = np.uint64(65 - _MAX_SLOTS.bit_length())
        return [
            (keys.view(np.uint64) * np.uint64(factor) >> shift).view(np.int64) for factor in _HASH_FACTORS
        ]

    def add(self, source: NDArray, target: NDArray, amounts: NDArray) -> None:
        for places in self._places(source, target):
            np.add.at(self.slots, places, amounts)

    def get(self, source: NDArray, target: NDArray) -> NDArray:
        first, *others = (self.slots.take(places) for places in self._places(source, target))
        return np.minimum(first, others[0]) if others else first


class _Expected(NamedTuple):
    """What one batch adds to the next model: its likely links, and each direction's jumps."""

    source: NDArray
    target: NDArray
    amounts: NDArray
    jumps: NDArray


class SubwordAligner:
    """Links subwords. `sizes` are those of the two dictionaries. Call `learn` before `links`."""

    def __init__(self, sizes: tuple[int, int], pad: int) -> None:
        self.sizes = sizes
        self.pad = pad
        self.counts: PairCounts | None = None
        self.lexicon = csr_array(sizes, dtype=np.float32)  # How often each pair is linked with confidence.
        self.totals = [np.ones(size, np.float32) for size in sizes]
        self.unigrams = [np.ones(size, np.float32) for size in sizes]
        steps = np.arange(-_MAX_JUMP, _MAX_JUMP + 1)
        nearness = 0.6 ** np.abs(steps - 1)
        self.jumps = np.stack([nearness / nearness.sum()] * 2)

    def learn(self, batches: Sequence[Batch], threads: int = 1) -> None:
        for side, size in enumerate(self.sizes):
            seen = np.bincount(np.concatenate([batch[side].ravel() for batch in batches]), minlength=size)
            seen[self.pad] = 0
            self.unigrams[side] = ((seen + 1) / (seen.sum() + size)).astype(np.float32)
        passes = [False] * PASSES_WITHOUT_ORDER + [True] * PASSES_WITH_ORDER
        with ThreadPoolExecutor(threads) as pool:
            for number, with_order in enumerate(passes, 1):
                logger.info("aligning subwords: pass %d of %d", number, len(passes))
                self._learn_once(batches, partial(pool.map, partial(self._expected, with_order=with_order)))

    def _learn_once(self, batches: Sequence[Batch], expected_of: Callable) -> None:
        counts = PairCounts(self.sizes)
        totals = [np.zeros(size) for size in self.sizes]
        jumps = np.zeros_like(self.jumps)
        self.lexicon = csr_array(self.sizes, dtype=np.float32)
        for chunk in chunked(batches, _BATCHES_AT_ONCE):
            confident = []
            for expected in expected_of(chunk):
                confident.append([part[expected.amounts > _CONFIDENT] for part in expected[:3]])
                counts.add(expected.source, expected.target, expected.amounts)
                for side, tokens in enumerate((expected.source, expected.target)):
                    totals[side] += np.bincount(tokens, expected.amounts, self.sizes[side])
                jumps += expected.jumps
            sources, targets, amounts = map(np.concatenate, zip(*confident, strict=True))
            self.lexicon += csr_array((amounts, (sources, targets)), self.sizes)
        self.counts = counts
        self.totals = [total.astype(np.float32) for total in totals]
        if jumps.any():
            self.jumps = (jumps + 1) / (jumps + 1).sum(axis=1, keepdims=True)

    def add_copies(self, source: NDArray, target: NDArray) -> None:
        """Add subwords that no pair had. Each of `source` translates as the same entry of `target`."""
        assert self.counts
        amounts = np.full(len(source), _COPY_COUNT, np.float32)
        self.counts.add(source, target, amounts)
        self.totals[0][source] += amounts
        self.totals[1][target] += amounts
        self.lexicon += csr_array((amounts, (source, target)), self.sizes)

    def links(self, batch: Batch) -> NDArray:
        """The probability that both directions make each link, as (batch, target length, source length)."""
        return self._agreed(batch, with_order=True)[0]

    def _expected(self, batch: Batch, with_order: bool) -> _Expected:
        links, jumps = self._agreed(batch, with_order)
        if not with_order:
            # This early, the product of two vague guesses would leave almost no counts.
            np.sqrt(links, out=links)
        row, target, source = np.nonzero(links > _NEGLIGIBLE)
        return _Expected(
            batch.source[row, source], batch.target[row, target], links[row, target, source], jumps
        )

    def _agreed(self, batch: Batch, with_order: bool) -> tuple[NDArray, NDArray]:
        source, target = batch.source[:, None, :], batch.target[:, :, None]
        real = (source != self.pad) & (target != self.pad)
        if self.counts is None:
            forward, reverse = self.unigrams[1][target] * real, self.unigrams[0][source] * real
        else:
            counts = self.counts.get(source, target)
            # Small counts shrink, as under a sparse prior, or a rare subword would take all links near it.
            counts = (counts * counts / (counts + 0.5) + _SMOOTHING * _NEGLIGIBLE) * real
            forward = counts / (self.totals[0][source] + 1)
            reverse = counts / (self.totals[1][target] + 1)
        directions = (forward, batch.target, 1), (reverse.transpose(0, 2, 1), batch.source, 0)
        posteriors = []
        jumps = np.zeros_like(self.jumps)
        for emissions, written, side in directions:
            null = np.where(written == self.pad, np.float32(1), _NULL_SHARE * self.unigrams[side][written])
            if with_order:
                posterior, jumps[side] = hmm_posterior(emissions, null, self.jumps[side])
            else:
                posterior = _diagonal_posterior(emissions, null)
            posteriors.append(posterior)
        return posteriors[0] * posteriors[1].transpose(0, 2, 1), jumps


def _diagonal_posterior(emissions: NDArray, null: NDArray) -> NDArray:
    """Link probabilities where each token chooses its link alone, and prefers the diagonal.

    Padding is ignored in placing the diagonal, since the batches for learning have little of it.
    """
    written, read = (np.linspace(0, 1, size, dtype=np.float32) for size in emissions.shape[1:])
    prior = np.exp(-2 * np.abs(written[:, None] - read))
    weights = emissions * (prior / prior.sum(axis=1, keepdims=True))
    return weights / (weights.sum(axis=2) + null)[:, :, None]


def transitions(length: int, jumps: NDArray) -> tuple[NDArray, NDArray]:
    """The weight of each move, and its entry in `jumps`. Both are (from, to)."""
    steps = np.arange(length) - np.arange(length)[:, None]
    entries = steps.clip(-_MAX_JUMP, _MAX_JUMP) + _MAX_JUMP
    spread = np.where(np.abs(steps) >= _MAX_JUMP, _MAX_JUMP, 1)
    return (jumps[entries] / spread).astype(np.float32), entries


def hmm_posterior(emissions: NDArray, null: NDArray, jumps: NDArray) -> tuple[NDArray, NDArray]:
    """The forward-backward algorithm: each link's probability, and the expected number of each jump.

    `emissions` (batch, written, read) is 0 at padding. `null` (batch, written) is the weight of making no
    link, which keeps the position. Every path starts at the first token that is read.
    """
    emissions = np.ascontiguousarray(emissions.transpose(1, 0, 2))
    null = null.T[:, :, None]
    steps, batch, length = emissions.shape
    moves, entries = transitions(length, jumps)
    before = np.zeros((steps + 1, batch, length), np.float32)
    before[0, np.arange(batch), emissions.any(axis=0).argmax(axis=1)] = 1
    reached = np.empty_like(emissions)
    scales = np.empty((steps, batch, 1), np.float32)
    for step in range(steps):
        np.matmul(before[step], moves, out=reached[step])
        total = reached[step] * emissions[step] + before[step] * null[step]
        scales[step] = 1 / total.sum(axis=1, keepdims=True)
        np.multiply(total, scales[step], out=before[step + 1])
    arriving = emissions * scales
    staying = null * scales
    after = np.ones((batch, length), np.float32)
    for step in reversed(range(steps)):
        arriving[step] *= after
        after = arriving[step] @ moves.T + after * staying[step]
    moved = (before[:-1].transpose(0, 2, 1) @ arriving).sum(axis=0) * moves
    return (reached * arriving).transpose(1, 0, 2), np.bincount(entries.ravel(), moved.ravel(), len(jumps))
