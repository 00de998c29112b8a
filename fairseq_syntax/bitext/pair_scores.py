"""The evidence that two sentences translate each other, from a lexicon that their own corpus gives.

A score is the log-likelihood ratio of IBM model 1 against unrelated sentences, as the mean of both
directions. A word counts against a pair only as far as the corpus usually has a translation for it. So a
corpus that is too small to learn from gives scores near zero, and not low ones.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.bitext.subword_aligner import Batch, SubwordAligner
from fairseq_syntax.text.parallel import batch_slices
from fairseq_syntax.text.tokenization import UNSPACED

# A word's first letters stand for all its forms.
_LETTER = rf"[^\W{UNSPACED}]"
_STEM = re.compile(rf"([{UNSPACED}]|{_LETTER}{{1,5}})(?:(?<={_LETTER}){_LETTER}+)?")
_PAD, _UNKNOWN = 0, 1
_VOCABULARY = 5000
_MAX_STEMS = 150
_SAMPLE_CELLS = 40_000_000  # Pairs of a source and a target stem. It bounds the time of learning.
_BATCH_TOKENS = 4000
_LEAST_UNLINKED = 0.2

Stems = tuple[list[str], list[str]]


def stems(line: str) -> list[str]:
    """Split a line into stems. This needs no segmenter, because each Chinese character is a stem."""
    return _STEM.findall(line.lower())


class PairScorer:
    """Scores pairs with a lexicon learnt from `sample`, which may hold noise and the pairs to be scored."""

    def __init__(self, sample: Sequence[Stems]) -> None:
        cells = np.cumsum([len(source) * len(target) for source, target in sample])
        sample = [pair for pair, total in zip(sample, cells, strict=True) if total <= _SAMPLE_CELLS]
        sample = [pair for pair in sample if all(pair)]
        self.vocabularies = [
            {stem: number for number, (stem, _) in enumerate(counts.most_common(_VOCABULARY), _UNKNOWN + 1)}
            for counts in (Counter(chain.from_iterable(pair[side] for pair in sample)) for side in (0, 1))
        ]
        sizes = len(self.vocabularies[0]) + 2, len(self.vocabularies[1]) + 2
        batches = [batch for _, batch in self._batches(sample)]
        aligner = SubwordAligner(sizes, _PAD)
        if batches:
            aligner.learn(batches)
        links = aligner.lexicon.tocoo()
        # Without one link of each kind, no pair can vouch for itself.
        counts = np.maximum(links.data - 1, 0) * (links.row != _UNKNOWN) * (links.col != _UNKNOWN)
        self._links = links.row, links.col, counts
        self.affinity = np.zeros(sizes, np.float32)
        self._estimate(batches)
        # Noise has made words seem to go untranslated more often than they do.
        likely = [Batch(*(side[self._scores(batch) > 0] for side in batch)) for batch in batches]
        if 2 * sum(len(batch.source) for batch in likely) > len(sample):
            self._estimate(likely)

    def _estimate(self, batches: Sequence[Batch]) -> None:
        *linked, counts = self._links
        seen = [np.ones(size) for size in self.affinity.shape]
        for batch in batches:
            for frequencies, numbers in zip(seen, batch, strict=True):
                frequencies += np.bincount(numbers[numbers != _PAD], minlength=len(frequencies))
        self.affinity[linked[0], linked[1]] = counts / seen[0][linked[0]] / seen[1][linked[1]]
        self.totals = [float(frequencies.sum()) for frequencies in seen]
        self.unlinked = [
            np.maximum(1 - np.bincount(numbers, counts, len(frequencies)) / frequencies, _LEAST_UNLINKED)
            for numbers, frequencies in zip(linked, seen, strict=True)
        ]

    def _batches(self, pairs: Sequence[Stems]) -> list[tuple[NDArray, Batch]]:
        """Batches of pairs of similar length, each with its pairs' places in `pairs`."""
        longer = np.array([min(_MAX_STEMS, max(len(source), len(target), 1)) for source, target in pairs])
        order = np.argsort(longer, kind="stable")
        return [
            (
                order[rows],
                Batch(*(self._padded([pairs[at][side] for at in order[rows]], side) for side in (0, 1))),
            )
            for rows in batch_slices(longer[order].tolist(), _BATCH_TOKENS)
        ]

    def _padded(self, rows: Sequence[list[str]], side: int) -> NDArray:
        sizes = np.array([min(len(row), _MAX_STEMS) for row in rows])
        is_stem = np.arange(max(1, sizes.max())) < sizes[:, None]
        numbers = np.full(is_stem.shape, _PAD, np.int32)
        flat = chain.from_iterable(row[:_MAX_STEMS] for row in rows)
        numbers[is_stem] = np.fromiter(map(self.vocabularies[side].get, flat, repeat(_UNKNOWN)), np.int32)
        return numbers

    def _scores(self, batch: Batch) -> NDArray:
        affinity = self.affinity[batch.source[:, :, None], batch.target[:, None, :]]
        scores = np.zeros(len(affinity))
        for side, axis in ((0, 2), (1, 1)):
            others = np.maximum((batch[1 - side] != _PAD).sum(axis=1, keepdims=True), 1)
            translated = self.totals[side] * affinity.sum(axis=axis) / others
            scores += np.log(self.unlinked[side][batch[side]] + translated).sum(axis=1) / 2
        return scores

    def scores(self, pairs: Sequence[Stems]) -> NDArray:
        """Each pair's log-likelihood ratio in nats. Above zero, a translation is more likely than not."""
        scores = np.zeros(len(pairs))
        for places, batch in self._batches(pairs):
            scores[places] = self._scores(batch)
        return scores
