"""Recipes as plans: which steps they come to, with nothing run."""

from types import SimpleNamespace

import pytest

from fairseq_syntax.parsers.outside import spacy_pipeline
from fairseq_syntax.recipes.loading import shipped_recipes
from fairseq_syntax.runner.scheduler import pending_steps
from fairseq_syntax.study.checkpoints import has_last_checkpoints
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.study.stages.training import extendable_limits, train
from fairseq_syntax.study.system_plan import SystemPlan
from tests.recipes.resolving import checked, resolved

AS_BEGUN = "corpus.check=false"  # A run of an earlier release gets this.


def plan(recipe):
    """Each step by its name, with every grid's first point chosen."""
    data = DataPlan(recipe)
    parsers = ParserPlan(data)
    parsers.settle_rounds(lambda _: False, None)
    for parser in recipe.own_parsers:
        parsers.scores(parser)
    systems = SystemPlan(parsers)
    systems.trials()
    for seed in recipe.seeds:
        for system in recipe.systems:
            systems.run(systems.best_point(system, None), seed)
    return data.steps


def trainings(steps):
    return [step for step in steps.values() if step.call.stage == "training.train"]


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_passes_the_checks_and_reads_only_what_it_makes(name, monkeypatch):
    # spaCy's pipelines are not on PyPI, and a plan needs only their versions.
    monkeypatch.setattr(spacy_pipeline, "_installed", lambda _: SimpleNamespace(dist=None))
    steps = plan(checked(name))
    outputs = [output for step in steps.values() for output in step.outputs]
    assert len(set(outputs)) == len(outputs)
    for step in trainings(steps):
        assert step.call.arguments["data"] in [output for need in step.needs for output in need.outputs]


@pytest.mark.parametrize(
    ("name", "count", "stores"),
    [
        ("demo", 3, ["data-bin.ud.auto"]),
        ("ldc-nist", 5, ["data-bin.codt.auto", "data-bin.codt.gold"]),
        # Four systems with three seeds, and three more trials of the baseline.
        ("tatoeba-study", 15, ["data-bin.ud.auto"]),
        ("tatoeba-best", 16, ["data-bin.ud.auto"]),
        ("tree-quality", 12, ["data-bin+bert.ud.auto", "data-bin.ud.auto", "data-bin.ud.gold"]),
        ("gsd-parser", 0, []),
    ],
)
def test_the_trainings_and_trees_of_a_shipped_recipe(name, count, stores):
    steps = plan(resolved(name))
    assert len(trainings(steps)) == count
    assert sorted(name for name, step in steps.items() if step.call.stage == "parsing.store") == stores


@pytest.mark.parametrize(("name", "mends"), [("defaults-tatoeba", True), ("tatoeba", False)])
def test_the_rule_chooses_and_scores_with_loops_mended(name, mends):
    calls = {step.call.stage: step.call for step in plan(resolved(name)).values()}
    assert calls["decoding.select"].arguments["decoding"].mend_loops == mends
    assert ("mend_loops" in calls["decoding.evaluate"].arguments) == mends


def test_each_point_of_a_wide_grid_is_trained():
    flags = (
        "activation_dropout attention_dropout clip_norm dropout label_smoothing warmup_init_lr weight_decay"
    )
    grid = [f"{flag}: {[0.001, 0.002] if flag[0] in 'ac' else [0.001]}" for flag in flags.split()]
    steps = plan(resolved("demo", [f"grid={{{', '.join(grid)}}}", "systems={baseline: }"]))
    varied = [[step.call.arguments["flags"][flag] for flag in flags.split()[:3]] for step in trainings(steps)]
    assert sorted(varied) == [
        [a, b, c] for a in (0.001, 0.002) for b in (0.001, 0.002) for c in (0.001, 0.002)
    ]


def test_systems_train_seed_by_seed_and_the_baseline_first():
    steps = plan(resolved("demo", ["seeds=[7,3]"]))
    order = pending_steps(trainings(steps), lambda step: "new" if step.group else None)
    assert [step.name.split(".")[1:3] for step in order] == [
        [system, f"seed{seed}"] for seed in (7, 3) for system in ("baseline", "stack-hidden", "share-equal")
    ]


def test_a_systems_own_grid_beats_what_it_inherits():
    changes = ["grid={lr: [0.1, 0.2]}", "grid_for=baseline", "systems.share-equal.grid={lr: [0.3]}"]
    steps = plan(resolved("demo", changes))
    rates = [
        steps[f"systems.{name}.seed1.train"].call.arguments["flags"]["lr"]
        for name in ("share-equal", "stack-hidden")
    ]
    assert rates == [0.3, 0.1]


KEYED_RECIPE = """
format_version: 1
corpus: {train: {tsv: a, columns: [1, 2]}, hold_out: {valid: 1}, tests: {news: {source: b, references: c}}}
treebanks: {bank: {train: d, hold_out: {valid: 0.1, test: 0.1}}}
parser: {vectors: v, encoding: utf-8, calibrate: true, confidence: marginal}
parsers:
  adapted: {bert: e, tune_bert: {max_epoch: 1}, adapt: {method: v-tri, rounds: 1}}
variants: {half: {fraction: 0.5}}
grid: {lr: [1, 2]}
systems:
  baseline:
  reader: {arch: transformer_syntax, methods: [gcn, sawr]}
  joint: {arch: transformer_share_equal, tree_source: both, parser: adapted, variant: half}
  wide: {match_parameters: reader}
"""
VERSION_1_KEYS = {
    "parser.test": "ef534d2a28ab",
    "parsers.adapted.tuned-bert-states.treebanks.bank.test": "7b99107e1409",
    "parsers.adapted.test": "5299b3cec863",
    "data-bin.test": "0cd32c04f380",
    "systems.baseline.seed1.test": "c806962a6862",
    "data-bin.ud.auto.test": "7353fb28adff",
    "systems.reader.seed1.test": "06801c22ae3e",
    "data-bin-half+adapted.test": "30084e93bf3f",
    "systems.joint.seed1.test": "d150878b136a",
    "systems.wide.seed1.test": "c35f1a958a17",
}


