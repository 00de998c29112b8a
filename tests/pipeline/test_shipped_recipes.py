"""The shipped recipes, scaled down. Those with BERT are in `test_parser_recipes`."""

import json

import pytest

from fairseq_syntax.pipeline.loading import load_recipe, shipped_recipes
from tests.support import SCALED_DOWN, SCALED_DOWN_PARSER, WITH_BERT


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


@pytest.mark.parametrize("name", sorted(set(shipped_recipes()) - {"demo", "ldc-nist", *WITH_BERT}))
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
