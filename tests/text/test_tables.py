"""Tables as spreadsheets and people save them."""

import csv
import gzip
import io
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.corpus import read_corpus

LANGS = ("zh", "en")
PAIRS = [("我喜欢茶。", "I like tea."), ("你好，世界。", "Hello, world.")]
TSV = "我喜欢茶。\tI like tea.\n你好，世界。\tHello, world.\n"
CSV = '我喜欢茶。,I like tea.\n你好，世界。,"Hello, world."\n'


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.tsv", "zh\ten\n" + TSV, {}),
        ("a.txt", "Chinese (zh-CN)\tEnglish\n" + TSV, {"columns": (1, 2)}),
        ("a.tsv", "原文\t译文\n" + TSV, {}),
        ("a.tsv", "source_text\ttarget_text\n" + TSV + "\t\n\t\n", {}),
        ("a.tsv", "My corpus\t\nExported on\tMonday\n\t\nzh\ten\n" + TSV, {}),
        ("a.tsv", "My corpus\n\n" + TSV.replace("\n", "\n\t\n"), {}),
        ("a.tsv", "zh\ten\n" + TSV.replace("\n", "\nzh\ten\n", 1), {}),
        ("a.tsv", "Satz\tPhrase\n" + TSV, {"skip_rows": 1}),
        ("a.tsv", "id\ten\tzh\n1\tI like tea.\t我喜欢茶。\n2\tHello, world.\t你好，世界。\n", {}),
        ("a.tsv", '我喜欢茶。\tI like tea.\r\n你好，世界。\t"Hello, world."\r\n', {}),
        ("a.tsv", '"我喜欢茶。"\t"I like tea."\n"你好，世界。"\t"Hello, world."\n', {}),
        ("a.tsv", '我喜欢茶。\t"I like\ntea."\r\n你好，世界。\tHello, world.\r\n', {}),
        ("a.csv", "\ufeffzh,en\n" + CSV, {}),
        ("a.csv", "zh, en,,\n" + CSV.replace("。,", "。, ").replace("\n", ",,\n"), {}),
        ("a.csv", TSV.replace("\t", ";"), {}),
        ("a.csv", "sep=;\n" + TSV.replace("\t", ";"), {}),
        ("a.csv", TSV, {}),
        ("a.txt", TSV.replace("\t", "#"), {"format": "csv", "delimiter": "#"}),
    ],
    ids=range(18),
)
def test_the_pairs_alone(write, name, content, options):
    assert list(read_corpus([write(name, content)], LANGS, **options)) == PAIRS


def test_doubled_quotation_marks_are_one(write):
    table = write("a.tsv", '我喜欢茶。\tI like tea.\r\n他说好。\t"He said ""fine"" to me."\r\n')
    assert list(read_corpus([table], LANGS)) == [PAIRS[0], ("他说好。", 'He said "fine" to me.')]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('"我也要牛肉。"\tI want beef, too.\n', {}),
        ('"几点了?""十点。"\t"What time is it?" "Ten."\n', {}),
        ('好，走。\tFine, go.\n“你好。”\t"Hello, you."\n', {}),
        ('他走了。\t"He left.\n她来了。\tShe came.\n', {}),
        ('好。\t"Fine, go."\n', {"quoted": False}),
        ("中文\tChinese\n茶\ttea\n", {}),
        ("会议继续\tResumption of the session\n我喜欢茶。\tI like tea.\n", {}),
        ("你好\tHello\n我喜欢茶。\tI like tea.\n", {"skip_rows": 0}),
    ],
    ids=range(8),
)
def test_text_stays_as_it_is(write, content, options):
    pairs = read_corpus([write("a.tsv", content)], LANGS, **options)
    assert list(map("\t".join, pairs)) == content.splitlines()


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        (
            "a.tsv",
            "Satz\tPhrase\n" + TSV,
            {},
            "line 1: .*title or a header.*--skip-rows, or a recipe's skip_rows",
        ),
        ("a.tsv", "My corpus\t\n" + TSV, {}, "line 1: .*--skip-rows"),
        ("a.tsv", "My corpus\n" + TSV, {}, "line 1: .*--skip-rows"),
        ("a.tsv", "en\tzh\nTea.\t茶。\n", {"columns": (1, 2)}, "line 1: the header has zh in column 2"),
        (
            "a.tsv",
            "1\t茶。\tTea.\n2\t好。\tFine.\n",
            {},
            "line 1: 3 columns.*--columns, or a recipe's columns",
        ),
        (
            "a.tsv",
            '好。\t"Say ""fine""."\n走。\tSay "go".\n',
            {},
            "line 1: .*--no-quoted, or a recipe's quoted",
        ),
        ("a.tsv", '好。\t"Fine.\n走。\tGo."\n', {}, "line 1: .*--no-quoted"),
        ("a.tsv", TSV + "only one\n", {}, "line 3: expected 2 tab-separated"),
        ("a.tsv", TSV + "好\ta\tb\n", {}, "line 3: 3 columns"),
        ("a.tsv", "好\t。\tFine.\n" + TSV, {}, "line 1: 3 columns"),
        ("a.tsv", CSV, {}, "line 1: .*--delimiter, or a recipe's delimiter"),
        ("a.csv", CSV.replace('"', ""), {}, "line 2: 3 columns"),
        ("a.csv", "好。,Fine, thanks.\n走。,Go, now.\n", {}, "line 1: 3 columns"),
        ("a.csv", "好。;Fine, thanks.\n", {}, "commas or semicolons.*--delimiter"),
        ("a.csv", CSV + '走。,"Go.\n', {}, "line 3: a quoted cell does not end"),
    ],
    ids=range(15),
)
def test_what_the_file_leaves_open_names_the_option(write, name, content, options, message):
    with pytest.raises(InputError, match=message):
        list(read_corpus([write(name, content)], LANGS, **options))


CELLS = st.text('a ",;\n', max_size=5)


@given(
    st.lists(st.tuples(CELLS.map("茶{}".format), CELLS.map("{}tea".format)), min_size=1, max_size=5),
    st.sampled_from([("a.tsv", "\t"), ("a.csv", ","), ("a.csv", ";")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, pairs, form, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=form[1], quoting=quoting).writerows([LANGS, *pairs])
    path = tmp_path_factory.getbasetemp() / form[0]
    path.write_bytes(text.getvalue().encode())
    assert list(read_corpus([path], LANGS)) == [
        tuple(" ".join(cell.split()) for cell in pair) for pair in pairs
    ]


def test_a_table_from_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CSV.replace("。,", "。\t")], daemon=True).start()
    assert list(read_corpus([pipe], LANGS, format="tsv")) == PAIRS


def test_tatoebas_quotation_marks_stay(shared):
    path = shared / "data/parallel/tatoeba-manythings/cmn.simplified.txt.gz"
    rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    expected = [(" ".join(zh.split()), " ".join(en.split())) for en, zh, _ in rows]
    assert list(read_corpus([path], LANGS, columns=(2, 1))) == expected
