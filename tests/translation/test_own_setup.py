"""What users bring from fairseq: further parts of train, a joined dictionary, ensembles and its flags."""

import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from fairseq import options
from fairseq.logging import metrics
from fairseq_cli import generate, preprocess

from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.data.text_store import binarize_split
from fairseq_syntax.errors import InputError
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.layers import sentence_layers
from tests.models.saved import saved_model
from tests.support import STOCK, make_batch, make_trainer, phrases_of

LANGS = "zh", "en"
SHARE_EQUAL, METHODS = "transformer_share_equal", "transformer_syntax"


def add_trees(corpus, data_bin, name, split, change=lambda tree: tree, scheme="ud"):
    subwords = load_subwords(corpus / "zh.codes")
    sentences = ((change(tree), subwords.split(tree.words)) for tree in read_trees(corpus / f"{name}.conllu"))
    binarize_trees(data_bin, LANGS, scheme, "auto", split, sentence_layers(sentences))


@pytest.fixture
def parts(corpus, tmp_path):
    """train has 400 pairs. train1 has the 20 of the test set and no trees, and train2 those of valid."""
    data_bin = shutil.copytree(corpus / "bin", tmp_path / "bin")
    for part, name in (("train1", "test"), ("train2", "valid")):
        binarize_split(data_bin, LANGS, part, (corpus / f"{name}.zh", corpus / f"{name}.en"))
    return data_bin


def joined_batch(trainer, ids):
    trainer.task.load_dataset("train", combine=True)
    dataset = trainer.task.dataset("train")
    return len(dataset), dataset.collater([dataset[index] for index in ids])


def rows_by_id(batch, layer):
    """Each sentence's values in `layer` (batch, length), without the padding on the left."""
    lengths = batch["net_input"]["src_lengths"].tolist()
    return {
        id_: row[-size:] for id_, row, size in zip(batch["id"].tolist(), layer.tolist(), lengths, strict=True)
    }


@pytest.mark.parametrize("methods", ["lisa,linearized", "gcn,pascal,label-features"])
def test_each_pair_of_each_part_gets_its_own_tree_or_none(methods, parts, corpus, cli):
    files = ["--trees", corpus / "valid.conllu", "--subwords", corpus / "valid.zh"]
    assert cli("binarize-trees", parts, "-s", "zh", "-t", "en", "--split", "train2", *files).code == 0
    trainer = make_trainer(parts, SHARE_EQUAL, methods=methods, upsample_primary=2)
    size, batch = joined_batch(trainer, [7, 407, 799, 800, 819, 820, 839])
    assert size == 2 * 400 + 20 + 20

    def labels(batch):
        arcs = batch["net_input"].get("src_tree") or batch["trees"][0]["arcs"]
        return rows_by_id(batch, arcs["labels"])

    found = labels(batch)
    train, valid = labels(make_batch(trainer, [7, 399])), labels(make_batch(trainer, [0, 19], "valid"))
    assert [found[n] for n in (7, 407, 799, 820, 839)] == [
        train[7],
        train[7],
        train[399],
        valid[0],
        valid[19],
    ]
    assert set(found[800] + found[819]) == {-1}
    assert min(train[7][:-1]) >= 0
    assert trainer.criterion(trainer.model, batch)[0].isfinite()


def test_a_batch_with_no_tree_still_gives_every_weight_a_gradient(parts, corpus, caplog):
    add_trees(corpus, parts, "valid", "train2", phrases_of, "ptb")
    trainer = make_trainer(parts, SHARE_EQUAL, methods="lisa,linearized")
    with caplog.at_level(logging.WARNING):
        size, batch = joined_batch(trainer, range(400, 410))
    assert size == 440
    assert "train1 has no ud trees: its 20 pairs go without" in caplog.messages
    loss, _, log = trainer.criterion(trainer.model, batch)
    loss.backward()
    assert loss == log["translation_loss"]
    assert all(weight.grad.isfinite().all() for weight in trainer.model.parameters())

    # Pairs with no tree beside it do not change a sentence's loss.
    mixed, alone = (
        trainer.criterion(trainer.model.eval(), joined_batch(trainer, ids)[1])[2]
        for ids in ([401, 425, 3], [425])
    )
    for key in ("span_loss", "span_loss:count"):
        torch.testing.assert_close(mixed[key], alone[key])


def test_trees_of_another_part_are_refused(parts, corpus):
    shutil.copytree(parts / "trees/ud/auto.valid", parts / "trees/ud/auto.train1")
    with pytest.raises(InputError, match=r"auto\.train1 does not match the source text"):
        joined_batch(make_trainer(parts, SHARE_EQUAL), [0])


