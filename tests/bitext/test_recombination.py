import json
import pickle
import random
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_syntax.bitext import span_index
from fairseq_syntax.bitext.pairs import AlignedPair, BitextFiles, read_pairs
from fairseq_syntax.bitext.recombination import DEPTHS, Recombiner
from fairseq_syntax.bitext.span_index import build_index
from fairseq_syntax.bitext.word_classes import WordClasses
from fairseq_syntax.errors import InputError
from fairseq_syntax.trees.tree import Tree, find_cycle
from tests.bitext.samples import aligned_pairs, pair_of, verb_final, write_corpus

SMALL = [verb_final("cats", "eat", "fish"), verb_final("owls", "hunt", "mice")]


@pytest.fixture
def recombiner(tmp_path, monkeypatch):
    monkeypatch.setattr(span_index, "_SAMPLE_SIZE", 300)

    def build(pairs, depth="deep", control=False):
        build_index(pairs, tmp_path / "index", DEPTHS[depth], control)
        return Recombiner(tmp_path / "index")

    return build


def draws(recombiner, count, seed=1, epoch=1):
    return [recombiner.draw(seed, epoch, number) for number in range(count)]


def linked_words(pair, direction):
    return {(pair.source[source], pair.target[target]) for source, target in getattr(pair, direction)}


def numbered(pair, number):
    """With words that occur nowhere else, so that each can be traced."""
    source, target = ([f"{word}{number}.{index}" for index, word in enumerate(side)] for side in pair[:2])
    return pair._replace(source=source, target=target, tree=replace(pair.tree, words=source))


@settings(max_examples=30)
@given(st.lists(aligned_pairs(), min_size=2, max_size=6), st.sampled_from(list(DEPTHS)), st.booleans())
def test_synthetic_pairs_have_valid_trees_and_consistent_links(recombiner, pairs, depth, control):
    pairs = [numbered(pair, number) for number, pair in enumerate(pairs + SMALL)]
    found = recombiner(pairs, depth, control)
    assert [found.corpus.pair(number) for number in range(len(pairs))] == pairs
    tag_of = {word: tag for pair in pairs for word, tag in zip(pair.source, pair.tree.tags, strict=True)}
    for number, pair in enumerate(draws(found, 30)):
        assert found.draw_words(1, 1, number) == pair[:2]
        assert pair.source not in [real.source for real in pairs] or len(found.swaps(1, 1, number)[1]) > 1
        for direction in ("forward", "reverse"):
            links = getattr(pair, direction)
            assert links == sorted(set(links))
            # Every word, on either side, has exactly the links that it had in its real pair.
            real = [link for real_pair in pairs for link in linked_words(real_pair, direction)]
            for side in (0, 1):
                for index, word in enumerate(pair[side]):
                    now = [
                        (pair.source[link[0]], pair.target[link[1]]) for link in links if link[side] == index
                    ]
                    assert sorted(now) == sorted(link for link in real if link[side] == word)
        if control:
            assert pair.tree is None
            continue
        tree = pair.tree
        assert tree.words == pair.source
        assert tree.tags == [tag_of[word] for word in tree.words]
        assert all(head is None or 0 <= head <= len(tree) for head in tree.heads)
        assert not find_cycle(tree.heads)
        host = pairs[found.swaps(1, 1, number)[0]].tree
        assert (tree.heads.count(0), tree.heads.count(None)) == (host.heads.count(0), host.heads.count(None))


@pytest.fixture
def known_classes(monkeypatch):
    """A few sentences are too few to find them."""
    classes = WordClasses({"PRON"}, {"NOUN"}, {"NOUN", "PRON"}, {"nsubj", "obj"})
    monkeypatch.setattr("fairseq_syntax.bitext.span_index.classes_of", lambda _: classes)


