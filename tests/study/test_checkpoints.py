"""A training's folder may hold the user's own files too."""

import shutil

import pytest

from fairseq_syntax.data.checkpoint_files import read_state, update_count
from fairseq_syntax.errors import InputError
from fairseq_syntax.study.checkpoints import has_last_checkpoints, recover, rewind, saved_checkpoints
from fairseq_syntax.study.stages.training import train
from tests.support import tiny_flags

pytestmark = pytest.mark.slow

FLAGS = tiny_flags("transformer", lr_scheduler="late_decay", max_update=6, save_interval_updates=2)
USERS_NAMES = ["checkpoint_for_paper.pt", "checkpoint_last copy.pt", "checkpoint_avg5.pt", "checkpoint.pt"]


@pytest.fixture(scope="module")
def finished(data_bin, tmp_path_factory):
    train(data_bin, FLAGS, folder := tmp_path_factory.mktemp("checkpoints"))
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "checkpoints")


def contents(folder, names):
    return {name: (folder / name).read_bytes() for name in names}


def test_training_longer_leaves_the_users_files_and_learns_nothing_from_them(data_bin, folder):
    for name in [*USERS_NAMES, "ended_at_6.pt"]:
        shutil.copy(
            folder / "checkpoint_1_2.pt" if "ended" in name else folder / "checkpoint_last.pt", folder / name
        )
    (folder / "checkpoint_notes.pt").write_text("no checkpoint at all")
    before = contents(folder, [*USERS_NAMES, "ended_at_6.pt", "checkpoint_notes.pt"])
    rewind(folder, FLAGS | {"max_update": 8})
    assert recover(folder) == 4
    assert list(saved_checkpoints(folder)) == [2, 4]
    train(data_bin, FLAGS | {"max_update": 8}, folder)
    assert contents(folder, before) == before
    assert update_count(read_state(folder / "ended_at_6.2.pt")) == 6
    assert [path.name for path in saved_checkpoints(folder).values()] == [
        f"checkpoint_1_{updates}.pt" for updates in (2, 4, 6, 8)
    ]


@pytest.mark.parametrize("name", ["checkpoint2027.pt", "checkpoint_2027_01.pt"])
def test_a_copy_that_fairseq_would_delete_by_its_name_stops_the_training(data_bin, folder, name):
    (folder / "checkpoint_1_2.pt").rename(folder / name)
    before = contents(folder, [path.name for path in folder.iterdir()])
    assert list(saved_checkpoints(folder)) == [4, 6]
    with pytest.raises(InputError, match=f"did not write {folder / name}.*rename it"):
        train(data_bin, FLAGS | {"max_update": 8}, folder)
    assert contents(folder, before) == before


@pytest.mark.parametrize(("needed", "kept"), [(1, [30, 55]), (2, [30, 40, 50, 55])])
def test_a_finished_training_keeps_its_last_checkpoints_and_one_from_before_the_decay(
    data_bin, tmp_path, needed, kept
):
    flags = tiny_flags(
        "transformer", lr_scheduler="late_decay", max_update=55, encoder_layers=1, max_tokens=60
    )
    train(data_bin, flags, tmp_path, keep=needed)
    assert sorted(update_count(read_state(path)) for path in tmp_path.glob("*.pt")) == kept
    assert [has_last_checkpoints(tmp_path, flags, wider) for wider in (needed, 5)] == [True, False]
