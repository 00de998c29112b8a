import json
import pickle
import shutil
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from fairseq.data import Dictionary

from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.data.tree_store import TreeStore, passing_share
from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.flags import PARSING
from fairseq_syntax.text import parallel
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees, write_trees
from fairseq_syntax.trees.files import write_any_trees
from fairseq_syntax.trees.layers import file_layers
from fairseq_syntax.trees.projection import drop_unsure_arcs, project
from tests.support import (
    TINY_PARSER,
    command,
    conllu,
    forked,
    make_batch,
    make_trainer,
    phrases_of,
    trainer_for,
)

ARCH = "transformer_share_equal"


@pytest.fixture
def own_bin(data_bin, tmp_path):
    return Path(shutil.copytree(data_bin, tmp_path / "bin"))


def add_trees(cli, corpus, data_bin, trees, *options):
    write_trees(path := data_bin.parent / "new.conllu", trees)
    return cli("binarize-trees", data_bin, "--trees", path, "--subword-model", corpus / "zh.codes", *options)


@pytest.mark.slow
def test_the_text_has_the_bytes_that_fairseq_preprocess_writes(corpus, tmp_path):
    prefixes = [part for split in ("train", "valid", "test") for part in (f"--{split}pref", corpus / split)]
    forked("fairseq-preprocess", "-s", "zh", "-t", "en", *prefixes, "--destdir", tmp_path)
    ours = [path for path in (corpus / "bin").iterdir() if path.is_file()]
    assert len(ours) == 14
    assert [path.name for path in ours if path.read_bytes() != (tmp_path / path.name).read_bytes()] == []


@pytest.mark.slow
def test_so_has_text_with_a_large_vocabulary_and_unknown_words(cli, write, tmp_path):
    for lang, size in [("zh", 65_493), ("en", 65_494)]:  # The last size with 16-bit tokens, and the next.
        write(f"train.{lang}", "".join(f"w{n} w{n % 7}\n" for n in range(size - 1)) + "\n" * (65_500 - size))
        write(f"valid.{lang}", "w1 unseen\n\n")
    train, valid, ours, theirs = (tmp_path / name for name in ("train", "valid", "ours", "theirs"))
    assert cli("binarize", "--train", train, "--valid", valid, "--out", ours).code == 0
    prefixes = ["--trainpref", train, "--validpref", valid]
    forked("fairseq-preprocess", "-s", "zh", "-t", "en", *prefixes, "--destdir", theirs)
    assert [p.name for p in ours.iterdir() if p.read_bytes() != (theirs / p.name).read_bytes()] == []


@pytest.mark.parametrize("left_pad", [True, False])
@pytest.mark.parametrize("threshold", [0.0, 0.8])
def test_a_batch_holds_the_projected_trees_with_the_threshold_applied_at_load(
    cli, corpus, own_bin, left_pad, threshold
):
    trees = [
        replace(
            tree,
            confidences=[(0.8, 0.79, None)[i % 3] for i in range(len(tree))],
            heads=[None, *tree.heads[1:]],
            labels=[None, *tree.labels[1:]],
        )
        for tree in read_trees(corpus / "train.conllu")
    ]
    assert add_trees(cli, corpus, own_bin, trees).code == 0
    trainer = make_trainer(own_bin, ARCH, min_confidence=threshold)
    trainer.task.cfg.left_pad_source = left_pad
    batch, model, names = (
        make_batch(trainer),
        load_subwords(corpus / "zh.codes"),
        trainer.model.schemes.labels["ud"],
    )
    assert set(batch["net_input"]) == {"src_tokens", "src_lengths", "prev_output_tokens"}
    arcs = batch["trees"][0]["arcs"]
    for row, index in enumerate(batch["id"].tolist()):
        expected = project(drop_unsure_arcs(trees[index], threshold), model.split(trees[index].words))
        places = (
            (batch["net_input"]["src_tokens"][row] != trainer.task.src_dict.pad()).nonzero()[:, 0].tolist()
        )
        # ROOT, head 0, is the last place: the end of sentence.
        assert arcs["heads"][row, places].tolist() == [
            -1 if h is None else places[h - 1] for h in [*expected.heads, None]
        ]
        assert arcs["labels"][row, places[:-1]].tolist() == [
            names.index(name) if name else -1 for name in expected.labels
        ]
        assert arcs["words"][row].sum() == len(trees[index]) + 1


