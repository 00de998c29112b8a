"""Each form of a corpus gives the same pairs, or an error that names the cause."""

import gzip
import io
import zipfile

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.corpus import read_aligned, read_corpus
from fairseq_syntax.text.records import read_jsonl

LANGS = ("zh", "en")
ZH = "小猫在睡觉。\n我们去市场。\n"
EN = "The kitten is asleep.\nWe go to the market.\n"
PAIRS = list(zip(ZH.splitlines(), EN.splitlines(), strict=True))


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


def tmx(units, prolog=""):
    variants = (
        "".join(f'<tuv xml:lang="{lang}"><seg>{text}</seg></tuv>' for lang, text in unit.items())
        for unit in units
    )
    return f"{prolog}<tmx><body>\n" + "".join(f"<tu>{unit}</tu>\n" for unit in variants) + "</body></tmx>"


def lines(form):
    return "".join(form.format(zh=zh, en=en) + "\n" for zh, en in PAIRS)


MEMORY = tmx({"EN-US": en, "de": "Nein.", "zh-CN": zh} for zh, en in PAIRS)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("opus.txt.zip", zipped({"README": "", "X.en-zh.en": EN, "X.en-zh.zh": ZH, "X.en-zh.ids": ""}), {}),
        ("mac.zip", zipped({"a/c.en": EN, "a/c.zh_cn": ZH, "__MACOSX/a/._c.en": "x"}), {}),
        ("c.tmx", MEMORY, {}),
        ("c.tmx.gz", gzip.compress(MEMORY.encode(), mtime=0), {}),
        ("trados.TMX", ('<?xml version="1.0" encoding="UTF-16"?>' + MEMORY).encode("utf-16"), {}),
        ("styled.tmx", MEMORY.replace("kitten", "<bpt>&lt;b></bpt><hi>kit</hi>ten<ept>&lt;/b></ept>"), {}),
        ("c.txt", lines("{zh} ||| {en}"), {"format": "bars"}),
        ("c.bars", lines("{en} ||| {zh} ||| 0.9"), {"columns": (2, 1)}),
        ("c.txt", lines("{zh}\n{en}"), {"format": "alternating"}),
        ("c.txt", lines("{en}\n{zh}\n"), {"format": "alternating", "columns": (2, 1)}),
        ("c.jsonl", lines('{{"en": "{en}", "zh": "{zh}"}}') + "\n", {}),
    ],
    ids=range(11),
)
def test_each_form_gives_the_two_sides(write, name, content, options):
    assert list(read_corpus([write(name, content)], LANGS, **options)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("c.txt", lines("{zh} ||| {en}"), {}, "--format, or a recipe's format"),
        ("c.xlsx", zipped({"a": ""}), {"columns": (1, 2)}, "workbook: save its sheet as CSV"),
        ("c.zip", zipped({"a.zh": ZH, "b.zh": ZH, "a.en": EN}), {}, "one file that ends in .zh.*a.zh, b.zh"),
        ("c.zip", zipped({"a.zh": ZH, "a.en": EN + "More.\n"}), {}, "2 lines in .*a.zh, but 3 in .*a.en"),
        ("c.zip", "plain", {}, "cannot be read as a zip"),
        ("c.tmx", tmx([{"de": "Ja.", "en": "Yes."}]), {}, "no pair of zh and en.*de, en"),
        ("c.tmx", tmx([{"zh-CN": "书", "zh-TW": "書", "en": "Book"}]), {}, "line 2: zh-CN and zh-TW"),
        ("c.tmx", tmx([{"zh": "&a;", "en": "A"}], '<!DOCTYPE tmx [<!ENTITY a "b">]>'), {}, "entity"),
        ("c.tmx", MEMORY[:-20], {}, "line 3: not valid XML"),
        ("c.tmx", MEMORY, {"skip_rows": 1}, "does not apply to tmx; leave it out .--skip-rows"),
        ("c.bars", "好 ||| a ||| b\n", {}, "line 1: expected 2 fields"),
        ("c.txt", "好。\nGood.\n走。\n", {"format": "alternating"}, "line 3: this line has no translation"),
        (
            "c.txt",
            lines("{en}\n{zh}"),
            {"format": "alternating"},
            "swapped.*--columns, or a recipe's columns",
        ),
        ("c.tsv", lines("{zh}\t{en}"), {"columns": (2, 1)}, "swapped.*--columns, or a recipe's columns"),
    ],
    ids=range(14),
)
def test_a_form_that_cannot_be_read_names_the_cause(write, name, content, options, message):
    with pytest.raises(InputError, match=message):
        list(read_corpus([write(name, content)], LANGS, **options))


