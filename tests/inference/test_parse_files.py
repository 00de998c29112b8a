"""What `parse` reads and writes, around a parser that hangs each word from the one before it."""

import io
import sys
from pathlib import Path

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.parse_files import parse_file
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import Tree


class ChainParser:
    segmenter = Segmenter("en", "moses")

    def __init__(self, tag=None):
        self.tag = tag

    def parse(self, sentences, *_):
        for line, words in sentences:
            size = len(words)
            labels = ["dep" if word else "root" for word in range(size)]
            tree = Tree(words, list(range(size)), labels, [0.5] * size, [self.tag] * size, line)
            yield tree if size < 9 else Tree.unparsed(words, line)


def parsed(path, tag=None, **options):
    return "".join(parse_file(ChainParser(tag), path, **options)).replace("\t", " ")


@pytest.mark.parametrize(("tag", "columns"), [(None, "X _"), ("NOUN", "NOUN _"), ("NN", "X NN")])
def test_the_text_decides_the_spaces_and_upos_is_universal(write, tag, columns):
    path = write("in", "\nGo,  now\n")
    assert parsed(path, tag) == (
        "# sent_id = 2\n# text = Go, now\n"
        f"1 Go _ {columns} _ 0 root _ SpaceAfter=No|HeadProb=0.5\n"
        f"2 , _ {columns} _ 1 dep _ HeadProb=0.5\n"
        f"3 now _ {columns} _ 2 dep _ HeadProb=0.5\n\n"
    )
    (tree,) = read_trees(write("out", "".join(parse_file(ChainParser(tag), path))))
    assert tree.tags == [tag or "X"] * 3


def test_given_trees_keep_their_words_and_multiword_tokens(write):
    rows = ["1-2 du _ _ _ _ _ _ _ _", "1 de de ADP _ _ 3 case 3:case _", "2 le le DET _ _ 3 det _ _"]
    rows += [
        "2.1 x _ _ _ _ _ _ _ _",
        "3 pain _ _ _ _ 0 root _ Gloss=bread|HeadProb=1",
        "4 . _ _ _ _ 3 punct _ _",
    ]
    text = "# sent_id = a\n# text = du pain.\n" + "\n".join(rows).replace(" ", "\t")
    assert parsed(write("in", text)) == (
        "# sent_id = a\n# text = du pain.\n1-2 du _ _ _ _ _ _ _ _\n"
        "1 de de ADP _ _ 0 root _ HeadProb=0.5\n2 le le DET _ _ 1 dep _ HeadProb=0.5\n"
        "3 pain _ X _ _ 2 dep _ SpaceAfter=No|Gloss=bread|HeadProb=0.5\n4 . _ X _ _ 3 dep _ HeadProb=0.5\n\n"
    )


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("1\tGo\t_\tVB\tO\t0\troot\n", 1),
        ("1\tGo\t_\tVB\tVB\t_\t0\troot\t0\troot\n", 1),
        ("# global.columns = ID FORM XPOS\n1\tGo\tVB\n", 2),
    ],
)
def test_other_formats_become_conllu(write, text, line):
    expected = f"# sent_id = {line}\n# text = Go\n1 Go _ X VB _ 0 root _ HeadProb=0.5\n\n"
    assert parsed(write("in", text)) == expected


def test_columns_split_by_spaces_are_not_parsed_as_text(write):
    with pytest.raises(InputError, match="spaces do not separate columns"):
        parsed(write("in", "1 Go _ VB _ _ 0 root _ _\n"))


@pytest.mark.parametrize(
    "markup",
    [
        "<srcset setid=a>\n<DOC docid=d>\n<seg id=1> R &amp; D </seg>\n"
        "<seg id=2>\nGo\n</seg>\n</DOC>\n</srcset>\n",
        '<?xml version="1.0"?><mteval><srcset><doc docid="d"><seg id="1">R &amp; D</seg><seg id="2">Go</seg>'
        "</doc></srcset></mteval>",
    ],
    ids=["SGML", "XML"],
)
def test_markup_gives_its_segments_from_a_file_or_standard_input(write, monkeypatch, markup):
    expected = parsed(write("plain", "R & D\nGo\n"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(markup.encode())))
    assert parsed(write("markup", markup)) == parsed(Path("-")) == expected


def test_brackets_inside_the_chinese_treebanks_sgml_are_brackets(write):
    assert "# text = Go now\n" in parsed(
        write("in", "<DOC>\n<S ID=1>\n( (S (VB Go) (RB now)) )\n</S>\n</DOC>\n")
    )


def test_a_sentence_that_is_too_long_keeps_its_text_and_is_named(write):
    unparsed = []
    path = write("in", f"Go\n{'a ' * 9}\n{'a' * 100_001}\nStop\n")
    text = "".join(parse_file(ChainParser(), path, "segmented", unparsed=unparsed))
    assert unparsed == [2, 3]
    assert f"\t{'a' * 100_001}\t" in text
    assert [block.count("\troot\t") for block in text.split("\n\n")[:-1]] == [1, 0, 0, 1]
