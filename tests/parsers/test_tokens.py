import pytest

from fairseq_syntax.parsers.outside.tokens import over_words, quotes_apart, treebank_tokens
from fairseq_syntax.trees.tree import Tree


@pytest.mark.parametrize(
    "line", ["Li 's didn 't", "Li ’ s didn ’ t", "Li &apos;s didn &apos;t", "Li 's did n't"]
)
def test_an_english_parser_gets_its_treebanks_tokens(line):
    assert [token.text for token in treebank_tokens(line.split(), "en")] == ["Li", "'s", "did", "n't"]


def test_the_tree_is_over_our_words():
    words = ["I", "didn", "’", "t", "go"]
    tree = Tree(
        ["I", "did", "n't", "go"], [4, 4, 4, 0], ["nsubj", "aux", "neg", "root"], [None] * 4, list("NVPV")
    )
    found = over_words(tree, treebank_tokens(words, "en"), words)
    assert (found.words, found.heads) == (words, [5, 5, 4, 5, 0])
    assert found.labels == ["nsubj", "aux", "punct", "neg", "root"]


def test_ascii_quotation_marks_stand_alone():
    assert quotes_apart("用\"玩\"或'学'，don't") == "用 \" 玩 \" 或 ' 学 ' ，don't"
