"""Kills, full disks and changed settings."""

import json
import os
import re
import resource
import shutil
import subprocess
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest
import torch

from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.study.status import _describe_running
from tests.support import QUICK_MAIN, SMALL_RECIPE, command, forked

pytestmark = pytest.mark.slow

SHORT_DEMO = [
    "train.min_confidence=0",
    "corpus.fraction=0.08",
    "corpus.hold_out={valid: 10, test: 20}",
    "train.max_update=40",
    "train.encoder_embed_dim=32",
    "decoding={beam: 1, lenpen: 1}",
]
SHORT_DEMO += [
    "parser.train.max_epoch=3",
    "parser.train.parser_lstm_dim=32",
    "treebanks.sample.fraction=0.3",
    "source.segmenter=rjieba",
]
SHORT_DEMO += ["train.max_target_positions=28", "train.decoder_layers=1", "parser.train.parser_lstm_layers=1"]


def findings(out):
    """What must not depend on interruptions: every weight, score and learning curve."""
    results = json.loads((out / "results.json").read_text())
    models = {
        str(path.relative_to(out)): dict(read_state(path)["model"])
        for path in sorted(out.glob("[ps]*/**/model.pt"))
    }
    models = {name: weights for name, weights in models.items() if not name.startswith("superseded")}
    return [results["runs"], [(model["curve"], model["parsing"]) for model in results["models"]]], models


def assert_same(first, second):
    (scores, weights), (other_scores, other_weights) = findings(first), findings(second)
    assert scores == other_scores
    assert len(weights) >= 2
    torch.testing.assert_close(weights, other_weights, rtol=0, atol=0)


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.02)


def working_in(out):
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It may end at any moment.
            if (process / "cwd").readlink() == out:
                return True
    return False


