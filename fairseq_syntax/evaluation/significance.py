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
from fairseq_syntax.text.tokenization import Metric

LEVEL = 0.05
POWER = 0.8
MEAN: Final = "mean"  # Its counts are a sum of scores and their number.
_RANDOMIZATIONS = 10_000
_RESAMPLINGS = 2000
_SEED = 12345
_TRIALS_AT_ONCE = 500
_DRAWS_AT_ONCE = 1_000_000
_TIE = 1e-9
_KNOWN = 10_000.0  # The degrees of freedom of a variance that is as good as known.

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
    freedom: float | None = None  # The t-test's degrees of freedom, where seeds are covered.
    better: Direction | None = "higher"  # None for another tool's score, whose direction is unknown.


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
    """The scores (seeds, resamplings) on resampled segments. Every system gets the same resamplings."""
    rng = np.random.default_rng(_SEED)
    scores = []
    for part in counts:
        size = part.shape[1]
        batches = []
        for drawn in _draws(rng, size, _RESAMPLINGS, size):
            # The offsets let one call count each trial's draws apart.
            offsets = size * np.arange(len(drawn))[:, None]
            times_drawn = np.bincount((drawn + offsets).ravel(), minlength=drawn.size).reshape(drawn.shape)
            batches.append(_score(times_drawn.astype(float) @ part, metric))
        scores.append(np.concatenate(batches, axis=1))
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
    """The p-value of the paired bootstrap.

    sacrebleu's own centres the absolute differences, and so tells equal systems apart too often.
    """
    extreme = int((np.abs(resampled - resampled.mean()) >= abs(observed) - _TIE).sum())
    changed = sum(int((first != second).any(axis=2).sum()) for first, second in zip(base, other, strict=True))
    # A few changed segments cannot be stronger evidence than all of them falling the same way by chance.
    return min(1.0, max((extreme + 1) / (len(resampled) + 1), 2.0 ** (1 - changed)))


def _standard_error(test_variance: float, sides: Sequence[tuple[NDArray, NDArray]]) -> tuple[float, float]:
    """Return the standard error over test set and seeds, and its degrees of freedom.

    Each side has its seeds' scores on the whole test set (seeds) and on resamples (seeds, resamplings). The
    test set's variance is as good as known, but the seeds' variance is a rough estimate, so each gets its own
    quantile. Both include a seed's luck on single segments, which must count only once. A side with one seed
    takes the other side's variance.
    """
    from scipy.optimize import brentq

    singles = sum(len(scores) == 1 for scores, _ in sides)
    several = [side for side in sides if len(side[0]) > 1]
    if not several:
        return test_variance**0.5, _KNOWN
    degrees = np.array([len(scores) - 1 for scores, _ in several])
    shares = 1 / (degrees + 1) + singles
    seed_variances = shares * [scores.var(ddof=1) for scores, _ in several]
    luck_variances = [
        (resampled - resampled.mean(axis=0)).var(axis=1).sum() for _, resampled in several
    ] / degrees
    luck = min(test_variance, float(shares @ luck_variances))
    variance = test_variance - luck + max(seed_variances.sum(), luck)
    if variance < _TIE**2:
        return 0.0, 1.0
    # Welch's degrees, with each side's variance half way to their mean, as a few seeds tell it badly.
    shrunk = seed_variances + seed_variances.mean() + _TIE**2
    seed_freedom = shrunk.sum() ** 2 / (shrunk**2 / degrees).sum()
    known, guessed = (_t_quantile(1 - LEVEL / 2, freedom) ** 2 for freedom in (_KNOWN, seed_freedom))
    quantile = (
        (known * (test_variance - luck) + max(guessed * seed_variances.sum(), known * luck)) / variance
    ) ** 0.5
    freedom = brentq(
        lambda candidate: _t_quantile(1 - LEVEL / 2, candidate) - quantile, seed_freedom / 2, 2 * _KNOWN
    )
    return float(variance**0.5), float(freedom)


