"""What a release stored must open in every later one.

Each archive holds a recipe, its synthetic inputs, its finished run with one training checkpoint, and an
exported model. Never make one anew: a new format version gets an archive of its own.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state, update_count
from fairseq_syntax.recipes.flags import TRANSLATION, command_line
from fairseq_syntax.recipes.loading import load_recipe
from fairseq_syntax.trees.conll import read_trees
from tests.support import forked, own_output


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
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
    shutil.unpack_archive(Path(__file__).with_name("version-2.tar.xz"), tmp_path, filter="data")
    run, sources = tmp_path / "run/systems/best/seed1", tmp_path / "run/text/words/held-out/test/source"
    assert own_output(run / "model", lines_of(sources)) == lines_of(run / "test/test.txt")


def test_a_parser_and_an_exported_model_keep_their_output(stored):
    run = stored / "run"
    assert_parses_as_before(fairseq_syntax.load(run / "parser/model"), run / "text/trees/train.conllu")
    sources = lines_of(run / "text/words/held-out/test/source")
    expected = lines_of(run / "systems/share-equal/seed1/test/test.txt")
    assert fairseq_syntax.load(stored / "ctranslate2-model").translate(sources) == expected


def test_a_finished_run_stays_finished(cli, stored):
    before = json.loads((stored / "run/results.json").read_text())
    done = cli("run", stored / "recipe.yaml", "--out", stored / "run")
    assert done.code == 0, done.err
    assert not (stored / "run/logs").exists()
    after = json.loads((stored / "run/results.json").read_text())
    assert [after[key] for key in ("runs", "models")] == [before[key] for key in ("runs", "models")]


@pytest.mark.slow
def test_a_checkpoint_trains_on_from_its_data_bin(stored):
    last = stored / "run/systems/share-equal/seed1/checkpoints/checkpoint_last.pt"
    updates = update_count(read_state(last))
    flags = TRANSLATION | load_recipe(str(stored / "recipe.yaml"))[0].flags_of("share-equal")
    flags |= {"user_dir": "fairseq_syntax", "save_dir": last.parent, "num_workers": 0, "max_epoch": 21}
    forked("fairseq-train", stored / "run/data-bin", *command_line(flags))
    assert update_count(read_state(last)) == updates * 21 // 20