@pytest.fixture(scope="module")
def joined(corpus, tmp_path_factory):
    """A data-bin with one dictionary, and the same trees twice: `ud` sure of every arc, `unsure` of none."""
    data_bin = tmp_path_factory.mktemp("joined")
    arguments = ["-s", "zh", "-t", "en", "--trainpref", corpus / "train", "--destdir", data_bin]
    preprocess.main(
        options.get_preprocessing_parser().parse_args([*map(str, arguments), "--joined-dictionary"])
    )
    add_trees(corpus, data_bin, "train", "train")
    add_trees(corpus, data_bin, "train", "train", lambda t: replace(t, confidences=[0.5] * len(t)), "unsure")
    return data_bin


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gcn", "label-features", "linearized", "lisa", "pascal", "sawr"])
def test_every_method_takes_shared_embeddings_and_only_a_loss_needs_sure_arcs(method, joined, plain_parser):
    flags = {"methods": method, "share_all_embeddings": True, "pretrained_parser": plain_parser}
    trainer = make_trainer(joined, "transformer_stack_hidden", schemes="ud", **flags)
    model = trainer.model
    before = model.encoder.embed_tokens.weight.clone()
    trainer.train_step([make_batch(trainer)])
    assert model.encoder.embed_tokens.weight is model.decoder.output_projection.weight
    assert model.encoder.embed_tokens.weight.shape == before.shape
    assert not torch.equal(model.encoder.embed_tokens.weight, before)
    if method in ("lisa", "linearized"):
        with pytest.raises(InputError, match=r"only 0\.0% of the words"):
            make_trainer(joined, METHODS, schemes="unsure", **flags)
    else:
        assert method in make_trainer(joined, METHODS, schemes="unsure", **flags).model.encoder.methods


def test_accuracy_is_that_of_fairseqs_criterion(data_bin):
    found = []
    for arch, flags in ((SHARE_EQUAL, {}), ("transformer", STOCK)):
        trainer = make_trainer(data_bin, arch, report_accuracy=True, **flags)
        batch = make_batch(trainer)
        # A model that has learnt nothing is right where the target is its own guess.
        guess = trainer.model.eval()(**batch["net_input"])[0].argmax(dim=2)
        batch["target"][:, 1] = guess[:, 1]
        with metrics.aggregate(new_root=True) as logged:
            trainer.criterion.reduce_metrics([trainer.criterion(trainer.model, batch)[2]])
        found.append(logged.get_smoothed_value("accuracy"))
    assert found[0] == pytest.approx(found[1], abs=0.01)
    assert found[0] > 5


@pytest.mark.slow
def test_an_ensemble_averages_its_members_each_with_its_own_trees(data_bin, tmp_path, capfd):
    members = [
        (METHODS, {"methods": "gcn"}),
        ("transformer", STOCK),
        (METHODS, {"methods": "pascal", "tree_source": "chain"}),
        ("transformer_stack_hidden", {}),
        ("lstm_share_equal", {}),
    ]
    paths = [
        saved_model(data_bin, tmp_path / f"{n}.pt", arch, **flags)[1]
        for n, (arch, flags) in enumerate(members)
    ]

    def first_token_probabilities(paths, *flags):
        arguments = [data_bin, "--path", ":".join(map(str, paths)), "--task", "syntax_translation", *flags]
        arguments += ["--gen-subset", "valid", "--num-workers", "0"]
        capfd.readouterr()
        generate.main(options.parse_args_and_arch(options.get_generation_parser(), list(map(str, arguments))))
        lines = sorted(line for line in capfd.readouterr().out.splitlines() if line.startswith("P-"))
        return np.array([2 ** float(line.split()[1]) for line in lines])

    mean = np.mean([first_token_probabilities([path], "--score-reference") for path in paths], axis=0)
    assert len(mean) == 20
    np.testing.assert_allclose(first_token_probabilities(paths, "--score-reference"), mean, rtol=1e-3)
    searched = first_token_probabilities(paths, "--prefix-size", 1, "--beam", 2, "--max-len-b", 3)
    np.testing.assert_allclose(searched, mean, rtol=1e-3)


@pytest.mark.slow
def test_soft_heads_leave_a_sentence_whose_words_the_subwords_do_not_spell(data_bin, plain_parser):
    trainer = make_trainer(data_bin, SHARE_EQUAL, soft_heads=True, pretrained_parser=plain_parser)
    batch = make_batch(trainer)
    arcs = batch["trees"][0]["arcs"]
    first_word = arcs["words"][0].nonzero()[0]
    arcs["words"][0, first_word] = False
    soft = trainer.task.teacher.with_soft_heads(batch["net_input"]["src_tokens"], arcs)["soft_heads"]
    is_certain = ((soft == 0) | (soft == 1)).flatten(1).all(dim=1)
    assert is_certain.tolist() == [True] + [False] * 11


def test_an_ensemble_of_stock_models_searches_as_stock_fairseqs(data_bin, tmp_path, capfd):
    paths = [
        saved_model(data_bin, tmp_path / f"{n}.pt", "transformer", encoder_layers=n, **STOCK)[1]
        for n in (1, 2)
    ]

    def hypotheses(task, paths):
        arguments = [data_bin, "--path", ":".join(map(str, paths)), "--task", task, "--max-len-b", 5]
        arguments += ["--gen-subset", "valid", "--num-workers", 0]
        capfd.readouterr()
        generate.main(options.parse_args_and_arch(options.get_generation_parser(), list(map(str, arguments))))
        rows = sorted(
            line.split("\t") for line in capfd.readouterr().out.splitlines() if line.startswith("H-")
        )
        return [text for _, _, text in rows], [float(score) for _, score, _ in rows]

    ours, stock = hypotheses("syntax_translation", paths), hypotheses("translation", paths)
    assert ours[0] == stock[0] and ours[1] == pytest.approx(stock[1], abs=1e-4)
    assert len(stock[1]) == 20 and stock[1] != pytest.approx(
        hypotheses("translation", paths[:1])[1], abs=1e-2
    )
