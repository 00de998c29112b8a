import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from fairseq_syntax.errors import InputError
from fairseq_syntax.text import parallel, segmenters
from fairseq_syntax.text.files import segment_lines
from fairseq_syntax.text.lines import read_lines, squeeze
from fairseq_syntax.text.moses import Moses
from fairseq_syntax.text.segmenters import Segmenter, default_segmenter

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
        st.sampled_from([*"aA1sé中.,'`-\"?!& ", " ", " ", "Mr", "No", "U.S", "...", ".'", "the"]), max_size=14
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


@pytest.mark.parametrize("lang", ["zh", "zh-CN", "zh_TW", "zh-Hans", "cmn", "zho", "zho_Hans", "ZH"])
def test_each_code_for_chinese_gives_chinese_words(lang):
    assert Segmenter(lang, default_segmenter(lang)).split("我们学习") == ["我们", "学习"]


@pytest.mark.parametrize("lang", ["ja", "ja_XX", "jpn", "th", "km"])
def test_another_language_without_spaces_is_refused(lang):
    with pytest.raises(InputError, match="without spaces.*--segmenter, or a recipe's segmenter"):
        default_segmenter(lang)


WIDE = "工厂在２０３１年生产了３．５万台ＬＥＤ电视，涨了８％！"


@pytest.mark.parametrize(
    ("full_width", "words"),
    [
        ("apart", "工厂 在 ２ ０ ３ １ 年 生产 了 ３ ． ５ 万台 Ｌ Ｅ Ｄ 电视 ， 涨 了 ８ ％ ！"),
        ("words", "工厂 在 ２０３１ 年 生产 了 ３．５ 万台 ＬＥＤ 电视 ， 涨 了 ８％ ！"),
        ("ascii", "工厂 在 2031 年 生产 了 3.5 万台 LED 电视 ， 涨 了 8% ！"),
    ],
)
def test_full_width_letters_and_numbers(full_width, words):
    assert Segmenter("zh", "jieba", full_width=full_width).split(WIDE) == words.split()


def test_settings_that_do_not_name_a_width_split_as_they_always_did():
    assert Segmenter("zh", "jieba").split("ＬＥＤ") == ["Ｌ", "Ｅ", "Ｄ"]


def test_chinese_punctuation_keeps_its_width():
    line = "１．好．（一）：１，２；３！？"
    assert Segmenter("zh", "jieba", full_width="ascii").normalize(line) == "1．好．（一）：1，2；3！？"


@given(st.text("１3．.Ａb％，年 ", max_size=12), st.sampled_from(["jieba", "moses", "spaces"]))
def test_words_as_written_spell_the_line_and_normalize_to_the_models_words(line, tool):
    segmenter = Segmenter("zh", tool, full_width="ascii")
    written = segmenter.as_written().split(line)
    assert "".join(written) == line.replace(" ", "")
    assert list(map(segmenter.normalize, written)) == segmenter.split(line)
