"""Tree search against enumeration."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pytest

from fairseq_syntax.trees.control_trees import control_heads
from fairseq_syntax.trees.search import arc_marginals, best_labels, best_tree, best_trees, is_projective
from fairseq_syntax.trees.tree import find_cycle


def reaches_root(heads, word):
    for _ in heads:
        word = word and heads[word - 1]
    return word == 0


def is_tree(heads):
    return heads.count(0) == 1 and all(reaches_root(heads, word) for word in range(1, len(heads) + 1))


def has_crossing(heads):
    spans = sorted(sorted(arc) for arc in enumerate(heads, 1))
    return any(a < c < b < d for (a, b), (c, d) in combinations(spans, 2))


@cache
def all_trees(size, projective):
    every = product(range(size + 1), repeat=size)
    return [heads for heads in every if is_tree(heads) and not (projective and has_crossing(heads))]


@pytest.mark.parametrize("projective", [False, True])
@pytest.mark.parametrize("size", range(1, 7))
def test_the_best_tree_is_the_best_of_all(size, projective):
    rng, candidates, words = np.random.default_rng(size), all_trees(size, projective), np.arange(1, size + 1)
    table = np.array(candidates)
    for trial in range(90):
        # Ties, and scores that favour several roots, are the hard cases.
        scores = (
            rng.integers(3, size=(size + 1, size + 1))
            if trial % 3 == 0
            else rng.normal(size=(size + 1, size + 1))
        )
        scores[:, 0] += 2 * (trial % 2)
        heads = best_tree(scores, projective)
        assert tuple(heads) in candidates
        assert scores[words, heads].sum() == pytest.approx(scores[words, table].sum(axis=1).max())


def test_cycles_and_crossings_in_every_head_list():
    for heads in product(range(5), repeat=4):
        assert bool(find_cycle(heads)) != all(reaches_root(heads, word) for word in range(1, 5))
        assert not is_tree(heads) or is_projective(list(heads)) != has_crossing(heads)


@pytest.mark.parametrize("projective", [False, True])
def test_a_long_sentence_gets_a_tree(projective):
    assert is_tree(best_tree(np.random.default_rng(0).normal(size=(201, 201)), projective))


def test_control_trees():
    assert control_heads("chain", 4, 0) == (2, 3, 4, 0)
    assert control_heads("chain", 0, 0) == control_heads("random", 0, 0) == ()
    drawn = [control_heads("random", 9, sentence) for sentence in range(50)]
    assert all(map(is_tree, drawn))
    assert len(set(drawn)) == 50
    assert control_heads.__wrapped__("random", 9, 3) == drawn[3]


def padded_batch(rng, scale):
    lengths = np.array([1, 2, 3, 5, 4, 5])
    scores = scale * rng.normal(size=(len(lengths), 6, 6))
    scores[
        np.broadcast_to((np.arange(6) > lengths[:, None, None]) | np.eye(6, dtype=bool), scores.shape)
    ] = -1e9
    return scores, lengths


@pytest.mark.parametrize("projective", [False, True])
def test_a_batch_gets_each_sentences_best_tree(projective):
    rng = np.random.default_rng(1)
    for _ in range(40):
        scores, lengths = padded_batch(rng, 1)
        for heads, table, size in zip(best_trees(scores, lengths, projective), scores, lengths, strict=True):
            assert heads[:size].tolist() == best_tree(table[: size + 1, : size + 1], projective)


@pytest.mark.parametrize("scale", [0, 1, 3])
def test_marginals_are_sums_over_all_trees(scale):
    rng = np.random.default_rng(scale)
    for _ in range(10):
        scores, lengths = padded_batch(rng, scale)
        for found, table, size in zip(arc_marginals(scores, lengths), scores, lengths, strict=True):
            every, expected = np.array(all_trees(size, False)), np.zeros_like(found)
            weights = np.exp(table[np.arange(1, size + 1), every].sum(axis=1))
            np.add.at(expected, (np.arange(size), every), weights[:, None] / weights.sum())
            assert found == pytest.approx(expected, abs=1e-5)


def test_marginals_stay_distributions_under_huge_scores():
    rng = np.random.default_rng(0)
    for _ in range(50):
        scores, lengths = padded_batch(rng, 200)
        is_word = np.arange(5) < lengths[:, None]
        assert arc_marginals(scores, lengths).sum(axis=2) == pytest.approx(1.0 * is_word, abs=1e-3)


@pytest.mark.parametrize(
    ("middle", "expected"), [("root", [1, 2]), ("ROOT", [1, 2]), ("HED", [1, 2]), ("Pred", [0, 1])]
)
def test_the_roots_label_stands_exactly_on_the_root(middle, expected):
    scores = np.array([[3.0, 1.0, 2.0], [1.0, 3.0, 2.0]])
    assert best_labels(scores, np.array([True, False]), ["nsubj", middle, "obj"]).tolist() == expected
