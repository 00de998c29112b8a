from collections import Counter
from dataclasses import replace
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.text.subwords import learn_subwords, load_subwords
from fairseq_syntax.trees.alignment import group_subwords
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.projection import drop_unsure_arcs, project
from fairseq_syntax.trees.tree import Tree, find_cycle
from tests.support import conllu, trees


def fold(tree, words, counts):
    """The word tree that a subword tree stands for."""
    word_of = [0] + [word for word, count in enumerate(counts, 1) for _ in range(count)]
    last = [end - 1 for end in accumulate(counts)]
    heads = [None if tree.heads[at] is None else word_of[tree.heads[at]] for at in last]
    others = ([column[at] for at in last] for column in (tree.labels, tree.confidences, tree.tags))
    return Tree(list(words), heads, *others)


def columns(text):
    return [
        [row[i] for i in (0, 1, 6, 7)]
        for row in (line.split("\t") for line in text.splitlines())
        if len(row) > 1
    ]


@given(trees(), st.data(), st.sampled_from(["next", "last"]))
def test_a_projection_is_a_tree_that_folds_back(tree, data, attach):
    subwords = [["subword"] * data.draw(st.integers(1, 4)) for _ in tree.words]
    counts = list(map(len, subwords))
    projected = project(tree, subwords, attach)
    assert projected.heads.count(0) == 1
    assert not find_cycle(projected.heads)
    assert projected.labels.count("subword") == sum(counts) - len(tree)
    assert fold(projected, tree.words, counts) == tree
    assert drop_unsure_arcs(projected, 0.8) == project(drop_unsure_arcs(tree, 0.8), subwords, attach)


@pytest.mark.parametrize(("attach", "inner"), [("next", ["2", "3"]), ("last", ["3", "3"])])
def test_the_rightmost_subword_stands_for_the_word(cli, write, attach, inner):
    words = write("t", conllu("图书馆/2/nsubj 关门/0/root").replace("nsubj\t_\t_", "nsubj\t_\tHeadProb=0.79"))
    subwords = write("s", "图@@ 书@@ 馆 关@@ 门\n")
    for threshold, head in [(0.79, "5"), (0.8, "_")]:
        done = cli(
            "project",
            "--trees",
            words,
            "--subwords",
            subwords,
            "--attach",
            attach,
            "--min-confidence",
            threshold,
        )
        assert [row[2] for row in columns(done.out)] == [*inner, head, "5", "0"]


@pytest.mark.parametrize(
    ("lines", "parts"),
    [
        ("我 来\n他@@ 们 走\n", ["do not spell", "t.conllu, line 4: '你 走'", "s.txt, line 2: '他@@ 们 走'"]),
        ("我 来\n", ["2 trees in", "but 1 sentences"]),
        ("我 来\n你 走\n多\n", ["2 trees in", "but 3 sentences"]),
    ],
)
def test_a_mismatch_shows_both_versions_and_writes_nothing(cli, write, lines, parts):
    words = write("t.conllu", conllu("我/2/x 来/0/x", "你/2/x 走/0/x"))
    done = cli("project", "--trees", words, "--subwords", write("s.txt", lines))
    assert (done.code, done.out) == (1, "")
    assert [part for part in parts if part not in done.err] == []


def test_the_worked_case(cli, cases):
    case = cases / "projection"
    done = cli(
        "project",
        "--trees",
        case / "words.conllu",
        "--subwords",
        case / "subwords.txt",
        "--min-confidence",
        0.8,
    )
    assert columns(done.out) == columns((case / "expected-at-0.8.conllu").read_text())


@pytest.mark.parametrize(("name", "size"), [("m.codes", 2000), ("m.model", 5000)])
@pytest.mark.slow
def test_a_fifth_of_the_public_trees_fold_back(shared, tmp_path, name, size):
    bank = [
        tree for path in sorted((shared / "data/dependency").glob("*/*.conllu*")) for tree in read_trees(path)
    ]
    assert len(bank) > 13_000
    bank = bank[::5]
    learn_subwords(Counter(word for tree in bank for word in tree.words), size, tmp_path / name)
    model = load_subwords(tmp_path / name)
    for tree in bank:
        subwords = group_subwords(tree.words, " ".join(model.encode(tree.words)))
        projected = project(tree, subwords)
        assert fold(
            replace(projected, words=[]), model.decode(projected.words), list(map(len, subwords))
        ) == replace(tree, multiwords=())
