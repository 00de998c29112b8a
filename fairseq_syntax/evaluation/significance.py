"""Whether a difference in BLEU, or in a mean score, is more than noise.

sacrebleu supplies each segment's n-gram counts, and the tests are its two paired ones. They are computed
here because sacrebleu 2.6 counts only trials that beat the observed difference, not those that tie with it,
and so gives p = 0.001 for a file against its copy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Final, Literal

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.evaluation.bleu import Scorer, bleu_of
from fairseq_syntax.evaluation.tokenization import Metric

LEVEL = 0.05
POWER = 0.8
MEAN: Final = "mean"  # Its counts are a sum of scores and their number.
_RANDOMIZATIONS = 10_000
_RESAMPLINGS = 2000
_SEED = 12345
_TRIALS_AT_ONCE = 500
_DRAWS_AT_ONCE = 1_000_000
_TIE = 1e-9

Measure = Metric | Literal["mean"]
Direction = Literal["higher", "lower"]
Test = Literal["randomization", "bootstrap"]
Verdict = Literal["better", "worse", "higher", "lower", "not distinguishable", "needs more seeds"]
Counts = Sequence[NDArray]  # For each test set, (seeds, segments, counts), as from `Scorer.counts`.
Outputs = tuple[str, Sequence[Sequence[str]]]  # A system's name, and the translations of each of its seeds.


@dataclass(frozen=True)
class Difference:
    """A system's mean score minus another's, with a 95% interval."""

    difference: float
    low: float
    high: float
    p_value: float
    covers_seeds: bool  # With one seed a side, only the test set's noise is known.
    standard_error: float = 0
    freedom: float | None = None  # The degrees of the t-test, where seeds are covered.
    better: Direction | None = "higher"  # Not known of another tool's score.


def _score(counts: NDArray, metric: Measure) -> NDArray:
    return counts[..., 0] / counts[..., 1] if metric == MEAN else bleu_of(counts, metric)


def _seed_scores(counts: Counts, metric: Measure) -> NDArray:
    """Each seed's score, as the mean over the test sets."""
    return np.mean([_score(part.sum(axis=1), metric) for part in counts], axis=0)


def _draws(rng: np.random.Generator, choices: int, trials: int, segments: int) -> Iterator[NDArray]:
    """Random integers below `choices`, (trials, segments), a few trials at a time to bound the memory."""
    step = max(1, _DRAWS_AT_ONCE // segments)
    for done in range(0, trials, step):
        yield rng.integers(choices, size=(min(step, trials - done), segments))


def _resampled_scores(counts: Counts, metric: Measure) -> NDArray:
    """The mean score on each bootstrap resampling of the segments. Every system gets the same resamplings."""
    rng = np.random.default_rng(_SEED)
    scores = []
    for part in counts:
        size = part.shape[1]
        batches = []
        for drawn in _draws(rng, size, _RESAMPLINGS, size):
            # The offsets let one call count each trial's draws apart.
            offsets = size * np.arange(len(drawn))[:, None]
            times_drawn = np.bincount((drawn + offsets).ravel(), minlength=drawn.size).reshape(drawn.shape)
            batches.append(_score(times_drawn.astype(float) @ part, metric).mean(axis=0))
        scores.append(np.concatenate(batches))
    return np.mean(scores, axis=0)


def _randomization_p(base: Counts, other: Counts, observed: float, metric: Measure) -> float:
    """How often swapping the two outputs of random segments gives as large a difference."""
    rng = np.random.default_rng(_SEED)
    extreme = 0
    for _ in range(_RANDOMIZATIONS // _TRIALS_AT_ONCE):
        differences = []
        for (first,), (second,) in zip(base, other, strict=True):
            gaps = second - first
            swaps = _draws(rng, 2, _TRIALS_AT_ONCE, len(gaps))
            moved = np.concatenate([swapped.astype(float) @ gaps for swapped in swaps])
            differences.append(
                _score(second.sum(axis=0) - moved, metric) - _score(first.sum(axis=0) + moved, metric)
            )
        extreme += int((np.abs(np.mean(differences, axis=0)) >= abs(observed) - _TIE).sum())
    return (extreme + 1) / (_RANDOMIZATIONS + 1)


def _bootstrap_p(base: Counts, other: Counts, observed: float, resampled: NDArray) -> float:
    """sacrebleu centres the absolute differences, and so tells equal systems apart too often."""
    extreme = int((np.abs(resampled - resampled.mean()) >= abs(observed) - _TIE).sum())
    changed = sum(int((first != second).any(axis=2).sum()) for first, second in zip(base, other, strict=True))
    # A few changed segments cannot be stronger evidence than all of them falling the same way by chance.
    return min(1.0, max((extreme + 1) / (len(resampled) + 1), 2.0 ** (1 - changed)))


def _standard_error(test_variance: float, samples: Sequence[NDArray]) -> tuple[float, float]:
    """The standard error and its degrees of freedom, from the test set's and the seeds' variance.

    This is Welch's t-test with one more source of variance. A side with one seed takes the other's variance.
    """
    singles = sum(len(sample) == 1 for sample in samples)
    several = [sample for sample in samples if len(sample) > 1]
    seed_variances = np.array([sample.var(ddof=1) * (1 / len(sample) + singles) for sample in several])
    degrees = np.array([len(sample) - 1 for sample in several])
    variance = test_variance + seed_variances.sum()
    if variance < _TIE**2:
        return 0.0, 1.0
    freedom = variance**2 / max((seed_variances**2 / degrees).sum(), variance**2 * 1e-6)
    if several:
        # Seeds that happen to fall close together would otherwise pass for a variance known to be small.
        freedom = min(freedom, degrees.sum())
    return float(variance**0.5), float(freedom)


def _t_quantile(chance: float, freedom: float) -> float:
    from scipy.stats import t

    return float(t.ppf(chance, freedom))


def _t_test(centre: float, error: float, freedom: float) -> float:
    from scipy.stats import t

    if not error:
        return 1.0 if abs(centre) < _TIE else 0.0
    return float(2 * t.sf(abs(centre) / error, freedom))


def score_interval(counts: Counts, metric: Measure = "sacrebleu") -> tuple[float, float, float]:
    """A system's mean BLEU, and the ends of its 95% interval."""
    scores = _seed_scores(counts, metric)
    mean = float(scores.mean())
    error, freedom = _standard_error(float(_resampled_scores(counts, metric).var()), [scores])
    half = error * _t_quantile(1 - LEVEL / 2, freedom)
    return mean, max(0.0, mean - half), min(100.0, mean + half)


def compare(
    base: Counts,
    other: Counts,
    test: Test = "randomization",
    metric: Measure = "sacrebleu",
    better: Direction | None = "higher",
) -> Difference:
    """`test` applies where each side has one seed."""
    samples = _seed_scores(base, metric), _seed_scores(other, metric)
    observed = float(samples[1].mean() - samples[0].mean())
    resampled = _resampled_scores(other, metric) - _resampled_scores(base, metric)
    if max(map(len, samples)) > 1:
        error, freedom = _standard_error(float(resampled.var()), samples)
        half = error * _t_quantile(1 - LEVEL / 2, freedom)
        p_value = _t_test(observed, error, freedom)
        return Difference(observed, observed - half, observed + half, p_value, True, error, freedom, better)
    if test == "randomization":
        p_value = _randomization_p(base, other, observed, metric)
    else:
        p_value = _bootstrap_p(base, other, observed, resampled)
    low, high = np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2]).tolist()
    return Difference(observed, low, high, p_value, False, float(resampled.std()), None, better)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, at any level, the chance of even one false finding is at most that level."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable")):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted


