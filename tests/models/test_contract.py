"""What every system must do, and that its syntax is connected."""

import re
import shutil

import pytest
import torch

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.models import method
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.segmenters import Segmenter
from tests.models.plugged import manuals_example, supply
from tests.support import make_batch, make_trainer, tiny_flags

SYSTEMS = {
    "baseline": {"arch": "transformer"},
    "share-equal": {"arch": "transformer_share_equal"},
    "stack-hidden": {"arch": "transformer_stack_hidden"},
    "lstm": {"arch": "lstm"},
    "lstm-share-equal": {"arch": "lstm_share_equal"},
    "lstm-stack-hidden": {"arch": "lstm_stack_hidden"},
    "sawr-frozen": {"arch": "transformer_syntax", "methods": "sawr"},
    "sawr-tuned": {"arch": "transformer_syntax", "methods": "sawr", "sawr_tuned": True},
}
METHODS = ["gcn", "label-features", "linearized", "lisa", "pascal", "phrase-heads"]
METHODS += ["tree-features", "tree-input", "tree-lstm"]
SYSTEMS |= {name: {"arch": "transformer_syntax", "methods": name} for name in METHODS}
SYSTEMS |= {
    "rotary": {"arch": "transformer_syntax", "rotary_positions": True},
    "soft-heads": {"arch": "transformer_share_equal", "soft_heads": True, "parser_loss_decay": 20},
    "pascal+share-equal": {"arch": "transformer_share_equal", "methods": "pascal,lisa"},
    "gcn+chain": {"arch": "transformer_stack_hidden", "methods": "gcn", "tree_source": "chain"},
    "gold": {"arch": "transformer_share_equal", "methods": "sawr,lisa,linearized", "tree_source": "both"},
    "the manual's example": {"arch": "transformer_syntax", "methods": "depth"},
}
WITH_PARSER = ["sawr-frozen", "sawr-tuned", "soft-heads", "gold"]
WITHOUT_TREES = ["baseline", "lstm", "sawr-frozen", "sawr-tuned", "rotary"]


def test_every_method_is_held_to_the_contract():
    tested = {name for flags in SYSTEMS.values() for name in flags.get("methods", "").split(",")}
    assert set(method.all_methods()) <= tested


@pytest.fixture
def flags_of(plain_parser, monkeypatch, tmp_path):
    supply(monkeypatch, manuals_example(tmp_path))

    def flags(name):
        if name not in WITH_PARSER:
            return SYSTEMS[name]
        return SYSTEMS[name] | {"pretrained_parser": shutil.copytree(plain_parser, tmp_path / "teacher")}

    return flags


@pytest.mark.slow
@pytest.mark.parametrize("name", SYSTEMS)
def test_it_trains_resumes_moves_and_translates_alike_alone_and_in_a_batch(
    name, flags_of, corpus, plain_parser, tmp_path
):
    flags = tiny_flags(**flags_of(name), dropout=0.1, lr=0.01, max_tokens=300, no_epoch_checkpoints=True)
    states = []
    for run, updates in (("resumed", 3), ("resumed", 7), ("unbroken", 7)):
        train(corpus / "bin", flags | {"max_update": updates}, tmp_path / run)
        states.append(
            read_state(shutil.copy(tmp_path / run / "checkpoint_last.pt", tmp_path / f"{run}{updates}"))
        )
    first, resumed, unbroken = (dict(state["model"]) for state in states)
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert states[1]["extra_state"]["val_loss"] < states[0]["extra_state"]["val_loss"]
    unchanged = {key for key in first if "weight" in key and torch.equal(first[key], resumed[key])}
    frozen = "tagger" if flags.get("sawr_tuned") else "sawr.pretrained"
    if "chain" in name:  # A control has one label, which leaves the head nothing to learn about it.
        frozen = "parser_heads.*label_"
    assert unchanged == {key for key in first if "weight" in key and re.search(frozen, key)}

    parser = shutil.copytree(plain_parser, tmp_path / "parser")
    segmenters, subwords = (
        (Segmenter("zh", "rjieba"), Segmenter("en", "moses")),
        (corpus / "zh.codes", corpus / "en.codes"),
    )
    checkpoints = [tmp_path / "resumed/checkpoint_last.pt"]
    pack_translator(checkpoints, corpus / "bin", segmenters, subwords, tmp_path / "model", 2, parser=parser)
    lines = [*(corpus / "test.raw.zh").read_text().splitlines()[:3], "", "猫", "我们 吃@@ <unk> ▁ 龘。"]
    expected = fairseq_syntax.load(tmp_path / "model").translate(lines)
    for folder in ("parser", "teacher"):
        shutil.rmtree(tmp_path / folder, ignore_errors=True)
    moved = fairseq_syntax.load((tmp_path / "model").rename(tmp_path / "我的 model"))
    assert [moved.translate([line])[0] for line in lines] == expected

    # So little training gives few distinct translations, while the encoder's states show any difference.
    translator = moved._translator
    prepared = translator.reader.prepare(list(enumerate(lines, 1)))
    sources, trees = prepared.sources, prepared.trees

    def encoded(rows):
        inputs, (tree,) = translator.engine.inputs(
            [sources[row] for row in rows], [trees[row] for row in rows] if trees else []
        )
        out = translator.engine.models[0].encoder(**inputs, **({"src_tree": tree} if tree else {}))
        if isinstance(out, dict):
            return out["encoder_out"][0][~out["encoder_padding_mask"][0][-1], -1]
        return out[0][~out[3][:, -1], -1]

    longest, shortest = max(range(3), key=lambda row: len(sources[row])), 4
    torch.testing.assert_close(encoded([longest, shortest]), encoded([shortest]), atol=1e-4, rtol=1e-4)


def encoder_gradient(trainer, batch):
    trainer.model.eval().zero_grad()
    trainer.criterion(trainer.model, batch)[0].backward()
    return trainer.model.encoder.embed_tokens.weight.grad.clone()


@pytest.mark.parametrize("name", [name for name in SYSTEMS if name not in WITHOUT_TREES])
def test_other_trees_change_what_the_translator_learns(name, flags_of, data_bin):
    trainer = make_trainer(data_bin, **flags_of(name))
    batch = make_batch(trainer)
    real = encoder_gradient(trainer, batch)
    assert torch.equal(real, encoder_gradient(trainer, batch))
    # For a model that reads trees, only those that it reads change, and for the others their targets.
    arcs = batch["net_input"].get("src_tree") or batch["trees"][0]["arcs"]
    for layer, other in (("heads", arcs["heads"].amax(dim=1, keepdim=True)), ("labels", 0)):
        arcs[layer] = torch.where(arcs[layer] < 0, -1, other)
    assert not torch.allclose(real, encoder_gradient(trainer, batch), atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", ["sawr-frozen", "sawr-tuned"])
def test_sawr_starts_from_the_parsers_weights_and_they_change_the_translation(
    name, flags_of, data_bin, plain_parser
):
    trainer = make_trainer(data_bin, **flags_of(name))
    parser, batch = trainer.model.encoder.methods["sawr"].pretrained.parser, make_batch(trainer)
    stored = read_state(plain_parser / "model.pt")["model"]
    assert all(torch.equal(weight, stored[key]) for key, weight in parser.state_dict().items())
    real = encoder_gradient(trainer, batch)
    parser.bilstm.rightwards[0].weight_ih_l0.data.zero_()
    assert not torch.allclose(real, encoder_gradient(trainer, batch))
    assert trainer.model.train().encoder.methods["sawr"].pretrained.training == (name == "sawr-tuned")
