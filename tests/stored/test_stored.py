"""What a release stored must open in every later one.

Each archive holds synthetic inputs, their finished run with a few checkpoints, and an exported model.
Versions 1 and 2 have the run's recipe, and version 3 the `train` command that made it.
Never make one anew: a new format version gets an archive of its own.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state, update_count
from fairseq_syntax.recipes.flags import command_line
from fairseq_syntax.recipes.loading import load_recipe, read_recipe
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.runner.records import FileState
from fairseq_syntax.study.preparation import Preparation, RunOptions
from fairseq_syntax.study.run import Study
from fairseq_syntax.study.stored_plan import stored_plan
from fairseq_syntax.trees.conll import read_trees
from tests.recipes.resolving import resolved
from tests.support import forked, own_output

CORRECTED_STEPS = {"words", "treebank.sample", "treebank.treebank"}


def unpacked(version, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"version-{version}.tar.xz"), folder, filter="data")
    return folder


@pytest.fixture(params=[1, 2, 3])
def stored(request, tmp_path):
    return unpacked(request.param, tmp_path)


@pytest.fixture(params=[1, 2])
def run_of_recipe(request, tmp_path):
    return unpacked(request.param, tmp_path)


@pytest.fixture
def run_of_train(tmp_path, monkeypatch):
    """Its recipe names the inputs where they were, so they are named anew as a user who moved them would."""
    monkeypatch.chdir(unpacked(3, tmp_path))
    recipe = tmp_path / "run/recipe.yaml"
    recipe.write_text(recipe.read_text().replace("/tmp/example", str(tmp_path)))
    return tmp_path


def lines_of(path):
    return path.read_text().splitlines()


def assert_parses_as_before(model, path):
    before = list(read_trees(path))[:20]
    for old, new in zip(before, model.parse([tree.words for tree in before]), strict=True):
        assert (new.heads, new.labels, new.tags) == (old.heads, old.labels, old.tags)
        assert new.confidences == pytest.approx(old.confidences, abs=1e-3)


@pytest.mark.parametrize("system", ["share-equal", "stack-hidden"])
def test_a_joint_model_keeps_its_output(stored, system):
    run = stored / "run/systems" / system / "seed1"
    model, sources = fairseq_syntax.load(run / "model"), stored / "run/text/words/held-out/test/source"
    before = lines_of(run / "test/test.txt")
    assert own_output(run / "model", lines_of(sources)) == before
    changed = [old for old, new in zip(before, model.translate(lines_of(sources)), strict=True) if old != new]
    assert all(re.search(r"( .+?)\1\1", old) for old in changed), "only a loop may change"
    assert_parses_as_before(model, run / "test/test.conllu")


def test_a_model_that_reorders_keeps_its_output(tmp_path):
    unpacked(2, tmp_path)
    run, sources = tmp_path / "run/systems/best/seed1", tmp_path / "run/text/words/held-out/test/source"
    assert own_output(run / "model", lines_of(sources)) == lines_of(run / "test/test.txt")


def test_a_parser_and_an_exported_model_keep_their_output(stored):
    run = stored / "run"
    assert_parses_as_before(fairseq_syntax.load(run / "parser/model"), run / "text/trees/train.conllu")
    sources = lines_of(run / "text/words/held-out/test/source")
    expected = lines_of(run / "systems/share-equal/seed1/test/test.txt")
    assert fairseq_syntax.load(stored / "ctranslate2-model").translate(sources) == expected


def assert_stays_finished(cli, run, *arguments):
    before = json.loads((run / "results.json").read_text())
    done = cli(*arguments)
    assert done.code == 0, done.err
    # The archives hold no logs, so each log is of a step that ran again: one whose stage was corrected.
    assert {log.stem for log in (run / "logs").iterdir()} <= CORRECTED_STEPS
    assert "its result has changed" not in done.err and "planning" not in done.err
    after = json.loads((run / "results.json").read_text())
    assert [after[key] for key in ("runs", "models")] == [before[key] for key in ("runs", "models")]


def test_a_finished_run_stays_finished(cli, run_of_recipe):
    run = run_of_recipe / "run"
    assert_stays_finished(cli, run, "run", run_of_recipe / "recipe.yaml", "--out", run)


def test_a_wrong_result_of_a_release_is_made_again_and_its_models_are_kept(cli, run_of_train):
    """The run's record is made to say that the release wrote other words than today's stage does."""
    run = run_of_train / "run"
    record = json.loads((run / "steps/words.json").read_text())
    (run / "text/words/train.en").write_text("wrong words\n")
    record["files"]["text/words/train.en"] = FileState.of(run / "text/words/train.en")
    (run / "steps/words.json").write_text(json.dumps(record))
    model = (run / "systems/share-equal/seed1/model/model.pt").read_bytes()
    checkpoint = (run / "systems/share-equal/seed1/checkpoints/checkpoint_last.pt").read_bytes()

    done = cli("run", "run/recipe.yaml", "--out", "run", "--data-only")
    assert done.code == 0 and "its result has changed" in done.err, done.err
    assert (run / "logs/data-bin.log").exists() and not (run / "logs/parser.train.log").exists()
    assert (run / "systems/share-equal/seed1/model/model.pt").read_bytes() == model
    assert (run / "systems/share-equal/seed1/checkpoints/checkpoint_last.pt").read_bytes() == checkpoint
    study = Study(Preparation(read_recipe("run/recipe.yaml"), [], RunOptions(run)))
    reasons = {step.name: reason for step, reason in study.dry_run().items()}
    assert reasons["systems.baseline.seed1.train"] == "a corrected step before it gave another result"
    assert reasons["data-bin"] is None


def test_a_finished_run_whose_recipe_states_no_version_stays_finished(cli, run_of_recipe):
    recipe, run = run_of_recipe / "recipe.yaml", run_of_recipe / "run"
    recipe.write_text(recipe.read_text().partition("\n")[2])
    assert "format_version" not in recipe.read_text()
    assert_stays_finished(cli, run, "run", recipe, "--out", run)
    assert_stays_finished(cli, run, "run", recipe, "--out", run)
    assert_stays_finished(cli, run, "run", run / "recipe.yaml", "--out", run)


def test_a_finished_run_of_train_stays_finished_by_its_recipe_and_by_its_command(cli, run_of_train):
    run = run_of_train / "run"
    assert_stays_finished(cli, run, "run", run / "recipe.yaml", "--out", run)
    assert_stays_finished(cli, run, *shlex.split((run_of_train / "command").read_text())[1:])


@pytest.mark.slow
def test_a_checkpoint_trains_on_from_its_data_bin(run_of_recipe):
    last = run_of_recipe / "run/systems/share-equal/seed1/checkpoints/checkpoint_last.pt"
    updates = update_count(read_state(last))
    flags = resolved(run_of_recipe / "recipe.yaml").systems["share-equal"].flags
    flags |= {"user_dir": "fairseq_syntax", "save_dir": last.parent, "num_workers": 0, "max_epoch": 21}
    forked("fairseq-train", run_of_recipe / "run/data-bin", *command_line(flags))
    assert update_count(read_state(last)) == updates * 21 // 20


@pytest.mark.slow
def test_a_muon_checkpoint_trains_longer_from_before_its_decay(cli, run_of_train):
    changes = "systems={share-equal: {arch: transformer_share_equal}}", "train.max_update=310"
    done = cli("run", "run/recipe.yaml", "--out", "run", "--set", *changes)
    assert done.code == 0 and "resuming after 180 updates" in done.err, done.err
    (model,) = json.loads((run_of_train / "run/results.json").read_text())["models"]
    assert model["updates"] == 310 and model["valid_bleu"] > 40


def test_a_plan_of_version_1_keeps_the_rates_that_its_fine_tunings_had(run_of_train):
    own_files = "{subword_model: codes, dictionary: dict}"
    changes = ["systems={baseline: , later: {start_from: baseline}, given: {checkpoint: a.pt}}"]
    recipe, _ = load_recipe("run/recipe.yaml", [*changes, f"source={own_files}", f"target={own_files}"])
    systems = resolve(recipe, choices=stored_plan(run_of_train / "run").choices).systems
    assert [system.flags["lr"] for system in systems.values()] == [0.0277, 0.0277, 0.0003]
