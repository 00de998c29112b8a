import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from fairseq_syntax.text import parallel, segmenters
from fairseq_syntax.text.files import segment_lines
from fairseq_syntax.text.lines import read_lines, squeeze
from fairseq_syntax.text.moses import Moses
from fairseq_syntax.text.segmenters import Segmenter

TOKENIZERS = {lang: (Moses(lang), MosesTokenizer(lang)) for lang in ("en", "fr", "de")}


@pytest.mark.parametrize("tool", ["jieba", "rjieba"])
@pytest.mark.parametrize("space", [" ", "\t", "\u3000", "\xa0", "  "])
def test_a_space_is_a_boundary_and_never_a_word(tool, space):
    words = Segmenter("zh", tool).split(f"{space}我用 New York 地图 ".replace(" ", space))
    assert words == ["我用", "New", "York", "地图"]


def test_segmented_and_traditional_text():
    assert Segmenter("zh", "spaces").split("我们学习 漢語") == ["我们学习", "漢語"]
    assert Segmenter("zh", "jieba", simplify=True).split("我們學習漢語") == ["我们", "学习", "汉语"]


@pytest.mark.parametrize(
    ("segmenter", "line"),
    [
        (Segmenter("en", "moses"), 'He said, "It isn\'t free?"'),
        (Segmenter("zh", "jieba"), "我用New York地图。"),
    ],
)
def test_joining_undoes_splitting(segmenter, line):
    assert len(segmenter.split(line)) > 4
    assert segmenter.join(segmenter.split(line)) == line


def test_jieba_leaves_the_shared_temporary_folder_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert segmenters._chinese.__wrapped__("jieba")("我们学习") == ["我们", "学习"]
    assert not list(tmp_path.iterdir())


@settings(max_examples=600)
@given(
    st.lists(
        st.sampled_from([*"aA1sé中.,'`-\"?& ", " ", " ", "Mr", "No", "U.S", "...", ".'", "the"]), max_size=14
    ),
    st.sampled_from(sorted(TOKENIZERS)),
)
def test_moses_tokens_are_sacremoses_tokens(parts, lang):
    line, (ours, stock) = squeeze("".join(parts)), TOKENIZERS[lang]
    assert ours.tokenize(line).split() == stock.tokenize(line, escape=False)


def test_moses_tokens_are_sacremoses_tokens_on_real_text(shared):
    ours, stock = TOKENIZERS["en"]
    for name in ("wmt/wmt22/zh-en/generaltest2022.zh-en.ref.A.en", "parallel/un-testset/UNv1.0.testset.en"):
        for line in map(squeeze, read_lines(shared / "data" / name)):
            assert ours.tokenize(line).split() == stock.tokenize(line, escape=False)


def test_workers_keep_the_order_and_read_only_a_little_ahead(monkeypatch):
    monkeypatch.setattr(parallel, "_INLINE_CHUNKS", 1)
    lines = iter(f"line  {number}" for number in range(60_000))
    output = segment_lines(lines, Segmenter("en", "spaces"), workers=2)
    assert [next(output) for _ in range(10_000)] == [f"line {number}" for number in range(10_000)]
    assert len(list(lines)) > 30_000
