import json
from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.bitext import reordering
from fairseq_syntax.bitext.reordering import (
    ReorderingRules,
    crossings,
    learn_rules,
    likeliest_order,
    reorder_pair,
    shuffled,
)
from fairseq_syntax.errors import InputError
from fairseq_syntax.trees.tree import find_cycle
from tests.bitext.samples import aligned_pairs, descendants, pair_of, partial_trees, verb_final, write_corpus

VERB_FINAL = [verb_final(f"s{number}", f"v{number}", f"o{number}") for number in range(20)]
CONTEXTS = [f"{left} {right}" for left, right in permutations(["HEAD", "nsubj", "obj", "acl:relcl"], 2)]
RULES = st.builds(
    ReorderingRules, st.fixed_dictionaries(dict.fromkeys(CONTEXTS, st.integers(-3, 9))), st.booleans()
)


def arcs(tree, names):
    heads = [head and names[head - 1] + 1 for head in tree.heads]
    return set(zip(names, tree.words, heads, tree.labels, tree.confidences, tree.tags, strict=True))


@given(aligned_pairs(), RULES)
def test_a_reordering_is_a_permutation_that_keeps_arcs_and_links(pair, rules):
    order = rules.order(pair.tree)
    assert sorted(order) == list(range(len(pair.source)))
    result = reorder_pair(pair, order)
    assert result.source == result.tree.words == [pair.source[old] for old in order]
    assert arcs(result.tree, order) == arcs(pair.tree, range(len(order)))
    assert sorted((order[source], target) for source, target in result.forward) == pair.forward
    assert sorted((order[source], target) for source, target in result.reverse) == pair.reverse
    for word in () if rules.control else range(len(order)):
        below = descendants(pair.tree.heads, word)
        positions = [order.index(old) for old in below]
        if max(below) - min(below) < len(below):
            assert max(positions) - min(positions) < len(below)


@given(partial_trees(), st.booleans())
def test_without_rules_no_word_moves_even_in_a_non_projective_tree(tree, control):
    assert ReorderingRules({}, control).order(tree) == list(range(len(tree)))


@given(st.permutations(range(6)), st.lists(st.floats(0.1, 5), min_size=15, max_size=15))
def test_the_search_finds_the_order_that_all_rules_agree_on(wanted, strengths):
    log_odds = {
        (left, right): strength if wanted.index(left) > wanted.index(right) else -strength
        for (left, right), strength in zip(combinations(range(6), 2), strengths, strict=True)
    }
    assert likeliest_order(6, log_odds) == wanted


def test_rules_move_whole_subtrees_of_unseen_words():
    source = "we/2/nsubj/PRON feed/0/root/VERB old/4/amod/ADJ cats/2/obj/NOUN"
    assert learn_rules(VERB_FINAL).order(pair_of(source, "", "").tree) == [0, 2, 3, 1]


def test_the_first_word_of_a_phrase_can_decide():
    def oblique(verb, adposition, links=""):
        return pair_of(f"{verb}/0/root/VERB {adposition}/3/case/ADP town/1/obl/NOUN", "x y z", links)

    pairs = [oblique(f"v{number}", "in", "0-2 1-0 2-1") for number in range(20)]
    pairs += [oblique(f"w{number}", "to", "0-0 1-1 2-2") for number in range(30)]
    rules = learn_rules(pairs)
    assert rules.order(oblique("run", "in").tree) == [1, 2, 0]
    assert rules.order(oblique("run", "to").tree) == [0, 1, 2]


def test_forgetting_rare_contexts_keeps_the_common_ones(monkeypatch):
    whole = learn_rules(VERB_FINAL)
    monkeypatch.setattr(reordering, "_MAX_CONTEXTS", 20)
    assert learn_rules(VERB_FINAL) == whole


@given(partial_trees())
def test_a_shuffled_tree_has_the_same_words_and_nodes(tree):
    result = shuffled(tree)
    assert result == shuffled(tree)
    assert result.words == tree.words
    assert not find_cycle(result.heads)
    assert sorted(map(str, result.labels)) == sorted(map(str, tree.labels))


def test_the_control_does_not_learn_what_the_trees_show():
    rules = learn_rules(VERB_FINAL, control=True)
    assert sum(rules.order(pair.tree) == [0, 2, 1] for pair in VERB_FINAL) < len(VERB_FINAL) * 0.75


def test_crossings():
    assert crossings([(0, 2), (1, 1), (2, 0)]) == 3
    assert crossings([(0, 1), (0, 0), (1, 1)]) == 0


@pytest.mark.parametrize("control", [False, True])
def test_rules_read_back(tmp_path, control):
    rules = learn_rules(VERB_FINAL, control)
    rules.save(tmp_path / "rules.json")
    assert ReorderingRules.load(tmp_path / "rules.json") == rules


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"format_version": 1}, "does not hold the rules"),
        ({"format_version": 1, "control": False, "weights": {"HEAD obj": "1"}}, "does not hold"),
        ({"format_version": 1, "control": False, "weights": {"HEAD obj": float("nan")}}, "does not hold"),
    ],
)
def test_other_files_are_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        ReorderingRules.load(write("rules.json", json.dumps(content)))


def test_the_commands(cli, write, tmp_path):
    corpus = write_corpus(VERB_FINAL, tmp_path)
    rules = tmp_path / "rules.json"
    assert cli("learn-reordering", *corpus, "--out", rules).code == 0
    outcome = cli("reorder", *corpus, "--rules", rules, "--out", tmp_path / "train")
    assert "crossing links: 20 before, 0 after" in outcome.err
    assert (tmp_path / "train.fwd").read_text() == "0-0 1-1 2-2\n" * 20
    assert (tmp_path / "train.en").read_text() == (tmp_path / "real.en").read_text()

    trees = write("one.conllu", (tmp_path / "real.conllu").read_text().partition("\n\n")[0])
    source = write("one.zh", "\ns0 v0 o0\n")
    assert cli("reorder", source, "--trees", trees, "--rules", rules, "--out", tmp_path / "test").code == 0
    written = {path.suffix: path.read_text() for path in tmp_path.glob("test.*")}
    comment, _, second, *_ = written.pop(".conllu").split("\n")
    assert comment == "# reordered = yes"
    assert second.split("\t")[:7] == ["2", "o0", "_", "NOUN", "_", "_", "3"]
    assert written == {".zh": "\ns0 o0 v0\n", ".order": "\n0 2 1\n"}
