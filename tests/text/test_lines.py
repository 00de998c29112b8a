import bz2
import gzip
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.lines import MAX_LINE_CHARS, read_lines, trim_blank_end

CLEAN = "我用 New York 地图\n\n第二行\n"


def zstd_frame(data):
    """RFC 8878's magic number, a header with the size, and one last block of fewer than 256 raw bytes."""
    return b"\x28\xb5\x2f\xfd\x20" + bytes([len(data)]) + (len(data) << 3 | 1).to_bytes(3, "little") + data


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("bom", ("\ufeff" + CLEAN).encode(), "utf-8"),
        ("crlf", CLEAN.replace("\n", "\r\n").encode(), "utf-8"),
        ("no final newline", CLEAN[:-1].encode(), "utf-8"),
        ("text.gz", gzip.compress(CLEAN.encode(), mtime=0), "utf-8"),
        ("text.xz", lzma.compress(CLEAN.encode()), "utf-8"),
        ("text.bz2", bz2.compress(CLEAN.encode()), "utf-8"),
        ("text.zst", zstd_frame(CLEAN.encode()), "utf-8"),
        ("ldc.gz", gzip.compress(CLEAN.encode("gb18030"), mtime=0), "gb18030"),
        ("no bom", CLEAN.encode("utf-16-le"), "utf-16-le"),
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
    assert list(read_lines(write("text", f"a{char}b\r\nc\r\n"))) == ["a b", "c"]


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\r\0"))))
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
        ("text.gz", b"plain\n", r"text.gz, line 1: broken"),
        ("text.gz", gzip.compress(b"a\n" * 10, mtime=0)[:-6], r"text.gz, line \d+: broken"),
        ("text", b"I like tea.\rGo home.\r\n", r"text, line 1: the lines end in CR alone"),
        ("text", "I like tea.\nGo.".encode("utf-16-le"), r"text, line 1: holds NUL.*UTF-16.*--encoding"),
        ("text", "I like tea.\nGo.".encode("utf-16-be"), r"text, line 1: holds NUL.*UTF-16"),
        ("text", "Да\nНет".encode("utf-16-le"), r"text, line 2: holds NUL.*UTF-16"),
        ("text.xz", lzma.compress(b"a\n" * 10)[:-20], r"text.xz, line \d+: broken"),
        ("text.bz2", b"plain\n", r"text.bz2, line 1: broken"),
        ("text.zst", zstd_frame(b"a\n" * 10)[:-3], r"text.zst, line \d+: broken"),
        ("text", b"a\n" + b"x" * (MAX_LINE_CHARS + 1), r"text, line 2: longer than the limit"),
    ],
    ids=range(12),
)
def test_bad_bytes_name_the_file_the_line_and_the_cause(write, name, content, message):
    with pytest.raises(InputError, match=message):
        list(read_lines(write(name, content), "utf-8"))


@given(
    st.lists(st.text("a中 \r\x85\ufeff\udcff", max_size=9), max_size=20), st.integers(4, 30), st.booleans()
)
def test_lines_and_their_numbers_do_not_depend_on_where_a_block_ends(tmp_path_factory, lines, limit, cut):
    lines = ["one", *lines]
    path = tmp_path_factory.getbasetemp() / "blocks"
    path.write_bytes("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
    found = read_lines(path, limit=limit, cut=cut)
    for number, line in enumerate(lines, 1):
        line = line.removeprefix("\ufeff").removesuffix("\r")
        if (len(line) > limit and not cut) or "\udcff" in line[:limit]:
            with pytest.raises(InputError, match=rf"\b{number}: "):
                next(found)
            return
        assert next(found) == line[:limit].replace("\r", " ").replace("\x85", " ")
    assert next(found, None) is None


def test_a_cut_line_keeps_the_later_lines_in_place(write):
    assert list(read_lines(write("text", "abcdefghijkl\nnext\n"), limit=4, cut=True)) == ["abcd", "next"]


@pytest.mark.parametrize(("size", "kept"), [(0, 3), (4, 4), (9, 5)])
def test_only_blank_lines_at_the_end_are_trimmed(size, kept):
    lines = ["a", "", "b", "", " "]
    assert trim_blank_end(lines, size) == lines[:kept]