def test_the_demo_killed_at_three_stages_ends_as_an_unbroken_run(cli, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    options = ["--jobs", "2", "--set", *SHORT_DEMO]
    assert cli("demo", "--out", whole, *options).code == 0
    marks = [
        "steps/data-bin.json",
        "parser/checkpoints/checkpoint_last.pt",
        "systems/stack-hidden/seed1/checkpoints/checkpoint_last.pt",
    ]
    for mark in marks:
        process = subprocess.Popen(
            [*QUICK_MAIN, "demo", "--out", broken, *options], stderr=subprocess.DEVNULL
        )
        wait_for((broken / mark).exists, process)
        process.kill()
        process.wait()
        wait_for(lambda: not working_in(broken))
    assert not (broken / "results.json").exists()
    done = cli("demo", "--out", broken, *options)
    assert "resuming after" in done.err
    assert "segment the corpus" not in done.err
    assert_same(whole, broken)
    assert not list(broken.rglob(".partial-*"))


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    from fairseq_syntax.cli.main import main

    folder = tmp_path_factory.mktemp("finished")
    (folder / "r.yaml").write_text(SMALL_RECIPE)
    for path in [*corpus.glob("*.words.*"), corpus / "train.conllu"]:
        shutil.copy(path, folder)
    assert main(["run", str(folder / "r.yaml"), "--out", str(folder / "out"), "--jobs", "2"]) == 0
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    """A finished run with its inputs, moved: neither counts as a change."""
    return shutil.copytree(finished, tmp_path / "我的 run")


@pytest.fixture
def rerun(cli, folder):
    def run(*changes, recipe="r.yaml"):
        options = [change if change.startswith("--") else f"--set={change}" for change in changes]
        done = cli("run", folder / recipe, "--out", folder / "out", "--jobs", 2, *options)
        assert done.code == 0, done.err
        run.out, run.err = done.out, done.err
        return sorted(re.findall(r"^ *\d+:\d\d:\d\d  (.*)  \[\d+/\d+\]", done.err, re.MULTILINE))

    return run


def test_nothing_is_redone_even_without_checkpoints_or_from_the_kept_recipe(rerun, folder, finished):
    shutil.rmtree(folder / "out/systems/baseline/seed1/checkpoints")
    assert rerun() == []
    assert rerun(recipe="out/recipe.yaml") == []
    assert_same(folder / "out", finished / "out")


def test_a_changed_system_is_redone_alone_and_its_old_model_is_kept(rerun, folder):
    model = "systems/share-equal/seed1/model/model.pt"
    before = (folder / "out" / model).read_bytes()
    assert rerun("systems.share-equal.shared_layers=1") == [
        f"{verb} share-equal, seed 1" for verb in ("score", "train", "validate")
    ]
    assert (
        (folder / "out/superseded/1" / model).read_bytes() == before != (folder / "out" / model).read_bytes()
    )
    assert "kept the earlier" in rerun.err


def test_a_changed_test_set_trains_nothing(rerun, folder):
    (folder / "test.words.en").write_text((folder / "test.words.en").read_text().lower())
    redone = rerun()
    assert "score baseline, seed 1" in redone
    assert not [title for title in redone if title.startswith(("train", "validate", "segment"))]


def test_a_second_run_in_the_same_folder_is_refused(cli, folder):
    with filelock.FileLock(folder / "out/steps/lock"):
        done = forked("fairseq-syntax", "run", folder / "r.yaml", "--out", folder / "out", check=False)
    assert (done.returncode, "another run is using" in done.stderr) == (1, True)


def test_a_cut_off_checkpoint_is_passed_over(rerun, folder, finished):
    run = folder / "out/systems/baseline/seed1"
    shutil.rmtree(run / "model")
    record = folder / "out/steps/systems.baseline.seed1.train.json"
    record.write_text(record.read_text().replace("true", "false"))
    for name in ("checkpoint_last.pt", "checkpoint2.pt", "checkpoint_best.pt"):
        os.truncate(run / "checkpoints" / name, 20_000)
    assert "train baseline, seed 1" in rerun()
    assert "checkpoint_last.pt is cut off" in rerun.err
    assert_same(folder / "out", finished / "out")


def test_a_full_disk_gives_a_message_and_loses_nothing(rerun, folder, finished):
    shutil.rmtree(folder / "out/systems/share-equal")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    done = command(
        "fairseq-syntax", "run", folder / "r.yaml", "--out", folder / "out", check=False, preexec_fn=limit
    )
    assert done.returncode == 1
    assert "train share-equal, seed 1: the disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    assert all("share-equal" in title for title in rerun())
    assert_same(folder / "out", finished / "out")


def test_bad_input_found_by_a_step_names_its_line_and_keeps_the_models(cli, folder, finished):
    lines = (folder / "train.words.zh").read_text().splitlines()
    (folder / "train.words.zh").write_text("\n".join([*lines[:4], "别 的", *lines[5:]]))
    done = cli("run", folder / "r.yaml", "--out", folder / "out")
    assert (done.code, "train.words.zh, line 5: '别 的'" in done.err) == (1, True)
    assert_same(folder / "out", finished / "out")


def test_users_files_in_the_runs_folder_are_kept(rerun, folder):
    out = folder / "out"
    replaced = ["recipe.yaml", "report.html", "results.json", "tables/bleu.csv", "logs/subwords.en.log"]
    replaced += ["data-bin/mine", "data-bin/trees/ud/auto.train/mine", "systems/baseline/seed1/test/mine"]
    beside = ["tables/mine.csv", "logs/mine.log", "text/mine"]
    for name in replaced + beside:
        (out / name).write_text(f"my {name}")
    rerun("target.subword_size=200", "train.max_epoch=1", "systems.share-equal=null")
    for name in replaced:
        assert f"my {name}" in [path.read_text() for path in out.glob(f"superseded/*/{name}")]
    assert [(out / name).read_text() for name in beside] == [f"my {name}" for name in beside]
    assert not list(out.glob("superseded/*/data-bin/dict*"))


def test_a_higher_limit_goes_on_and_a_wider_average_gets_its_checkpoints(rerun, folder):
    def averaged():
        return json.loads((folder / "out/results.json").read_text())["models"][0]["checkpoints"]

    longer = "systems.share-equal=null", "train.max_epoch=7"
    rerun(*longer, "decoding.average=2")
    assert "resuming after" in rerun.err and averaged() == ["checkpoint6.pt", "checkpoint7.pt"]
    resumed = read_state(folder / "out/systems/baseline/seed1/checkpoints/checkpoint7.pt")["model"]
    assert "train baseline, seed 1" in rerun(*longer, "decoding.average=6")
    assert "resuming after" not in rerun.err
    assert averaged() == [f"checkpoint{epoch}.pt" for epoch in range(2, 8)]
    unbroken = read_state(folder / "out/systems/baseline/seed1/checkpoints/checkpoint7.pt")["model"]
    torch.testing.assert_close(dict(resumed), dict(unbroken), rtol=0, atol=0)


def test_checkpoints_that_were_deleted_are_not_left_out_of_an_average(rerun, folder, finished):
    for path in (folder / "out/systems/baseline/seed1").glob("checkpoints/checkpoint?.pt"):
        path.unlink()
    (folder / "out/systems/baseline/seed1/validation.json").unlink()
    assert "train baseline, seed 1" in rerun("tensorboard=true")
    assert_same(folder / "out", finished / "out")
    assert list((folder / "out/systems/baseline/seed1/checkpoints/tensorboard").glob("valid/events.*"))


def test_a_damaged_model_folder_is_made_again(rerun, folder, finished):
    os.truncate(folder / "out/systems/baseline/seed1/model/dict.en.txt", 100)
    assert rerun() == ["validate baseline, seed 1"]
    assert_same(folder / "out", finished / "out")


def test_redo_trains_one_system_and_the_others_are_marked_as_earlier(rerun):
    assert rerun("--redo=baseline") == [f"{verb} baseline, seed 1" for verb in ("score", "train", "validate")]
    earlier = rerun.out.partition("Trained by an earlier run")[2]
    assert re.findall(r"(\S+) +1 +(\S+)", earlier) == [("share-equal", version("fairseq-syntax"))]


def test_a_dry_run_says_what_and_why_and_changes_nothing(rerun, folder):
    (folder / "out/systems/baseline/seed1/test/news.txt").unlink()
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert rerun("--dry-run", "systems.share-equal.shared_layers=1") == []
    assert dict(re.findall(r"^(.*?) +do +(.*?) *$", rerun.out, re.MULTILINE)) == {
        "score baseline, seed 1": "systems/baseline/seed1/test/news.txt is missing",
        **{
            f"{verb} share-equal, seed 1": "a setting or an input changed"
            for verb in ("score", "train", "validate")
        },
    }
    assert re.search("train baseline, seed 1 +skip", rerun.out)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_status_from_another_shell(cli, folder):
    def status():
        return json.loads(cli("status", folder / "out", "--json").out)

    assert (status()["done"], status()["total"], status()["running"]) == (14, 14, [])
    arguments = ["run", folder / "r.yaml", "--out", folder / "out", "--set", "systems.baseline.max_epoch=500"]
    with subprocess.Popen([*QUICK_MAIN, *arguments], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: status()["seconds_left"], process)
            found, text = status(), cli("status", folder / "out").out
        finally:
            process.kill()
    (training,) = found["running"]
    assert (found["done"], training["title"]) == (11, "train baseline, seed 1")
    assert 0 < training["share"] < 1 and training["validation"]["loss"] > 0
    assert [model["model"] for model in found["validation"]] == ["systems/share-equal/seed1"]
    assert "11 of 14 steps are done. The run is running." in text
    wait_for(lambda: not working_in(folder / "out"))
    assert "The run is stopped." in cli("status", folder / "out").out


def test_a_recipe_trains_on_two_processes(rerun, folder):
    rerun("processes=2", "systems.baseline=null", "train.max_epoch=1")
    assert "training on 2 devices" in (folder / "out/logs/systems.share-equal.seed1.train.log").read_text()
    assert [run["system"] for run in json.loads((folder / "out/results.json").read_text())["runs"]] == [
        "share-equal"
    ]


def test_the_time_left_counts_from_the_checkpoint_that_a_longer_training_went_back_to(write):
    def entries(*updates):
        return "".join(
            f'| INFO | train_inner | {{"epoch": 1, "num_updates": {count}}}\n' for count in updates
        )

    log = write("log", entries(40) + entries(20, 60))
    step = SimpleNamespace(
        title="", cost=1, started=time.time() - 400, log_start=len(entries(40)), limits={"max_update": 100}
    )
    assert _describe_running(step, log)["seconds_left"] == pytest.approx(400, abs=30)
