"""The phrase parsers, and the joint models' span head."""

import json
import shutil

import pytest
import torch

import fairseq_syntax
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.pack import pack_parser, pack_translator
from fairseq_syntax.parsers.phrase.model import STRUCTURES
from fairseq_syntax.recipes.flags import PHRASE_PARSING
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.constituency import project_phrases
from fairseq_syntax.trees.files import read_constituency_trees, write_any_trees
from tests.support import AWKWARD_WORDS, JOINT, make_batch, make_trainer, phrases_of, tiny_flags

SMALL = {
    "word_embed_dim": 16,
    "char_embed_dim": 4,
    "char_lstm_dim": 4,
    "parser_lstm_dim": 24,
    "parser_lstm_layers": 1,
}
SMALL |= {"phrase_span_dim": 48, "parser_dropout": 0, "lr": 0.015, "max_tokens": 300, "clip_norm": 5}
SMALL |= {"precision": "fp32"}
CASES = [{"phrase_model": name} for name in STRUCTURES]
CASES += [{"phrase_model": "bottom-up-shift"}, {"phrase_model": "span-shift"}]
RERANKER = {"phrase_reranker_dim": 16, "phrase_candidates": 4}
CASES += [
    {"phrase_model": "top-down-shift", "phrase_reranker": "rnng"} | RERANKER,
    {"phrase_model": "in-order-shift", "phrase_reranker": "bracket-lm", "policy_gradient_after": 45}
    | RERANKER,
    {"phrase_encoder": "attention", "phrase_decoder": "top-down", "phrase_model": "linear-rule"}
    | {"phrase_labeler": "span", "precision": "bf16", "lr": 0.008},
]


@pytest.fixture(scope="module")
def brackets(corpus, tmp_path_factory):
    """The sample as phrase trees, and a data-bin that has them too."""
    from fairseq_syntax.cli.main import main

    folder = tmp_path_factory.mktemp("brackets")
    shutil.copytree(corpus / "bin", folder / "bin")
    for split in ("train", "valid", "test"):
        write_any_trees(folder / f"{split}.ptb", map(phrases_of, read_trees(corpus / f"{split}.conllu")))
    for split, options in [
        ("train", ["--subwords", corpus / "train.zh"]),
        ("valid", ["--subword-model", corpus / "zh.codes", "--split", "valid"]),
        ("valid", ["--subword-model", corpus / "zh.codes", "--gold"]),
    ]:
        arguments = [folder / "bin", "--trees", folder / f"{split}.ptb", "--scheme", "ptb", *options]
        assert main(["binarize-trees", *map(str, arguments)]) == 0
    return folder


@pytest.fixture
def f1_of(cli, brackets, tmp_path):
    def score(model, *options):
        done = cli(
            "parse", model, "--input", brackets / "test.ptb", "--output", tmp_path / "parsed", *options
        )
        assert done.code == 0, done.err
        return json.loads(
            cli("score-trees", tmp_path / "parsed", "--gold", brackets / "test.ptb", "--json").out
        )["f1"]

    return score


@pytest.mark.slow
@pytest.mark.parametrize("flags", CASES, ids=lambda flags: " ".join(map(str, flags.values())))
def test_each_parser_learns_and_takes_any_words_in_any_batch(brackets, f1_of, cli, write, tmp_path, flags):
    # The Tree-LSTM takes longer to learn its labels.
    structure = STRUCTURES.get(flags["phrase_model"])
    slow = structure and structure.labeler == flags.get("phrase_labeler", "tree-lstm")
    slow = slow or flags["phrase_model"] == "span-shift"  # It spends its first updates off the gold path.
    epochs = dict.fromkeys(["max_epoch", "save_interval", "validate_interval"], 5 if slow else 3)
    train(brackets, PHRASE_PARSING | SMALL | epochs | flags, tmp_path)
    pack_parser([tmp_path / "checkpoint_best.pt"], Segmenter("zh", "rjieba"), tmp_path / "model")
    assert f1_of(tmp_path / "model") > 85

    model = fairseq_syntax.load(tmp_path / "model")
    sentences = [tree.words for tree in read_constituency_trees(brackets / "test.ptb")][:4] + [
        ["我"],
        [*AWKWARD_WORDS, "("],
    ]
    assert model.parse(sentences) == [model.parse([words])[0] for words in sentences]
    if "phrase_reranker" in flags:
        real, reversed_ = model.log_probs([sentences[0], sentences[0][::-1]], samples=20)
        assert reversed_ < real < 0
    else:
        with pytest.raises(InputError, match="with a --phrase-reranker"):
            model.log_probs(sentences)
    done = cli("parse", model.folder, "--input", write("raw", f"老师(阅读)了报纸。\n\n{'猫。' * 200}\n"))
    first, blank, long = done.out.splitlines()
    assert ("-LRB-" in first, blank, long.count("(")) == (True, "", 401)
    assert (done.code, "line 3 is too long to parse" in done.err) == (1, True)
    assert "needs dependency trees" in cli("calibrate", model.folder, "--gold", write("none", "")).err


