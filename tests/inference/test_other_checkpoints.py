"""`pack` with what older fairseq and Moses's scripts made."""

import shutil
from argparse import Namespace
from unittest.mock import patch

import pytest
import torch
from fairseq.logging.meters import AverageMeter

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plain(trained, tmp_path_factory):
    model = fairseq_syntax.load(trained("transformer_share_equal"))
    return model.export("fairseq", tmp_path_factory.mktemp("plain") / "model")


def save_as_fairseq_0_9(folder, path, **changes):
    state = read_state(folder / "model.pt")
    flags = {flag: value for flag, value in model_flags(state).items() if flag != "_name"}
    extra = state["extra_state"] | {"train_meters": {"loss": AverageMeter()}}
    old = {"args": Namespace(**flags | changes), "extra_state": extra}
    old |= {key: state[key] for key in ("model", "optimizer_history")}
    with patch.object(AverageMeter, "__module__", "fairseq.meters"):
        torch.save(old, path, _use_new_zipfile_serialization=False)
    return path


def pack(cli, checkpoint, corpus, data_bin, out):
    subwords = corpus / "zh.codes", corpus / "en.codes"
    options = "--data-bin", data_bin, "--subwords", *subwords, "--source-segmenter", "rjieba", "--out", out
    done = cli("pack", checkpoint, *options)
    assert done.code == 0, done.err
    return fairseq_syntax.load(out)


def test_an_old_checkpoint_packs_and_translates_as_a_new_one(cli, plain, corpus, tmp_path):
    old = save_as_fairseq_0_9(plain.folder, tmp_path / "old.pt")
    lines = (corpus / "test.raw.zh").read_text().splitlines()
    assert pack(cli, old, corpus, corpus / "bin", tmp_path / "model").translate(lines) == plain.translate(
        lines
    )


def test_an_old_checkpoint_is_checked_as_a_new_one(plain, tmp_path):
    with pytest.raises(InputError, match="fairseq would run its adaptive_softmax_cutoff"):
        read_state(save_as_fairseq_0_9(plain.folder, tmp_path / "code.pt", adaptive_softmax_cutoff="print()"))
    whole = save_as_fairseq_0_9(plain.folder, tmp_path / "old.pt").read_bytes()
    for size in (20, 2000, len(whole) - 100):
        (tmp_path / "cut.pt").write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"cut.pt is (damaged|cut off)"):
            read_state(tmp_path / "cut.pt")


def test_a_truecased_and_escaped_target_comes_out_plain(cli, plain, corpus, tmp_path):
    """The same model, as if its text had had no capital at the start, and `&quot;` for its full stop."""
    data_bin = shutil.copytree(corpus / "bin", tmp_path / "bin")
    entries = [line.split() for line in (data_bin / "dict.en.txt").read_text().splitlines()]
    renamed = ({".": "&quot;"}.get(word, f"<{word}>" if word[0].isupper() else word) for word, _ in entries)
    counts = (count for _, count in entries)
    (data_bin / "dict.en.txt").write_text("".join(map("{} {}\n".format, renamed, counts)))
    model = pack(cli, plain.folder / "model.pt", corpus, data_bin, tmp_path / "model")
    target = model.settings.translation.target
    assert target.truecased and target.join(["she", "said", "&quot;", "no", "&quot;"]) == 'She said "no"'
    (text,) = model.translate((corpus / "test.raw.zh").read_text().splitlines()[:1])
    assert text.endswith('"') and "&" not in text
