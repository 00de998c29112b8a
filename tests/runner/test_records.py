"""What a run may delete, move and call done."""

import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.scheduler import pending_steps
from fairseq_syntax.runner.steps import Call, Extent, Step
from fairseq_syntax.storage import files_in, staged


def step_for(name, output, setting=0, **options):
    return Step(name, name, Call("stages", name, {"setting": setting}, name), [Path(output)], **options)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def do(records, step, killed=False):
    records.start(step)
    with staged(records.out / step.outputs[0]) as draft:
        put(draft / "a", "ours")
        put(draft / "deep/b", "ours")
    with records.log_of(step).open("a") as log:
        log.write("ours")
    if not killed:
        records.finish(step)


def contents(folder):
    return [path.read_text() for path in files_in(folder)]


PLACES = """bin/a bin/mine bin/deep/b bin/trees/a bin/trees/mine model/a model/mine logs/bin.log logs/mine
steps/bin.json steps/report.json steps/lock steps/mine.json report.html tables/old tables/new tables/mine
superseded/1/bin/a .partial-mine/a"""
ACTIONS = st.one_of(
    st.tuples(st.just("user"), st.sampled_from(PLACES.split())),
    st.tuples(st.sampled_from(["bin", "trees", "model"]), st.tuples(st.integers(0, 1), st.booleans())),
    st.tuples(st.just("report"), st.sampled_from(["old", "new"])),
)


@given(st.lists(ACTIONS, min_size=4, max_size=14))
def test_no_sequence_of_runs_loses_a_users_file(actions):
    with tempfile.TemporaryDirectory() as folder:
        records = StepRecords(out := Path(folder))
        theirs = set()
        for number, (action, detail) in enumerate(actions):
            if action == "user":
                if (out / detail).exists():
                    theirs.discard((out / detail).read_text())
                # As long as ours, so that only the content tells them apart.
                put(out / detail, f"{number:04}")
                os.utime(out / detail, ns=(number, number))
                theirs.add(f"{number:04}")
                continue
            with records.locked():
                if action == "report":
                    with records.publishing("report") as draft:
                        put(draft / "report.html", "ours")
                        put(draft / "tables" / detail, "ours")
                else:
                    output = "bin/trees" if action == "trees" else action
                    step = step_for(action, output, detail[0], keep_outdated=action == "model")
                    records.sweep([step])
                    do(records, step, killed=detail[1])
            assert theirs <= set(contents(out))


def test_what_steps_wrote_is_deleted_and_models_are_kept(tmp_path):
    records = StepRecords(tmp_path)
    for setting in (0, 1):
        do(records, step_for("bin", "bin", setting))
        do(records, step_for("trees", "bin/trees", setting))
        do(records, step_for("model", "model", setting, keep_outdated=True))
        with records.publishing("report") as draft:
            put(draft / f"tables/{setting}", "ours")
    kept = [str(path.relative_to(tmp_path)) for path in files_in(tmp_path / "superseded")]
    assert kept == ["superseded/1/model/a", "superseded/1/model/deep/b"]
    assert files_in(tmp_path / "tables") == [tmp_path / "tables/1"]


@pytest.mark.parametrize("given", ["bin", "bin/mine", "link", "."])
def test_an_input_is_never_moved(tmp_path, given):
    put(tmp_path / "bin/mine", "mine")
    (tmp_path / "link").symlink_to("bin/mine")
    with pytest.raises(InputError, match="holds an input"):
        do(StepRecords(tmp_path, [tmp_path / given]), step_for("bin", "bin"))
    assert (tmp_path / "bin/mine").read_text() == "mine"


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("bin/deep/b", None, "bin/deep/b is missing"),
        ("bin/deep/b", "ou", "bin/deep/b changed"),
        ("bin/deep/b", "mine", "bin/deep/b changed"),
        ("bin/deep/b", "ours", None),
        ("bin/a", "calibrated", None),
        ("bin/mine", "mine", None),
        ("logs/bin.log", None, None),
        *(("steps/bin.json", text, "its record is damaged") for text in ("", "{", "[]", '{"key": 1}')),
    ],
)
def test_a_step_is_done_only_while_its_files_are_whole(tmp_path, path, content, reason):
    records = StepRecords(tmp_path)
    do(records, step := step_for("bin", "bin", editable=[Path("bin/a")]))
    if content is None:
        (tmp_path / path).unlink()
    else:
        put(tmp_path / path, content)
        os.utime(tmp_path / path, ns=(1, 1))
    assert records.why_pending(step) == reason


