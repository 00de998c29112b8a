"""A few shipped recipes, scaled down and trained. `test_plans` checks them all."""

import json

import pytest

from fairseq_syntax.recipes.loading import load_recipe
from tests.support import SCALED_DOWN, SCALED_DOWN_PARSER

pytestmark = pytest.mark.slow
SMALL = ["corpus.hold_out={valid: 4, test: 4}", "source.segmenter=rjieba"]


def run(cli, name, stand_ins, out, *extra):
    recipe = load_recipe(name)[0]
    changes = [*SCALED_DOWN, "seeds=1", *extra]
    if recipe.parser:
        changes += SCALED_DOWN_PARSER
    done = cli("run", name, "--data-dir", stand_ins, "--out", out, "--jobs", 2, "--set", *changes)
    assert done.code == 0, done.err
    return recipe, json.loads((out / "results.json").read_text())


def test_ldc_nist(cli, stand_ins, tmp_path):
    # So small a parser is sure of no arc.
    thresholds = [f"systems.{name}.min_confidence=0" for name in ("share-equal", "stack-hidden")]
    recipe, results = run(cli, "ldc-nist", stand_ins, tmp_path, *thresholds)
    expected = [(system, f"nist0{year}") for system in recipe.systems for year in range(3, 7)]
    assert [(found["system"], found["test_set"]) for found in results["runs"]] == expected
    assert all(found["signature"].startswith("nrefs:4|case:lc") for found in results["runs"])
    assert results["systems"][0]["bleu"] == pytest.approx(
        sum(found["bleu"] for found in results["runs"][:4]) / 4
    )
    assert "Learning to parse" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "tables/bleu.csv").read_text().startswith("System,nist03,nist04,nist05,nist06,Mean\n")


def test_demo_methods(cli, write, stand_ins, tmp_path):
    source, reference = (
        write("blank.zh", "老师阅读了报纸。\n\n猫。\n"),
        write("blank.en", "One.\nTwo.\nThree.\n"),
    )
    small = ["corpus.fraction=0.02", "corpus.hold_out={valid: 4}", "treebanks.sample.fraction=0.2"]
    small += ["treebanks.english.fraction=0.3"]
    small += [f"corpus.tests.blank={{source: {source}, references: {reference}}}", "source.segmenter=rjieba"]
    recipe, results = run(cli, "demo-methods", stand_ins, tmp_path / "run", *small)
    against = {found["system"]: found["against"] for found in results["comparisons"]}
    lstms = dict.fromkeys(["lstm-share-equal", "lstm-stack-hidden"], "lstm-baseline")
    assert against == dict.fromkeys(list(recipe.systems)[1:], "baseline") | lstms
    carriers = {path.parts[-4] for path in (tmp_path / "run").glob("systems/*/seed1/model/parser")}
    assert carriers == {"pascal", "label-features", "gcn", "tree-lstm", "tree-input", "phrase-heads"}
    assert {model["system"] for model in results["models"] if model["parsing"]} == set(lstms)
    (bracketed,) = (tmp_path / "run").glob("data-bin+target-english*/dict.en.txt")
    assert "<phrase:NP>" in bracketed.read_text()
    # For fairseq-generate: a tree for each line, the blank one too.
    assert (tmp_path / "run/data-bin/trees/ud/auto.test/sizes.bin").stat().st_size == 3 * 4


def test_two_schemes_of_gold_trees(cli, stand_ins, tmp_path):
    results = run(cli, "tatoeba-gold", stand_ins, tmp_path, *SMALL)[1]
    schemes = [{found["scheme"] for found in model["parsing"]} for model in results["models"]]
    assert schemes == [set(), {"ud", "sud"}, {"ud", "sud"}]


def test_a_wide_baseline_and_a_variant(cli, stand_ins, tmp_path):
    systems = """systems={baseline: , stack-hidden: {arch: transformer_stack_hidden, tree_source: random},
        wide: {match_parameters: stack-hidden}, words: {variant: words},
        joint: {arch: transformer_share_equal, variant: words}}"""
    variants = "variants={words: {source_subwords: words, fraction: 0.5}}"
    results = run(cli, "tatoeba", stand_ins, tmp_path, *SMALL, systems, variants)[1]
    against = {found["system"]: found["against"] for found in results["comparisons"]}
    assert against == {"stack-hidden": "baseline", "wide": "baseline", "joint": "words"}
    sizes = {model["system"]: model["parameters"] for model in results["models"]}
    assert sizes["baseline"] < sizes["wide"] == pytest.approx(sizes["stack-hidden"], rel=0.005)
    assert [system.get("arcs_kept") for system in results["systems"]] == [None, None, None, None, 1]
