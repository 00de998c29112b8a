"""--finetune-from-model across architectures, and the named sizes."""

import logging
import shutil
from dataclasses import replace
from functools import cache

import pytest
import torch
from fairseq import checkpoint_utils

from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.data.checkpoint_files import read_state, update_count
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.checkpoints import average
from fairseq_syntax.inference.export import stock_state
from fairseq_syntax.models.abilities import abilities_of
from fairseq_syntax.models.finetuning import shape_flags
from fairseq_syntax.recipes.flags import TRANSLATION, parse_flags
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.layers import sentence_layers
from tests.models.saved import saved_model
from tests.support import STOCK, make_batch, make_trainer, tiny_flags

SHARE_EQUAL, STACK_HIDDEN, METHODS = (
    "transformer_share_equal",
    "transformer_stack_hidden",
    "transformer_syntax",
)


@pytest.fixture(scope="module")
def earlier(data_bin, tmp_path_factory):
    @cache
    def build(arch, **flags):
        return saved_model(data_bin, tmp_path_factory.mktemp("earlier") / "earlier.pt", arch, **flags)

    return build


def finetuned(data_bin, checkpoint, arch, **flags):
    """A trainer as fairseq-train has it before the first update."""
    save_dir = checkpoint.parent / "new"
    trainer = make_trainer(data_bin, arch, finetune_from_model=checkpoint, save_dir=save_dir, **flags)
    checkpoint_utils.load_checkpoint(trainer.cfg.checkpoint, trainer)
    return trainer


def logits(trainer):
    return trainer.model.eval()(**make_batch(trainer)["net_input"])[0]


@pytest.mark.parametrize(
    ("stock", "arch", "flags"),
    [
        ("transformer", SHARE_EQUAL, {}),
        ("transformer", STACK_HIDDEN, {}),
        ("transformer", STACK_HIDDEN, {"stack_fusion": "concat"}),
        ("transformer", METHODS, {"methods": "gcn,lisa,linearized,tree-features"}),
        pytest.param("transformer", METHODS, {"methods": "sawr"}, marks=pytest.mark.slow),
        ("lstm", "lstm_share_equal", {}),
        ("lstm", "lstm_stack_hidden", {}),
    ],
)
def test_it_starts_as_the_stock_model_and_its_new_parts_learn(stock, arch, flags, earlier, data_bin, request):
    if flags.get("methods") == "sawr":
        flags = flags | {"pretrained_parser": request.getfixturevalue("plain_parser")}
    before, checkpoint = earlier(stock, **STOCK)
    trainer = finetuned(data_bin, checkpoint, arch, **flags)
    torch.testing.assert_close(logits(trainer), logits(before), atol=1e-4, rtol=0)
    zeroed = [
        weight
        for name, weight in trainer.model.named_parameters()
        if name.endswith(("fuse.weight", "messages.weight", "sawr.projection.weight"))
    ]
    trainer.criterion(trainer.model, make_batch(trainer))[0].backward()
    assert all(weight.grad.abs().max() > 1e-3 for weight in zeroed)


@pytest.mark.parametrize(
    ("stock", "shape"),
    [
        ("transformer", STOCK | {"decoder_output_dim": 24, "share_decoder_input_output_embed": False}),
        ("transformer_tiny", {"activation_fn": "gelu", "encoder_learned_pos": True, "decoder_layers": 2}),
        (SHARE_EQUAL, {"rotary_positions": True, "layernorm_embedding": True, "max_source_positions": 90}),
    ],
)
def test_its_shape_flags_alone_give_a_checkpoints_translator(stock, shape, earlier, data_bin):
    before, checkpoint = earlier(stock, **shape)
    flags = shape_flags(read_state(checkpoint))
    assert all(value is True or type(value) in (str, int, float) for value in flags.values())
    assert not [flag for flag in flags if "dropout" in flag or flag.startswith(("parser", "arch", "shared"))]
    others = dict.fromkeys(flag for flag in tiny_flags(METHODS) if "coder_" in flag)
    for arch in (METHODS, SHARE_EQUAL, STACK_HIDDEN):
        trainer = finetuned(data_bin, checkpoint, arch, **others | flags)
        torch.testing.assert_close(logits(trainer), logits(before), atol=1e-4, rtol=0)
        assert trainer.model.max_positions() == before.model.max_positions()