def test_steps_keep_the_keys_of_version_1(write):
    """Or users' finished runs would train again. These steps have every kind of stage behind them."""
    steps = plan(resolved(write("r.yaml", KEYED_RECIPE), [AS_BEGUN]))
    assert {name: steps[name].key[:12] for name in VERSION_1_KEYS} == VERSION_1_KEYS


TRANSFORMED = """systems={baseline: , best: {arch: transformer_share_equal, recombine: deep, reorder: source},
    twin: {twin_of: best}, signal: {arch: transformer_share_equal, recombine: shallow, reorder: signal},
    student: {distill_from: best}, tree: {target_tree: en}}"""
VERSION_2_KEYS = {
    "best": "55b10ef02143",
    "twin": "43bcc04422e1",
    "signal": "e549794c45f6",
    "student": "6f877bd380dc",
    "tree": "381859f466c5",
}


def test_transforms_keep_the_keys_of_version_2(write):
    changes = ["format_version=2", "grid=null", "parsers.en={side: target, scheme: t}", TRANSFORMED, AS_BEGUN]
    changes.append("treebanks.tb={scheme: t, train: q, hold_out: {valid: 0.1}}")
    steps = plan(resolved(write("r.yaml", KEYED_RECIPE), changes))
    assert {name: steps[f"systems.{name}.seed1.test"].key[:12] for name in VERSION_2_KEYS} == VERSION_2_KEYS


def test_a_control_may_choose_a_lighter_loss_unless_the_user_set_it(write):
    systems = "systems={baseline: , joint: {arch: transformer_share_equal}, twin: {twin_of: joint}}"
    recipe = str(write("r.yaml", "corpus: {train: {tsv: a, trees: b}}"))
    chosen = resolved(recipe, [systems])
    assert [system.grid for system in chosen.systems.values()] == [
        {},
        {},
        {"parser_loss_weight": [0.1, 0.01]},
    ]
    assert len(trainings(plan(chosen))) == 4
    assert not resolved(recipe, [systems, "train.parser_loss_weight=1"]).systems["twin"].grid


@pytest.mark.parametrize(
    ("saved", "flags", "needed", "enough"),
    [
        ("6 7 8 9 10", {}, 5, True),
        ("6 7 8 9 10", {}, 10, False),
        ("1 2 3", {}, 10, True),
        ("2 4", {"save_interval": 2}, 10, True),
        ("9 10", {"keep_last_epochs": 2}, 5, True),
        ("1 _1_100 _2_200", {"save_interval_updates": 100}, 5, True),
        ("1 _1_300 _2_400", {"save_interval_updates": 100}, 5, False),
    ],
)
def test_whether_enough_checkpoints_were_kept(write, tmp_path, saved, flags, needed, enough):
    empty_zip = b"PK\x05\x06" + bytes(18)
    for name in [*saved.split(), "_last"]:
        write(f"checkpoint{name}.pt", empty_zip)
    assert has_last_checkpoints(tmp_path, flags, needed) is enough
    write(f"checkpoint{saved.split()[-1]}.pt", "cut off")
    assert not has_last_checkpoints(tmp_path, flags, needed)


@pytest.mark.parametrize(
    ("flags", "limits"),
    [
        ({"lr_scheduler": "inverse_sqrt", "max_update": 9}, ["max_epoch", "max_update"]),
        ({"lr_scheduler": "cosine", "max_update": 9}, []),
        ({"lr_scheduler": "polynomial_decay", "max_update": 9}, []),
        ({"lr_scheduler": "polynomial_decay", "total_num_update": 9}, ["max_epoch", "max_update"]),
        ({"patience": 2}, []),
    ],
)
def test_a_training_goes_on_only_where_its_limit_shaped_nothing(flags, limits):
    assert extendable_limits(flags) == limits


@pytest.mark.parametrize(("batches", "gpus", "world", "share"), [(4, 2, 2, 2), (6, 4, 2, 3), (2, 2, 2, 1)])
def test_gpus_that_share_an_update_keep_its_size(tmp_path, batches, gpus, world, share):
    launcher = ["sh", "-c", 'echo "$@" > "$0"', str(tmp_path / "given")]
    flags = {"arch": "transformer", "update_freq": batches}
    train(tmp_path, flags, tmp_path, launcher=launcher, sharing_gpus=gpus)
    given = (tmp_path / "given").read_text().split()
    assert {f"--distributed-world-size={world}", f"--update-freq={share}"} <= set(given)


@pytest.mark.parametrize("host_has_gpu", [True, False])
def test_the_launching_host_decides_nothing_for_the_workers(monkeypatch, tmp_path, host_has_gpu):
    monkeypatch.setattr("torch.cuda.is_available", lambda: host_has_gpu)
    launcher = ["sh", "-c", 'echo "$@" > "$0"', str(tmp_path / "given")]
    train(tmp_path, {"arch": "transformer"}, tmp_path, processes=8, launcher=launcher)
    given = (tmp_path / "given").read_text()
    assert given.startswith("-m fairseq_cli.train") and "--distributed-world-size=8" in given
    assert "backend" not in given and "num-workers" not in given
