import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.evaluation.analysis import TestOutputs as Outputs
from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.evaluation.breakdowns import breakdowns
from fairseq_syntax.evaluation.novelty import new_pair_percentages
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.study.comparisons import comparisons_by_novelty
from fairseq_syntax.trees.conll import read_trees, write_trees
from tests.support import conllu, trees

TREES = st.lists(trees(st.sampled_from(["a", "A", "b", "c", "d", "。"]), 4), min_size=1, max_size=4)


def test_only_a_new_combination_of_known_words_counts(write):
    training = write(
        "train.conllu", conllu("Cats/2/nsubj sleep/0/root", "dogs/2/nsubj bark/0/root ./2/punct")
    )
    test = conllu(
        "cats/2/nsubj sleep/0/root ./2/punct",
        "cats/2/nsubj bark/0/root",
        "sleep/2/nsubj cats/0/root",
        "owls/2/nsubj sleep/0/root dogs/2/obj",
        "sleep/0/root",
    )
    assert new_pair_percentages(list(read_trees(write("test.conllu", test))), training) == [
        0,
        100,
        100,
        50,
        0,
    ]


@given(TREES, TREES)
def test_the_shares_are_those_of_brute_force(tmp_path_factory, training, tests):
    def arcs(tree):
        found = [(tree.words[head - 1], tree.words[word]) for word, head in enumerate(tree.heads) if head]
        return [(head.lower(), word.lower()) for head, word in found if "。" not in (head, word)]

    def is_new(arc):
        known = all(any(word in map(str.lower, tree.words) for tree in training) for word in arc)
        return known and not any(arc in arcs(tree) for tree in training)

    write_trees(path := tmp_path_factory.getbasetemp() / "novelty.conllu", training)
    expected = [round(100 * np.mean([*map(is_new, arcs(tree))] or [0])) for tree in tests]
    assert new_pair_percentages(tests, path) == expected


def test_a_gain_on_new_pairs_alone_gets_its_verdict_there():
    references = [" ".join(f"w{line}x{word}" for word in range(6)) for line in range(60)]
    test = Outputs("test", references, [references], Scorer([references]), [6] * 60)
    test.new_pairs = [0, 50] * 30
    outputs = {"baseline": [line[:-1] if index % 2 else line for index, line in enumerate(references)]}
    outputs["joint"] = references
    test.counts = {name: test.scorer.counts([lines] * 3) for name, lines in outputs.items()}
    recipe = resolve(Recipe(systems={"baseline": {}, "joint": {"arch": "transformer_share_equal"}}))
    found = comparisons_by_novelty(recipe, [test])
    assert [(one["new_pairs"], one["segments"], one["verdict"]) for one in found] == [
        ("over 0%", 30, "better"),
        ("up to 0%", 30, "not distinguishable"),
    ]
    assert list(breakdowns([test])["new pairs"]) == ["0", "50"]
    test.new_pairs = [0] * 60
    assert not comparisons_by_novelty(recipe, [test])