def test_both_ways_to_find_the_pieces_and_any_number_of_workers_store_the_same(
    cli, corpus, own_bin, monkeypatch
):
    store = own_bin / "trees/ud/auto.train"
    before = {path.name: path.read_bytes() for path in store.iterdir()}
    for pieces in (["--subwords", corpus / "train.zh"], ["--subword-model", corpus / "zh.codes"]):
        assert cli("binarize-trees", own_bin, "--trees", corpus / "train.conllu", *pieces).code == 0
        assert {path.name: path.read_bytes() for path in store.iterdir()} == before
    monkeypatch.setattr(parallel, "_INLINE_CHUNKS", 0)
    (chunk,) = file_layers(corpus / "train.conllu", load_subwords(corpus / "zh.codes"), workers=2)
    assert chunk.arrays["heads"].astype("<i4").tobytes() == before["heads.bin"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda trees: trees[1:], "399 trees in ud auto.train, but 400"),
        (lambda trees: trees[::-1], "at sentence 1\n  tree:"),
    ],
)
def test_mismatched_trees_are_refused_and_the_old_ones_stay(cli, corpus, own_bin, change, message):
    done = add_trees(cli, corpus, own_bin, change(list(read_trees(corpus / "train.conllu"))))
    assert done.code == 1
    assert message in done.err
    assert len(make_batch(make_trainer(own_bin, ARCH))["trees"]) == 1


@pytest.mark.parametrize("name", ["notes.txt", "mine/heads.bin", "span_ends.bin"])
def test_a_users_file_among_the_trees_is_never_lost(cli, corpus, own_bin, name):
    mine = own_bin / "trees/ud/auto.train" / name
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    done = add_trees(cli, corpus, own_bin, read_trees(corpus / "train.conllu"))
    assert (done.code, f"{mine} would be lost" in done.err, mine.read_text()) == (1, True, "mine")


def test_a_folder_that_is_no_store_is_not_replaced_though_its_names_fit(cli, corpus, own_bin, write):
    mine = write("bin/trees/new/auto.train/heads.bin", "mine")
    done = add_trees(cli, corpus, own_bin, read_trees(corpus / "train.conllu"), "--scheme", "new")
    assert (done.code, mine.read_text()) == (1, "mine")


def test_constituency_trees_can_replace_our_own_dependency_trees(cli, corpus, own_bin, tmp_path):
    write_any_trees(path := tmp_path / "train.ptb", map(phrases_of, read_trees(corpus / "train.conllu")))
    options = ["--trees", path, "--subword-model", corpus / "zh.codes", "--scheme", "ud"]
    assert cli("binarize-trees", own_bin, *options).code == 0
    assert not (own_bin / "trees/ud/auto.train/heads.bin").exists()
    assert passing_share(own_bin / "trees/ud/auto.train", 0.8) is None


