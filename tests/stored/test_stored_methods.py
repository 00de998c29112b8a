"""Stored models of the other methods, the LSTM and the phrase parsers, and a data-bin with phrase trees.

As in `test_stored`, the inputs are synthetic, and an archive is never made anew.
"""

import shutil
from pathlib import Path

import pytest

import fairseq_syntax
from fairseq_syntax.trees.brackets import format_brackets
from fairseq_syntax.trees.constituency import under_top
from tests.support import make_batch, make_trainer, own_output

ARCHIVES = sorted((Path(__file__).parent / "methods").glob("*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path_factory):
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("stored"), filter="data")
    return folder


def lines_of(path):
    return path.read_text().splitlines()


@pytest.mark.parametrize("name", ["readers", "learners", "both-heads", "lstm"])
def test_a_translator_keeps_its_output(stored, name):
    folder = stored / "translators" / name
    found = own_output(folder / "model", lines_of(stored / "source"))
    assert found == lines_of(folder / "output")


@pytest.mark.parametrize("name", ["spans", "rules", "chart", "distance"])
def test_a_phrase_parser_keeps_its_output(stored, name):
    folder = stored / "parsers" / name
    trees = fairseq_syntax.load(folder / "model").parse(lines_of(stored / "source"))
    assert "".join(format_brackets(under_top(tree)) for tree in trees) == (folder / "output").read_text()


def test_both_kinds_of_tree_still_train(stored):
    trainer = make_trainer(stored / "data-bin", "transformer_share_equal")
    logged = trainer.train_step([make_batch(trainer)])
    assert logged["span_loss"] > 0 and logged["parser_loss"] > 0
