"""Targets with their trees' brackets."""

from hypothesis import given

from fairseq_syntax.study.transforms.target_tree import CLOSING, is_bracket, with_brackets, without_brackets
from fairseq_syntax.trees.constituency import Span
from fairseq_syntax.trees.tree import Tree
from tests.support import phrase_trees, trees


def spans_in(symbols):
    spans, unclosed, position = [], [], 0
    for symbol in symbols:
        if symbol == CLOSING:
            spans[unclosed.pop()][1] = position
        elif is_bracket(symbol):
            unclosed.append(len(spans))
            spans.append([position, None, symbol.removeprefix("<phrase:")[:-1]])
        else:
            position += 1
    return [Span(*span) for span in spans]


@given(tree=phrase_trees())
def test_the_brackets_give_the_tree_back_and_leave_the_subwords(tree):
    assert spans_in(with_brackets(tree, [[word] for word in tree.words])) == tree.spans
    subwords = [["<phrase:@@", word] for word in tree.words]
    assert without_brackets(with_brackets(tree, subwords)) == [part for parts in subwords for part in parts]


@given(tree=trees())
def test_a_dependency_tree_has_brackets_round_each_subtree_with_no_gap(tree):
    expected = []
    for word, label in enumerate(tree.labels, 1):
        below = {word}
        while more := {other for other, head in enumerate(tree.heads, 1) if head in below} - below:
            below |= more
        if len(below) > 1 and below == set(range(min(below), max(below) + 1)):
            expected.append(Span(min(below) - 1, max(below), label))
    assert sorted(spans_in(with_brackets(tree, [["x"]] * len(tree)))) == sorted(expected)


def test_a_worked_case():
    tree = Tree(["the", "cat", "sat"], [2, 3, 0], ["det", "nsubj", "root"], [None] * 3, [None] * 3)
    assert " ".join(with_brackets(tree, [["the"], ["c@@", "at"], ["sat"]])) == (
        "<phrase:root> <phrase:nsubj> the c@@ at </phrase:> sat </phrase:>"
    )