def _t_quantile(chance: float, freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, chance))


def _t_test(centre: float, error: float, freedom: float) -> float:
    from scipy.stats import t

    if not error:
        return 1.0 if abs(centre) < _TIE else 0.0
    return float(2 * t.sf(abs(centre) / error, freedom))


def score_interval(counts: Counts, metric: Measure = "sacrebleu") -> tuple[float, float, float]:
    """A system's mean BLEU, and the ends of its 95% interval."""
    scores = _seed_scores(counts, metric)
    mean = float(scores.mean())
    resampled = _resampled_scores(counts, metric)
    error, freedom = _standard_error(float(resampled.mean(axis=0).var()), [(scores, resampled)])
    half = error * _t_quantile(1 - LEVEL / 2, freedom)
    return mean, max(0.0, mean - half), min(100.0, mean + half)


def compare(
    base: Counts,
    other: Counts,
    test: Test = "randomization",
    metric: Measure = "sacrebleu",
    better: Direction | None = "higher",
) -> Difference:
    """The difference of `other` from `base`. `test` applies only where each side has one seed."""
    samples = _seed_scores(base, metric), _seed_scores(other, metric)
    observed = float(samples[1].mean() - samples[0].mean())
    by_seed = _resampled_scores(base, metric), _resampled_scores(other, metric)
    resampled = by_seed[1].mean(axis=0) - by_seed[0].mean(axis=0)
    if max(map(len, samples)) > 1:
        error, freedom = _standard_error(float(resampled.var()), list(zip(samples, by_seed, strict=True)))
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
    """Adjust the p-values by Holm's method, so that the level bounds the chance of even one false finding."""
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


def smallest_detectable(difference: Difference, comparisons: int) -> float | None:
    """The true difference that would get a verdict with the chance POWER, among that many `comparisons`."""
    if difference.freedom is None:
        return None
    threshold = _t_quantile(1 - LEVEL / 2 / comparisons, difference.freedom)
    return difference.standard_error * (threshold + _t_quantile(POWER, difference.freedom))


def judge(differences: Sequence[Difference], needs_seeds: bool) -> list[dict[str, Any]]:
    """Each difference with its corrected p-value and its verdict.

    A verdict on a method `needs_seeds`, since two trainings often differ by more than the test set's noise.
    One on two given outputs does not.
    """
    judged = []
    for difference, p_value in zip(
        differences, holm([difference.p_value for difference in differences]), strict=True
    ):
        is_open = needs_seeds and not difference.covers_seeds
        outcome: Verdict = (
            "needs more seeds" if is_open else verdict(difference.difference, p_value, difference.better)
        )
        detectable = smallest_detectable(difference, len(differences))
        judged.append(
            {**asdict(difference), "p_adjusted": p_value, "verdict": outcome, "detectable": detectable}
        )
    return judged


def compare_outputs(
    systems: Sequence[Outputs], scorer: Scorer, test: Test = "randomization"
) -> dict[str, Any]:
    """Compare each system with the first. That is the baseline, and has no p-value."""
    outputs = [lines for _, seeds in systems for lines in seeds]
    all_counts = scorer.counts(outputs)
    all_scores = scorer.score_each(outputs, all_counts)
    entries: list[dict[str, Any]] = []
    counts = []
    start = 0
    for name, seeds in systems:
        rows = slice(start, start + len(seeds))
        start = rows.stop
        counts.append([all_counts[rows]])
        means = {
            key: fmean(getattr(scores, key) for scores in all_scores[rows])
            for key in ("bleu", "chrf", "length_ratio")
        }
        seed_bleu = [scores.bleu for scores in all_scores[rows]]
        entries.append({"system": name, **means, "seed_bleu": seed_bleu, "p_value": None})
    differences = [compare(counts[0], other, test, scorer.metric) for other in counts[1:]]
    for entry, judged in zip(entries[1:], judge(differences, needs_seeds=False), strict=True):
        entry |= judged
    return {"systems": entries, "signature": all_scores[0].signature}
