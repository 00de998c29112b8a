import random
from itertools import islice

import pytest

from fairseq_syntax.bitext.aligner import MAX_WORDS, align_pairs
from fairseq_syntax.errors import InputError

WORDS = ["NULL", "UNKNOWN_WORD", "<UNUSED_WORD>", "|||", "猫", *"abcdefg"]


def corpus(size):
    """Pairs in which the first of three words goes last."""
    rng = random.Random(0)
    sentences = [rng.sample(WORDS, 3) for _ in range(size)]
    return [
        (f"{first} {second} {third}", f"{second}' {third}' {first}'") for first, second, third in sentences
    ]


LINKS = [(0, 2), (1, 0), (2, 1)]


def test_both_directions_name_the_source_first_and_empty_sides_keep_their_place():
    pairs = corpus(60)
    pairs[10:10] = [("", "a'"), ("a", ""), ("", "")]
    expected = [LINKS] * 10 + [[]] * 3 + [LINKS] * 50
    aligned = list(align_pairs(pairs))
    assert [pair.forward for pair in aligned] == expected
    assert [pair.reverse for pair in aligned] == expected


def test_a_long_corpus_is_aligned_in_blocks_as_it_is_read():
    pairs = corpus(101)
    unread = iter(pairs)
    next(align_pairs(unread, block_words=480))
    assert list(islice(unread, 1)) == [pairs[81]]
    aligned = list(align_pairs(pairs, block_words=480))
    assert [(" ".join(pair.source), " ".join(pair.target)) for pair in aligned] == pairs
    assert [pair.agreed_links for pair in aligned] == [LINKS] * 101
    assert list(align_pairs(pairs, block_words=480, workers=2)) == aligned


def test_the_seed_alone_decides_the_bytes(cli, write, tmp_path):
    # Unrelated sides leave everything to chance.
    rng = random.Random(0)
    sides = [
        write(name, "".join(" ".join(map(str, rng.sample(range(40), 5))) + "\n" for _ in range(20)))
        for name in ("source", "target")
    ]

    def links(seed):
        assert cli("align", *sides, "--out", tmp_path / "links", "--seed", seed).code == 0
        return [(tmp_path / name).read_bytes() for name in ("links.fwd", "links.rev")]

    first = links(1)
    assert links(1) == first
    assert links(2) != first


def test_an_over_long_sentence_is_refused():
    with pytest.raises(InputError, match="pair 2 is past the limit"):
        list(align_pairs([("a", "b"), ("a", "b " * (MAX_WORDS + 1))]))
