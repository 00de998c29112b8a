"""word2vec's text format."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.vectors import Vectors, read_vectors, write_vectors
from tests.support import WORDS

CLEAN = "3 2\n我 0.5 -1\n10 1e-2 2\nNew York 3 4\n"


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("plain", CLEAN.encode(), "utf-8"),
        ("windows", ("\ufeff" + CLEAN.replace("\n", "\r\n").rstrip()).encode(), "utf-8"),
        ("trailing spaces", CLEAN.replace("\n", " \n\n").encode(), "utf-8"),
        ("no header", CLEAN[4:].encode(), "utf-8"),
        ("tabs", CLEAN.replace(" ", "\t").encode(), "utf-8"),
        ("aligned", CLEAN[4:].replace(" ", "  ").encode(), "utf-8"),
        ("packed.gz", gzip.compress(CLEAN.encode("gb18030"), mtime=0), "gb18030"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_as_users_save_it(write, name, content, encoding):
    words, values = read_vectors(write(name, content), encoding)
    assert words == ["我", "10", "New York"]
    assert values == pytest.approx(np.array([[0.5, -1], [0.01, 2], [3, 4]]))


def test_the_first_of_equal_words_stands_and_a_space_is_no_word(write):
    words, values = read_vectors(write("v", "\u3000 0 0\nA 1 1\n\u00a0 2 2\na 3 3\n"), normalize=str.lower)
    assert (words, values.tolist()) == (["a"], [[1, 1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("3 2\na 1 2\n", "line 1: 3 vectors are announced, but the file holds 1"),
        ("a 1 2\nb 1\n", "line 2: expected a word and 2 numbers"),
        ("a 1 2\nb 0.1 0.2 0.3\n", "line 2: expected a word and 2 numbers"),
        ("a 1 2\nb 1,5 2\n", "line 2: the last 2 fields must be numbers"),
        ("a 1 2\nb nan 2\n", "line 2: a number is not finite"),
        ("a 1e99 2\n", "line 1: a number is not finite"),
        (b"1 2\na \x00\x00\x80\xbf\x00\x00\x80\xbf\n", "line 2: not utf-8"),
        ("", "holds no word vector"),
    ],
)
def test_a_bad_file(write, content, message):
    with pytest.raises(InputError, match=f"vectors.*{message}"):
        read_vectors(write("vectors", content))


@given(st.dictionaries(WORDS, st.lists(st.floats(-100, 100, width=32), min_size=3, max_size=3), min_size=1))
def test_written_vectors_read_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "vectors"
    write_vectors(path, Vectors(list(rows), np.array(list(rows.values()), dtype=np.float32)))
    words, values = read_vectors(path)
    assert dict(zip(words, values.tolist(), strict=True)) == rows
