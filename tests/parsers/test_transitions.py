"""The transition systems for constituents, their losses and their rerankers."""

import math
from collections import Counter
from copy import deepcopy
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.phrase.labelers import ChainSymbols
from fairseq_syntax.parsers.phrase.transitions.beam import beam_search
from fairseq_syntax.parsers.phrase.transitions.engine import SYSTEMS, TransitionParser
from fairseq_syntax.parsers.phrase.transitions.generative import RERANKERS
from fairseq_syntax.parsers.phrase.transitions.policy_gradient import policy_gradient_loss, span_f1
from fairseq_syntax.parsers.phrase.transitions.reranking import rerank, sentence_log_probs
from fairseq_syntax.parsers.phrase.transitions.span_shift import SpanShift
from fairseq_syntax.parsers.phrase.transitions.states import FINISH, Action, Kind
from fairseq_syntax.parsers.vocabulary import END, ParserVocabulary
from fairseq_syntax.recipes.flags import PHRASE_PARSING, check_flags
from fairseq_syntax.trees.constituency import PhraseTree, Span, binarize, unbinarize
from fairseq_syntax.trees.files import read_constituency_trees
from tests.support import phrase_trees

CHAINS = ["NP", "S", "NP NP", "NP S", "S NP", "S S"]
TREE = PhraseTree(["a", "b", "a"], [None] * 3, [Span(0, 3, "S"), Span(0, 2, "NP"), Span(2, 3, "NP")])
each_system = pytest.mark.parametrize("system", SYSTEMS.values(), ids=SYSTEMS)


def make_parser(system, chains=CHAINS):
    torch.manual_seed(1)
    return TransitionParser(system, 6, 16, ChainSymbols(chains), dropout=0)


def make_reranker(name, labels=("NP", "S")):
    torch.manual_seed(1)
    vocabulary = ParserVocabulary({"words": ["a", "b"], "chars": [], "labels": list(labels), "tags": []})
    return RERANKERS[name](vocabulary, 8, dropout=0)


def rebuilt(system, tree, longest_chain):
    state = system(len(tree), longest_chain)
    for action in system.path(tree):
        assert state.legal()[action.kind] and not state.is_final
        state.apply(action)
    assert state.is_final
    return state.tree(tree.words).spans


def ends_of(state, actions):
    """Every final state that legal actions reach."""
    if state.is_final:
        return [state]
    return [
        end
        for action in actions
        if state.legal()[action.kind]
        for end in ends_of(after(state, action), actions)
    ]


def after(state, action):
    state = deepcopy(state)
    state.apply(action)
    return state


@each_system
@given(tree=phrase_trees())
def test_the_oracle_rebuilds_a_tree(system, tree):
    assert rebuilt(system, tree, longest_chain=2) == tree.spans
    assert set(system.path(tree)) <= set(system.actions(CHAINS))


def test_the_oracles_rebuild_a_fifth_of_the_shared_trees(shared):
    folder = shared / "data/constituency"
    files = [*folder.glob("gum/const/*.ptb"), *folder.glob("mctb-en/*.cleaned.txt")]
    trees = [tree for path in files for tree in read_constituency_trees(path)]
    assert len(trees) > 7000
    for system, tree in product(SYSTEMS.values(), trees[::5]):
        longest = max((len(chain.split()) for chain in tree.labels), default=1)
        assert rebuilt(system, tree, longest) == tree.spans


@each_system
@given(lengths=st.lists(st.integers(1, 7), min_size=1, max_size=3), favourite=st.sampled_from([*Kind, None]))
@settings(max_examples=20)
def test_any_scores_decode_to_a_valid_tree(system, lengths, favourite):
    parser = make_parser(system)
    bias = torch.tensor([100.0 * (action.kind == favourite) for action in parser.actions])
    projected = parser.project(torch.randn(len(lengths), 8, 6))
    ends = parser.search(projected, lengths, noise=lambda _: bias + 5 * torch.randn(len(bias)))
    parser.output[-1].bias.data += bias
    ends += [beam[-1].state for beam in beam_search(parser, projected, lengths, width=3)]
    for length, end in zip(lengths * 2, ends, strict=True):
        tree = end.tree(["a"] * length)
        assert end.position == length and all(0 <= start < stop <= length for start, stop, _ in tree.spans)
        # A crossing phrase would not survive this.
        assert unbinarize(tree.words, tree.tags, binarize(tree)) == tree


