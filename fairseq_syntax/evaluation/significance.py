"""Whether a difference in BLEU is more than noise.

sacrebleu supplies each segment's n-gram counts, and the tests are its two paired ones. They are computed
here because sacrebleu 2.6 counts only trials that beat the observed difference, not those that tie with it,
and so gives p = 0.001 for a file against its copy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.05
TRIALS = 10_000
_SEED = 12345
_TRIALS_AT_ONCE = 500
_TIE = 1e-9

Test = Literal["randomization", "bootstrap"]
Verdict = Literal["better", "worse", "not distinguishable"]
# For each test set, (seeds, segments, 10): output length, reference length, 4 matches, 4 totals.
Counts = Sequence[NDArray]


@dataclass(frozen=True)
class Difference:
    """A system's mean BLEU less another's, with a 95% interval."""

    difference: float
    low: float
    high: float
    p_value: float
    covers_seeds: bool  # With one seed a side, only the test set's noise is known.


def bleu_of(counts: NDArray) -> NDArray:
    """sacrebleu's corpus BLEU, with its default smoothing, over the last axis of summed `counts`."""
    length, reference, matches, totals = counts[..., 0], counts[..., 1], counts[..., 2:6], counts[..., 6:]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    log_precision = np.log(smoothed / np.maximum(totals, 1)).mean(axis=-1)
    log_brevity = np.minimum(0, 1 - reference / np.maximum(length, 1))
    return 100 * np.exp(log_precision + log_brevity) * ((totals[..., 3] > 0) & matches.any(axis=-1))


def seed_scores(counts: Counts) -> NDArray:
    """Each seed's BLEU, as the mean over the test sets."""
    return np.mean([bleu_of(part.sum(axis=1)) for part in counts], axis=0)


def _batches(trials: int) -> Iterator[int]:
    return (min(_TRIALS_AT_ONCE, trials - done) for done in range(0, trials, _TRIALS_AT_ONCE))


def resampled_scores(counts: Counts, trials: int = 2000) -> NDArray:
    """Mean BLEU on each of `trials` resamplings of the segments, which are the same for every system."""
    rng = np.random.default_rng(_SEED)
    scores = []
    for part in counts:
        size, batches = part.shape[1], []
        for batch in _batches(trials):
            drawn = rng.integers(size, size=(batch, size)) + size * np.arange(batch)[:, None]
            weights = np.bincount(drawn.ravel(), minlength=batch * size).reshape(batch, size)
            batches.append(bleu_of(weights.astype(float) @ part).mean(axis=0))
        scores.append(np.concatenate(batches))
    return np.mean(scores, axis=0)


def _randomization_p(base: Counts, other: Counts, observed: float) -> float:
    """How often swapping the two outputs of random segments gives as large a difference."""
    rng = np.random.default_rng(_SEED)
    extreme = 0
    for batch in _batches(TRIALS):
        differences = []
        for (ours,), (theirs,) in zip(base, other, strict=True):
            moved = rng.integers(2, size=(batch, len(ours))).astype(float) @ (theirs - ours)
            differences.append(bleu_of(theirs.sum(axis=0) - moved) - bleu_of(ours.sum(axis=0) + moved))
        extreme += int((np.abs(np.mean(differences, axis=0)) >= abs(observed) - _TIE).sum())
    return (extreme + 1) / (TRIALS + 1)


def _bootstrap_p(resampled: NDArray, observed: float, changed: int) -> float:
    extreme = int((np.abs(resampled) - np.abs(resampled).mean() >= abs(observed) - _TIE).sum())
    # A few changed segments cannot be stronger evidence than all of them falling the same way by chance.
    return min(1.0, max((extreme + 1) / (len(resampled) + 1), 2.0 ** (1 - changed)))


def _interval(centre: float, test_variance: float, samples: Sequence[NDArray]) -> tuple[float, float]:
    """Half the width of a 95% interval, and the p-value, from the test set's and the seeds' variance.

    This is Welch's t-test with one more source of variance. A side with one seed takes the other's spread.
    """
    from scipy.stats import t

    known = [(sample.var(ddof=1), len(sample)) for sample in samples if len(sample) > 1]
    share = sum(len(sample) == 1 for sample in samples)
    parts = [(variance * (1 / count + share), count - 1) for variance, count in known]
    variance = test_variance + sum(part for part, _ in parts)
    if variance < _TIE**2:
        return 0.0, float(abs(centre) < _TIE)
    freedom = variance**2 / max(sum(part**2 / degrees for part, degrees in parts), variance**2 * 1e-6)
    # Seeds that happen to fall close together would otherwise pass for a spread that is known to be small.
    freedom = min(freedom, sum(degrees for _, degrees in parts) or freedom)
    error = variance**0.5
    return float(t.ppf(1 - LEVEL / 2, freedom) * error), float(2 * t.sf(abs(centre) / error, freedom))


def score_interval(counts: Counts) -> tuple[float, float, float]:
    """A system's mean BLEU, and the ends of its 95% interval."""
    scores = seed_scores(counts)
    mean, samples = float(scores.mean()), [scores] if len(scores) > 1 else []
    half, _ = _interval(mean, float(resampled_scores(counts).var()), samples)
    return mean, max(0.0, mean - half), min(100.0, mean + half)


def compare(base: Counts, other: Counts, test: Test = "randomization") -> Difference:
    """`test` applies where each side has one seed."""
    samples = seed_scores(base), seed_scores(other)
    observed = float(samples[1].mean() - samples[0].mean())
    resampled = resampled_scores(other) - resampled_scores(base)
    if max(map(len, samples)) > 1:
        half, p_value = _interval(observed, float(resampled.var()), samples)
        return Difference(observed, observed - half, observed + half, p_value, covers_seeds=True)
    if test == "randomization":
        p_value = _randomization_p(base, other, observed)
    else:
        changed = sum(
            int((ours != theirs).any(axis=2).sum()) for ours, theirs in zip(base, other, strict=True)
        )
        p_value = _bootstrap_p(resampled, observed, changed)
    low, high = np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2]).tolist()
    return Difference(observed, low, high, p_value, covers_seeds=False)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, at any level, the chance of even one false finding is at most that level."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def verdict(difference: float, p_value: float) -> Verdict:
    if p_value >= LEVEL:
        return "not distinguishable"
    return "better" if difference > 0 else "worse"