def test_an_lstm_has_no_shape_flags(earlier):
    with pytest.raises(InputError, match="is a lstm, and only a Transformer"):
        shape_flags(read_state(earlier("lstm", **STOCK)[1]))


@pytest.mark.parametrize("methods", ["pascal", "label-features"])
def test_the_other_methods_get_the_stock_weights(methods, earlier, data_bin):
    before, checkpoint = earlier("transformer", **STOCK)
    weights = finetuned(data_bin, checkpoint, METHODS, methods=methods).model.state_dict()
    stock = {name: weight for name, weight in before.model.state_dict().items() if name.endswith(".weight")}
    torch.testing.assert_close({name: weights[name] for name in stock}, stock, atol=0, rtol=0)


def test_a_model_folders_checkpoint_serves_but_not_with_another_dictionary(earlier, data_bin, tmp_path):
    before, checkpoint = earlier("lstm_share_equal")
    torch.save(average([checkpoint]), tmp_path / "model.pt")
    shutil.copy(data_bin / "dict.zh.txt", tmp_path)
    torch.testing.assert_close(logits(finetuned(data_bin, tmp_path / "model.pt", "lstm")), logits(before))
    lines = (data_bin / "dict.zh.txt").read_text().splitlines(keepends=True)
    (tmp_path / "dict.zh.txt").write_text("".join(reversed(lines)))
    with pytest.raises(InputError, match=r"dictionary is not .*dict\.zh\.txt"):
        finetuned(data_bin, tmp_path / "model.pt", "lstm")


def test_a_head_goes_with_its_scheme_whatever_its_number(earlier, data_bin, caplog):
    before, checkpoint = earlier(STACK_HIDDEN, tree_source="both")
    with caplog.at_level(logging.INFO):
        trainer = finetuned(data_bin, checkpoint, STACK_HIDDEN)
    assert list(before.model.heads) == ["other", "ud"]
    torch.testing.assert_close(trainer.model.heads["ud"].state_dict(), before.model.heads["ud"].state_dict())
    torch.testing.assert_close(logits(trainer), logits(before))
    assert {"left out of the checkpoint: parser_heads.other", "starting fresh: nothing"} <= set(
        caplog.messages
    )


def test_labels_of_equal_count_but_other_names_are_not_reused(earlier, corpus, tmp_path, caplog):
    renamed, subwords = shutil.copytree(corpus / "bin", tmp_path / "bin"), load_subwords(corpus / "zh.codes")
    trees = [
        replace(t, labels=[label[::-1] for label in t.labels]) for t in read_trees(corpus / "train.conllu")
    ]
    layers = sentence_layers((tree, subwords.split(tree.words)) for tree in trees)
    binarize_trees(renamed, ("zh", "en"), "ud", "auto", "train", layers)
    before, checkpoint = earlier(SHARE_EQUAL, methods="linearized")
    with caplog.at_level(logging.INFO):
        trainer = finetuned(renamed, checkpoint, SHARE_EQUAL, methods="linearized")
    assert "starting fresh: encoder.methods.linearized, parser_heads.ud" in caplog.messages
    old, new = (model.heads["ud"].label_prior.weight for model in (before.model, trainer.model))
    assert old.shape == new.shape
    assert not torch.allclose(old, new)
    with pytest.raises(InputError, match="cannot resume .* other schemes or labels"):
        make_trainer(renamed, SHARE_EQUAL, methods="linearized", restore_file=checkpoint)


