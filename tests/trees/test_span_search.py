"""Searches over binary trees, against enumeration."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.trees.constituency import binarize
from fairseq_syntax.trees.span_search import (
    chart_split_scores,
    children_and_heights,
    cky,
    oracle_splits,
    top_down,
)
from tests.support import phrase_trees


@cache
def all_trees(start, end):
    if end - start == 1:
        return [((start, start, end),)]
    return [
        ((start, split, end), *left, *right)
        for split in range(start + 1, end)
        for left in all_trees(start, split)
        for right in all_trees(split, end)
    ]


def nodes_of(found, row):
    return {tuple(node) for node in found[found[:, 0] == row, 1:].tolist()}


@given(st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(0, 10**6), st.booleans())
def test_cky_equals_brute_force(lengths, seed, by_rules):
    table = np.random.default_rng(seed).normal(size=(len(lengths), 8, 8, 8))
    scores = (lambda *place: table[place]) if by_rules else chart_split_scores(table[:, 0])
    found = cky(scores, np.array(lengths))
    for row, length in enumerate(lengths):
        totals = {
            frozenset(tree): sum(scores(row, *node) for node in tree if node[0] != node[1])
            for tree in all_trees(0, length)
        }
        assert totals[frozenset(nodes_of(found, row))] == pytest.approx(max(totals.values()), abs=1e-4)


@given(st.lists(phrase_trees(), min_size=1, max_size=3))
def test_the_heights_of_its_gaps_give_a_tree_back(trees):
    nodes = np.array([(row, *node[:3]) for row, tree in enumerate(trees) for node in binarize(tree)])
    children, heights = children_and_heights(nodes)
    wide, distances = heights > 0, np.zeros((len(trees), 9))
    assert (nodes[children[wide, 0], 3] == nodes[wide, 2]).all() and (
        nodes[children[wide, 1], 1] == nodes[wide, 2]
    ).all()
    distances[nodes[wide, 0], nodes[wide, 2]] = heights[wide]
    found = top_down(lambda row, _, split, __: distances[row, split], np.array(list(map(len, trees))))
    assert sorted(found.tolist()) == sorted(nodes.tolist())


@given(phrase_trees(max_size=7))
def test_from_any_span_the_oracle_keeps_as_many_phrases_as_any_tree_can(tree):
    phrases = np.array([(0, start, start, end) for start, end in tree.chains], dtype=int).reshape(-1, 4)

    def kept(nodes):
        return sum((start, end) in tree.chains for start, _, end in nodes)

    for start in range(len(tree)):
        for end in range(start + 2, len(tree) + 1):
            (split,) = oracle_splits(phrases, np.array([[0, start, 0, end]]))
            trees = all_trees(start, end)
            assert max(kept(one) for one in trees if one[0][1] == split) == max(map(kept, trees))