def test_a_record_of_version_1_is_done_and_owns_nothing(tmp_path):
    records = StepRecords(tmp_path)
    step = step_for("bin", "bin")
    put(tmp_path / "bin/mine", "mine")
    put(tmp_path / "steps/bin.json", json.dumps({"format_version": 1, "key": step.key, "done": True}))
    assert records.why_pending(step) is None
    do(records, step_for("bin", "bin", 1))
    assert (tmp_path / "superseded/1/bin/mine").read_text() == "mine"


def test_a_record_of_a_later_release_is_refused(tmp_path):
    put(tmp_path / "steps/bin.json", json.dumps({"format_version": 3, "key": "", "done": True}))
    with pytest.raises(InputError, match="upgrade fairseq-syntax"):
        StepRecords(tmp_path).why_pending(step_for("bin", "bin"))


@pytest.mark.parametrize(
    ("setting", "limits", "resumes"),
    [
        (0, {"epochs": 9}, True),
        (0, {}, True),
        (0, {"epochs": 2}, False),
        (0, {"epochs": 9, "updates": 100}, False),
        (1, {"epochs": 9}, False),
    ],
)
def test_only_a_higher_limit_resumes(tmp_path, setting, limits, resumes):
    def training(setting, limits):
        extent = Extent(Call("stages", "train", {"setting": setting}, "train"), limits)
        return step_for("train", "checkpoints", [setting, limits], resumable=True, extent=extent)

    do(records := StepRecords(tmp_path), training(0, {"epochs": 5}))
    assert records.resumes(training(setting, limits)) is resumes


def chain(revision, resumable=False):
    """Words, a data-bin and a training, of which the first has this revision."""
    words = step_for("words", "words", resumable=resumable)
    words.call = words.call._replace(revision=revision)
    data = step_for("bin", "bin", needs=[words])
    return words, data, step_for("train", "checkpoints", needs=[data], resumable=True, keep_outdated=True)


def run(records, goal, words="right"):
    """Do what is pending, as the scheduler does, and return the names of those steps."""
    names = []
    while pending := pending_steps([goal], records.why_pending):
        step = next(step for step in pending if pending.keys().isdisjoint(step.needs))
        records.start(step)
        text = words if step.name == "words" else f"from {(records.out / 'words/a').read_text()}"
        put(records.out / step.outputs[0] / "a", text)
        records.finish(step)
        names.append(step.name)
    return names


@pytest.mark.parametrize("resumable", [False, True])
def test_a_correction_with_the_same_result_redoes_nothing_else(tmp_path, resumable):
    records = StepRecords(tmp_path)
    run(records, chain(1, resumable)[-1])
    for revision in (2, 3):
        assert run(records, chain(revision, resumable)[-1]) == ["words"]
        assert run(records, chain(revision, resumable)[-1]) == []


@pytest.mark.parametrize("resumable", [False, True])
def test_a_correction_with_another_result_redoes_what_follows_and_keeps_the_training(tmp_path, resumable):
    records = StepRecords(tmp_path)
    run(records, chain(1, resumable)[-1], "wrong")
    assert run(records, chain(2, resumable)[-1]) == ["words", "bin", "train"]
    assert (tmp_path / "checkpoints/a").read_text() == "from right"
    assert (tmp_path / "superseded/1/checkpoints/a").read_text() == "from wrong"
    assert run(records, chain(3, resumable)[-1]) == ["words"]


def test_a_training_that_the_correcting_run_left_out_is_redone_later_and_never_resumed(tmp_path):
    records = StepRecords(tmp_path)
    run(records, (training := chain(1)[-1]), "wrong")
    records.finish(training, done=False)
    _, data, training = chain(2)
    run(records, data)
    assert not records.resumes(training)
    assert run(records, training) == ["train"]


@pytest.mark.parametrize(("before", "redone"), [("right", ["words"]), ("wrong", ["words", "bin", "train"])])
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_stopped_correction_still_knows_the_earlier_result(tmp_path, before, redone, is_killed):
    records = StepRecords(tmp_path)
    run(records, chain(1)[-1], before)
    words, _, training = chain(2)
    records.start(words)
    if not is_killed:
        records.finish(words, done=False)
    assert run(records, training) == redone


def test_making_a_lost_file_again_after_a_correction_redoes_nothing_else(tmp_path):
    records = StepRecords(tmp_path)
    run(records, chain(1)[-1])
    words, _, training = chain(2)
    run(records, training)
    (tmp_path / "words/a").unlink()
    assert run(records, words) == ["words"]
    assert run(records, training) == []
