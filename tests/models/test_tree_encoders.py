"""The methods that encode a source's whole tree, each against a plain recursion."""

import pytest
import torch
from hypothesis import given

from fairseq_syntax.errors import InputError
from tests.models.test_methods import sources
from tests.support import make_trainer


@pytest.fixture(scope="module")
def methods(data_bin):
    found = {}
    for names in ("tree-lstm,tree-input", "phrase-heads"):
        trainer = make_trainer(data_bin, "transformer_syntax", methods=names, encoder_attention_heads=4)
        found |= dict(trainer.model.eval().encoder.methods)
    return found


def path_to(tree, word):
    """From the root word down. Words count from 0."""
    head = tree.heads[word]
    return [*path_to(tree, head - 1), word] if head else [word]


@given(case=sources())
def test_the_tree_lstm_goes_up_from_the_children_and_down_from_the_parent(methods, case):
    source, method = case[0], methods["tree-lstm"]
    heads = source.tree["heads"][0].tolist()
    states = torch.randn(1, len(heads), 32)

    def up(token):
        *gates, forget = method.from_token(states[0, token]).chunk(4)
        cell = 0
        for child_state, child_cell in (up(child) for child, head in enumerate(heads) if head == token):
            *summands, own_forget = method.from_child(child_state).chunk(4)
            gates = [gate + summand for gate, summand in zip(gates, summands, strict=True)]
            cell = cell + (forget + own_forget).sigmoid() * child_cell
        cell = cell + gates[0].sigmoid() * gates[2].tanh()
        return gates[1].sigmoid() * cell.tanh(), cell

    with torch.no_grad():
        upward = [up(token)[0] for token in range(len(heads))]

        def down(token):
            return method.down(upward[token], down(heads[token]) if heads[token] >= 0 else None)

        both = torch.stack([torch.cat([upward[token], down(token)[0]]) for token in range(len(heads))])
        torch.testing.assert_close(method.finish(states, source), states + method.output(both))


@given(case=sources())
def test_the_tree_input_is_the_subwords_within_their_phrases_brackets(methods, case):
    (source, tree, spans), method = case, methods["tree-input"]
    embedded = torch.randn(1, source.mask.size(1), 32)
    words = range(len(tree))
    inside = [[other for other in words if word in path_to(tree, other)] for word in words]
    phrases = sorted((word for word in words if len(inside[word]) > 1), key=lambda word: -len(inside[word]))
    brackets = method.brackets(source.tree["labels"][0, [span[-1] for span in spans]] + 1)
    expected = []
    for word in words:
        expected += [brackets[head, :32] for head in phrases if inside[head][0] == word]
        expected += list(embedded[0, spans[word]])
        expected += [brackets[head, 32:] for head in reversed(phrases) if inside[head][-1] == word]
    found = method.interleave(embedded, source)
    assert torch.equal(found.embedded[found.mask], torch.stack([*expected, embedded[0, spans[-1][-1] + 1]]))
    assert torch.equal(found.embedded[0, found.places[source.mask]], embedded[source.mask])


@given(case=sources())
def test_a_phrase_head_attends_to_the_means_of_its_depths_constituents(methods, case):
    source, tree, spans = case
    queries, keys, values = torch.randn(3, source.mask.size(1), 8)
    scores = methods["phrase-heads"].attend((queries @ keys.T).expand(1, 4, -1, -1), source)[0]
    found = scores.masked_fill(~source.mask, -torch.inf).softmax(dim=2) @ values
    assert torch.equal(scores[0], queries @ keys.T)
    for depth in (1, 2, 3):
        groups = {"end": [spans[-1][-1] + 1]}
        for word, span in enumerate(spans):
            groups.setdefault(path_to(tree, word)[: depth + 1][-1], []).extend(span)
        means = [
            torch.stack([part[group].mean(dim=0) for group in groups.values()]) for part in (keys, values)
        ]
        torch.testing.assert_close(found[depth], (queries @ means[0].T).softmax(dim=1) @ means[1])


def test_tree_input_refuses_a_method_that_attends_by_position(data_bin):
    with pytest.raises(InputError, match="tree-input moves the positions that pascal works on"):
        make_trainer(data_bin, "transformer_syntax", methods="pascal,tree-input")
