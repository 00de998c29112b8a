"""When `train` has its fourth system."""

import json
from functools import partial
from pathlib import Path

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.documents import Document, Origin
from fairseq_syntax.recipes.loading import checked_recipe
from fairseq_syntax.runner.records import RECORDS
from fairseq_syntax.study import both_sides
from tests.study.test_further_parts import held_out
from tests.study.test_pretrained_runs import QUICK, flags_in
from tests.study.test_train_command import steps_done

THREE = ["baseline", "share-equal", "stack-hidden"]
FOUR = [*THREE, "both-sides"]


@pytest.fixture
def english(monkeypatch):
    monkeypatch.setattr(both_sides, "installed_pipeline", {"en": "en_tiny"}.get)


@pytest.fixture
def recipe(tmp_path):
    def load(*assignments, chosen=()):
        document = Document({"corpus": {"train": {"file": "pairs.tsv"}}}, {(): Origin("train", Path())}, [])
        add = partial(both_sides.add_both_sides, tmp_path, chosen)
        return checked_recipe(document, assignments, None, chosen, add)

    return load


@pytest.mark.parametrize(
    ("assignments", "systems"),
    [
        ([], FOUR),
        (["target.lang=en-GB"], FOUR),
        (["systems.share-equal.shared_layers=1"], FOUR),
        (["target.lang=de"], THREE),
        (["encoder=some-bert"], THREE),
        (["from=some-model"], THREE),
        (["target={segmenter: none, subwords: sentencepiece}"], THREE),
        (["train.reorder=true"], THREE),
        (["parsers.target={spacy: en_mine, side: target}"], THREE),
        (["systems.mine.dropout=0.3"], ["mine"]),
    ],
)
def test_it_joins_the_default_systems_where_it_can_help(english, recipe, assignments, systems):
    assert list(recipe(*assignments).systems) == systems


def test_without_a_pipeline_it_is_left_out_unless_it_is_named(recipe):
    assert list(recipe().systems) == THREE and not recipe().parsers
    with pytest.raises(InputError, match="python -m spacy download en_core_web_sm"):
        recipe(chosen=["both-sides"])


def test_naming_it_adds_it_beside_an_encoder_and_a_flag_keeps_its_architecture(english, recipe):
    assert list(recipe("encoder=some-bert", chosen=["both-sides"]).systems) == ["both-sides"]
    found = recipe("encoder=some-bert", "systems.both-sides.dropout=0.3")
    assert list(found.systems) == FOUR
    flags = {"arch": "transformer_stack_hidden", "target_syntax": "target", "dropout": 0.3}
    assert found.systems["both-sides"].others == flags


def test_a_begun_run_keeps_its_systems_and_its_pipeline(english, recipe, tmp_path):
    (tmp_path / RECORDS).mkdir()
    assert list(recipe().systems) == THREE
    assert list(recipe(chosen=FOUR).systems) == FOUR
    resolved = {"format_version": 1, "parsers": {"target": {"spacy": "en_earlier"}}}
    (tmp_path / "resolved.json").write_text(json.dumps(resolved))
    assert list(recipe().systems) == FOUR and recipe().parsers["target"].spacy == "en_earlier"


@pytest.mark.slow
def test_train_adds_it_and_its_recipe_repeats_the_run(english, spacy_pipelines, cli, corpus, tmp_path):
    out = tmp_path / "out"
    arguments = ["train", corpus / "train.raw.zh", corpus / "train.raw.en", *held_out(corpus), "--out", out]
    arguments += ["--treebank", corpus / "train.conllu", "--set", *QUICK, "parser.train.max_update=2"]
    done = cli(*arguments, "--systems", "baseline", "both-sides")
    assert done.code == 0, done.err
    flags = flags_in(out / "systems/both-sides/seed1")
    assert (flags["arch"], flags["target_syntax"]) == ("transformer_stack_hidden", "target")
    (comparison,) = json.loads((out / "results.json").read_text())["comparisons"]
    assert (comparison["system"], comparison["against"]) == ("both-sides", "baseline")
    again = cli("run", out / "recipe.yaml", "--out", out)
    assert again.code == 0 and steps_done(again) == []
    assert ", ".join(FOUR) in cli(*arguments, "--dry-run").out


@pytest.mark.slow
def test_a_baseline_alone_neither_needs_nor_reports_the_targets_pipeline(cli, corpus, tmp_path):
    files = corpus / "train.raw.zh", corpus / "train.raw.en"
    options = "--systems", "baseline", "--set", *QUICK, "parsers.target={spacy: en_gone, side: target}"
    done = cli("train", *files, "--out", tmp_path, *options)
    assert done.code == 0, done.err
    assert "Parser target" not in json.loads((tmp_path / "results.json").read_text())["setup"]
