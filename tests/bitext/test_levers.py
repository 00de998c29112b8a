import pytest

from fairseq_syntax.bitext.pairs import AlignedPair
from fairseq_syntax.recipes import transform
from fairseq_syntax.study import transforms  # noqa: F401  (they must be in the registry that is copied)
from fairseq_syntax.trees.tree import Tree


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """Importing a transform registers it, and no other test should meet these."""
    monkeypatch.setattr(transform, "_TRANSFORMS", transform.all_transforms())


def tree(words, heads):
    return Tree(words, heads, [f"of-{word}" for word in words], [None] * len(words), [None] * len(words))


def test_a_projected_arc_passes_over_a_word_with_no_link():
    from benchmarks.projected_trees import projected

    target = tree(["cats", "sleep", "at", "home"], [2, 0, 2, 3])
    links = [(0, 0), (1, 3), (2, 1)]
    found = projected(AlignedPair(["猫", "家里", "睡", "了"], target.words, links, links), target)
    assert found.heads == [3, 3, 0, None]
    assert found.labels == ["of-cats", "of-home", "of-sleep", None]


def test_a_subtree_follows_its_pair_and_the_twin_takes_any_span_of_that_length():
    from benchmarks.subtree_pairs import SubtreePairs

    source = ["the", "old", "cat", "sleeps", "here"]
    links = [(word, word) for word in range(5)]
    pair = AlignedPair(source, [word.upper() for word in source], links, links, tree(source, [3, 3, 4, 0, 4]))

    def short_pairs(is_twin):
        found = list(SubtreePairs.pairs(iter([pair] * 30), True, is_twin))
        assert found[::2] == [pair] * 30
        assert all(" ".join(short.source).upper() == " ".join(short.target) for short in found)
        return {" ".join(short.source) for short in found[1::2]}

    assert short_pairs(False) == {"the old cat"}
    assert short_pairs(True) == {"the old cat", "old cat sleeps", "cat sleeps here"}