def test_a_phrase_takes_the_arc_of_its_place_and_keeps_its_inner_arcs(recombiner, known_classes):
    host = pair_of("we/2/nsubj/PRON slept/0/root/VERB", "我们 睡 了", "0-0 1-1")
    host.tree.confidences[:] = [0.7, 0.9]
    donor = pair_of("feed/0/root/VERB old/3/amod/ADJ cats/1/obj/NOUN", "老 猫 喂", "0-2 1-0 2-1", "0-2 2-1")
    donor.tree.confidences[:] = [0.1, 0.123456, 0.3]
    first = pair_of(
        "old/2/amod/ADJ cats/3/nsubj/NOUN slept/0/root/VERB", "老 猫 睡 了", "0-0 1-1 2-2", "1-1 2-2"
    )
    first.tree.confidences[:] = [0.123456, 0.7, 0.9]
    second = pair_of("feed/0/root/VERB we/1/obj/PRON", "我们 喂", "0-1 1-0")
    second.tree.confidences[:] = [0.1, 0.3]
    found = draws(recombiner([host, donor], "shallow"), 20)
    assert first in found and second in found
    assert all(pair in (first, second) for pair in found)


def test_only_deep_swaps_inside_a_new_phrase(recombiner, known_classes):
    pairs = [
        pair_of("we/2/nsubj/PRON slept/0/root/VERB", "WE SLEPT", "0-0 1-1"),
        pair_of("feed/0/root/VERB old/3/amod/ADJ cats/1/obj/NOUN", "FEED OLD CATS", "0-0 1-1 2-2"),
        pair_of("wash/0/root/VERB red/3/amod/ADJ cars/1/obj/NOUN", "WASH RED CARS", "0-0 1-1 2-2"),
    ]
    nested = pair_of("old/2/amod/ADJ cars/3/nsubj/NOUN slept/0/root/VERB", "OLD CARS SLEPT", "0-0 1-1 2-2")
    assert nested in draws(recombiner(pairs, "deep"), 300)
    assert nested not in draws(recombiner(pairs, "shallow"), 300)


def test_capitals_stay_at_the_start_of_a_sentence_and_on_names(recombiner):
    def sentence(subject, thing):
        source = f"{subject}/2/nsubj/NOUN see/0/root/VERB {thing}/2/obj/NOUN"
        return pair_of(source, f"{subject} voient {thing}", "0-0 1-1 2-2")

    found = draws(
        recombiner([sentence("Cats", "owls"), sentence("Owls", "Kim"), sentence("Kim", "cats")]), 100
    )
    assert all(pair == sentence(pair.source[0], pair.source[2]) for pair in found)
    assert {pair.source[0] for pair in found} == {"Cats", "Owls", "Kim"}
    assert {pair.source[2] for pair in found} == {"cats", "owls", "Kim"}


@settings(max_examples=30)
@given(st.lists(st.lists(st.text("aAßẞİiǅǆǄ1猫", min_size=1, max_size=2), max_size=3), max_size=12))
def test_real_pairs_keep_their_case(recombiner, sentences):
    pairs = [AlignedPair(words, words[::-1], [], [], Tree.unparsed(words)) for words in sentences] + SMALL
    corpus = recombiner(pairs).corpus
    assert [corpus.pair(number) for number in range(len(corpus))] == pairs


def alone(subject, translation):
    return pair_of(f"{subject}/2/nsubj/NOUN sleep/0/root/VERB", f"{translation} SLEEP", "0-0 1-1")


@pytest.mark.parametrize(("depth", "ratio"), [("shallow", 4), ("deep", 3)])
def test_a_phrase_is_drawn_by_its_count_and_brings_its_commonest_translation(recombiner, depth, ratio):
    pairs = [
        alone("we", "WE"),
        *[alone("cats", "DOGS")] * 7,
        *[alone("cats", "CATS")] * 9,
        alone("owls", "OWLS"),
    ]
    found = recombiner(pairs + [alone("we", "WE")] * 300, depth)
    counts = Counter(
        found.draw_words(1, 1, number)[1][0] for number in range(6000) if found.swaps(1, 1, number)[0] > 17
    )
    assert set(counts) == {"CATS", "OWLS"}
    assert counts["CATS"] / counts["OWLS"] == pytest.approx(ratio, rel=0.12)


