"""`binarize-trees` on text whose tokens are not the trees' words."""

import numpy as np
import pytest

from tests.support import conllu

BREAD = "1-2\tdu" + "\t_" * 8 + "\n" + conllu("de/3/case le/3/det pain/0/root")


@pytest.fixture
def stored_heads(cli, write, tmp_path):
    """The heads that the command stores for `trees` beside `text`, or its message."""
    from fairseq_syntax.data.text_store import binarize_text

    def run(text, trees, *options):
        files = write("text.zh", text), write("text.en", "x\n" * text.count("\n"))
        if not (tmp_path / "bin").exists():
            binarize_text(tmp_path / "bin", ("zh", "en"), {"train": files})
        model = ["--subword-model", write("model.words", "du\nde\nle\npain\n")]
        subwords = ["--subwords", files[0]] if "▁" in text else model
        done = cli("binarize-trees", tmp_path / "bin", "--trees", write("trees", trees), *subwords, *options)
        if done.code:
            return done.err
        (heads,) = (tmp_path / "bin").glob("trees/ud/*/heads.bin")
        return np.fromfile(heads, "<i4").tolist()

    return run


@pytest.mark.parametrize(("text", "heads"), [("du pain\n", [2, 0, -1]), ("de le pain\n", [3, 3, 0, -1])])
def test_multiword_tokens_are_read_as_the_data_bin_has_them(stored_heads, text, heads):
    assert stored_heads(text, BREAD) == heads


def test_every_line_keeps_its_place(stored_heads):
    trees = conllu("我/3/nmod 的/1/case 书/0/root", "\ufffd/0/root", "“/2/punct 好/0/root")
    assert stored_heads('▁我的 书\n\n\n▁" 好\n', trees) == [2, 0, -1, -1, -1, -1, -1, -1]


def test_only_a_treebanks_faulty_trees_may_be_skipped(stored_heads):
    trees = conllu("le/1/x") + BREAD + conllu("le/7/x")
    assert "2 of 3 trees" in stored_heads("pain\n", trees, "--gold")
    assert "needs --gold" in stored_heads("pain\n", trees, "--skip-bad-trees")
    assert stored_heads("pain\n", trees, "--gold", "--skip-bad-trees") == [2, 0, -1]
