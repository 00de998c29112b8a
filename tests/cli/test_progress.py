"""What the console shows while a run trains."""

import json
import time

from fairseq_syntax.cli.progress import RunProgress
from fairseq_syntax.runner.steps import Call, Step, log_path


def test_a_line_of_progress_has_the_time_left_for_all_trainings(tmp_path, monkeypatch, capsys, write):
    call = Call("", "", {"flags": {"max_update": 100}}, "")
    first, second = (Step(name, f"train {name}", call, [], cost=1) for name in "ab")
    progress = RunProgress(tmp_path)
    progress.expect({first: "new", second: "new"}, slots=1)
    progress.start(first)
    write(str(log_path("a")), f"| INFO | train_inner | {json.dumps({'epoch': 1, 'num_updates': 25})}\n")
    for clock in ("time", "monotonic"):
        later = getattr(time, clock)() + 600
        monkeypatch.setattr(time, clock, lambda later=later: later)
    progress.tick(first)
    # A quarter took ten minutes, so this training has 30 left and the next takes 40.
    assert "25%  train a: epoch 1  about 1:10:00 of training left" in capsys.readouterr().err
