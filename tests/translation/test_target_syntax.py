"""The decoder's loss on the syntax of the word that it writes."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.data.sentences import Sentences
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.export import stock_state
from fairseq_syntax.models.target_syntax import CLASS_COUNTS
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.escapes import PLACEHOLDERS
from fairseq_syntax.translation.target_classes import syntax_classes
from fairseq_syntax.trees.layers import to_layers
from tests.support import JOINT, make_batch, make_trainer, tiny_flags, trees
from tests.translation.test_copying import make_bin

REVERSE = {"source_lang": "en", "target_lang": "zh"}  # The sample has trees of its Chinese side.


@given(st.lists(trees(st.sampled_from(["a", "bb", "ccc"]), 12), min_size=1, max_size=3))
def test_each_subword_has_its_words_relation_tag_and_open_dependencies(forest):
    layers = to_layers([(tree, [list(word) for word in tree.words]) for tree in forest])
    arrays = layers.arrays | {name: layers.arrays[name].astype(int) for name in ("sizes", "heads")}
    arrays["word_ends"] = arrays["word_ends"].astype(bool)
    for name in ("labels", "tags"):
        arrays[name] = np.where(np.array(layers.names[name])[arrays[name]] == None, -1, arrays[name])  # noqa: E711
    expected = []
    for tree in forest:
        arcs = list(enumerate(tree.heads, 1))
        for (word, head), form, label, tag in zip(arcs, tree.words, tree.labels, tree.tags, strict=True):
            waiting = sum(other <= word < its_head for other, its_head in arcs)
            is_expected = any(0 < its_head < word < other for other, its_head in arcs)
            dependents = sum(its_head == word < other for other, its_head in arcs)
            relation = 2 * layers.names["labels"].index(label) + (head > word)
            open_arcs = 3 * (2 * min(waiting, 7) + is_expected) + min(dependents, 2)
            expected += [[relation, layers.names["tags"].index(tag) if tag else -1, open_arcs]] * len(form)
        expected.append([-1] * 3)
    assert syntax_classes(Sentences(arrays.pop("sizes"), arrays)).T.tolist() == expected


def classes_by_subword(trainer, split="train", count=400):
    batch = make_batch(trainer, range(count), split)
    rows = zip(batch["target"].flatten().tolist(), batch["target_classes"].flatten(1).T.tolist(), strict=True)
    return [(trainer.task.tgt_dict[token], *classes) for token, classes in rows]


@pytest.fixture(scope="module")
def with_placeholders(corpus, tmp_path_factory):
    from fairseq_syntax.cli.main import main

    folder = tmp_path_factory.mktemp("target-trees")
    subwords = make_bin(corpus, folder, ".codes")
    for split in ("train", "valid"):
        arguments = folder / "bin", "--trees", corpus / f"{split}.conllu", "--subword-model", subwords[0]
        assert main(["binarize-trees", *map(str, arguments), "--split", split]) == 0
    return folder / "bin"


@pytest.mark.parametrize("scheme", ["ud", "control"])
def test_classes_stay_with_their_words_in_changed_and_validation_pairs(with_placeholders, scheme):
    def trainer(**flags):
        return make_trainer(with_placeholders, "transformer_syntax", target_syntax=scheme, **REVERSE, **flags)

    real = classes_by_subword(trainer())
    changed = classes_by_subword(trainer(copying=0.5, concatenate=0.5))
    assert all(
        0 <= row[place] < count
        for row in real
        if row[0][0] != "<"
        for place, count in enumerate(CLASS_COUNTS, 1)
    )
    assert {row[1:] for row in real if row[0] in ("<pad>", "</s>")} == {(-1, -1, -1)}
    assert {row for row in changed if row[0] not in PLACEHOLDERS and row[0][0] not in "0123456789.,:"} <= set(
        real
    )
    assert min(row[1] for row in changed if row[0] in PLACEHOLDERS) >= 0
    valid = classes_by_subword(trainer(), "valid", 20)
    assert {row[:2] for row in valid if row[0] in "。的了"} <= {row[:2] for row in real}


def test_the_loss_falls_and_the_model_exports(data_bin, tmp_path):
    trainer = make_trainer(data_bin, "transformer_syntax", target_syntax="ud", **REVERSE)
    batch = make_batch(trainer)
    losses = [trainer.train_step([batch])["target-syntax_loss"] for _ in range(30)]
    assert losses[-1] < losses[0] / 2
    train(data_bin, tiny_flags("transformer_syntax", target_syntax="ud", max_update=1, **REVERSE), tmp_path)
    state = stock_state(read_state(tmp_path / "checkpoint_last.pt"))
    assert "target_syntax" not in model_flags(state) and not any("methods" in name for name in state["model"])


def test_trees_of_both_sides_share_a_data_bin(data_bin, corpus, cli, write, tmp_path):
    both = shutil.copytree(data_bin, tmp_path / "bin")
    lines = (corpus / "train.words.en").read_text().splitlines()
    rows = (
        "".join(f"{n}\t{word}\t_\tX\t_\t_\t{n - 1}\tdep\t_\t_\n" for n, word in enumerate(line.split(), 1))
        for line in lines
    )
    arguments = "--trees", write("en.conllu", "\n".join(rows) + "\n"), "--subword-model", corpus / "en.codes"
    with pytest.raises(InputError, match="binarize-trees -s en -t zh --scheme english"):
        make_batch(make_trainer(both, JOINT[0], target_syntax="english"))
    assert cli("binarize-trees", both, *arguments, "-s", "en", "-t", "zh", "--scheme", "english").code == 0
    trainer = make_trainer(both, JOINT[0], target_syntax="english")
    assert {"parser_loss", "target-syntax_loss"} <= trainer.train_step([make_batch(trainer)]).keys()
    assert (make_batch(trainer, split="valid")["target_classes"] == -1).all()
    with pytest.raises(InputError, match="needs dependency trees of en"):
        make_batch(make_trainer(both, JOINT[0], target_syntax="ud"))
    with pytest.raises(InputError, match="needs --arch transformer_syntax"):
        make_trainer(both, "transformer", target_syntax="english")
