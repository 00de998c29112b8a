"""Outside segment scores, scores by kind of sentence, and what a run can detect."""

import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation.breakdowns import mean_distance, swapped_percentage, tree_depth
from fairseq_syntax.evaluation.segment_scores import as_counts, parse_scores
from fairseq_syntax.evaluation.significance import MEAN, compare, judge
from fairseq_syntax.study.tuning_notes import flags_at_edge, was_still_improving
from fairseq_syntax.trees.tree import Tree
from tests.support import trees

COMET = "a.txt\tSegment 0\tscore: 0.8000\na.txt\tSegment 1\tscore: 0.6000\na.txt\tscore: 0.7000\n"


def test_plain_numbers_and_comets_lines_read_alike():
    assert parse_scores(COMET.splitlines(), "f") == parse_scores([" 0.8", "6e-1", ""], "f") == [0.8, 0.6]


@pytest.mark.parametrize(
    "text",
    ["0.8\n0,6", "0.8\n\n0.6", "0.8\nnan", "0.8\n1 0.6", COMET.replace("a.txt\tSegment 1", "b\tSegment 1")],
)
def test_a_line_that_is_no_score_is_named(text):
    with pytest.raises(InputError, match=r"f(, line |:)2"):
        parse_scores(text.splitlines(), "f")


def test_compare_takes_scores_and_does_not_say_which_way_is_better(cli, write):
    base = np.random.default_rng(1).random(200)
    files = [
        write(name, "\r\n".join(map(str, scores)))
        for name, scores in [("a", base), ("b", base - 0.1), ("c", base)]
    ]
    _, lower, same = json.loads(cli("compare", *files, "--scores", "--json").out)["systems"]
    assert (lower["verdict"], same["verdict"]) == ("lower", "not distinguishable")
    assert lower["difference"] == pytest.approx(-0.1) and lower["score"] == pytest.approx(base.mean() - 0.1)
    assert "-0.1000" in cli("compare", *files, "--scores").out
    assert "2 scores in" in cli("compare", files[0], write("short", "1\n2\n"), "--scores").err


def test_a_detectable_difference_is_found_about_four_times_in_five():
    rng = np.random.default_rng(1)

    def judged(gain):
        base, other = (as_counts(mean + rng.normal(size=(5, 1)) + np.zeros(2)) for mean in (0, -gain))
        return judge([compare([base], [other], metric=MEAN, better="lower")], needs_seeds=True)[0]

    detectable = np.median([judged(0)["detectable"] for _ in range(60)])
    assert 0.65 < np.mean([judged(detectable)["verdict"] == "better" for _ in range(150)]) < 0.9


@given(trees())
def test_depth_is_the_longest_path(tree):
    def depth(word):
        return 1 + depth(tree.heads[word - 1]) if word else 0

    assert tree_depth(tree) == max(depth(word + 1) for word in range(len(tree)))


def test_distance_leaves_out_the_root():
    assert mean_distance(Tree(list("abc"), [3, 3, 0], *[[None] * 3] * 3)) == 1.5


@given(st.integers(2, 7).flatmap(lambda size: st.permutations(range(size))))
def test_reordering_counts_swapped_pairs(order):
    swapped = [first > second for first, second in combinations(order, 2)]
    assert swapped_percentage(order) == pytest.approx(100 * np.mean(swapped), abs=0.5)


def test_signs_of_too_little_tuning():
    grid = {"lr": [1, 2, 4], "dropout": [0, 0.1], "max_update": [10, 20], "arch": ["a", "b"], "clip": [1]}
    chosen = {"lr": 2, "dropout": 0, "max_update": 20, "arch": "b", "clip": 1}
    assert flags_at_edge(grid, chosen) == ["max_update"]
    falling, flat = (
        [{"updates": 10 * n, "nll_loss": max(5 - n / 5, floor)} for n in range(1, 11)] for floor in (0, 4)
    )
    assert was_still_improving(falling) and not was_still_improving(flat) and not was_still_improving([])