def test_blank_lines_at_the_end_of_one_side_are_no_pairs_but_text_there_is_refused(cli, write, tmp_path):
    def binarize(name, source):
        write(f"{name}.zh", source)
        write(f"{name}.en", "a b\nc\n")
        done = cli(
            "binarize", "--train", tmp_path / name, "--valid", tmp_path / name, "--out", tmp_path / name
        )
        return done.err or {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    assert binarize("padded", "我 来\n好\n\n \n") == binarize("clean", "我 来\n好\n")
    assert "the counts differ: 4 lines in" in binarize("longer", "我 来\n好\n\n猫\n")


def test_binarize_leaves_a_folder_with_files_alone(cli, corpus, write):
    mine = write("bin/dict.zh.txt", "mine")
    done = cli("binarize", "--train", corpus / "train", "--valid", corpus / "valid", "--out", mine.parent)
    assert (done.code, list(mine.parent.iterdir()), mine.read_text()) == (1, [mine], "mine")


def test_training_stops_when_nearly_no_automatic_arc_passes(cli, corpus, own_bin):
    trees = list(read_trees(corpus / "train.conllu"))
    # Only the first 16 sentences are sure: about 4% of the words.
    unsure = [replace(t, confidences=[0.9 if n < 16 else 0.5] * len(t)) for n, t in enumerate(trees)]
    assert add_trees(cli, corpus, own_bin, unsure).code == 0
    share = sum(map(len, trees[:16])) / sum(map(len, trees))
    script = (
        "import sys, pathlib; sys.modules['torch'] = None; from fairseq_syntax.data.tree_store import *\n"
    )
    script += "print(passing_share(store_path(pathlib.Path(sys.argv[1]), 'ud', 'auto', 'train'), 0.8))"
    assert float(command(sys.executable, "-c", script, own_bin).stdout) == share
    for flags in ({"arch": ARCH}, {"arch": "transformer_syntax", "methods": "lisa", "tree_source": "both"}):
        with pytest.raises(InputError, match=f"only {share:.1%} of the words .* lower --min-confidence"):
            make_trainer(own_bin, **flags)
    for flags in ({"min_confidence": 0.5}, {"tree_source": "gold"}, {"tree_source": "random"}):
        make_trainer(own_bin, ARCH, **flags)
    make_trainer(own_bin, "transformer_syntax", methods="gcn")  # It reads every arc.


def test_text_that_changed_after_its_trees_is_refused_before_training(own_bin):
    tokens = np.memmap(own_bin / "train.zh-en.zh.bin", np.uint16, "r+")
    tokens[0] += 1
    tokens.flush()
    with pytest.raises(InputError, match="does not match the source text at sentence 1"):
        make_batch(make_trainer(own_bin, ARCH))


def test_a_store_is_mapped_and_refuses_damage_another_dictionary_and_a_newer_format(own_bin):
    path, dictionary = own_bin / "trees/ud/auto.train", Dictionary.load(str(own_bin / "dict.zh.txt"))
    store = TreeStore(path, dictionary)
    assert isinstance(store.layers["heads"].base, np.memmap)
    assert len(pickle.dumps(store)) < store.layers["heads"].nbytes
    with pytest.raises(InputError, match="another source dictionary"):
        TreeStore(path, Dictionary())
    (path / "tags.bin").write_bytes(b"\0\0")
    with pytest.raises(InputError, match="tags.bin is empty or cut off"):
        TreeStore(path, dictionary)
    (path / "store.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2.*upgrade"):
        TreeStore(path, dictionary)


def test_a_relation_seen_only_in_validation_counts_as_mislabelled(cli, corpus, own_bin):
    trees = [replace(tree, labels=["new"] * len(tree)) for tree in read_trees(corpus / "valid.conllu")]
    add_trees(cli, corpus, own_bin, trees, "--split", "valid")
    trainer = make_trainer(own_bin, ARCH)
    loss, _, log = trainer.criterion(trainer.model, make_batch(trainer, range(20), "valid"))
    assert loss.isfinite()
    assert (log["las:count"], log["las"]) == (sum(map(len, trees)), 0)
    assert log["uas"] > 0


def test_a_validation_sentence_longer_than_a_batch_gets_a_batch_to_itself(data_bin):
    trainer = make_trainer(data_bin, ARCH, max_tokens_valid=5)
    trainer.task.load_dataset("valid")
    assert [batch["nsentences"] for batch in trainer.get_valid_iterator("valid").next_epoch_itr()] == [1] * 20


@pytest.mark.parametrize("mix_lengths", [False, True])
@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1), (2, 4)])
def test_an_epoch_goes_on_where_it_was_with_another_number_of_processes(data_bin, mix_lengths, before, after):
    def iterators(processes):
        trainer = make_trainer(data_bin, "transformer", mix_lengths=mix_lengths, update_freq=4 // processes)
        trainer.task.load_dataset("train")
        shared = {"max_tokens": 100, "num_shards": processes, "disable_iterator_cache": True}
        dataset = trainer.task.dataset("train")
        return [trainer.task.get_batch_iterator(dataset, shard_id=n, **shared) for n in range(processes)]

    seen = []
    for first in iterators(before):
        seen += islice(first.next_epoch_itr(), 40 // before)
    for later in iterators(after):
        later.load_state_dict(first.state_dict())
        seen += later.next_epoch_itr()
    assert sorted(pair for batch in seen if batch for pair in batch["id"].tolist()) == list(range(400))


def trained_pairs(trainer):
    return sorted(pair for batch in trainer.get_train_iterator(1).frozen_batches for pair in batch)


@pytest.mark.parametrize("arch", ["transformer", ARCH])
def test_a_training_pair_longer_than_a_batch_is_trained_on(data_bin, arch):
    assert trained_pairs(make_trainer(data_bin, arch, max_tokens=5)) == list(range(400))


def test_training_pairs_past_the_models_limit_are_counted_once(corpus, caplog):
    lengths = [len(line.split()) + 1 for line in (corpus / "train.en").read_text().splitlines()]
    short = [pair for pair, length in enumerate(lengths) if length <= 12]
    trainer = make_trainer(corpus / "bin", ARCH, max_tokens=5, max_target_positions=12)
    assert trained_pairs(trainer) == trained_pairs(trainer) == short
    assert caplog.text.count(f"train: dropped {400 - len(short)} of 400 pairs") == 1


def test_a_parser_trains_on_a_sentence_longer_than_a_batch_and_counts_one_past_its_limit(write, caplog):
    chains = [" ".join(f"w/{head}/dep" for head in range(length)) for length in (3, 40, 600)]
    flags = PARSING | TINY_PARSER | {"max_tokens": 10, "cpu": True}
    trainer = trainer_for(write("train.conllu", conllu(*chains)).parent, flags)
    assert trained_pairs(trainer) == [0, 1]
    assert "dropped 1 of 3 sentences" in caplog.text


@pytest.mark.parametrize("states_its_language", [True, False])
def test_a_data_bin_in_the_other_direction_names_that_cause_and_keeps_its_trees(own_bin, states_its_language):
    header = own_bin / "trees/ud/auto.train/store.json"
    if not states_its_language:  # As 0.3.0 wrote it.
        header.write_text(header.read_text().replace('"lang": "zh",', ""))
    with pytest.raises(
        InputError, match="auto.train holds trees of zh, but the source is en. Swap -s and -t"
    ):
        make_trainer(own_bin, ARCH, source_lang="en", target_lang="zh")
    with pytest.raises(InputError, match="holds trees of zh: give those of en another --scheme"):
        binarize_trees(own_bin, ("en", "zh"), "ud", "auto", "train", [])
    assert make_trainer(own_bin, ARCH, source_lang="zh", target_lang="en").model.schemes.labels["ud"]


def test_each_scheme_has_its_own_head_and_validation_sees_each_gold_tree_once(data_bin):
    trainer = make_trainer(data_bin, ARCH, tree_source="gold", gold_ratio=0.5)
    assert "ROOT" in trainer.model.schemes.labels["other"]
    assert "ROOT" not in trainer.model.schemes.labels["ud"]
    batch = make_batch(trainer, range(60))
    drawn = trainer.task._draw_gold(batch, 0)
    tokens = sum(int((part["src_tokens"] != trainer.task.src_dict.pad()).sum()) for part in drawn)
    assert [part["scheme"] for part in drawn] == ["other", "ud"]
    assert tokens == pytest.approx(0.5 * int(batch["net_input"]["src_lengths"].sum()), rel=0.15)
    trainer.task.load_dataset("valid")
    held_out = [
        part for batch in trainer.get_valid_iterator("valid").next_epoch_itr() for part in batch["trees"]
    ]
    assert sum(len(part["src_tokens"]) for part in held_out) == 2 * 30


def test_control_trees_need_no_stored_tree_and_real_ones_say_what_is_missing(own_bin):
    shutil.rmtree(own_bin / "trees")
    heads = make_batch(make_trainer(own_bin, ARCH, tree_source="chain"), [0])["trees"][0]["arcs"]["heads"][0]
    assert heads.tolist() == [*range(1, len(heads)), -1]
    with pytest.raises(InputError, match="no auto trees for training.*binarize-trees"):
        make_trainer(own_bin, ARCH)


def test_cleaning_drops_a_pair_on_every_side_and_counts_it(cli, write, tmp_path):
    source, target = (
        write("a.zh", "我 来\n\n很 长 很 长\n没 有\n好\n"),
        write("a.en", "I come\nlone\nlong\n\ngood\n"),
    )
    trees = write(
        "a.conllu", conllu("我/2/x 来/0/x", "很/2/x 长/0/x 很/4/x 长/2/x", "没/2/x 有/0/x", "好/0/x")
    )
    done = cli("clean", source, target, "--trees", trees, "--max-words", 3, "--out", tmp_path / "b")
    assert "kept 2 pairs; dropped 2 with an empty side and 1 too long" in done.err
    assert [(tmp_path / name).read_text() for name in ("b.zh", "b.en")] == ["我 来\n好\n", "I come\ngood\n"]
    assert [tree.words for tree in read_trees(tmp_path / "b.conllu")] == [["我", "来"], ["好"]]
    assert "overwrite the input" in cli("clean", source, target, "--out", tmp_path / "a").err
