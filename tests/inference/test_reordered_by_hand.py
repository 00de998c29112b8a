"""`pack` knows a model that learnt from the output of `reorder`, whatever its data-bin is called."""

import shutil

import pytest

from fairseq_syntax.data.tree_store import is_reordered
from fairseq_syntax.recipes.flags import command_line
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.subwords import load_subwords
from tests.support import forked, tiny_flags

pytestmark = pytest.mark.slow


def succeeding(cli):
    def run(*arguments):
        done = cli(*arguments)
        assert done.code == 0, done.err

    return run


@pytest.fixture
def by_hand(cli, corpus, tmp_path, monkeypatch):
    """The manual's commands, as far as the data-bin `bin` with no trees."""
    monkeypatch.chdir(tmp_path)
    run = succeeding(cli)
    text = corpus / "train.words.zh", corpus / "train.words.en"
    sizes = zip(*([len(line.split()) for line in read_lines(path)] for path in text), strict=True)
    links = (" ".join(f"{word}-{word}" for word in range(min(pair))) for pair in sizes)
    write_lines(tmp_path / "links", links)
    given = *text, "--trees", corpus / "train.conllu", "--links", "links"
    run("learn-reordering", *given, "--out", "rules.json")
    run("reorder", *given, "--rules", "rules.json", "--out", "ordered")
    ordered = "ordered.zh", "ordered.en", "--trees", "ordered.conllu", "--links", "ordered.fwd"
    run("recombine", *ordered, "--pairs", 20, "--out", "mixed")
    run("clean", "mixed.zh", "mixed.en", "--trees", "mixed.conllu", "--out", "clean")
    for lang in ("zh", "en"):
        model = load_subwords(corpus / f"{lang}.codes")
        lines = (" ".join(model.encode(line.split())) for line in read_lines(tmp_path / f"clean.{lang}"))
        write_lines(tmp_path / f"train.{lang}", lines)
    run("binarize", "--train", "train", "--valid", corpus / "valid", "--keep-test-sentences", "--out", "bin")
    return tmp_path / "bin"


@pytest.mark.parametrize("task", ["syntax_translation", "translation"])
def test_pack_asks_for_the_rules(cli, corpus, by_hand, tmp_path, task):
    is_stock = task == "translation"
    subwords = ["--subwords", "train.zh"] if is_stock else ["--subword-model", corpus / "zh.codes"]
    succeeding(cli)("binarize-trees", by_hand, "--trees", "clean.conllu", "--split", "train", *subwords)
    assert is_reordered(by_hand) and not is_reordered(corpus / "bin")
    stock = {"task": task, "criterion": "cross_entropy", "label_smoothing": None} if is_stock else {}
    flags = tiny_flags("transformer", max_update=1, num_workers=0, disable_validation=True, **stock)
    forked("fairseq-train", by_hand, "--user-dir", "fairseq_syntax", *command_line(flags))
    moved = by_hand.rename(tmp_path / "moved")
    if not is_stock:  # Its checkpoint knows by itself.
        shutil.rmtree(moved / "trees")
    codes = corpus / "zh.codes", corpus / "en.codes"
    done = cli(
        "pack", "checkpoints/checkpoint_last.pt", "--data-bin", moved, "--subwords", *codes, "--out", "model"
    )
    assert "give --reordering" in done.err and not (tmp_path / "model").exists()
