from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.splits import fingerprint, groups_passed_over, hold_out, split_by_share

FILLER = [(f"句{number}", f"s{number}") for number in range(30)]


@given(
    st.lists(
        st.tuples(st.sampled_from("甲乙丙丁戊己庚"), st.sampled_from(["a", "A", "b", "c", "d", "e", "f"])),
        max_size=9,
    )
)
def test_no_sentence_is_in_two_splits(linked):
    pairs = linked + FILLER
    splits = hold_out(pairs, {"valid": 4, "test": 6})
    for side in (0, 1):
        homes = {(pair[side].lower(), split) for pair, split in zip(pairs, splits, strict=True) if split}
        assert len(homes) == len({sentence for sentence, _ in homes})
    assert Counter(splits)["valid"] >= 4
    assert Counter(splits)["test"] >= 6


def test_the_order_of_the_file_does_not_matter():
    assert hold_out(FILLER, {"test": 5}) == hold_out(FILLER[::-1], {"test": 5})[::-1]


@given(st.sets(st.integers(0, 29), max_size=15), st.sampled_from(["句{}", "S {}"]))
def test_no_avoided_sentence_is_held_out(numbers, form):
    sizes = {"test": 4, "valid": 6}
    avoided = [fingerprint(form.format(number)) for number in numbers]
    splits = hold_out(FILLER, sizes, avoided)
    assert Counter(splits) == {"train": 20, **sizes}
    assert all(splits[number] == "train" for number in numbers)
    passed_over = groups_passed_over(FILLER, sizes, avoided)
    assert hold_out(FILLER, sizes, passed_over) == splits
    assert bool(passed_over) == (splits != hold_out(FILLER, sizes))


def test_a_pair_too_long_to_translate_is_never_held_out():
    long = [(f"{number}" + "长" * 75_000, f"long {number}") for number in range(9)]
    assert hold_out(long + FILLER[:3], {"test": 2})[:9] == ["train"] * 9


def test_a_corpus_too_small_for_its_splits():
    with pytest.raises(InputError, match="cannot hold out 30 pairs: the corpus has 30"):
        hold_out(FILLER, {"test": 30})


def test_shares_are_met_and_ignore_word_boundaries():
    shares = {"valid": 0.1, "test": 0.2}
    splits = [split_by_share(f"第{number}句", shares) for number in range(5000)]
    assert splits == [split_by_share(f"第 {number} 句", shares) for number in range(5000)]
    assert {name: count / 5000 for name, count in Counter(splits).items()} == pytest.approx(
        shares | {"train": 0.7}, abs=0.02
    )
