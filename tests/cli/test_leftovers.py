"""Nothing is left behind or trained on that should not be."""

import errno
import os
import signal
import subprocess
import sys
import time
from multiprocessing import active_children
from multiprocessing.process import BaseProcess
from pathlib import Path

import pytest

from fairseq_syntax.data.tree_store import TreeStore
from fairseq_syntax.storage import staged
from fairseq_syntax.study.stages.given_bin import subword_rows
from tests.support import BIN, SMALL_RECIPE, conllu

WAITING = "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def test_binarize_leaves_test_sentences_out_and_their_trees_follow(cli, write, monkeypatch):
    monkeypatch.chdir(write("train.zh", "我 来\n你@@ 们 去\n他 走\n").parent)
    write("train.en", "I come\nyou go\nHe leaves\n")
    write("valid.zh", "你们 去\n")
    write("valid.en", "you are going\n")
    write("test.zh", "她 走\n")
    write("test.en", "he lea@@ ves\n")
    write("t.conllu", conllu("我/2/nsubj 来/0/root", "你们/2/nsubj 去/0/root", "他/2/nsubj 走/0/root"))
    splits = "--train", "train", "--valid", "valid", "--test", "test"
    assert "left 2 pairs out of train" in cli("binarize", *splits, "--out", "bin").err
    assert list(subword_rows(Path("bin"), ["train"], ("zh", "en"), "zh")) == [["我", "来"]]
    assert cli("binarize-trees", "bin", "--trees", "t.conllu", "--subwords", "train.zh").code == 0
    assert len(TreeStore(Path("bin/trees/ud/auto.train"))) == 1
    cli("binarize", *splits, "--out", "all", "--keep-test-sentences")
    assert len(list(subword_rows(Path("all"), ["train"], ("zh", "en"), "zh"))) == 3


def test_trees_of_an_earlier_text_are_not_left_beside_a_new_one(cli, write):
    old = write("out.conllu", "mine")
    done = cli("clean", write("a.zh", "我\n"), write("a.en", "I\n"), "--out", old.with_suffix(""))
    assert "out.conllu would not match" in done.err and not old.with_suffix(".zh").exists()


def test_a_full_disk_is_reported_with_the_output(tmp_path):
    with pytest.raises(OSError) as raised, staged(tmp_path / "out"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert raised.value.filename == str(tmp_path / "out")


def test_sigterm_leaves_no_scratch_file(tmp_path):
    arguments = [BIN / "fairseq-syntax", "segment", "--lang", "en", "--output", tmp_path / "out"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE) as process:
        wait_until(lambda: any(tmp_path.iterdir()))
        process.terminate()
        assert process.wait(120) == 128 + signal.SIGTERM
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_an_interrupted_run_stops_its_parser_command(corpus, write, tmp_path):
    write(
        "r.yaml",
        SMALL_RECIPE.replace(": train.", f": {corpus}/train.")
        .replace(": valid.", f": {corpus}/valid.")
        .replace(": test.", f": {corpus}/test."),
    )
    write("waiting.py", WAITING)
    arguments = [
        BIN / "fairseq-syntax",
        "run",
        "r.yaml",
        "--out",
        "out",
        "--parser-command",
        f"{sys.executable} waiting.py",
    ]
    arguments += ["--data-only", "--set", "parser.external=true", "corpus.train.trees=null"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    wait_until(lambda: not is_running((tmp_path / "pid").read_text()))


@pytest.mark.slow
def test_ctrl_c_in_planning_stops_quietly_while_the_steps_server_still_imports(corpus, write, tmp_path):
    write("slow_import.py", "import pathlib, time; pathlib.Path('importing').touch(); time.sleep(2)")
    script = "from fairseq_syntax.study import preparation as run; run.ALL_STAGES = ['slow_import']\n"
    script += "from fairseq_syntax.cli.main import main; raise SystemExit(main())"
    arguments = ["train", corpus / "train.raw.zh", corpus / "train.raw.en", "--out", "out"]
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments, "--set", "systems={baseline: }"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        wait_until((tmp_path / "importing").exists)
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        assert (
            process.communicate(timeout=120)[1] == "planning: reading the corpus, and timing this machine\n"
        )
    assert process.returncode == 130 and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_each_epochs_workers_and_files_go_with_it(data_bin, tmp_path, monkeypatch):
    from fairseq_syntax.study.stages.training import train
    from fairseq_syntax.translation.task import SyntaxTranslationTask
    from tests.support import tiny_flags

    counts, killed = [], []
    monkeypatch.setattr(BaseProcess, "terminate", lambda worker: killed.append(worker.kill()))

    def count(*_):
        counts.append((len(active_children()), Path("/proc/self/maps").read_text().count("(deleted)")))

    monkeypatch.setattr(SyntaxTranslationTask, "begin_epoch", count)
    flags = tiny_flags(
        "transformer_share_equal",
        subword_dropout=0.1,
        max_epoch=5,
        max_tokens=4000,
        num_workers=1,
        no_save=True,
    )
    train(data_bin, flags, tmp_path)
    assert not killed, "a worker was waited for in vain"
    assert len(counts) == 5 and all(
        last <= early for last, early in zip(counts[4], counts[2], strict=True)
    ), counts