@pytest.mark.parametrize("left_pad", [True, False])
def test_a_batch_has_each_projected_phrase_and_its_loss_ignores_padding(brackets, corpus, left_pad):
    trainer = make_trainer(brackets / "bin", "transformer_share_equal", schemes="ptb")
    trainer.task.cfg.left_pad_source = left_pad
    batch, trees = make_batch(trainer, range(6)), list(read_constituency_trees(brackets / "train.ptb"))
    subwords, labels, tokens = (
        load_subwords(corpus / "zh.codes"),
        trainer.model.schemes.constituency["ptb"],
        batch["net_input"]["src_tokens"],
    )
    expected = {
        (row, start + padding, end + padding, labels.index(chain))
        for row, index in enumerate(batch["id"])
        for padding in [int((tokens[row] == 1).sum()) * left_pad]
        for (start, end), chain in project_phrases(
            trees[index], subwords.split(trees[index].words)
        ).chains.items()
    }
    assert sorted(map(tuple, batch["trees"][0]["phrases"].tolist())) == sorted(expected)
    alone = [
        trainer.criterion(trainer.model, make_batch(trainer, [index]))[2]["span_loss"] for index in range(6)
    ]
    torch.testing.assert_close(
        trainer.criterion(trainer.model, batch)[2]["span_loss"], sum(alone), rtol=1e-4, atol=0
    )


@pytest.mark.parametrize(
    ("arch", "shared"), zip(JOINT, ["encoder.layers.1.", "encoder.bilstm."], strict=True)
)
def test_the_span_loss_reaches_the_shared_weights_alone(brackets, arch, shared):
    trainer = make_trainer(brackets / "bin", arch, schemes="ptb,ud", tree_source="both")
    batch = make_batch(trainer)
    trees = batch["trees"] + trainer.task._draw_gold(batch, 0)
    losses = trainer.model(**batch["net_input"], trees=trees)[1]["losses"]
    assert [loss.name for loss in losses] == ["parser", "span"]
    losses[1].total.backward()
    reached = [
        name
        for name, weight in trainer.model.named_parameters()
        if weight.grad is not None and weight.grad.any()
    ]
    assert any(name.startswith(shared) for name in reached)
    assert not any(name.startswith(("decoder", "encoder.layers.2.", "parser_heads.0.")) for name in reached)


@pytest.mark.slow
def test_a_model_with_both_heads_parses_both_ways_and_exports(brackets, corpus, f1_of, tmp_path):
    flags = tiny_flags(
        "transformer_share_equal", parser_span_dim=48, parser_loss_weight=5, max_epoch=8, save_interval=8
    )
    train(
        brackets / "bin",
        flags | {"lr": 0.01, "encoder_normalize_before": True, "validate_interval": 8},
        tmp_path,
    )
    segmenters, subwords = (
        (Segmenter("zh", "rjieba"), Segmenter("en", "moses")),
        (corpus / "zh.codes", corpus / "en.codes"),
    )
    pack_translator(
        [tmp_path / "checkpoint_last.pt"], corpus / "bin", segmenters, subwords, tmp_path / "model", beam=1
    )
    assert f1_of(tmp_path / "model", "--scheme", "ptb") > 60
    model, lines = fairseq_syntax.load(tmp_path / "model"), ["老师昨天阅读了报纸。"]
    assert model.parse(lines, scheme="ud")[0].heads.count(0) == 1
    with pytest.raises(InputError, match="choose the --scheme to parse in: ud, ptb"):
        model.parse(lines)
    assert model.export("fairseq", tmp_path / "plain").translate(lines) == model.translate(lines)
    with pytest.raises(InputError, match="needs dependency trees"):
        make_trainer(brackets / "bin", "transformer_share_equal", methods="lisa", schemes="ptb")
