"""Placeholders and varied numbers in training, and a model that has learnt from them."""

import re
import shutil
from collections import Counter

import pytest

import fairseq_syntax
from fairseq_syntax.cli.main import main
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.study.stages import data_bin as stages
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.escapes import PLACEHOLDERS
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from tests.support import make_batch, make_trainer, tiny_flags
from tests.translation.test_augmentation import epoch

NUMBERED = "第 3.5 个 有 12 个 和 7 万 0469 8", "Number 3.5 has 12 and 70,000 , not 9864"


def make_bin(corpus, folder, suffix, extra=()):
    """As a run makes it."""
    for side, lang in enumerate(("zh", "en")):
        shutil.copy(corpus / f"valid.words.{lang}", folder / f"valid.{lang}")
        added = "".join(f"{pair[side]}\n" for pair in extra)
        (folder / f"train.{lang}").write_text((corpus / f"train.words.{lang}").read_text() + added)
        stages.learn(folder / f"train.{lang}", 600, folder / f"{lang}{suffix}", None, True, True)
    subwords = folder / f"zh{suffix}", folder / f"en{suffix}"
    stages.binarize(folder, ("zh", "en"), subwords, folder / "bin", placeholders=True)
    return subwords


@pytest.fixture(scope="module", params=[".codes", ".model"])
def changed(corpus, tmp_path_factory, request):
    """Each pair's words as stored, and as in the first epoch."""
    folder = tmp_path_factory.mktemp("copying")
    models = list(map(load_subwords, make_bin(corpus, folder, request.param, [NUMBERED] * 60)))
    epochs = (epoch(make_trainer(folder / "bin", "transformer", copying=share), 1) for share in (0, 0.5))
    real, new = (
        [[model.decode(side.split()) for model, side in zip(models, pair, strict=True)] for pair in pairs]
        for pairs in epochs
    )
    return list(zip(real, new, strict=True))


def test_a_placeholder_stands_for_a_word_and_its_translation(changed):
    translations = Counter()
    for real, new in changed[:-60]:
        stood_for = [
            {word: old for old, word in zip(*side, strict=True) if word in PLACEHOLDERS}
            for side in zip(real, new, strict=True)
        ]
        assert stood_for[0].keys() == stood_for[1].keys()
        assert all(side.count(symbol) == 1 for side in new for symbol in stood_for[0])
        translations.update((word, stood_for[1][symbol]) for symbol, word in stood_for[0].items())
    assert 150 < translations.total() < 450
    for word, translation in (("老师", "teacher"), ("报纸", "newspaper"), ("医生", "doctor")):
        assert {english for chinese, english in translations if chinese == word} <= {translation}


def test_only_numbers_that_both_sides_write_alike_vary(changed):
    numbered = [new for _, new in changed[-60:] if not set(new[0]) & set(PLACEHOLDERS)]
    assert all((source[1], source[4]) == (target[1], target[3]) for source, target in numbered)
    assert Counter((source[7], target[5]) for source, target in numbered)["7", "70,000"] > 0.8 * len(numbered)
    assert len({source[4] for source, _ in numbered}) > len(numbered) / 2
    assert all(re.fullmatch("[0-9.,:]+", source[1]) for source, _ in numbered)


@pytest.fixture(scope="module")
def with_trees(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    subwords = make_bin(corpus, folder, ".codes")
    for split in ("train", "valid"):
        arguments = folder / "bin", "--trees", corpus / f"{split}.conllu", "--subword-model", subwords[0]
        assert main(["binarize-trees", *map(str, arguments), "--split", split]) == 0
    return folder


def test_a_placeholder_or_a_number_keeps_its_words_arc(with_trees):
    def arcs_of_words(share):
        batch = make_batch(
            make_trainer(with_trees / "bin", "transformer_share_equal", copying=share), range(400)
        )
        arcs = batch["trees"][0]["arcs"]
        numbers = arcs["words"].cumsum(dim=1) * arcs["words"]
        heads = numbers.gather(1, arcs["heads"].clamp(min=0)) * (arcs["heads"] >= 0)
        rows = zip(batch["id"].tolist(), heads, arcs["labels"], arcs["words"], strict=True)
        return batch["host_lengths"].sum(), {
            pair: (heads[words].tolist(), labels[words].tolist()) for pair, heads, labels, words in rows
        }

    (length, real), (new_length, new) = arcs_of_words(0), arcs_of_words(1)
    assert new == real and new_length > length


def test_a_dictionary_without_the_symbols_keeps_its_pairs(data_bin):
    trainer = make_trainer(data_bin, "transformer", copying=0.5)
    assert epoch(trainer, 1) == epoch(make_trainer(data_bin, "transformer"), 1)
    assert "placeholders" not in trainer.task.state_dict()


@pytest.mark.slow
def test_a_trained_model_carries_what_it_cannot_translate(with_trees, tmp_path):
    flags = {
        "encoder_layers": 1,
        "encoder_embed_dim": 64,
        "optimizer": "muon",
        "lr": 0.012,
        "max_update": 400,
    }
    flags |= {"lr_scheduler": "late_decay", "warmup_updates": 20, "share_decoder_input_output_embed": True}
    flags |= {"copying": 0.3, "lexical_start": True, "guided_alignment": 0.6, "save_interval": 1000}
    flags |= {"validate_interval": 1000, "encoder_normalize_before": True, "decoder_normalize_before": True}
    train(with_trees / "bin", tiny_flags("transformer_syntax", **flags), tmp_path / "checkpoints")
    pack_translator(
        [tmp_path / "checkpoints/checkpoint_last.pt"],
        with_trees / "bin",
        (Segmenter("zh", "rjieba"), Segmenter("en", "moses")),
        (with_trees / "zh.codes", with_trees / "en.codes"),
        tmp_path / "model",
    )
    model = fairseq_syntax.load(tmp_path / "model")
    things = ["%1$s", "{{user.name}}", "`git status`", "https://example.org/wiki/北京", "UNESCO"]
    for own in (model, model.export("ctranslate2", tmp_path / "exported")):
        found = own.translate([f"- 老师昨天阅读了{thing}。" for thing in things])
        assert found == [f"- The teacher read the {thing} yesterday." for thing in things]
        (marked,) = own.translate(["**昨天**老师阅读了[报纸](a.md)。"])
        assert marked == "The teacher read the [newspaper](a.md) **yesterday**."
        (marked,) = own.translate(["昨天[老师](a.md)阅读了**报纸**。"], glossary={"老师": "head tutor"})
        assert marked == "The [head tutor](a.md) read the **newspaper** yesterday."
