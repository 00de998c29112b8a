import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_syntax.bitext.pairs import BitextFiles, read_pairs, write_pairs
from fairseq_syntax.errors import InputError
from tests.bitext.samples import aligned_pairs
from tests.support import conllu


@pytest.fixture
def read(write):
    def read_links(links, source="a b\nc\n", target="A B C\nD\n", name="links"):
        files = BitextFiles(write("source", source), write("target", target), write(name, links))
        return [pair.agreed_links for pair in read_pairs(files)]

    return read_links


@settings(max_examples=20)
@given(st.lists(aligned_pairs(), max_size=4))
def test_written_pairs_read_back(tmp_path, pairs):
    files = BitextFiles(*(tmp_path / name for name in BitextFiles._fields))
    write_pairs(pairs, files)
    assert list(read_pairs(files)) == pairs


@pytest.mark.parametrize(
    "links",
    [
        "0-2 1-0\n0-0\n",
        "\ufeff1-0  0-2 \r\n0-0",
        "0-2\t1-0 1-0\n0-0\n\n\n",
        gzip.compress(b"0-2 1-0\n0-0\n", mtime=0),
    ],
)
def test_links_as_users_save_them(read, links):
    name = "links.gz" if isinstance(links, bytes) else "links"
    assert read(links, name=name) == [[(0, 2), (1, 0)], [(0, 0)]]


def test_a_blank_line_is_a_pair_without_links(read):
    assert read("\n0-0\n") == [[], [(0, 0)]]
    assert read("0-0\n\n") == [[(0, 0)], []]


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ("0-0\n1-1\n", "links, line 2: the link 1-1 lies outside a pair of 1 and 1 words"),
        ("2-0\n0-0\n", "links, line 1: .* name the source first"),
        ("0-0\n0:0\n", "links, line 2: expected links such as 0-0"),
        ("0-0 1x1\n0-0\n", "links, line 1: expected links"),
        ("0-0\n", "1 lines of links in .*, but 2 pairs"),
        ("0-0\n0-0\n\n0-0\n", "4 lines of links in .*, but 2 pairs"),
    ],
)
def test_bad_links(read, links, message):
    with pytest.raises(InputError, match=message):
        read(links)


def test_a_tree_with_other_word_boundaries_is_refused(write):
    files = BitextFiles(write("source", "a bc\n"), trees=write("trees", conllu("ab/0/root c/1/obj")))
    with pytest.raises(InputError, match=r"trees, line 1: 'ab \| c'\n.*source, line 1: 'a \| bc'"):
        list(read_pairs(files))


@pytest.mark.parametrize(
    "links",
    [
        "1p1 1-2 2-3\n",
        "0?0 0-1 1-2\n",
        "# Sentence pair (1)\nthe shop opens\nNULL ({ 1 }) 商店 ({ 2 }) 开门 ({ 3 })\n",
        "# Sentence pair (1)\n商店 开门\nNULL ({ }) the ({ }) shop ({ 1 }) opens ({ 2 })\n",
    ],
)
def test_other_aligners_links(write, links):
    files = BitextFiles(write("zh", "商店 开门\n"), write("en", "the shop opens\n"), write("links", links))
    assert [pair.forward for pair in read_pairs(files)] == [[(0, 1), (1, 2)]]
