"""A step's key follows the values that it runs with. The revision of its stage stays out of it."""

import json
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

import pytest
from fairseq.criterions import CRITERION_DATACLASS_REGISTRY as CRITERIA
from fairseq.models import MODEL_DATACLASS_REGISTRY as MODELS
from fairseq.optim import OPTIMIZER_DATACLASS_REGISTRY as OPTIMIZERS
from fairseq.optim.lr_scheduler import LR_SCHEDULER_DATACLASS_REGISTRY as SCHEDULERS
from fairseq.tasks import TASK_DATACLASS_REGISTRY as TASKS

from fairseq_syntax.parsers.outside.settings import OutsideSettings
from fairseq_syntax.recipes.flags import TRANSLATION, parse_flags, register_all
from fairseq_syntax.recipes.loading import read_recipe
from fairseq_syntax.recipes.sections import Decoding
from fairseq_syntax.runner import steps
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.steps import Step, call, digest, stage
from fairseq_syntax.study.preparation import Preparation, RunOptions
from fairseq_syntax.study.run import Study
from fairseq_syntax.study.stages import data_bin, outside
from tests.recipes.resolving import resolved
from tests.study.test_plans import plan


def changed_steps(before):
    return {name for name, step in plan(resolved("demo")).items() if step.key != before[name]}


@pytest.fixture(scope="module")
def before():
    return {name: step.key for name, step in plan(resolved("demo")).items()}


def test_a_changed_default_of_a_setting_counts_as_the_same_value_given():
    class Later(Decoding):
        beam: int = 12

    assert digest(Later()) == digest(Decoding(beam=12)) != digest(Decoding())


def test_a_corrected_stage_changes_no_key_and_is_known_to_all_that_follows(before, monkeypatch):
    monkeypatch.setitem(steps._stages, data_bin.binarize, ("data_bin.binarize", 2))
    assert not changed_steps(before)
    planned = plan(resolved("demo"))
    after = {name for name, step in planned.items() if planned["data-bin"] in step.revised_ancestors}
    assert "systems.baseline.seed1.test" in after and "subwords.en" not in after


def test_the_correction_of_spacys_trees_does_not_run_a_users_parser_again():
    def revision(settings):
        return call(outside.parse, {}, None, None, settings, [], Path("trees")).revision

    assert revision(OutsideSettings(spacy="en_core_web_sm")) > revision(OutsideSettings()) == 1


def test_moving_a_stage_changes_no_key():
    first, moved = stage("a")(lambda size: None), stage("a")(lambda size: None)
    moved.__module__, moved.__name__ = "elsewhere", "renamed"
    assert Step("", "", call(first, 1), []).key == Step("", "", call(moved, 1), []).key


def test_a_stage_cannot_hide_a_default():
    with pytest.raises(TypeError, match="default of size"):
        stage("a")(lambda size=1: None)


def test_the_defaults_of_our_flags_change_only_with_the_revision_of_training():
    """No key sees them. Raise that revision, and then the values in the file. A new flag needs no entry."""
    register_all()
    configs = {}
    for registry in (TASKS, CRITERIA, OPTIMIZERS, SCHEDULERS, MODELS):
        configs |= registry
    for name, defaults in json.loads(Path(__file__).with_name("flag_defaults.json").read_text()).items():
        assert {field.name: field.default for field in fields(configs[name])}.items() >= defaults.items(), (
            name
        )


def test_an_architectures_defaults_change_only_with_the_revision_of_training():
    """They are code, which no key sees. Raise that revision, and then the values here."""
    args = Namespace()
    for arch in ("transformer_share_equal", "transformer_stack_hidden"):
        vars(args).update(vars(parse_flags(TRANSLATION | {"arch": arch})))
    assert (args.shared_layers, args.parser_arc_dim, args.parser_label_dim, args.parser_span_dim) == (
        2,
        500,
        100,
        250,
    )
    assert (args.parser_dropout, args.parser_lstm_dim, args.parser_lstm_layers, args.stack_fusion) == (
        0.33,
        400,
        3,
        "add",
    )


def test_a_run_of_version_2_keeps_its_preset_and_the_test_set_that_it_held_out(write, corpus, tmp_path, cli):
    """That release inherited the test set beside the recipe's own, and needed no version in a recipe."""
    own = f"{{news: {{source: {corpus}/test.raw.zh, references: {corpus}/test.raw.en}}}}"
    pairs = f"{{source: {corpus}/train.raw.zh, target: {corpus}/train.raw.en}}"
    rest = "systems: {baseline: }\ntrain: {max_tokens: 9, max_epoch: 1}\nsource: {segmenter: rjieba}"
    write("base.yaml", f"corpus: {{train: {pairs}, hold_out: {{valid: 9, test: 30}}}}\n{rest}")
    recipe = str(write("r.yaml", f"extends: base.yaml\ncorpus: {{tests: {own}}}"))

    def keys(*changes):
        return {
            step.key
            for step in Study(
                Preparation(read_recipe(recipe), changes, RunOptions(tmp_path / "run"))
            ).dry_run()
        }

    then = keys("preset=fairseq", "corpus.check=false", "corpus.hold_out.test=30")
    assert keys("preset=fairseq", "corpus.check=false") != then
    write(
        "run/steps/words.json", json.dumps({"format_version": 2, "key": "", "done": True, "version": "0.2.0"})
    )
    assert keys() == then
    # This release then writes the record, and the run must still know how it began.
    assert cli("run", recipe, "--out", tmp_path / "run", "--data-only").code == 0
    assert StepRecords(tmp_path / "run").read("words").version != "0.2.0"
    assert StepRecords(tmp_path / "run").read("words").key in keys() & then
