"""What must come through whole: with a scripted engine, and with a released model for either real one."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairseq_syntax
from fairseq_syntax.inference.ctranslate2_engine import CTranslate2Engine
from fairseq_syntax.inference.engine import Hypothesis
from fairseq_syntax.inference.loops import is_loop
from fairseq_syntax.inference.protection import Protector
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.recipes.sections import Scoring
from fairseq_syntax.study.stages.decoding import evaluate
from fairseq_syntax.text.escapes import WORD_MARK
from fairseq_syntax.text.glossary import Glossary
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.test_sets import save_test_set
from tests.support import ROOT

KNOWN = ["X", "Y", "12", "2015"]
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


@pytest.fixture
def scripted(released):
    """A translator whose engine answers the source's text with `answer`, and the texts that it was asked."""

    def make(answer):
        translator = Translator(released["ctranslate2"])
        translator.protector = Protector(
            translator.reader.segmenter, translator.settings.target, [KNOWN, KNOWN]
        )
        asked = []

        def search(sources, search, trees):
            asked.extend(texts := ["".join(source).replace("@@", "") for source in sources])
            limited = zip(texts, search.max_lengths, strict=True)
            words = (answer(text, search).split()[:limit] for text, limit in limited)
            return [[Hypothesis([WORD_MARK + word for word in own], -1)] for own in words]

        translator.engine.search = search
        return (
            lambda line, glossary=(): next(translator.translate([[line]], Options(), glossary))[0].text,
            asked,
        )

    return make


@pytest.mark.parametrize(
    ("line", "answers", "expected"),
    [
        ("检查3个。", {"检查3个。": "Check three ."}, "Check three."),
        ("等1个小时。", {"等1个小时。": "Wait an hour ."}, "Wait an hour."),
        ("低于1%。", {"低于1%。": "A bit less .", "低于12%。": "Below 12 % ."}, "Below 1%."),
        ("在2031年。", {"在2031年。": "In 2013 ."}, "In 2031."),
        ("有3亿人。", {"有3亿人。": "3 billion people ."}, "300 million people."),
        ("在2031年。", {"在2031年。": "That year .", "在2015年。": "In 2015 ."}, "In 2031."),
        ("检查37个。", {"检查37个。": "Check 5 .", "检查12个。": "Check all ."}, "Check 37."),
        ("检查A320。", {"检查A320。": "Check a 320 ."}, "Check A320."),
        ("检查A320。", {"检查A320。": "Check A32 .", "检查X。": "Check X X ."}, "Check A320."),
        ("X见a.org/x?和b@c.de。", {"X见Y和。": "X sees Y and ."}, "X sees a.org/x and b@c.de."),
        ("👍<i>检查。</i>", {"检查。": "Check ."}, "👍 <i>Check.</i>"),
        ("检查<b>相机</b>🙂。", {"检查相机。": "Check cameras ."}, "Check <b>cameras</b> 🙂."),
    ],
)
def test_what_a_model_loses_is_brought_back(scripted, line, answers, expected):
    translate, asked = scripted(lambda text, _: answers[text.replace("?", "")])
    assert translate(line) == expected
    assert len(asked) == len(answers)


def test_a_glossary_changes_only_what_departs_from_it(scripted):
    answers = {
        "检查相机。": "Check cameras .",
        "检查X。": "Check X .",
        "相机好。": "Cams work .",
        "X好。": "X works .",
    }
    translate, _ = scripted(lambda text, _: answers[text])
    assert translate("检查相机。", [("相机", "camera")]) == "Check cameras."
    assert translate("檢查相機。", [("相機", "web cam")]) == "Check web cam."
    assert translate("相机好。", [("相机", "camera")]) == "Camera works."


@given(
    st.lists(st.sampled_from(["好", "，", "👍", "<i>", " a.org ", " A3 ", " 37 ", "X", "相机"]), max_size=8),
    st.lists(st.sampled_from(["X", "Y", "12", "3", "good", ".", "a3", "”"]), max_size=6),
    st.sampled_from([Segmenter("en", "moses"), Segmenter("zh", "jieba")]),
)
def test_every_span_is_in_whatever_the_model_writes(parts, words, target):
    protector = Protector(Segmenter("zh", "jieba"), target, [KNOWN, KNOWN])
    draft = protector.draft("".join(parts), Glossary([("相机", "web cam")]))
    for own in (draft, protector.hiding(draft, draft.spans)):
        text = protector.restore(own, " ".join(words)).text
        assert all(span.text in text for span in draft.spans)
        assert text.count("a.org") == parts.count(" a.org ")


def test_a_loop_is_searched_for_again(scripted):
    translate, _ = scripted(lambda _, search: "Fine ." if search.no_repeat else "the same " * 3)
    assert translate("检查。") == "Fine."
    assert translate("检查检查检查。") == "the same the same the same"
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
    translate, _ = scripted(lambda text, _: endless if "老师" in text and "学生" in text else text)
    assert translate("老师好，学生好。") == "老师好， 学生好。" and not caplog.text
    translate, asked = scripted(lambda *_: endless)
    translate("老师昨天阅读了报纸。")
    assert len(asked) == 7 and caplog.text.count("line 1: a translation does not end") == 1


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


def test_a_model_that_never_saw_them_keeps_numbers_and_addresses(model):
    kept = ["37", "3.5", "https://example.org/a.b?c", "li@example.org", "👍", "TX-2031"]
    found = model.translate([f"明天那个护士检查{part}个相机。" for part in kept])
    for part, text in zip(kept, found, strict=True):
        assert part in text.removesuffix(".").split() and re.search("[a-z]{4}", text.replace(part, ""))


def test_traditional_text_is_translated_as_simplified(model):
    assert model.translate(["這個司機每年閱讀他們的報紙。"]) == model.translate([SENTENCE])


def test_simplified_text_is_translated_as_traditional():
    from fairseq_syntax.inference.line_splitter import LineSplitter

    splitter = LineSplitter("zh", ["這個", "司機", "閱讀", "報紙", "裡", "皇后", "為"])
    assert [splitter.in_own_script(text) for text in ("这个报纸里", "皇后")] == ["這個報紙裡", "皇后"]


def test_subtitles_and_a_glossary_from_the_command_line(cli, model, write):
    times = "00:00:01,000 --> 00:00:03,500"
    first, second = model.translate([SENTENCE, OTHER])
    source = write("in.srt", f"1\r\n{times}\r\n{SENTENCE}\r\n\r\n2\r\n{times}\r\n<i>{OTHER}</i>\r\n")
    assert (
        cli("translate", model.folder, "--input", source).out
        == f"1\n{times}\n{first}\n\n2\n{times}\n<i>{second}</i>\n"
    )
    terms = write("terms.tsv", "相机\tLeica\n")
    lines = cli("translate", model.folder, "--input", source, "--glossary", terms).out.splitlines()
    assert lines[2] == first and "Leica" in lines[6]
    assert model.translate([OTHER], glossary=terms) == model.translate([OTHER], glossary={"相机": "Leica"})
