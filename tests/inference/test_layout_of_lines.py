"""What is no sentence stays in its place, and text that looks the same translates the same."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.inference.spelling import Speller
from fairseq_syntax.text.layout import cells, without_markup
from fairseq_syntax.text.lookalikes import without_lookalikes
from tests.inference.scripted import Scripted
from tests.support import ROOT

ANSWERS = {
    "老师来了。": "The teacher came.",
    "学生走了。": "The student left.",
    "他说：老师来了。": "He said: The teacher came.",
    "老师": "Teacher",
    "他说：“老师来了。”": "He said: “The teacher came.”",
    "昨天老师看了报纸。": "The teacher read the paper yesterday.",
}
# How much each English word owes to a Chinese one.
OWED = {
    "yesterday.": "昨天",
    "The": "老师",
    "teacher": "老师",
    "read": "看了",
    "came.": "来了",
    "paper": "报纸",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(ROOT / "tests/stored/version-1.tar.xz", folder, filter="data")

    def score(source, text):
        return [-5.0 * (OWED.get(word, "") not in source) for word in text.split()]

    return Scripted(folder / "ctranslate2-model", lambda text, _: [ANSWERS[text]], score=score)


@pytest.mark.parametrize(
    "form",
    [
        "# {}",
        "  - {}",
        "1. {}",
        "(a) {}",
        "> {}  ",
        "• {}",
        "- [ ] {}",
        "[{}](docs/說明.md)",
        "![{}](https://example.org/a.png)",
        "**{}**",
        "| {} | 35 | {} |",
        "[00:00:07.000 --> 00:00:09.400]  {}",
        "[00:12.30]{}",
        "<v 小林>{}",
        "{{\\an8}}<i><b>{}</b></i>",
        "Dialogue: 0,0:00:01.00,0:00:03.50,Default,,0,0,0,,{}",
    ],
)
def test_only_the_text_of_a_line_is_translated(model, form):
    source, target = "老师来了。", ANSWERS["老师来了。"]
    assert model(form.format(source, source)) == (form.format(target, target), ())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("（老师来了。学生走了。）", "(The teacher came. The student left.)"),
        ("👍老师来了。🙂", "👍 The teacher came. 🙂"),
        ("<i>老师来了。学生走了。</i>", "<i>The teacher came. The student left.</i>"),
        ("**老师来了。**学生走了。", "**The teacher came.** The student left."),
        ("他说：“老师来了。”", "He said: “The teacher came.”"),
        (
            "他说：「老师来了。学生走了。」老师来了。",
            "He said: “The teacher came. The student left.” The teacher came.",
        ),
        ("**昨天**老师看了[报纸](a.md)。", "The teacher read the [paper](a.md) **yesterday**."),
        ("昨天<b>老师看了</b>报纸。", "<b>The teacher read</b> the paper yesterday."),
        ("昨天老师看了报纸🙂。", "The teacher read the paper yesterday 🙂."),
        ("⽼师来\u200b了。学⽣走了。", "The teacher came. The student left."),
    ],
)
def test_markup_goes_around_the_words_that_translate_its_part(model, line, expected):
    assert model(line) == (expected, ())


def test_fenced_code_stays_from_batch_to_batch(model, caplog):
    code = ["````python", "    x = 1  # 老师", "```", "````"]
    assert model.lines(["老师", *code[:2]], [*code[2:], "老师"]) == ["Teacher", *code, "Teacher"]
    assert not caplog.text
    assert model.lines(["~~~", "老师"]) == ["~~~", "Teacher"]
    assert model.lines(["老师", "~~~sh", "老师"]) == ["Teacher", "~~~sh", "老师"]
    assert "line 2: this block of code has no end" in caplog.text


@pytest.mark.parametrize("line", ["WEBVTT", "00:01.000 --> 00:03.000 align:start", "|---|:-:|", "<b>`a`</b>"])
def test_a_line_of_syntax_alone_has_no_text(line):
    assert not any(
        char.isalpha() for _, text in cells(line) for char in without_markup(text)[0].replace("`a`", "")
    )


@given(
    st.lists(
        st.sampled_from(["好", " ", "|", "- ", "**", "<i>", "</i>", "[", "](a)", "`", "👍"]), max_size=10
    )
)
def test_no_character_of_a_line_is_lost(parts):
    line = "".join(parts)
    assert "".join(markers + text for markers, text in cells(line)) == line
    plain, marks = without_markup(line)
    assert sorted(plain + "".join(mark.opening + mark.closing for mark in marks)) == sorted(line)


def test_lookalikes():
    assert (
        without_lookalikes("医⽣看⻅了 my ﬁrst teach\xader, cafe\u0301，１")
        == "医生看见了 my first teacher, café，１"
    )


def test_a_sentence_is_spelt_as_the_vocabulary_is():
    english = Speller("en", ["the", "I", "a", "is", "s", "London", "NATO", "Where", "where", "it", "IT"])
    assert (
        english.respelled("WHERE IS LONDON? IT'S A `CODE` I KNOW") == "Where is London? it's a `CODE` I know"
    )
    assert [english.respelled(text) for text in ("NATO, UNESCO", "IT is")] == ["NATO, UNESCO", "IT is"]
    simplified = Speller("zh", ["这个", "司机", "阅读", "报纸", "为"])
    assert (
        simplified.respelled("他看著這本著名的書https://a.org/wiki/書")
        == "他看着这本著名的书https://a.org/wiki/書"
    )
    assert simplified.respelled("原著卓著") == "原著卓著"
    traditional = Speller("zh", ["這個", "司機", "閱讀", "報紙", "裡", "皇后", "為"])
    assert [traditional.respelled(text) for text in ("这个报纸里", "皇后")] == ["這個報紙裡", "皇后"]
