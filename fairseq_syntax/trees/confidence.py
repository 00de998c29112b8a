"""How far automatic trees can be trusted: calibrating confidences, and choosing trees to train on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.trees.attachment_scores import scored_words
from fairseq_syntax.trees.projection import DEFAULT_MIN_CONFIDENCE
from fairseq_syntax.trees.tree import Tree

Confidence = Literal["local", "marginal"]
Curve = tuple[float, float, float]

BINS = 10
IDENTITY: Curve = (1.0, 1.0, 0.0)
_EDGE = 1e-7  # About what float32 can tell from 1.


def arc_outcomes(pairs: Iterable[tuple[Tree, Tree]]) -> tuple[NDArray, NDArray]:
    """The confidence of each arc that has a gold head, and whether it is right.

    `pairs` are (predicted, gold) trees.
    """
    words = [word for word in scored_words(pairs) if word.confidence is not None]
    confidences = np.array([word.confidence for word in words], dtype=float)
    return confidences, np.array([word.has_right_head for word in words], dtype=bool)


def _terms(confidences: NDArray) -> NDArray:
    """The three terms (arcs, 3) that the a, b and c of a `Curve` multiply."""
    inside = confidences.clip(_EDGE, 1 - _EDGE)
    return np.stack([np.log(inside), -np.log1p(-inside), np.ones_like(inside)], axis=-1)


def calibrated(confidences: NDArray, curve: Curve) -> NDArray:
    """Beta calibration (Kull et al., 2017): sigmoid(a * log(p) - b * log(1 - p) + c)."""
    return np.exp(-np.logaddexp(0, -_terms(confidences) @ curve))


def log_loss(confidences: NDArray, right: NDArray) -> float:
    return float(-np.log(np.where(right, confidences, 1 - confidences).clip(_EDGE)).mean())


def fit_curve(confidences: NDArray, right: NDArray) -> Curve:
    """Fit the rising curve of highest likelihood.

    A weak pull towards the identity keeps a handful of arcs from deciding it.
    """
    from scipy.optimize import minimize

    terms = _terms(confidences)

    def cost(curve: NDArray) -> tuple[float, NDArray]:
        logits = terms @ curve
        pull = curve - IDENTITY
        total = np.logaddexp(0, np.where(right, -logits, logits)).sum() + pull @ pull / 2
        return total, terms.T @ (np.exp(-np.logaddexp(0, -logits)) - right) + pull

    a, b, c = minimize(cost, IDENTITY, jac=True, bounds=[(0, None), (0, None), (None, None)]).x.round(5)
    return float(a), float(b), float(c)


@dataclass(frozen=True)
class Reliability:
    error: float  # Expected calibration error, from 0 to 1.
    kept: float  # Percentage of arcs at or above the threshold.
    kept_right: float | None  # Percentage of those that are right.
    bins: list[tuple[float, float, int]]  # Mean confidence, share right, arcs.


def reliability(
    confidences: NDArray, right: NDArray, threshold: float = DEFAULT_MIN_CONFIDENCE
) -> Reliability:
    """Compare confidence with accuracy. The error is their mean gap over ten bins of equal width."""
    places = np.minimum(confidences * BINS, BINS - 1).astype(int)
    bins = [
        (float(confidences[inside].mean()), float(right[inside].mean()), int(inside.sum()))
        for inside in (places == place for place in np.unique(places))
    ]
    error = sum(count * abs(confidence - accuracy) for confidence, accuracy, count in bins) / len(right)
    kept = confidences >= threshold
    kept_right = 100 * float(right[kept].mean()) if kept.any() else None
    return Reliability(error, 100 * float(kept.mean()), kept_right, bins)


def agreed_trees(parses: Sequence[Iterable[Tree]]) -> Iterator[Tree]:
    """The trees in which all parsers give every word the same head and label."""
    for first, *others in zip(*parses, strict=True):
        all_agree = all(tree.heads == first.heads and tree.labels == first.labels for tree in others)
        if all_agree and None not in first.heads:
            yield first


def most_confident_trees(trees: Iterable[Tree], share: float) -> list[Tree]:
    """The `share` of the parsed trees whose arcs have the highest mean confidence."""
    parsed = [tree for tree in trees if None not in tree.heads]
    parsed.sort(key=lambda tree: -fmean(confidence or 0 for confidence in tree.confidences))
    return parsed[: round(share * len(parsed))]
