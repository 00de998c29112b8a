"""What must come through whole: with a scripted engine, and with a released model for either real one."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairseq_syntax
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.ctranslate2_engine import CTranslate2Engine
from fairseq_syntax.inference.engine import Hypothesis
from fairseq_syntax.inference.loops import is_loop
from fairseq_syntax.inference.translator import Options
from fairseq_syntax.recipes.sections import Scoring
from fairseq_syntax.study.stages.decoding import evaluate
from fairseq_syntax.text.escapes import WORD_MARK
from fairseq_syntax.text.test_sets import save_test_set
from tests.inference.scripted import Scripted
from tests.support import ROOT

SENTENCE, OTHER = "这个司机每年阅读他们的报纸。", "明天那个护士检查这个相机。"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(ROOT / "tests/stored/version-1.tar.xz", folder, filter="data")
    return {
        "fairseq": folder / "run/systems/share-equal/seed1/model",
        "ctranslate2": folder / "ctranslate2-model",
    }


@pytest.fixture(scope="module", params=["fairseq", "ctranslate2"])
def model(released, request):
    return fairseq_syntax.load(released[request.param])


@pytest.fixture(scope="module")
def scripted(released):
    return lambda answer, **options: Scripted(released["ctranslate2"], answer, **options)


@pytest.mark.parametrize("placeholders", [True, False])
@pytest.mark.parametrize(
    ("source", "right"),
    [
        ("电压是10千伏。", "The voltage is 10 kV."),
        ("2019万圣节派对开始了。", "The 2019 Halloween party has begun."),
        ("2008年数千人死亡。", "In 2008 thousands of people died."),
        ("这里有5位百万富翁。", "There are 5 millionaires here."),
        ("花了500万美元。", "It cost $5m."),
        ("这件打85折。", "This one is 15% off."),
        ("他有200斤。", "He weighs 100 kilograms."),
        ("有15 000只羊。", "There are 15,000 sheep."),
        ("有2/3的人同意。", "Two-thirds of the people agreed."),
        ("他等了30分钟。", "He waited half an hour."),
        ("它建于20世纪90年代。", "It was built in the 1990s."),
        ("容量是100万千瓦。", "The capacity is 1 GW."),
        ("哦，不，不，不！", "Oh, no, no, no!"),
    ],
)
def test_a_right_translation_stays_whatever_else_the_beam_has(scripted, placeholders, source, right):
    model = scripted(lambda *_: [right, f"Wrong {source}"], placeholders=placeholders)
    assert model(source) == (right, ()) and len(model.asked) == 1


@pytest.mark.parametrize(
    ("line", "answers", "expected"),
    [
        ("见a.org和%s。", {"见⓵和⓶。": ["See ⓶ and ⓵."]}, "See %s and a.org."),
        ("我在UNESCO工作。", {"我在⓵工作。": ["I work.", "At ⓵ at ⓵.", "I work at ⓵."]}, "I work at UNESCO."),
        ("好。", {"好。": ["Good ⓷."]}, "Good."),
        ("见⓶。", {"见⓵。": ["See ⓵."]}, "See ⓶."),
        ("在2031年。", {"在2031年。": ["In 2013.", "In 2031."]}, "In 2031."),
        (
            "有3亿人。",
            {"有3亿人。": ["3 billion people.", "People.", "300 million people."]},
            "300 million people.",
        ),
        ("在2031年。", {"在2031年。": ["That year."], "在⓵年。": ["In ⓵."]}, "In 2031."),
        ("有3亿人。", {"有3亿人。": ["3 billion people."], "有⓵人。": ["⓵ people."]}, "300 million people."),
    ],
)
def test_the_first_hypothesis_that_loses_nothing_is_taken(scripted, line, answers, expected):
    model = scripted(lambda text, _: answers[text])
    assert model(line) == (expected, ()) and model.asked == list(answers)


@pytest.mark.parametrize("written", ["I work at today.", "⓵ I work at ⓵ today ⓵."])
def test_the_model_places_a_placeholder_that_no_hypothesis_has_once(scripted, written):
    model = scripted(lambda *_: [written], score=lambda source, text: [-float("at ⓵ today" not in text)])
    assert model("我今天在UNESCO工作。") == ("I work at UNESCO today.", ())


@pytest.mark.parametrize(
    ("line", "answers", "lost"),
    [
        ("在2031年。", {"在2031年。": ["In 2013."], "在⓵年。": ["⓵ in ⓵.", "That year."]}, "2031"),
        ("有3亿人。", {"有3亿人。": ["3 billion people."], "有⓵人。": ["People."]}, "3亿"),
    ],
)
def test_a_number_is_never_written_in(scripted, caplog, line, answers, lost):
    text, (warning,) = scripted(lambda text, _: answers[text])(line)
    assert text == answers[line][0] and lost in warning and f"line 1: {warning}" in caplog.text


def test_a_model_without_placeholders_gets_a_letter_that_is_no_word_of_its_output(scripted):
    answers = {"见a.org的光片。": ["See the X ray at a."], "见Y的光片。": ["See the X ray at Y."]}
    model = scripted(lambda text, _: answers[text], placeholders=False)
    assert model("见a.org的光片。") == ("See the X ray at a.org.", ())
    answers["见Y的光片。"] = ["See Y at Y.", "See it."]
    text, (warning,) = model("见a.org的光片。")
    assert text == "See the X ray at a." and "a.org" in warning


def test_a_term_is_not_lost_for_another_term_or_for_a_number(scripted):
    answers = {
        "老师检查相机。": "The tutor checks cameras.",
        "老师检查⓵。": "The teacher checks ⓵.",
        "⓶检查⓵。": "The ⓶ checks ⓵.",
        "检查2031相机。": "Check cameras.",
        "检查⓶⓵。": "Check ⓶ ⓶ ⓵.",
        "检查2031⓵。": "Check ⓵.",
    }
    model = scripted(lambda text, _: [answers[text]])
    glossary = [("相机", "Leica"), ("老师", "tutor")]
    assert model("老师检查相机。", glossary) == ("The tutor checks Leica.", ())
    assert model("检查2031相机。", glossary) == ("Check Leica.", ("the translation lacks '2031'",))


def test_a_glossary_changes_only_what_departs_from_it(scripted):
    answers = {
        "检查相机。": "Check cameras.",
        "检查⓵。": "Check ⓵.",
        "相机好。": "Cams work.",
        "⓵好。": "⓵ works.",
        "美国帮助了我们。": "America helped us.",
        "⓵帮助了我们。": "The ⓵ helped us.",
    }
    model = scripted(lambda text, _: [answers[text]])
    assert model("检查相机。", [("相机", "camera")]) == ("Check cameras.", ())
    assert model("檢查相機。", [("相機", "web cam")]) == ("Check web cam.", ())
    assert model("相机好。", [("相机", "camera")]) == ("Camera works.", ())
    assert model("美国帮助了我们。", [("美国", "US")]) == ("The US helped us.", ())


@pytest.fixture(scope="module")
def any_model(scripted):
    return scripted(None)


@given(
    st.lists(
        st.sampled_from(["好", "，", "👍", "<i>", "</i>", "**", " a.org ", " A3 ", " 317 ", " 相机 "]),
        max_size=8,
    ),
    st.lists(st.sampled_from(["⓵", "⓶", "⓸", "12", "good", ".", "”"]), max_size=6, unique=True),
)
def test_nothing_is_lost_and_no_word_changes_whatever_the_model_writes(any_model, parts, words):
    any_model.answer = lambda *_: [" ".join(words)]
    text, _ = any_model("".join(["好", *parts]), [("相机", "Leica")])
    assert all(text.count(part.strip()) >= parts.count(part) for part in ("👍", "<i>", "</i>", " a.org "))
    assert all(own in text for part, own in ((" 相机 ", "Leica"), (" A3 ", "A3")) if part in parts)
    assert all(word in text for word in {"12", "good"} & set(words)) and not set(text) & set("⓵⓶⓸")


def test_the_model_only(scripted):
    model = scripted(lambda text, _: ["the same " * 3])
    assert model("- 见a.org。好。", model_only=True) == ("the same the same the same", ())
    assert model.asked == ["-见a.org。好。"]
    with pytest.raises(InputError, match="glossary"):
        model("好。", [("好", "good")], model_only=True)


def test_a_loop_is_searched_for_again(scripted):
    model = scripted(lambda _, search: ["Fine." if search.no_repeat else "the same " * 3])
    assert model("检查。")[0] == model("谢谢。")[0] == "Fine."
    assert model("检查，检查，检查。")[0] == "the same the same the same"
    assert not is_loop(["go", ","] * 4, ["快", "走"]) and is_loop(["go", ","] * 9, ["快", "走"])
    assert not is_loop(["1@@", "0@@", "0@@", "0@@", "0@@", "0", ".", ".", ".", "."], ["好"])
    assert is_loop(["4@@", "."] * 12, ["4", ".", "好"]) and not is_loop(["-"] * 30, ["好", "-" * 30])


@pytest.mark.parametrize(("mend_loops", "expected"), [(True, "Fine."), (None, "the same the same the same")])
def test_a_run_scores_the_second_search_if_it_mends_loops(
    released, monkeypatch, tmp_path, mend_loops, expected
):
    def search(self, sources, search, trees):
        words = ("Fine ." if search.no_repeat else "the same " * 3).split()
        return [[Hypothesis([WORD_MARK + word for word in words], -1)] for _ in sources]

    monkeypatch.setattr(CTranslate2Engine, "search", search)
    save_test_set(tmp_path / "set", ["检查。"], [["Fine."]])
    scoring = Scoring(tokenize="13a")
    evaluate(
        released["ctranslate2"], {"test": tmp_path / "set"}, {}, scoring, tmp_path / "out", None, mend_loops
    )
    assert (tmp_path / "out/test.txt").read_text() == f"{expected}\n"


def test_a_cut_translation_is_divided_or_named(scripted, caplog):
    endless = " ".join(map("w{}".format, range(2000)))
    model = scripted(lambda text, _: [endless if "老师" in text and "学生" in text else text])
    assert model("老师好，学生好。") == ("老师好， 学生好。", ()) and not caplog.text
    model = scripted(lambda *_: [endless])
    model("老师昨天阅读了报纸。")
    assert len(model.asked) == 7 and caplog.text.count("line 1: the translation does not end") == 1


def test_a_second_search_has_no_trigram_twice(model):
    translator = model._translator
    sources = translator.reader.prepare([(1, SENTENCE)]).sources
    for size, has_repeats in ((0, True), (3, False)):
        ((best,),) = translator.search(sources, Options(min_length=80), no_repeat=size)
        trigrams = list(zip(best.subwords, best.subwords[1:], best.subwords[2:], strict=False))
        assert (len(set(trigrams)) < len(trigrams)) == has_repeats


def test_a_line_with_nothing_to_translate_is_unchanged(model):
    lines = [
        "2031",
        "……",
        " ---",
        "👍",
        "https://example.org/a",
        "00:00:01,000 --> 00:00:03,500",
        "OK",
        "A320",
    ]
    assert model.translate([*lines, "\u200b", "\xad "]) == [*lines, "", ""]


def test_a_released_model_keeps_an_address_or_says_that_it_did_not(model):
    kept = ["https://example.org/a.b?c", "li@example.org", "👍", "TX-2031"]
    lines = [f"明天那个护士检查{part}的相机。" for part in kept]
    for part, text, own in zip(
        kept, model.translate(lines), model.translate(lines, model_only=True), strict=True
    ):
        assert part in text or (text == own and part in text.warnings[0])


def test_threads_share_a_model(released):
    model = fairseq_syntax.load(released["fairseq"])
    lines = [[SENTENCE], [OTHER, SENTENCE], [OTHER]] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.translate, lines)) == list(map(model.translate, lines))


def test_traditional_text_is_translated_as_simplified(model):
    assert model.translate(["這個司機每年閱讀他們的報紙。"]) == model.translate([SENTENCE])


def test_subtitles_and_a_glossary_from_the_command_line(cli, model, write):
    times = "00:00:01,000 --> 00:00:03,500"
    first, second = model.translate([SENTENCE, OTHER])
    source = write("in.srt", f"1\r\n{times}\r\n{SENTENCE}\r\n\r\n2\r\n{times}\r\n<i>{OTHER}</i>\r\n")
    assert (
        cli("translate", model.folder, "--input", source).out
        == f"1\n{times}\n{first}\n\n2\n{times}\n<i>{second}</i>\n"
    )
    terms = write("terms.tsv", "相机\tLeica\n")
    done = cli("translate", model.folder, "--input", source, "--glossary", terms, "--json")
    (found,) = json.loads(done.out.splitlines()[6])["translations"]
    assert "Leica" in found["text"] or "Leica" in found["warnings"][0]
    assert model.translate([OTHER], glossary=terms) == model.translate([OTHER], glossary={"相机": "Leica"})


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [("a.pdf", b"%PDF-1.7\n%\xe2\xe3\n", "a PDF"), ("a.docx", b"PK\x03\x04\x14\x00\xff", "a Word document")],
)
def test_a_document_is_named_as_what_it_is(cli, released, write, name, content, kind):
    done = cli("translate", released["ctranslate2"], "--input", write(name, content))
    assert done.code and not done.out and kind in done.err and "plain text" in done.err
