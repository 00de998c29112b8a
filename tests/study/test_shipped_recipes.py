"""The shipped recipes, scaled down. Those with BERT are in `test_parser_recipes`."""

import json

import pytest

from fairseq_syntax.recipes.checking import check_flags_of, check_trees_of
from fairseq_syntax.recipes.loading import load_recipe, shipped_recipes
from tests.support import METHOD_STUDIES, SCALED_DOWN, SCALED_DOWN_PARSER, WITH_BERT


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """One folder for all, so that each recipe does only what no earlier one did."""
    return tmp_path_factory.mktemp("shipped")


def run(cli, name, stand_ins, out, *extra):
    recipe = load_recipe(name)[0]
    changes = [
        *SCALED_DOWN * bool(recipe.systems),
        *SCALED_DOWN_PARSER * bool(recipe.parser),
        "seeds=1",
        *extra,
    ]
    done = cli("run", name, "--data-dir", stand_ins, "--out", out, "--jobs", 2, "--set", *changes)
    assert done.code == 0, done.err
    return recipe, json.loads((out / "results.json").read_text())


def test_ldc_nist(cli, stand_ins, tmp_path):
    recipe, results = run(cli, "ldc-nist", stand_ins, tmp_path)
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
    small += [f"corpus.tests.blank={{source: {source}, references: {reference}}}", "source.segmenter=rjieba"]
    recipe, results = run(cli, "demo-methods", stand_ins, tmp_path / "run", *small)
    against = {found["system"]: found["against"] for found in results["comparisons"]}
    lstms = dict.fromkeys(["lstm-share-equal", "lstm-stack-hidden"], "lstm-baseline")
    assert against == dict.fromkeys(list(recipe.systems)[1:], "baseline") | lstms
    carriers = {path.parts[-4] for path in (tmp_path / "run").glob("systems/*/seed1/model/parser")}
    assert carriers == {"pascal", "label-features", "gcn"}
    assert {model["system"] for model in results["models"] if model["parsing"]} == set(lstms)
    # For fairseq-generate: a tree for each line, the blank one too.
    assert (tmp_path / "run/data-bin/trees/ud/auto.test/sizes.bin").stat().st_size == 3 * 4


@pytest.mark.parametrize("name", METHOD_STUDIES)
def test_the_method_studies_pass_the_checks(name):
    """They are too many trainings for a test, and `demo-methods` has the same steps."""
    recipe, document = load_recipe(name)
    check_flags_of(recipe, document)
    check_trees_of(recipe, document)
    assert {recipe.role_of(system) for system in recipe.systems} == {"plain", "control", "syntax"}


@pytest.mark.parametrize(
    "name", sorted(set(shipped_recipes()) - {"demo", "demo-methods", "ldc-nist", *WITH_BERT})
)
def test_the_others(cli, stand_ins, out, name):
    small = ["corpus.hold_out={valid: 4, test: 4}", "source.segmenter=rjieba"] * (name != "gsd-parser")
    recipe, results = run(cli, name, stand_ins, out, *small)
    assert [found["system"] for found in results["runs"]] == list(recipe.systems)
    assert bool(results["parser"] and results["parser"]["parsing"]) == bool(recipe.parser)
    for model in results["models"]:
        schemes = {scheme for _, scheme in recipe.trees_of(model["system"], {})}
        assert {found["scheme"] for found in model["parsing"]} == schemes
    variants = {system["system"]: system["variant"] for system in results["systems"]}
    assert all(variants[found["system"]] == variants[found["against"]] for found in results["comparisons"])
    assert len(results["comparisons"]) >= len(recipe.systems) - len(set(variants.values()))
    sizes = {model["system"]: model["parameters"] for model in results["models"]}
    if "wide-baseline" in sizes:
        assert sizes["baseline"] < sizes["wide-baseline"] == pytest.approx(sizes["stack-hidden"], rel=0.005)