@pytest.mark.parametrize(
    ("arch", "flags", "message"),
    [
        ("transformer", {"encoder_layers": 4}, r"it has no encoder\.layers\.3\."),
        ("transformer", {"encoder_layers": 2}, r"no place for its encoder\.layers\.2\."),
        (
            "transformer",
            {"encoder_ffn_embed_dim": 16},
            r"fc1\.weight is \[48, 32\], and this model's \[16, 32\]",
        ),
        (
            "transformer",
            {"encoder_attention_heads": 4},
            "its --encoder-attention-heads is 2, and this model's is 4",
        ),
        (STACK_HIDDEN, {}, r"no place for its encoder\.bilstm"),
    ],
)
def test_any_other_mismatch_is_named(arch, flags, message, earlier, data_bin):
    checkpoint = (earlier(arch, **STOCK) if arch == "transformer" else earlier(arch, tree_source="both"))[1]
    with pytest.raises(InputError, match=f"cannot fine-tune from .*earlier.pt: .*{message}"):
        finetuned(data_bin, checkpoint, SHARE_EQUAL, **flags)


def test_weights_are_not_tied_and_methods_not_lost_in_silence(earlier, data_bin, write):
    untied = earlier("transformer", share_decoder_input_output_embed=False)[1]
    with pytest.raises(InputError, match="differ, and this model shares them"):
        finetuned(data_bin, untied, SHARE_EQUAL, share_decoder_input_output_embed=True)
    with pytest.raises(InputError, match="it translates with the method pascal"):
        finetuned(data_bin, earlier(METHODS, methods="pascal")[1], SHARE_EQUAL)
    with pytest.raises(InputError, match="is not a checkpoint"):
        finetuned(data_bin, write("notes.pt", "text"), SHARE_EQUAL)


@pytest.mark.slow
def test_a_finetuning_resumes_exactly_and_strictly(earlier, data_bin, tmp_path):
    flags = tiny_flags(STACK_HIDDEN, finetune_from_model=earlier("transformer", **STOCK)[1], dropout=0.1)
    for run, updates in (("resumed", 2), ("resumed", 4), ("unbroken", 4)):
        train(data_bin, flags | {"max_update": updates}, tmp_path / run)
    resumed, unbroken = (read_state(tmp_path / run / "checkpoint_last.pt") for run in ("resumed", "unbroken"))
    assert update_count(resumed) == 4
    torch.testing.assert_close(resumed["model"], unbroken["model"], atol=0, rtol=0)
    with pytest.raises(Exception, match="Cannot load model parameters"):
        train(data_bin, flags | {"max_update": 6, "methods": "linearized"}, tmp_path / "resumed")


@pytest.mark.parametrize(
    ("arch", "width", "inner", "heads", "dropout"),
    [
        (f"{SHARE_EQUAL}_iwslt_de_en", 512, 1024, 4, 0.1),
        (f"{STACK_HIDDEN}_big", 1024, 4096, 16, 0.3),
        (f"{METHODS}_wmt_en_de_big", 1024, 4096, 16, 0.3),
        (f"{SHARE_EQUAL}_tiny", 64, 64, 2, 0.1),
    ],
)
def test_named_sizes_are_fairseqs_and_the_parser_scales(arch, width, inner, heads, dropout):
    args = parse_flags({flag: TRANSLATION[flag] for flag in ("task", "criterion")} | {"arch": arch})
    found = args.encoder_embed_dim, args.encoder_ffn_embed_dim, args.decoder_attention_heads, args.dropout
    assert found == (width, inner, heads, dropout)
    assert args.parser_arc_dim == 500 * width // 512
    (model,) = (name for name in (SHARE_EQUAL, STACK_HIDDEN, METHODS) if arch.startswith(name))
    assert abilities_of({"arch": arch}) == abilities_of({"arch": model})


def test_a_named_size_exports_as_a_stock_transformer(earlier):
    state = stock_state(average([earlier(f"{SHARE_EQUAL}_tiny")[1]]))
    assert state["cfg"]["model"].arch == "transformer"
    assert not any(name.startswith("parser_heads") for name in state["model"])
