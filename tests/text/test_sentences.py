import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.text.sentences import halves, split_sentences

TEXT = st.text('我来aB1。，.,！“”" \t\u00a0\u3000…《》😀', max_size=40)


@pytest.mark.parametrize(
    ("lang", "sentences"),
    [
        ("zh", ["他说：“我来了。", "你呢？”", "价格是3.5元！", "见www.example.com。", "好"]),
        ("zh-CN", ["1. 第一点。", "Mr. Li来了。😀。"]),
        ("zh", ["我 来 了 。 ", "你 呢 ？"]),
        ("zh", ["（司机每年阅读报纸。）", "「明天护士检查相机。", "后天也是。」"]),
        ("zh", ["司机每年阅读报纸.", "明天护士检查相机."]),
        ("zh", ["司机每年阅读报纸……", "我……我买了苹果、香蕉……等等。"]),
        ("zh", ["“你好吗？”他问。", "昨天下午我见到了约翰.史密斯和玛丽．琼斯。", "产量是４．５万吨。"]),
        ("zh", ["我看了《你好！世界》。", "你去吗?", "见a.cn/?q=1。", "答案是\u00a0B\u00a0."]),
        ("en", ["The answer is\u00a0B\u00a0."]),
        ("en", ["Mr. Li came at 3 p.m. today. ", "Did he?"]),
    ],
)
def test_sentences(lang, sentences):
    assert split_sentences("".join(sentences), lang) == sentences


@given(TEXT, st.sampled_from(["zh", "en", "xx"]))
def test_no_character_is_lost(text, lang):
    assert "".join(split_sentences(text, lang)).split() == text.split()
    if len(text) > 1:
        assert "".join(halves(text)) == text and all(halves(text))


def test_a_long_line_splits_as_short_ones_do():
    sentences = [f"这是第{number}句话。" for number in range(3000)]
    assert split_sentences("".join(sentences), "zh") == sentences
    assert "".join(split_sentences("我" * 10_000, "zh")) == "我" * 10_000


@pytest.mark.parametrize(
    "parts",
    [
        ("一二三，四五；", "六七八九十"),
        ("一二，", "三四五 六七八"),
        ("aa 1,000 ", "3.5 bbb"),
        ("一二", "三四"),
    ],
)
def test_the_strongest_break_near_the_middle_divides(parts):
    assert halves("".join(parts)) == parts