@pytest.mark.parametrize("name", ["bottom-up-shift", "in-order-shift", "span-shift"])
def test_a_parser_that_loves_labels_writes_no_longer_chain_than_training_had(name):
    parser = make_parser(SYSTEMS[name])
    liking = {Kind.LABEL: 200.0, Kind.REDUCE: 100.0}
    bias = torch.tensor([liking.get(action.kind, 0.0) + len(action.label) * 5 for action in parser.actions])
    (end,) = parser.search(parser.project(torch.randn(1, 7, 6)), [6], noise=lambda _: bias)
    assert max(len(chain.split()) for chain in end.tree(["a"] * 6).chains.values()) == 2


@given(tree=phrase_trees(max_size=5), data=st.data())
@settings(max_examples=60)
def test_the_dynamic_oracle_equals_brute_force(tree, data):
    gold = tree.chains
    moves = SpanShift.actions([])[:3]

    def options(state):
        if not state.is_labelling:
            return [action for action in moves if state.legal()[action.kind]]
        # A wrong label changes nothing that follows.
        return [Action(Kind.LABEL, gold.get((state.starts[-1], state.position), ""))]

    def best_score(state):
        if state.is_final:
            return len(state.closed)
        return max(best_score(after(state, action)) for action in options(state))

    state, oracle = SpanShift(len(tree), 2), SpanShift.oracle(tree)
    while not state.is_final:
        scores = {action: best_score(after(state, action)) for action in options(state)}
        assert set(oracle(state)) == {action for action in scores if scores[action] == max(scores.values())}
        state.apply(data.draw(st.sampled_from(options(state))))


@each_system
def test_the_paths_probabilities_sum_to_one_and_samples_follow_them(system):
    parser = make_parser(system, ["S"])
    projected = parser.project(torch.randn(1, 3, 6))
    ends = ends_of(system(2, 1), parser.actions)
    chances = parser.path_log_probs(projected, parser.follow((0, 2, end.history) for end in ends)).exp()
    assert chances.sum().item() == pytest.approx(1, abs=1e-4)
    drawn = Counter(tuple(end.history) for end in parser.sample(projected, [2], 3000))
    assert [drawn[tuple(end.history)] / 3000 for end in ends] == pytest.approx(chances.tolist(), abs=0.03)
    if system.has_one_path:
        assert [system.path(end.tree("ab")) for end in ends] == [end.history for end in ends]


@each_system
@torch.no_grad()
def test_a_beam_of_one_is_greedy_and_a_wide_one_finds_the_most_probable_path(system):
    # As long as brute force allows.
    parser, lengths = make_parser(system, ["S"]), [1, *[2 if system.has_one_path else 3] * 20]
    parser.output[-1].weight *= 4  # Or the shortest path would always win.
    projected = parser.project(5 * torch.randn(len(lengths), 4, 6))
    ends = {length: ends_of(system(length, 1), parser.actions) for length in set(lengths)}
    expected = []
    for row, length in enumerate(lengths):
        paths = [end.history for end in ends[length]]
        log_probs = parser.path_log_probs(projected, parser.follow((row, length, path) for path in paths))
        expected.append(paths[log_probs.argmax()])
    greedy = [end.history for end in parser.search(projected, lengths)]
    assert [one.state.history for (one,) in beam_search(parser, projected, lengths, 1)] == greedy
    beams = beam_search(parser, projected, lengths, 100)
    assert [beam[0].state.history for beam in beams] == expected != greedy
    paths = parser.follow((1, lengths[1], one.state.history) for one in beams[1])
    found = [one.log_prob for one in beams[1]]
    assert found == pytest.approx(parser.path_log_probs(projected, paths).tolist(), abs=1e-4)
    assert len({tuple(end.history) for end in paths.ends}) == min(100, len(ends[lengths[1]]))


