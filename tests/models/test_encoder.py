"""A frozen pretrained encoder as a part of the translator's input."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from fairseq.data import Dictionary

import fairseq_syntax
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.models.encoder import frozen
from fairseq_syntax.models.encoder.files import encoder_digest, load_layers, load_tokenizer, save_encoder
from fairseq_syntax.models.encoder.frozen import FrozenEncoder
from fairseq_syntax.models.encoder.reader import SubwordText
from fairseq_syntax.speedups.int8 import Int8Linear, has_fast_int8
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.escapes import PLACEHOLDERS
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.translation import encoder_states
from tests.support import JOINT, forked, make_batch, make_trainer, tiny_flags
from tests.translation.test_copying import make_bin


@pytest.fixture
def in_float32(monkeypatch):
    monkeypatch.setattr(frozen, "has_native_bf16", lambda device: False)
    monkeypatch.setattr(frozen, "has_fast_int8", lambda device: False)


def numbered(*sentences):
    """A dictionary of the subwords, and the sentences as a batch that is padded on the left."""
    dictionary = Dictionary()
    rows = [dictionary.encode_line(sentence).long() for sentence in sentences]
    return dictionary, torch.nn.utils.rnn.pad_sequence(rows, True, dictionary.pad(), "left")


def open_encoder(folder, dictionary):
    name = str(folder)
    return FrozenEncoder(name, encoder_digest(load_layers(name), load_tokenizer(name)), dictionary)


@pytest.mark.parametrize(
    ("subwords", "text", "parts"),
    [
        ("我 喜@@ 欢 New York 。", "我喜欢New York 。", ["我", "喜", "欢", "New", "York", "。"]),
        ("▁We ▁like ▁c ats .", "We like cats.", ["We", "like", "c", "ats", "."]),
        ("<0xE4>@@ <0xB9>@@ <0xA6> a", "书a", ["", "", "书", "a"]),
        ("it &apos;s ⓶ x @-@ y ￭,", "it 's ⓶ x - y ,", ["it", "'s", "", "x", "-", "y", ","]),
    ],
)
def test_subwords_spell_the_text_that_the_encoder_reads(subwords, text, parts):
    dictionary, tokens = numbered(subwords)
    spelt, spans = SubwordText(dictionary)(tokens[0].tolist())
    assert spelt == text
    assert [spelt[start:end] for start, end in spans.T] == [*parts, ""]


def test_a_subword_has_the_mean_of_its_tokens_at_two_thirds_of_the_depth(bert, in_float32):
    dictionary, tokens = numbered("我 喜欢", "书 ⓵ 书 我 我", "我 喜欢")
    states = open_encoder(bert, dictionary)(tokens).float()
    whole = transformers.AutoModel.from_pretrained(bert)
    inputs = load_tokenizer(str(bert))("我喜欢", return_tensors="pt")
    (layer,) = whole(**inputs, output_hidden_states=True).hidden_states[3].detach()
    expected = torch.nn.functional.layer_norm(torch.stack([layer[1], layer[2:4].mean(0), layer[0]]), [16])
    for row in (0, 2):
        torch.testing.assert_close(states[row, 3:], expected, atol=0.01, rtol=0)
    assert states.any(dim=2).int().tolist() == [[0, 0, 0, 1, 1, 1], [1, 0, 1, 1, 1, 1], [0, 0, 0, 1, 1, 1]]


def test_a_sentence_past_the_encoders_limit_is_read_in_windows(bert, in_float32):
    words = list("我喜欢书的老师" * 9)
    dictionary, tokens = numbered(" ".join(words), " ".join(words[:14]), " ".join(words[-14:]), "")
    long, first, last, _ = open_encoder(bert, dictionary)(tokens)
    assert long.any(dim=1).all()
    torch.testing.assert_close(long[:7], first[-15:-8], atol=0.01, rtol=0)
    torch.testing.assert_close(long[-6:-1], last[-6:-1], atol=0.01, rtol=0)


@pytest.mark.parametrize("kind", ["bert", "distilbert", "xlm-roberta", "electra", "modernbert", "t5"])
def test_each_family_keeps_its_states_and_digest_when_it_is_cut_and_saved(bert, tmp_path, kind):
    tokenizer = load_tokenizer(str(bert))
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 3, "intermediate_size": 16}
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), pad_token_id=0, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "whole")
    tokenizer.save_pretrained(tmp_path / "whole")
    digest = save_encoder(str(tmp_path / "whole"), tmp_path / "cut")
    assert load_layers(str(tmp_path / "cut")).config.num_hidden_layers == 2
    dictionary, tokens = numbered("我 喜欢 书")
    whole, cut = (FrozenEncoder(str(tmp_path / name), digest, dictionary) for name in ("whole", "cut"))
    assert whole(tokens).any(dim=2).all() and torch.equal(whole(tokens), cut(tokens))


@pytest.mark.skipif(not has_fast_int8(torch.device("cpu")), reason="needs an x86 CPU")
def test_int8_is_close_to_float32_and_no_row_depends_on_another():
    torch.manual_seed(1)
    linear, inputs = torch.nn.Linear(64, 32), torch.randn(3, 5, 64) * torch.tensor([0, 1, 100])[:, None, None]
    outputs, exact = Int8Linear(linear)(inputs), linear(inputs)
    assert ((outputs - exact).norm(dim=2) < 0.03 * exact.norm(dim=2)).all()
    torch.testing.assert_close(Int8Linear(linear)(inputs[1:2]), outputs[1:2])


@pytest.fixture
def computed(monkeypatch):
    """The number of sentences in each pass of the encoder."""
    counts, states = [], FrozenEncoder.states

    def counting(self, inputs, shape):
        counts.append(len((inputs["links"][1] // shape[1]).unique()))
        return states(self, inputs, shape)

    monkeypatch.setattr(FrozenEncoder, "states", counting)
    return counts


def states_of(trainer, batch):
    from fairseq_syntax.models.method import Source

    inputs = batch["net_input"]
    source = Source.of(inputs["src_tokens"], 1, encoder_states=inputs["src_states"])
    return trainer.model.encoder.methods["pretrained"]._states(source)


def test_changed_pairs_keep_their_real_states_and_each_is_computed_once(corpus, bert, tmp_path, computed):
    make_bin(corpus, tmp_path, ".codes")
    flags = {"pretrained_encoder": bert, "copying": 0.5, "concatenate": 0.5}
    real = make_trainer(tmp_path / "bin", "transformer_syntax", pretrained_encoder=bert)
    batch = make_batch(real, range(400))
    tokens = batch["net_input"]["src_tokens"].flatten().tolist()
    known = set(
        zip(tokens, map(np.ndarray.tobytes, states_of(real, batch).flatten(0, 1).numpy()), strict=True)
    )
    assert sum(computed) == len(set((corpus / "train.words.zh").read_text().splitlines()))
    computed.clear()
    trainer = make_trainer(tmp_path / "bin", "transformer_syntax", **flags)
    changed = make_batch(trainer, range(400))
    dictionary = trainer.task.src_dict
    tokens = changed["net_input"]["src_tokens"].flatten().tolist()
    pairs = zip(tokens, states_of(trainer, changed).flatten(0, 1), strict=True)
    replaced = 0
    for token, state in pairs:
        if dictionary[token] in PLACEHOLDERS or dictionary[token][0] in "0123456789.,:":
            replaced += 1
            assert not state.any()
        else:
            assert (token, state.numpy().tobytes()) in known
    assert replaced > 100 and changed["host_lengths"].sum() > 1.3 * batch["host_lengths"].sum()
    assert not computed


def test_without_room_on_disk_each_batch_computes_the_same(data_bin, bert, tmp_path, monkeypatch, in_float32):
    def states(cache):
        trainer = make_trainer(
            data_bin, JOINT[1], pretrained_encoder=bert, encoder_cache=cache, rdrop_weight=1
        )
        return states_of(trainer, make_batch(trainer))

    stored = states(tmp_path / "stored")
    monkeypatch.setattr(encoder_states, "fits_on_disk", lambda *_: False)
    torch.testing.assert_close(states(tmp_path / "full"), stored, atol=0.01, rtol=0)
    assert (tmp_path / "stored").exists() and not (tmp_path / "full").exists()


def test_states_that_are_added_each_epoch_leave_half_of_the_disk_free(tmp_path, monkeypatch):
    def usage(_):
        return SimpleNamespace(free=1000 - sum(path.stat().st_size for path in tmp_path.iterdir()))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    for epoch in range(10):
        if encoder_states.fits_on_disk(100, tmp_path):
            (tmp_path / f"{epoch}.states").write_bytes(bytes(100))
    assert usage(tmp_path).free == 500


@pytest.mark.parametrize("arch", JOINT)
def test_the_parser_reads_the_states_of_treebanks_too(data_bin, bert, tmp_path, arch, computed):
    flags = {"pretrained_encoder": bert, "encoder_cache": tmp_path, "tree_source": "gold"}
    trainer = make_trainer(data_bin, arch, **flags)
    batch = make_batch(trainer)
    computed.clear()
    batch["trees"] = trainer.task._draw_gold(batch, 1)
    _, extra = trainer.model(**batch["net_input"], trees=batch["trees"])
    extra["losses"][0].total.backward()
    assert trainer.model.encoder.methods["pretrained"].projection.weight.grad.any() and not computed


def test_from_fairseq_train_to_a_folder_that_needs_nothing_else(cli, corpus, bert, tmp_path):
    from fairseq_syntax.recipes.flags import command_line

    encoder, data_bin = (shutil.copytree(path, tmp_path / path.name) for path in (bert, corpus / "bin"))
    flags = tiny_flags(JOINT[1], max_epoch=3, save_dir=tmp_path, no_epoch_checkpoints=True, num_workers=0)
    plugin = "--user-dir", "fairseq_syntax"
    forked("fairseq-train", data_bin, *plugin, "--encoder", encoder, *command_line(flags))
    checkpoint = tmp_path / "checkpoint_last.pt"
    search = "--task", "syntax_translation", "--beam", 1, "--max-len-b", 20, "--remove-bpe"
    log = forked("fairseq-generate", data_bin, *plugin, "--path", checkpoint, *search).stdout
    generated = sorted(
        (int(row[0][2:]), row[2]) for line in log.splitlines() if (row := line.split("\t"))[0][:2] == "H-"
    )
    command = [
        "pack",
        checkpoint,
        "--data-bin",
        data_bin,
        "--subwords",
        corpus / "zh.codes",
        corpus / "en.codes",
    ]
    command += ["-s", "zh", "-t", "en", "--source-segmenter", "spaces", "--target-segmenter", "spaces"]
    moved = encoder.rename(tmp_path / "moved")
    assert "is no folder" in cli(*command, "--out", tmp_path / "model").err
    (other := load_layers(str(moved))).get_input_embeddings().weight.neg_()
    other.save_pretrained(shutil.copytree(moved, tmp_path / "other"))
    wrong = cli(*command, "--out", tmp_path / "model", "--encoder", tmp_path / "other")
    assert "is not the encoder that this model was trained with" in wrong.err
    assert cli(*command, "--out", tmp_path / "model", "--encoder", moved).code == 0
    shutil.rmtree(moved)
    folder = (tmp_path / "model").rename(tmp_path / "elsewhere")
    assert json.loads((folder / "encoder/config.json").read_text())["num_hidden_layers"] == 3
    model, lines = fairseq_syntax.load(folder), (corpus / "test.words.zh").read_text().splitlines()
    assert model.translate(lines, beam=1, max_length=20, model_only=True) == [text for _, text in generated]
    assert len(model.parse(lines[:2])) == 2
    for engine in ("fairseq", "ctranslate2", "transformers"):
        assert "distill_from" in cli("export", folder, "--to", engine, "--out", tmp_path / engine).err
    shutil.copy(tmp_path / "other/model.safetensors", folder / "encoder")
    with pytest.raises(InputError, match="encoder/model.safetensors is cut off, changed"):
        fairseq_syntax.load(folder).translate(lines)


def test_fine_tuning_starts_from_the_same_translations_and_keeps_its_encoder(corpus, bert, trained, tmp_path):
    start = {"finetune_from_model": trained("transformer") / "model.pt", "encoder_cache": tmp_path / "cache"}
    plain, with_encoder = (
        make_trainer(corpus / "bin", "transformer_syntax", pretrained_encoder=name, **start)
        for name in (None, bert)
    )
    outputs = [one.model.eval()(**make_batch(one)["net_input"])[0] for one in (plain, with_encoder)]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)
    train(
        corpus / "bin",
        tiny_flags("transformer_syntax", pretrained_encoder=bert, max_update=3, **start),
        tmp_path,
    )
    segmenters, subwords = (
        (Segmenter("zh", "rjieba"), Segmenter("en", "moses")),
        (corpus / "zh.codes", corpus / "en.codes"),
    )
    pack_translator(
        [tmp_path / "checkpoint_last.pt"], corpus / "bin", segmenters, subwords, tmp_path / "model"
    )
    start["finetune_from_model"] = tmp_path / "model/model.pt"
    again = make_trainer(corpus / "bin", JOINT[0], pretrained_encoder=tmp_path / "model/encoder", **start)
    stored = torch.load(start["finetune_from_model"], weights_only=False)["model"]
    weight = again.model.encoder.methods["pretrained"].projection.weight
    assert weight.any() and torch.equal(weight, stored["encoder.methods.pretrained.projection.weight"])
    with pytest.raises(InputError, match="it translates with --encoder"):
        make_trainer(corpus / "bin", JOINT[0], **start)
