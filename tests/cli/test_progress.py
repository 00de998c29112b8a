"""What the console shows while a run trains."""

import json
import time

import pytest

from fairseq_syntax.cli.progress import RunProgress
from fairseq_syntax.runner.steps import Call, Step, log_path

A_QUARTER = f"| INFO | train_inner | {json.dumps({'epoch': 1, 'num_updates': 25})}\n"


@pytest.fixture
def shown_after(tmp_path, monkeypatch, capsys, write):
    """The console's line for the first of two trainings, when it has run so long and has that log."""

    def show(seconds, log):
        call = Call("", "", {"flags": {"max_update": 100}}, "")
        first, second = (Step(name, f"train {name}", call, [], cost=1) for name in "ab")
        progress = RunProgress(tmp_path)
        progress.expect({first: "new", second: "new"}, slots=1)
        progress.start(first)
        write(str(log_path("a")), log)
        for clock in ("time", "monotonic"):
            later = getattr(time, clock)() + seconds
            monkeypatch.setattr(time, clock, lambda later=later: later)
        progress.tick(first)
        return capsys.readouterr().err

    return show


def test_a_line_of_progress_has_the_time_left_for_all_trainings(shown_after):
    # A quarter took ten minutes, so this training has 30 left and the next takes 40.
    assert "25%  train a: epoch 1  about 1:10:00 of training left" in shown_after(600, A_QUARTER)


def test_the_time_before_the_first_update_does_not_lengthen_the_time_left(shown_after, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    began = time.strftime("%Y-%m-%d %H:%M:%S,000", time.localtime(time.time() + 900))
    log = f"{began} | INFO | fairseq.trainer | begin training epoch 1\n{A_QUARTER}"
    assert "about 1:10:00 of training left" in shown_after(900 + 600, log)


@pytest.mark.parametrize(
    "work", ["running the encoder: 500 of 900 sentences", "aligning subwords: pass 2 of 5"]
)
def test_the_work_before_the_first_update_is_shown(shown_after, work):
    assert f"0%  train a: {work}" in shown_after(600, f"| INFO | fairseq_syntax | {work}\n")
