"""A step's key follows the values that it runs with, and the revision of its stage."""

from argparse import Namespace

import pytest

from fairseq_syntax.recipes.flags import TRANSLATION, parse_flags
from fairseq_syntax.recipes.loading import load_recipe, read_recipe
from fairseq_syntax.recipes.sections import Decoding
from fairseq_syntax.runner import steps
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.steps import Step, call, digest, stage
from fairseq_syntax.study.flag_defaults import CONFIGS, changed_defaults, implied_flags, own_defaults
from fairseq_syntax.study.run import RunOptions, Study
from fairseq_syntax.study.stages import data_bin
from fairseq_syntax.translation.criterion import SyntaxTranslationLossConfig
from tests.study.test_plans import plan


def changed_steps(before):
    return {name for name, step in plan(load_recipe("demo")[0]).items() if step.key != before[name]}


@pytest.fixture(scope="module")
def before():
    return {name: step.key for name, step in plan(load_recipe("demo")[0]).items()}


def test_a_changed_default_of_a_flag_redoes_the_trainings_that_take_it(before, monkeypatch):
    monkeypatch.setattr(
        SyntaxTranslationLossConfig.__dataclass_fields__["parser_loss_weight"], "default", 0.2
    )
    changed = changed_steps(before)
    assert "systems.share-equal.seed1.train" in changed and not changed & {"parser.train", "data-bin"}
    assert changed_defaults(TRANSLATION | {"parser_loss_weight": 1}) is None


def test_a_changed_default_of_a_setting_counts_as_the_same_value_given():
    class Later(Decoding):
        beam: int = 12

    assert digest(Later()) == digest(Decoding(beam=12)) != digest(Decoding())


def test_a_corrected_stage_is_redone_with_all_that_follows(before, monkeypatch):
    monkeypatch.setitem(steps._stages, data_bin.binarize, ("data_bin.binarize", 2))
    changed = changed_steps(before)
    assert {"data-bin", "systems.baseline.seed1.test"} <= changed and "subwords.en" not in changed


def test_moving_a_stage_changes_no_key():
    first, moved = stage("a")(lambda size: None), stage("a")(lambda size: None)
    moved.__module__, moved.__name__ = "elsewhere", "renamed"
    assert Step("", "", call(first, 1), []).key == Step("", "", call(moved, 1), []).key


def test_a_stage_cannot_hide_a_default():
    with pytest.raises(TypeError, match="default of size"):
        stage("a")(lambda size=1: None)


def test_every_flag_of_ours_has_an_implied_value():
    for registry in CONFIGS.values():
        for name, config in registry.items():
            if config and config.__module__.startswith("fairseq_syntax."):
                assert own_defaults(config).keys() <= implied_flags().get(name, {}).keys(), name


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


def test_a_run_of_version_2_keeps_the_test_set_that_it_held_out(write, corpus, tmp_path):
    """That version inherited it beside the recipe's own."""
    own = f"{{news: {{source: {corpus}/test.raw.zh, references: {corpus}/test.raw.en}}}}"
    pairs = f"{{source: {corpus}/train.raw.zh, target: {corpus}/train.raw.en}}"
    rest = "systems: {baseline: }\ntrain: {max_tokens: 9, max_epoch: 1}"
    write("base.yaml", f"corpus: {{train: {pairs}, hold_out: {{valid: 9, test: 30}}}}\n{rest}")
    recipe = str(write("r.yaml", f"extends: base.yaml\ncorpus: {{tests: {own}}}"))

    def steps_to_do(*changes):
        return list(Study(read_recipe(recipe), changes, RunOptions(tmp_path / "run")).dry_run())

    then = steps_to_do("corpus.hold_out.test=30")
    assert {step.key for step in steps_to_do()} != {step.key for step in then}
    StepRecords(tmp_path / "run").start(next(step for step in then if step.name == "words"))
    assert {step.key for step in steps_to_do()} == {step.key for step in then}