def varied_corpus():
    """Sentences of `noun verb adjective... noun`, in capitals in the target."""
    rng = random.Random(0)
    for _ in range(300):
        size = rng.randint(3, 6)
        rows = [f"n{rng.randrange(30)}/2/nsubj/NOUN", f"v{rng.randrange(9)}/0/root/VERB"]
        rows += [f"a{rng.randrange(9)}/{size}/amod/ADJ" for _ in range(size - 3)]
        rows.append(f"n{rng.randrange(30)}/2/obj/NOUN")
        target = " ".join(row.partition("/")[0].upper() for row in rows)
        yield pair_of(" ".join(rows), target, " ".join(f"{word}-{word}" for word in range(size)))


def test_the_control_ignores_the_trees_at_the_same_lengths(recombiner):
    def measured(control):
        found = recombiner(varied_corpus(), control=control)
        swaps = [swap for number in range(2000) for swap in found.swaps(1, 1, number)[1]]
        lengths = [fmean(swap[side].end - swap[side].start for swap in swaps) for side in (0, 1)]
        verb_counts = {sum(word[0] == "v" for word in pair.source) for pair in draws(found, 100)}
        return lengths, verb_counts

    lengths, verb_counts = measured(control=False)
    control_lengths, control_verb_counts = measured(control=True)
    assert control_lengths == pytest.approx(lengths, rel=0.1)
    assert verb_counts == {1}
    assert control_verb_counts >= {0, 1, 2}


def test_a_pair_depends_on_seed_epoch_and_number_alone(recombiner):
    found = recombiner(varied_corpus())
    first = draws(found, 20)
    worker = pickle.loads(pickle.dumps(found))
    assert [worker.draw(1, 1, number) for number in reversed(range(20))] == first[::-1]
    assert len(pickle.dumps(found)) < 1000
    for other in (draws(found, 20, seed=2), draws(found, 20, epoch=2)):
        assert sum(pair in first for pair in other) <= 1


def test_a_newer_or_damaged_index_is_refused(recombiner):
    folder = recombiner(SMALL).folder
    (folder / "hosts.npy").unlink()
    (folder / "hosts.npy").write_bytes(b"")
    with pytest.raises(InputError, match="hosts.npy is damaged"):
        Recombiner(folder)
    (folder / "index.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        Recombiner(folder)


@pytest.mark.parametrize("pairs", [[], [alone("we", "WE")], [pair._replace(reverse=[]) for pair in SMALL]])
def test_nothing_to_swap(recombiner, tmp_path, pairs):
    with pytest.raises(InputError, match="can be swapped"):
        recombiner(pairs)
    assert not list(tmp_path.iterdir())


def test_the_command_writes_the_real_pairs_then_twice_as_many_synthetic(cli, tmp_path):
    corpus = write_corpus(SMALL, tmp_path)
    files = BitextFiles(*(tmp_path / f"out.{suffix}" for suffix in ("zh", "en", "fwd", "rev", "conllu")))
    assert cli("recombine", *corpus, "--out", tmp_path / "out").code == 0
    pairs = list(read_pairs(files))
    assert pairs[:2] == SMALL
    assert len(pairs) == 6
    assert all(pair == verb_final(*pair.source) for pair in pairs)
    assert cli("recombine", *corpus, "--out", tmp_path / "out", "--synthetic-only", "--pairs", 3).code == 0
    assert list(read_pairs(files)) == pairs[2:5]


def test_the_command_keeps_its_inputs_and_writes_nothing_after_an_error(cli, tmp_path):
    corpus = write_corpus(SMALL, tmp_path)
    assert "would overwrite" in cli("recombine", *corpus, "--out", tmp_path / "real").err
    assert "set -s and -t" in cli("recombine", *corpus, "--out", tmp_path / "out", "-s", "en", "-t", "zh").err
    (tmp_path / "real.rev").write_text("0-0\n0-9\n")
    assert "real.rev, line 2" in cli("recombine", *corpus, "--out", tmp_path / "out").err
    assert not list(tmp_path.glob("out*"))
