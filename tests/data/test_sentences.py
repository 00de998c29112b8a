"""Flat layers that are split or joined equal those of the trees, projected afresh."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.data.sentences import Sentences, Spool
from fairseq_syntax.data.subword_dropout import SubwordSplits
from fairseq_syntax.trees.constituency import PhraseTree, Span
from fairseq_syntax.trees.control_trees import balanced_spans
from fairseq_syntax.trees.layers import sentence_layers
from fairseq_syntax.trees.tree import Tree
from tests.support import phrase_trees, trees

NUMBERS = {None: -1, "subword": 0}


def flat(sentences, attach="next"):
    """Every token is 7 and every end of sentence 2."""
    (layers,) = sentence_layers(sentences, attach)
    arrays = dict(layers.arrays)
    for layer, names in layers.names.items():
        numbers = [NUMBERS.setdefault(name, len(NUMBERS)) for name in names]
        arrays[layer] = np.array(numbers)[arrays[layer]]
    arrays["tokens"] = np.where(arrays["tokens"] == -1, 2, 7)
    if "heads" in arrays:
        arrays["heads"] = arrays["heads"].astype(int)
    return Sentences(arrays.pop("sizes"), arrays)


def content(sentences):
    """Of constituency trees only the phrases count, and not which token holds each."""
    layers = {name: values.tolist() for name, values in sentences.layers.items()}
    if "span_ends" not in layers:
        return sentences.sizes.tolist(), layers
    phrases = set()
    for row, (start, size) in enumerate(zip(sentences.starts, sentences.sizes, strict=True)):
        for at in range(start, start + size):
            phrases.add((row, layers["span_starts"][at], layers["span_ends"][at], layers["labels"][at]))
            phrases.add((row, at - start, at - start + 1, layers["leaf_labels"][at]))
    return sentences.sizes.tolist(), layers["tokens"], {phrase for phrase in phrases if phrase[3] != -1}


def forests():
    return st.lists(trees(), min_size=1, max_size=3) | st.lists(phrase_trees(), min_size=1, max_size=3)


@given(forests(), st.sampled_from(["next", "last"]), st.data())
def test_split_trees_are_those_of_the_finer_subwords(forest, attach, data):
    parts = st.lists(st.integers(1, 3), min_size=1, max_size=3)
    shapes = [[data.draw(parts) for _ in tree.words] for tree in forest]
    coarse, fine = (
        flat(
            [
                (tree, [["x"] * size(word) for word in shape])
                for tree, shape in zip(forest, shapes, strict=True)
            ],
            attach,
        )
        for size in (len, sum)
    )
    counts = np.array([count for shape in shapes for word in [*shape, [1]] for count in word])
    assert content(coarse.split(counts, fine.layers["tokens"], attach)) == content(fine)
    if "heads" in fine.layers and any(sum(word) > 2 for shape in shapes for word in shape):
        assert fine.attachment() == attach


def one_after_another(first, second):
    shift = len(first)
    if isinstance(first, PhraseTree):
        spans = [Span(span.start + shift, span.end + shift, span.label) for span in second.spans]
        return PhraseTree(first.words + second.words, first.tags + second.tags, first.spans + spans)
    second = replace(second, heads=[head and head + shift for head in second.heads])
    return Tree(
        *(getattr(first, f) + getattr(second, f) for f in ("words", "heads", "labels", "confidences", "tags"))
    )


@given(forests(), st.data())
def test_taken_and_joined_sentences_keep_their_trees(forest, data):
    ids = data.draw(st.lists(st.integers(0, len(forest) - 1), min_size=1, max_size=5))
    continues = [False, *(data.draw(st.booleans()) for _ in ids[1:])]
    expected = []
    for number, goes_on in zip(ids, continues, strict=True):
        expected.append(one_after_another(expected.pop(), forest[number]) if goes_on else forest[number])
    whole, joined = (flat([(tree, [["x", "y"]] * len(tree)) for tree in part]) for part in (forest, expected))
    assert content(whole.take(np.array(ids)).joined(np.array(continues))) == content(joined)


BPE = ["<s>", "<pad>", "</s>", "<unk>", "abc", "ab@@", "a@@", "b@@", "bc", "c", "ab", "b", "<@@", "s>", "d"]
PIECES = [
    "<s>",
    "<pad>",
    "</s>",
    "<unk>",
    "▁abc",
    "▁ab",
    "▁",
    "▁a",
    "a",
    "b",
    "c",
    "bc",
    "<0x0A>",
    "<",
    "0x0A>",
]


@pytest.mark.parametrize(
    ("symbols", "word", "ways"),
    [
        (BPE, "abc", {"abc", "ab@@ c", "a@@ bc", "a@@ b@@ c"}),
        (BPE, "ab", {"ab", "a@@ b"}),
        (BPE, "<s>", {"<s>"}),
        (PIECES, "▁ab", {"▁ab", "▁a b", "▁ a b"}),
        (PIECES, "<0x0A>", {"<0x0A>"}),
        (["a", "b", "ab"], "ab", {"ab"}),
    ],
)
def test_a_subword_splits_in_every_way_that_spells_it(symbols, word, ways):
    tokens = np.full(300, symbols.index(word))
    counts, drawn = SubwordSplits(symbols).draw(tokens, 0.5, np.random.default_rng(1))
    assert {" ".join(symbols[i] for i in part) for part in np.split(drawn, counts.cumsum()[:-1])} == ways


def test_the_rate_is_the_share_of_split_subwords():
    counts, _ = SubwordSplits(BPE).draw(np.full(10_000, BPE.index("abc")), 0.1, np.random.default_rng(1))
    assert (counts > 1).mean() == pytest.approx(0.1, abs=0.01)


def test_a_replaced_token_loses_its_features():
    layers = {"tokens": np.array([7, 8, 2], np.uint16), "tags": np.array([3, 4, 5], np.int16)}
    replaced = Sentences(np.array([3]), layers).with_replacements(np.array([7, 9, 2], np.uint16))
    assert replaced.layers["tokens"].tolist() == [7, 9, 2]
    assert replaced.layers["tags"].tolist() == [3, -1, 5]


def test_balanced_spans():
    assert balanced_spans(1) == ()
    assert set(balanced_spans(5)) == {(0, 5), (0, 2), (2, 5), (3, 5)}


def test_a_spool_gives_its_parts_in_order_and_outlives_its_files():
    with ExitStack() as files:
        spool = Spool(files)
        spool.add(Sentences(np.array([2, 1]), {"tokens": np.array([70_000, 2, 2], np.int32)}))
        spool.add(Sentences(np.array([2]), {"tokens": np.array([9, 2], np.uint16)}))
        gathered = spool.sentences()
    assert gathered.sizes.tolist() == [2, 1, 2]
    assert gathered.layers["tokens"].tolist() == [70_000, 2, 2, 9, 2]
