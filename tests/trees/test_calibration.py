"""Confidences, the scores that judge them, and the choice of trees to train on."""

import json
from dataclasses import replace

import numpy as np
import pytest

from fairseq_syntax.trees.confidence import (
    agreed_trees,
    calibrated,
    fit_curve,
    most_confident_trees,
    reliability,
)
from fairseq_syntax.trees.tree import Tree
from tests.support import conllu


def test_an_overconfident_parser_is_set_right_on_other_arcs():
    rng = np.random.default_rng(0)
    truth = rng.beta(3, 1, size=20_000)
    right, claimed = rng.random(len(truth)) < truth, truth**3 / (truth**3 + (1 - truth) ** 3)
    mended = calibrated(claimed[10_000:], fit_curve(claimed[:10_000], right[:10_000]))
    assert reliability(claimed, right).error > 0.08
    assert reliability(mended, right[10_000:]).error < 0.02
    assert np.abs(mended - truth[10_000:]).mean() < 0.02


@pytest.mark.parametrize("right", [[True] * 5, [False] * 5, [False, False, True, False, False]])
def test_a_few_arcs_give_a_curve_that_never_falls(right):
    curve = fit_curve(np.array([0, 1, 0.5, 1, 0.9]), np.array(right))
    values = calibrated(np.linspace(0, 1, 50), curve)
    assert values.min() >= 0 and values.max() <= 1 and (np.diff(values) >= 0).all()


def test_score_trees_by_hand_on_a_partly_annotated_treebank(cli, write):
    gold = write("gold", conllu("a/2/nsubj b/0/root c/2/obl:tmod d/_/_ e/2/obj"))
    rows = conllu("a/2/obj b/0/root c/2/obl d/2/obj e/4/obj").splitlines()
    sure = [0.95, 1, 0.5, 0.99, 0.93]
    found = write("found", "".join(f"{row[:-1]}HeadProb={p}\n" for row, p in zip(rows, sure, strict=False)))
    options = ["score-trees", found, "--gold", gold, "--relations", "--calibration"]
    assert json.loads(cli(*options, "--json").out)["las"] == 25
    scores = json.loads(cli(*options, "--no-subtypes", "--json").out)
    assert (scores["uas"], scores["las"], scores["words"]) == (75, 50, 4)
    assert {row["relation"]: row["f1"] for row in scores["relations"]} == {
        "nsubj": 0,
        "obj": 0,
        "obl": 100,
        "root": 100,
    }
    assert scores["calibration"]["error"] == pytest.approx((0.5 + (2.88 - 2)) / 4)
    assert (scores["calibration"]["kept"], scores["calibration"]["kept_right"]) == (
        75,
        pytest.approx(200 / 3),
    )
    assert "0.345" in cli(*options).out
    assert "has no HeadProb" in cli("score-trees", gold, "--gold", gold, "--calibration").err


def test_voting_needs_every_head_and_label():
    tree, skipped = Tree(["a", "b"], [2, 0], ["x", "root"], [0.5, 0.9], ["N", "V"]), Tree.unparsed(["c"])
    surer = replace(tree, confidences=[0.9, 0.9], tags=["V", "V"])
    others = [surer, replace(tree, heads=[0, 1]), replace(tree, labels=["y", "root"]), skipped]
    ours = [tree, tree, tree, skipped]
    assert list(agreed_trees([ours, ours, others])) == [tree]
    assert most_confident_trees([tree, skipped, surer], 0.5) == [surer]
