"""Recipes whose decoder writes the target's tree."""

import re
import shutil
from pathlib import Path

import pytest

import fairseq_syntax
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.study.transforms.target_tree import CLOSING, without_brackets
from tests.recipes.resolving import checked
from tests.support import SMALL_RECIPE

ENGLISH = [
    "treebanks.english={scheme: target, format: brackets, train: sample/english.ptb, hold_out: {valid: 0.1}}",
    "parsers.english={side: target, train: {phrase_model: in-order-shift, word_embed_dim: 16,"
    " char_embed_dim: 4, char_lstm_dim: 4, parser_lstm_dim: 16, parser_lstm_layers: 1, phrase_span_dim: 32,"
    " lr: 0.02, max_tokens: 300, max_epoch: 1}}",
    "systems={tree: {target_tree: english, max_epoch: 4}}",
]


@pytest.mark.slow
def test_the_decoder_writes_brackets_and_translate_drops_them(cli, corpus, write, monkeypatch):
    monkeypatch.chdir(write("r.yaml", SMALL_RECIPE).parent)
    for path in corpus.glob("*.*"):
        shutil.copy(path, ".")
    done = cli("run", "r.yaml", "--out", "out", "--set", *ENGLISH)
    assert done.code == 0, done.err
    folder = Path("out/systems/tree/seed1/model").rename("我的 model")
    lines = [*Path("test.words.zh").read_text().splitlines()[:3], ""]
    model = fairseq_syntax.load(folder)
    translations = model.translate(lines)
    assert all(translations[:3]) and not any("phrase:" in text for text in translations)
    assert [model.translate([line])[0] for line in lines] == translations
    assert model.export("fairseq", "plain").translate(lines) == translations

    translator = Translator(folder)
    sources = translator.reader.prepare([(1, lines[0])]).sources
    ((plain,),) = translator.search(sources, Options())
    translator.reader.parts = []
    ((written,),) = translator.search(sources, Options(max_length=6 * len(sources[0]) + 60))
    assert CLOSING in written.subwords and written.subwords[0].startswith("<phrase:S")
    assert without_brackets(written.subwords)[: len(plain.subwords)] == list(plain.subwords)
    with pytest.raises(InputError, match="cannot score plain text"):
        model.score(lines, translations)


def test_each_limit_of_a_grid_gets_a_data_bin_that_fits_it(cli, corpus, write, monkeypatch):
    monkeypatch.chdir(write("r.yaml", SMALL_RECIPE).parent)
    for path in corpus.glob("*.*"):
        shutil.copy(path, ".")
    grid = "systems.tree.grid={max_target_positions: [64, 128]}"
    planned = cli("run", "r.yaml", "--out", "out", "--dry-run", "--set", *ENGLISH, grid).out
    assert set(re.findall(r"make data-bin\+target-english-(\d+)", planned)) == {"64", "128"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("systems.tree.target_tree=parser", "name one of parsers that has side: target"),
        ("systems.tree.parser=english", "there is no other english"),
        ("systems.tree.arch=transformer_share_equal", "takes no trees of the source"),
        ("systems.tree.share_all_embeddings=true", "extends the target's dictionary"),
        ("systems.later={start_from: tree}", "the same target_tree"),
        ("parser={spacy: any, scheme: target}", "a parser of the source has it"),
    ],
)
def test_recipes_that_cannot_work(write, change, cause):
    with pytest.raises(InputError, match=cause):
        checked(write("r.yaml", SMALL_RECIPE), [*ENGLISH, change])


def test_a_treebank_of_the_target_is_no_gold_for_the_source(write):
    joint = "systems.joint={arch: transformer_share_equal, tree_source: gold}"
    with pytest.raises(InputError, match="no gold trees are left"):
        checked(write("r.yaml", SMALL_RECIPE), [*ENGLISH, joint])
