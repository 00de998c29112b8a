"""Bracket files, binarisation and projection."""

import json
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.trees.brackets import format_brackets, parse_brackets
from fairseq_syntax.trees.constituency import (
    PhraseTree,
    Span,
    binarize,
    project_phrases,
    strip_annotations,
    unbinarize,
    under_top,
)
from fairseq_syntax.trees.files import read_constituency_trees
from tests.support import phrase_trees

CLEAN = PhraseTree(
    ["Go", "(", "now"], ["VB", "-LRB-", "RB"], [Span(0, 3, "S"), Span(0, 3, "VP"), Span(2, 3, "ADVP")]
)
LINE = "(S (VP (VB Go) (-LRB- -LRB-) (ADVP (RB now))))"


def read_phrases(path):
    return (tree for tree, _ in parse_brackets(read_lines(path), path))


def parsed(text):
    return [tree for tree, _ in parse_brackets(text.split("\n"), Path("f"))]


@pytest.mark.parametrize(
    "text",
    [
        f"{LINE}\n{LINE}",
        f"{LINE}{LINE}",
        f"\ufeff(TOP {LINE})\r\n\r\n(ROOT {LINE})\r\n",
        f"*x* Copyright (C) *x*\n( {LINE} )\n({LINE})\n(())",
        f"<S ID=1>\n( {LINE} )\n</S>\n# (a comment\n{LINE}",
        2
        * (
            "(\nS-IMP=2\n\t(NP-SBJ-1 (-NONE- *))\n  (VP (VB\nGo\n) (-LRB- -LRB-)\n"
            " (ADVP-TMP (RB now) (S (-NONE- *T*-1)))))\n"
        ),
    ],
)
def test_files_as_users_have_them(write, text):
    assert list(read_constituency_trees(write("trees", text))) == [CLEAN, CLEAN]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{LINE}\n(S (NP (N a)\n{LINE}", "line 2: the tree that starts here lacks 2"),
        (f"{LINE}\n\n{LINE})", r"line 3: there is one \) too many"),
        ("(S\n(NP the cat))", "line 2: 'cat' is out of place"),
        ("(S (NP (N a) cat))", "line 1: 'cat' is out of place"),
        ("(S a (N b))", "line 1: 'a' is out of place"),
        ("(S (N a) (PU ())", "line 1: the bracket '' holds no word"),
        ("(S (N a)\n(NP))", "line 2: the bracket 'NP' holds no word"),
        ("1\tword\t_", "line 1: '1' is out of place"),
        ("\n" + "(S " * 20_000, "line 2: the tree that starts here is nested deeper than 1,000"),
        ("(S\n" + "(N a)\n" * 30_000, "line 1: the tree that starts here .* more than 20,000 brackets"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_brackets(write, text, message):
    with pytest.raises(InputError, match=f"trees, {message}"):
        list(read_phrases(write("trees", text)))


def fold_phrases(tree, words, counts):
    bounds = [0, *accumulate(counts)]
    spans = [Span(bounds.index(start), bounds.index(end), label) for start, end, label in tree.spans]
    return PhraseTree(words, [tree.tags[bound] for bound in bounds[:-1]], spans)


def assert_reversible(tree, counts):
    assert [strip_annotations(found) for found in parsed(format_brackets(under_top(tree)))] == [tree]
    subwords = [
        [f"{word}{index}" for index in range(count)] for word, count in zip(tree.words, counts, strict=True)
    ]
    projected = project_phrases(tree, subwords)
    nodes = binarize(projected)
    extents = {(node.start, node.end) for node in nodes}
    assert len(extents) == 2 * len(projected) - 1
    assert all({(start, split), (split, end)} <= extents for start, split, end, _ in nodes if end - start > 1)
    assert fold_phrases(unbinarize(projected.words, projected.tags, nodes[::-1]), tree.words, counts) == tree


@given(phrase_trees(), st.data())
def test_writing_projecting_and_binarising_reverse_exactly(tree, data):
    assert_reversible(tree, [data.draw(st.integers(1, 3)) for _ in tree.words])


def test_the_deepest_tree_does_too():
    (tree,) = parsed("(S (N a) " * 998 + "(N b)" + ")" * 998)
    assert_reversible(tree, [1] * len(tree))


@pytest.mark.slow
def test_and_so_do_a_fifth_of_the_public_trees(shared):
    folder = shared / "data/constituency"
    paths = [
        *folder.glob("gum/const/*"),
        *folder.glob("mctb-en/*.txt"),
        *folder.glob("mctb-en/parser-output/*"),
    ]
    trees = [tree for path in paths for tree in read_phrases(path)]
    assert len(trees) == 3707 + 438 + 491 + 4000
    for tree in trees[::5]:
        assert parsed(format_brackets(tree)) == [tree]
        assert_reversible(
            strip_annotations(tree), [1 + len(word) // 4 for word in strip_annotations(tree).words]
        )


def test_project_takes_brackets(cli, write):
    done = cli("project", "--trees", write("trees", LINE), "--subwords", write("subwords", "Go ( n@@ ow\n"))
    assert done.out == "(TOP (S (VP (VB Go) (-LRB- -LRB-) (ADVP (RB n@@) (RB ow)))))\n"


@pytest.fixture
def score(cli, write):
    def run(predicted, gold, parameters=None):
        options = ["--evalb-params", write("prm", parameters)] if parameters is not None else []
        done = cli(
            "score-trees", write("predicted", predicted), "--gold", write("gold", gold), "--json", *options
        )
        return json.loads(done.out) if done.code == 0 else done.err

    return run


def test_evalbs_own_sample(cli, shared):
    sample = shared / "data/constituency/evalb/sample"
    arguments = [f"{sample}.tst", "--gold", f"{sample}.gld", "--evalb-params"]
    found = json.loads(cli("score-trees", *arguments, f"{sample}.prm", "--json").out)
    keys = "recall precision complete_match average_crossing no_crossing tagging_accuracy"
    keys += " sentences errors skipped"
    assert [round(found[key], 2) for key in keys.split()] == [
        87.76,
        90.53,
        52.94,
        0.06,
        94.12,
        98.15,
        17,
        5,
        2,
    ]
    assert [round(found["short"][key], 2) for key in keys.split()[:3]] == [81.25, 85.25, 50]
    for name in ("COLLINS.prm", "new.prm"):
        assert "recall" in cli("score-trees", *arguments, sample.with_name(name)).out


def test_the_usual_rules_and_a_files(score):
    gold = "(ROOT\n (S (NP-SBJ (NP (N a))) (VP (V b) (PRT (R c)) (NP (-NONE- *))) (. .)))"
    predicted = "(TOP (S (NP (N a)) (VP (V b) (ADVP (R c)) (. .))))"
    found = score(predicted, gold)
    assert (found["precision"], found["recall"], round(found["f1"], 2)) == (100, 80, 88.89)
    # Now the outer bracket, the full stop and the labels count, so only S and one NP match.
    found = score(predicted, gold, "# rules\nDELETE_LABEL -NONE-\n")
    assert (found["precision"], round(found["recall"], 2)) == (40, 33.33)
    assert score(predicted, gold, "LABELED 0\nDELETE_LABEL -NONE-")["precision"] == 80


def test_a_quote_that_one_tree_takes_for_a_possessive_is_put_back(score):
    predicted, gold, rules = "(S (N a) ('' '))", "(S (N a) (POS '))", "DELETE_LABEL ''\n"
    assert score(predicted, gold, rules)["errors"] == 1
    assert score(predicted, gold, rules + "QUOTE_LABEL ''\nQUOTE_LABEL POS")["f1"] == 100


def test_what_cannot_be_scored(score):
    two = f"{LINE}\n{LINE}\n"
    assert (score(f"\n{LINE}\n", two)["skipped"], score(two, f"{LINE}\n\n{LINE}\n")["sentences"]) == (1, 2)
    assert "gold holds no tree" in score(two, "")
    assert "the counts differ: 1 trees in" in score(f"{LINE}\n", two)
    other = format_brackets(replace(CLEAN, words=["a", "b", "c"])) * 2
    assert "predicted, line 2: the words that count differ from gold line 2" in score(
        other, two, "MAX_ERROR 1"
    )
    assert "prm, line 2: unknown key 'DELETE'" in score(two, two, "\nDELETE TOP")
    assert "prm, line 1: EQ_LABEL takes two values" in score(two, two, "EQ_LABEL A")


def test_by_default_no_failure_raises_the_score(score):
    gold = "(S (NP (N a)) (V b) (. .))\n" * 2
    for failed, precision in [("", 100), ("(S (NP (N x)) (V b) (. .))", 50)]:
        predicted = f"{failed}\n(S (NP (N a)) (V b) (. .))\n"
        found = score(predicted, gold)
        assert (found["precision"], found["recall"], found["complete_match"]) == (precision, 50, 50)
        assert score(predicted, gold, "DELETE_LABEL .")["recall"] == 100


def test_gold_tags_tell_the_punctuation_of_a_parser_with_no_tagger(score):
    found = score("(S (NP (X a)) (VP (X b) (X .)))", "(S (NP (N a)) (VP (V b) (NP (-NONE- *))) (. .))")
    assert (found["f1"], found["errors"]) == (100, 0)