def verdict(difference: float, p_value: float, better: Direction | None = "higher") -> Verdict:
    if p_value >= LEVEL:
        return "not distinguishable"
    direction: Direction = "higher" if difference > 0 else "lower"
    if better is None:
        return direction
    return "better" if direction == better else "worse"


def smallest_detectable(found: Difference, comparisons: int) -> float | None:
    """The true difference that would get a verdict with the chance POWER, among that many `comparisons`."""
    if found.freedom is None:
        return None
    threshold = _t_quantile(1 - LEVEL / 2 / comparisons, found.freedom)
    return found.standard_error * (threshold + _t_quantile(POWER, found.freedom))


def judge(differences: Sequence[Difference], needs_seeds: bool) -> list[dict[str, Any]]:
    """Each difference with its corrected p-value and its verdict.

    A verdict on a method `needs_seeds`, since two trainings often differ by more than the test set's noise.
    One on two given outputs does not.
    """
    judged = []
    for found, p_value in zip(differences, holm([found.p_value for found in differences]), strict=True):
        is_open = needs_seeds and not found.covers_seeds
        outcome: Verdict = "needs more seeds" if is_open else verdict(found.difference, p_value, found.better)
        detectable = smallest_detectable(found, len(differences))
        judged.append({**asdict(found), "p_adjusted": p_value, "verdict": outcome, "detectable": detectable})
    return judged


def compare_outputs(
    systems: Sequence[Outputs], scorer: Scorer, test: Test = "randomization"
) -> dict[str, Any]:
    """The first system is the baseline, and has no p-value."""
    outputs = [lines for _, seeds in systems for lines in seeds]
    all_counts = scorer.counts(outputs)
    all_scores = scorer.score_each(outputs, all_counts)
    entries: list[dict[str, Any]] = []
    counts = []
    start = 0
    for name, seeds in systems:
        own = slice(start, start + len(seeds))
        start = own.stop
        counts.append([all_counts[own]])
        means = {
            key: fmean(getattr(scores, key) for scores in all_scores[own])
            for key in ("bleu", "chrf", "length_ratio")
        }
        seed_bleu = [scores.bleu for scores in all_scores[own]]
        entries.append({"system": name, **means, "seed_bleu": seed_bleu, "p_value": None})
    differences = [compare(counts[0], other, test, scorer.metric) for other in counts[1:]]
    for entry, judged in zip(entries[1:], judge(differences, needs_seeds=False), strict=True):
        entry |= judged
    return {"systems": entries, "signature": all_scores[0].signature}
