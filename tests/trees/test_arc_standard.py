"""The transition system, its oracle and its features."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.trees.arc_standard import (
    LEFT,
    NO_LABEL,
    RIGHT,
    SHIFT,
    Configurations,
    oracle,
    projectivize,
)
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.search import is_projective
from fairseq_syntax.trees.tree import find_cycle
from tests.support import trees


def replay(batch, watch=None):
    """The heads that the oracle's moves build. Each arc's label is its dependent's number."""
    lengths, paths = np.array([len(heads) for heads in batch]), [oracle(heads) for heads in batch]
    state = Configurations(lengths, lengths.max() + 1)
    while len(state.rows):
        moves, words = np.array([paths[row][state.step] for row in state.rows]).T
        assert state.allowed()[np.arange(len(moves)), moves].all()
        if watch:
            watch(state, paths)
        state.apply(moves, words)
    heads, labels = state.arcs()
    assert all(
        row[:size].tolist() == [*range(1, size + 1)] for row, size in zip(labels, lengths, strict=True)
    )
    return [row[:size].tolist() for row, size in zip(heads, lengths, strict=True)]


def plain_features(size, moves):
    """Chen and Manning's 18 positions, from lists."""
    stack, buffer, heads = [0], list(range(1, size + 1)), {}
    for move, _ in moves:
        if move == SHIFT:
            stack.append(buffer.pop(0))
        else:
            dependent = stack.pop(-2 if move == LEFT else -1)
            heads[dependent] = stack[-1]

    def nth(items, index):
        return items[index] if index < len(items) else None

    def left(word, index=0):
        return nth(sorted(child for child, head in heads.items() if head == word and child < word), index)

    def right(word, index=0):
        return nth(
            sorted(child for child, head in heads.items() if head == word and child > word)[::-1], index
        )

    top = [nth(stack[::-1], index) for index in range(3)]
    near = [side(word, index) for word in top[:2] for index in (0, 1) for side in (left, right)]
    far = [side(side(word)) for side in (left, right) for word in top[:2]]
    return [*top, *(nth(buffer, index) for index in range(3)), *near, *far]


@given(st.lists(trees(max_size=12), min_size=1, max_size=3))
def test_the_oracle_rebuilds_the_tree_through_the_papers_features(batch):
    def watch(state, paths):
        for row, tokens, labels in zip(state.rows, *state.features(), strict=True):
            expected = plain_features(state.lengths[row], paths[row][: state.step])
            assert [None if token == state.none else token - state.roots[row] for token in tokens] == expected
            assert labels.tolist() == [word or NO_LABEL for word in expected[6:]]

    heads = [projectivize(tree.heads) for tree in batch]
    assert replay(heads, watch) == heads


@given(trees(max_size=12))
def test_lifting_moves_arcs_only_upwards_and_only_if_some_cross(tree):
    lifted = projectivize(tree.heads)
    assert is_projective(lifted) and lifted.count(0) == 1
    assert (lifted == tree.heads) == is_projective(tree.heads)
    for old, new in zip(tree.heads, lifted, strict=True):
        while old != new:
            assert old
            old = tree.heads[old - 1]


def test_further_roots_go_under_the_first():
    assert projectivize([2, 0, 0, 3]) == [2, 0, 2, 3]


def test_any_allowed_moves_give_a_projective_tree_with_one_root():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 12, size=200)
    state = Configurations(lengths, 12)
    while len(state.rows):
        moves = (state.allowed() * rng.uniform(1, 2, size=(len(state.rows), 3))).argmax(axis=1)
        state.apply(moves, np.full_like(moves, RIGHT))
    for row, size in zip(state.arcs()[0], lengths, strict=True):
        heads = row[:size].tolist()
        assert heads.count(0) == 1 and not find_cycle(heads) and is_projective(heads)


@pytest.mark.slow
def test_the_oracle_rebuilds_every_projective_public_tree(shared):
    every = [tree.heads for path in shared.glob("data/dependency/*/*.conllu*") for tree in read_trees(path)]
    projective = [
        heads for heads in every if heads.count(0) == 1 and None not in heads and is_projective(heads)
    ]
    assert len(projective) > 0.9 * len(every) > 10_000
    assert replay(projective) == projective