@each_system
def test_policy_gradient_alone_finds_the_tree(system):
    parser = make_parser(system, ["NP", "S"])
    fences = torch.randn(1, 4, 6)
    optimizer = torch.optim.Adam(parser.parameters(), lr=0.02)
    for _ in range(60):
        optimizer.zero_grad()
        policy_gradient_loss(parser, parser.project(fences), [TREE], samples=4).backward()
        optimizer.step()
    assert parser.search(parser.project(fences), [3])[0].tree(TREE.words) == TREE


def test_f1_counts_a_repeated_phrase_each_time():
    assert span_f1([Span(0, 1, "NP")] * 2, [Span(0, 1, "NP")]) == pytest.approx(2 / 3)
    assert span_f1([], []) == 1


@each_system
def test_a_label_that_training_lacked_gives_a_finite_loss(system):
    parser = make_parser(system, ["S"]).eval()
    tree = PhraseTree(["a", "b"], [None] * 2, [Span(0, 2, "X"), *[Span(0, 1, "S")] * 4])
    assert 0 < parser.oracle_loss(parser.project(torch.randn(1, 3, 6)), [tree]) < 100


@given(tree=phrase_trees(st.sampled_from("ab"), max_size=6))
@settings(max_examples=20)
def test_rnng_equals_a_stack_machine_that_takes_one_action_at_a_time(tree):
    model = make_reranker("rnng")
    steps = model._steps([TREE, tree])
    symbols = model.embed(torch.tensor(steps.symbols))
    stack, opened, expected = [], [], []

    def push(item):
        stack.append((item, model.stack(item[None], stack[-1][1] if stack else None)))

    push(model.embed.weight[END])
    for action, written in zip(
        SYSTEMS["top-down-shift"].path(tree), [*symbols[steps.sizes[0] + 1 :], None], strict=True
    ):
        expected.append(stack[-1][1][0][0])
        if action.kind == Kind.REDUCE:
            place = opened.pop()
            _, (ends, _) = model.compose(torch.stack([*(item for item, _ in stack[place:]), written]))
            del stack[place:]
            push(model.phrase(ends.flatten()))
        elif action != FINISH:
            opened += [len(stack)] if action.kind == Kind.LABEL else []
            push(written)
    torch.testing.assert_close(model.histories(steps, symbols)[steps.sizes[0] :], torch.stack(expected))


@pytest.mark.parametrize("name", RERANKERS)
@pytest.mark.parametrize("system", ["top-down-shift", "in-order-shift"])
@torch.no_grad()
def test_importance_sampling_gives_the_sum_over_trees_and_reranking_their_best(name, system):
    parser, reranker = make_parser(SYSTEMS[system], ["S"]), make_reranker(name, ["S"])
    trees = [end.tree("ab") for end in ends_of(parser.system(2, 1), parser.actions)]
    joint = reranker(trees)
    torch.testing.assert_close(joint[:3], torch.cat([reranker([tree]) for tree in trees[:3]]))
    projected = parser.project(torch.randn(1, 3, 6))
    (estimate,) = sentence_log_probs(parser, reranker, projected, [["a", "b"]], 1000)
    assert estimate == pytest.approx(joint.logsumexp(0).item(), abs=math.log(1.2))
    assert rerank(parser, reranker, projected, [["a", "b"]], 1000, weight=1) == [trees[joint.argmax()]]
    greedy = parser.search(projected, [2])[0].tree("ab")
    assert rerank(parser, reranker, projected, [["a", "b"]], 1, weight=1) == [greedy]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"phrase_reranker": "rnng"}, "needs a transition parser"),
        ({"policy_gradient_after": 0}, "needs a transition parser"),
        ({"phrase_model": "span-shift", "phrase_decoder": "cky"}, "is not for a transition parser"),
        ({"phrase_model": "span-shift", "phrase_beam": 0}, "from 1 to 100"),
        ({"phrase_model": "span-shift", "phrase_candidates": 10**6}, "from 1 to 100"),
    ],
)
def test_flags_that_cannot_work(flags, cause):
    with pytest.raises(InputError, match=cause):
        check_flags({"max_epoch": 1, "max_tokens": 99} | flags, PHRASE_PARSING)
