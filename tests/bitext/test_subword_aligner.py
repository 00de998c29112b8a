"""The aligner behind guided alignment."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.bitext import subword_aligner
from fairseq_syntax.bitext.subword_aligner import Batch, SubwordAligner, hmm_posterior, transitions

WORDS = 60


@given(st.integers(1, 4), st.integers(1, 3), st.integers(0, 10**6))
def test_the_posterior_is_that_of_all_paths(written, read, seed):
    rng = np.random.default_rng(seed)
    emissions = rng.uniform(0.01, 1, (1, written, read)).astype(np.float32)
    null = rng.uniform(0.01, 1, (1, written)).astype(np.float32)
    jumps = rng.dirichlet(np.ones(17))
    moves, entries = transitions(read, jumps)
    links, counts, total = np.zeros((written, read)), np.zeros(17), 0
    for path in product([None, *range(read)], repeat=written):
        weight, place, taken = 1.0, 0, []
        for step, to in enumerate(path):
            weight *= null[0, step] if to is None else moves[place, to] * emissions[0, step, to]
            if to is not None:
                taken.append((step, to, entries[place, to]))
                place = to
        total += weight
        for step, to, entry in taken:
            links[step, to] += weight
            counts[entry] += weight
    found_links, found_counts = hmm_posterior(emissions, null, jumps)
    np.testing.assert_allclose(found_links[0], links / total, atol=1e-5)
    np.testing.assert_allclose(found_counts, counts / total, atol=1e-5)


def cipher(rng, count):
    """Each word has one translation, and neighbours change places. With the right links."""
    source = np.stack([rng.permutation(WORDS)[:8] + 1 for _ in range(count)])
    order = np.stack([np.argsort(np.arange(8) + rng.uniform(0, 3, 8)) for _ in range(count)])
    return Batch(source, WORDS + 1 - np.take_along_axis(source, order, axis=1)), order


def learnt(threads=1):
    rng = np.random.default_rng(1)
    aligner = SubwordAligner((WORDS + 1, WORDS + 1), pad=0)
    aligner.learn([cipher(rng, 50)[0] for _ in range(10)], threads)
    return aligner


@pytest.mark.parametrize("slots", [2**25, 2**11], ids=["a slot for each pair", "hashed"])
def test_it_finds_the_links_and_the_lexicon_of_a_cipher(monkeypatch, slots):
    monkeypatch.setattr(subword_aligner, "_MAX_SLOTS", slots)
    aligner = learnt()
    batch, order = cipher(np.random.default_rng(2), 100)
    assert (aligner.links(batch).argmax(axis=2) == order).mean() > 0.95
    assert aligner.lexicon.toarray()[1:].argmax(axis=1).tolist() == list(range(WORDS, 0, -1))


def test_neither_threads_nor_padding_change_the_links():
    batch, _ = cipher(np.random.default_rng(2), 5)
    expected = learnt().links(batch)
    np.testing.assert_array_equal(learnt(threads=3).links(batch), expected)
    padded = Batch(np.pad(batch.source, ((0, 0), (3, 0))), np.pad(batch.target, ((0, 0), (0, 2))))
    np.testing.assert_allclose(learnt().links(padded), np.pad(expected, ((0, 0), (0, 2), (3, 0))), atol=1e-5)


def test_a_long_pair_of_unseen_subwords_gives_numbers():
    aligner = SubwordAligner((500, 500), pad=0)
    aligner.learn([cipher(np.random.default_rng(1), 50)[0]])
    links = aligner.links(Batch(np.full((1, 600), 499), np.full((1, 900), 498)))
    assert np.isfinite(links).all() and links.sum(axis=2).max() <= 1.001
