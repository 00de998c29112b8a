import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.corpus import read_aligned, read_jsonl, read_tsv
from fairseq_syntax.text.lines import MAX_LINE_CHARS, read_lines

CLEAN = "我用 New York 地图\n\n第二行\n"


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("bom", ("\ufeff" + CLEAN).encode(), "utf-8"),
        ("crlf", CLEAN.replace("\n", "\r\n").encode(), "utf-8"),
        ("no final newline", CLEAN[:-1].encode(), "utf-8"),
        ("text.gz", gzip.compress(CLEAN.encode(), mtime=0), "utf-8"),
        ("我的 文件/a b.txt", CLEAN.encode(), "utf-8"),
        ("ldc", CLEAN.encode("gb18030"), "gb18030"),
        ("notepad", CLEAN.replace("\n", "\r\n").encode("utf-16"), "utf-16"),
    ],
)
def test_a_file_as_users_save_it_reads_as_the_clean_one(write, name, content, encoding):
    assert list(read_lines(write(name, content), encoding)) == CLEAN.splitlines()


@pytest.mark.parametrize("char", "\r\u2028\u2029\x85\f\v\x00\x1c\x7f")
def test_only_a_line_feed_ends_a_line(write, char):
    assert list(read_lines(write("text", f"a{char}b\nc\n"))) == ["a b", "c"]


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n"))))
def test_every_line_comes_back_as_one_that_no_other_tool_would_split(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "lines"
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    found = list(read_lines(path))
    assert len(found) == len(lines)
    assert all(len(f"a{line}a".splitlines()) == 1 for line in found)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text", b"fine\n" + "中文\n".encode("gb18030"), r"text, line 2: not utf-8 text.*--encoding"),
        ("text", b"a\tb\rc\td\r", r"text, line 1: the lines end in CR alone"),
        ("text.gz", b"plain\n", r"text.gz, line 1: broken gzip"),
        ("text.gz", gzip.compress(b"a\n" * 10, mtime=0)[:-6], r"text.gz, line \d+: broken gzip"),
        ("text", b"a\n" + b"x" * (MAX_LINE_CHARS + 1), r"text, line 2: longer than the limit"),
    ],
    ids=["encoding", "cr", "not gzip", "cut gzip", "long line"],
)
def test_bad_bytes_name_the_file_the_line_and_the_cause(write, name, content, message):
    with pytest.raises(InputError, match=message):
        list(read_lines(write(name, content)))


def test_a_cut_line_keeps_the_later_lines_in_place(write):
    assert list(read_lines(write("text", "abcdefghijkl\nnext\n"), limit=4, cut=True)) == ["abcd", "next"]


def test_the_three_corpus_formats_agree(write):
    pairs = [('他说 "好"', '"Fine'), ("", ""), ("再见", "")]
    assert list(read_aligned(write("zh", '他说  "好"\n\n再见\n'), write("en", '"Fine\n\n\n'))) == pairs
    assert list(read_tsv(write("tsv", '"Fine\t他说 "好"\tcredit\n\n\t再见\tcredit\n'), 2, 1)) == pairs
    records = '{"t": {"zh": "他说\\n\\"好\\"", "en": "\\"Fine"}}\n\n{"t": {"zh": "再见", "en": null}}'
    assert list(read_jsonl(write("jsonl", records), "t.zh", "t.en")) == pairs


@pytest.mark.parametrize(("sources", "targets"), [(3, 5), (5, 3), (0, 2)])
def test_sides_of_different_lengths_give_both_counts(write, sources, targets):
    with pytest.raises(InputError, match=f"{sources} lines in .*zh, but {targets} in .*en"):
        list(read_aligned(write("zh", "好\n" * sources), write("en", "ok\n" * targets)))


@pytest.mark.parametrize(
    ("second", "cause"), [("only one", "expected 2 tab-separated"), ("a\tb\tc", "3 columns")]
)
def test_a_bad_tsv_line(write, second, cause):
    with pytest.raises(InputError, match=f"line 2: {cause}"):
        list(read_tsv(write("tsv", f"a\tb\n{second}\n"), 1, 2))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('"a"\t"b"\n"c"\t"d"', [1]),
        ('a\tb\nc\t"Say ""no"""', [2]),
        ('a\tb\n"好""走"\t"Hi," I said. "Go."', []),
    ],
)
def test_quotation_marks_are_text_with_one_warning_if_a_spreadsheet_added_them(write, caplog, text, lines):
    path = write("tsv", text)
    assert ["\t".join(pair) for pair in read_tsv(path, 1, 2)] == text.splitlines()
    assert [message.split(": ")[0] for message in caplog.messages] == [f"{path}, line {n}" for n in lines]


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