@pytest.mark.parametrize(
    ("opening", "closing"), [('<doc docid="1" genre="lectures">\n', "</doc>\n"), ("", "")]
)
def test_iwslts_tag_lines_are_left_out(write, opening, closing):
    def talks(text, credit):
        tags = "<url>http://example.org/a</url>\n<talkid>1</talkid>\n<title>A talk</title>\n"
        return "".join(f"{opening}{tags}{line}\n{credit}{closing}" for line in text.splitlines())

    files = write("zh", talks(ZH, '<translator href="x">某人</translator>\n')), write("en", talks(EN, ""))
    assert list(read_corpus(files, LANGS)) == PAIRS


def test_tags_in_any_other_corpus_are_text(write):
    pairs = [("好", "Good"), ("<title>书</title>", "<title>Book</title>")]
    files = write("zh", "好\n<title>书</title>\n"), write("en", "Good\n<title>Book</title>\n")
    assert list(read_corpus(files, LANGS)) == pairs


@pytest.mark.parametrize(("zh_end", "en_end"), [("", "\n"), ("\n \r\n", ""), ("\n", "\n\n"), ("\n", "\n")])
def test_blank_lines_at_the_end_do_not_count(write, zh_end, en_end):
    assert list(read_corpus([write("zh", ZH + zh_end), write("en", EN + en_end)], LANGS)) == PAIRS


def test_blank_lines_at_the_end_do_not_hide_a_missing_line(write):
    with pytest.raises(InputError, match="2 lines in .*zh, but 1 in .*en"):
        list(read_corpus([write("zh", ZH), write("en", "We go to the market.\n\n\n")], LANGS))


def test_extract_writes_both_sides_or_neither(write, cli, tmp_path):
    table = write("pairs.csv", "Satz;Sentence\n" + lines("{zh};{en}"))
    refused = cli("extract", table, "--out", tmp_path / "c")
    assert refused.code and "--skip-rows" in refused.err and not list(tmp_path.glob("c.*"))
    assert not cli("extract", table, "--skip-rows", 1, "--out", tmp_path / "c").code
    assert [(tmp_path / f"c.{lang}").read_text() for lang in LANGS] == [ZH, EN]


def test_the_three_corpus_formats_agree(write):
    pairs = [('他说 "好"', '"Fine'), ("", ""), ("再见", "")]
    assert list(read_aligned(write("zh", '他说  "好"\n\n再见\n'), write("en", '"Fine\n\n\n'))) == pairs
    del pairs[1]  # In one file, a blank line is only layout.
    assert (
        list(
            read_corpus([write("tsv", '"Fine\t他说 "好"\tcredit\n\n\t再见\tcredit\n')], LANGS, columns=(2, 1))
        )
        == pairs
    )
    records = '{"t": {"zh": "他说\\n\\"好\\"", "en": "\\"Fine"}}\n\n{"t": {"zh": "再见", "en": null}}'
    assert list(read_jsonl(write("jsonl", records), "t.zh", "t.en")) == pairs


@pytest.mark.parametrize(("sources", "targets"), [(3, 5), (5, 3), (0, 2)])
def test_sides_of_different_lengths_give_both_counts(write, sources, targets):
    with pytest.raises(InputError, match=f"{sources} lines in .*zh, but {targets} in .*en"):
        list(read_aligned(write("zh", "好\n" * sources), write("en", "ok\n" * targets)))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"zh": "a"}', "no key 'en'"),
        ('{"zh": 1, "en": ""}', "the value"),
        ("[" * 50_000, ""),
    ],
    ids=range(4),
)
def test_a_bad_json_line(write, second, cause):
    with pytest.raises(InputError, match=f"line 2: {cause}"):
        list(read_jsonl(write("jsonl", f'{{"zh": "a", "en": "b"}}\n{second}\n'), "zh", "en"))
