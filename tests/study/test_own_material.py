"""Recipes that start from a user's own parser, subword models, data-bin, checkpoint or method."""

import json
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.parsers.outside.settings import OutsideSettings, ParserCommand
from fairseq_syntax.study.stages import outside
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.conll import read_trees
from tests.support import QUICK_MAIN, SMALL_RECIPE, command, forked

# It takes every two characters of raw text for a word, and chains the words.
PARSER = """
import os, sys
open("started", "a").write("x")
for line in sys.stdin:
    text = line.strip()
    if os.environ.get("DIE_AT") == text:
        sys.exit(3)
    segmented = os.environ["FAIRSEQ_SYNTAX_INPUT"] == "segmented"
    words = text.split() if segmented else [text[at : at + 2] for at in range(0, len(text), 2)]
    for number, word in enumerate(words, 1):
        label = "dep" if number > 1 else "root"
        print(number, word, "_", "X", "_", "_", number - 1, label, "_", "_", sep="\\t")
    print()
"""
COMMAND = f"{sys.executable} parser.py"
RAW = [
    "corpus.train={source: train.raw.zh, target: train.raw.en}",
    "corpus.valid={source: valid.raw.zh, references: valid.raw.en}",
    "corpus.tests.news={source: test.raw.zh, references: test.raw.en}",
    "source.segmenter=null",
    "target.segmenter=null",
]
EXTERNAL = "parser={external: true}"


@pytest.fixture
def run(cli, corpus, tmp_path, monkeypatch):
    for path in corpus.glob("*.*"):
        shutil.copy(path, tmp_path)
    (tmp_path / "r.yaml").write_text(SMALL_RECIPE)
    (tmp_path / "parser.py").write_text(PARSER)
    monkeypatch.chdir(tmp_path)

    def run_recipe(*changes, code=0):
        options = [change if change.startswith("--") else f"--set={change}" for change in changes]
        done = cli("run", "r.yaml", "--out", "out", "--jobs", 2, *options)
        assert done.code == code, done.err
        return done

    return run_recipe


def lines_of(path):
    return Path(path).read_text().splitlines()


def in_twos(line):
    return " ".join(line[at : at + 2] for at in range(0, len(line), 2))


def test_a_recipe_runs_no_parser_that_the_user_does_not_supply(run):
    assert "give --parser-command" in run(*RAW, EXTERNAL, code=1).err
    assert "unknown key" in run(*RAW, f"parser={{external: true, command: {COMMAND}}}", code=1).err
    assert "valid boolean" in run(*RAW, f"parser={{external: {COMMAND}}}", code=1).err
    assert "spaCy" in run(*RAW, "parser={spacy: parser}", code=1).err
    assert not Path("started").exists() and not Path("out").exists()


@pytest.mark.slow
def test_a_command_segments_and_parses_every_split_and_translates_alike(run, cli, unmended):
    Path("test.raw.zh").write_text("\n" + Path("test.raw.zh").read_text())
    Path("test.raw.en").write_text("Nothing.\n" + Path("test.raw.en").read_text())
    changes = [*RAW, EXTERNAL, "systems.baseline={arch: transformer_syntax, methods: pascal}"]
    run(*changes, f"--parser-command={COMMAND}")
    assert lines_of("out/text/parsed-words/train.zh") == list(map(in_twos, lines_of("train.raw.zh")))
    for system in ("baseline", "share-equal"):
        arguments = ["translate", f"out/systems/{system}/seed1/model", "--input", "test.raw.zh"]
        translated = cli(*arguments, "--parser-command", COMMAND).out
        assert translated == Path(f"out/systems/{system}/seed1/test/news.txt").read_text()
        assert "give --parser-command" in cli(*arguments).err
    trees = read_trees(Path("out/systems/share-equal/seed1/test/news.conllu"))
    assert [" ".join(tree.words) for tree in trees] == list(map(in_twos, lines_of("test.raw.zh")[1:]))
    model = fairseq_syntax.load("out/systems/share-equal/seed1/model", parser_command=COMMAND)
    assert [tree.words for tree in model.parse(["我们来", ["我", "们"]])] == [["我们", "来"], ["我", "们"]]
    parsed = cli("parse", model.folder, "--input", "valid.raw.zh", "--parser-command", COMMAND).out
    assert parsed.splitlines()[2].split("\t")[1] == lines_of("valid.raw.zh")[0][:2]
    exported = model.export("fairseq", "plain")
    assert exported.translate(lines_of("test.raw.zh")) == lines_of(
        "out/systems/share-equal/seed1/test/news.txt"
    )
    assert Path("out/data-bin/trees/external/auto.test/sizes.bin").stat().st_size == 21 * 4
    assert "0 of" in run(*changes, f"--parser-command={COMMAND}", "--dry-run").out.splitlines()[-1][:4]
    Path("parser.py").write_text(PARSER + "# edited\n")
    assert "input changed" in run(*changes, f"--parser-command={COMMAND}", "--dry-run").out


@pytest.mark.slow
def test_a_command_segments_and_parses_further_parts_for_two_processes(run):
    for lang in ("zh", "en"):
        lines = lines_of(f"train.raw.{lang}")
        Path(f"more.{lang}").write_text("\n".join(lines[:30]))
        Path(f"own.{lang}").write_text("\n".join(lines[30:130]))
    changes = [*RAW, EXTERNAL, "corpus.train={source: own.zh, target: own.en}", "processes=2"]
    changes += ["corpus.extra.more={source: more.zh, target: more.en}", "corpus.monolingual.target=more.en"]
    changes += [
        "systems={reader: {arch: transformer_syntax, methods: pascal}}",
        "train.max_source_positions=60",
    ]
    run(*changes, "train.max_update=6", "train.final_updates=2", f"--parser-command={COMMAND}")
    assert lines_of("out/text/parsed-words.more/train.zh") == list(map(in_twos, lines_of("more.zh")))
    stores = {path.name for path in Path("out/data-bin/trees/external").iterdir()}
    assert stores >= {"auto.train-more", "auto.train-back-translated"}
    assert Path("out/systems/reader/seed1/test/news.txt").exists()


def test_a_command_parses_the_words_of_segmented_text(run):
    run("corpus.train.trees=null", EXTERNAL, f"--parser-command={COMMAND}", "--data-only")
    trees = read_trees(Path("out/text/trees/train.conllu"))
    assert [" ".join(tree.words) for tree in trees] == lines_of("train.words.zh")


def test_parsing_goes_on_after_the_last_whole_shard(run, monkeypatch, tmp_path):
    def parse():
        settings = OutsideSettings(segments=True)
        raw = Segmenter("zh", "none")
        outside.parse(
            {"train": Path("text")}, raw, raw, settings, [], tmp_path / "trees", ParserCommand(COMMAND)
        )

    Path("text").write_text("一\n\n二\n三\n四\n五\n")
    monkeypatch.setattr(outside, "SHARD_LINES", 2)
    monkeypatch.setattr("fairseq_syntax.parsers.outside.command.BATCH_LINES", 1)
    monkeypatch.setenv("DIE_AT", "五")
    with pytest.raises(ValueError, match="text, line 6 .* exit status 3"):
        parse()
    monkeypatch.setenv("DIE_AT", "一")
    parse()
    assert [tree.words for tree in read_trees(tmp_path / "trees/train.conllu")] == list(
        map(list, "一二三四五")
    )


def test_a_joined_dictionary(run):
    shared = "systems={baseline: {share_all_embeddings: true}}"
    assert "set joined_dictionary: true" in run(shared, code=1).err
    run(shared, "joined_dictionary=true", "source.subword_size=300", "--data-only")
    entries = lines_of("out/data-bin/dict.zh.txt")
    assert entries == lines_of("out/data-bin/dict.en.txt")
    assert {"the", "的"} <= {entry.split()[0] for entry in entries}


def test_ones_own_subword_models_and_dictionaries(run, corpus):
    own = [f"{side}.subword_model={lang}.codes" for side, lang in (("source", "zh"), ("target", "en"))]
    own += [
        f"{side}.dictionary={corpus}/bin/dict.{lang}.txt"
        for side, lang in (("source", "zh"), ("target", "en"))
    ]
    run(*own, "source.subword_size=1", "systems={baseline: }", "--data-only")
    for name in ("dict.en.txt", "train.zh-en.zh.bin", "train.zh-en.en.bin"):
        assert Path("out/data-bin", name).read_bytes() == (corpus / "bin" / name).read_bytes()


@pytest.fixture
def own_bin(run):
    """By stock tools: one SentencePiece model on raw text, a joined dictionary, and a second part."""
    sentencepiece.SentencePieceTrainer.train(
        input="train.raw.zh,train.raw.en", model_prefix="spm", vocab_size=500, model_type="bpe", minloglevel=2
    )
    model = sentencepiece.SentencePieceProcessor("spm.model")
    for lang in ("zh", "en"):
        # The first test sentence has leaked into the second part.
        parts = {"a": lines_of(f"train.raw.{lang}"), "b": lines_of(f"test.raw.{lang}")[:1]}
        parts["b"] += parts["a"][:9]
        for name, lines in parts.items():
            Path(f"{name}.{lang}").write_text(
                "".join(" ".join(model.encode(line, out_type=str)) + "\n" for line in lines)
            )
    preprocess = ["fairseq-preprocess", "-s", "zh", "-t", "en", "--joined-dictionary", "--destdir", "bin"]
    forked(*preprocess, "--trainpref", "a", "--validpref", "b")
    for path in Path("bin").glob("valid.*"):
        shutil.copy(path, path.with_name(path.name.replace("valid", "train1")))
    text = [f"{side}={{segmenter: none, subword_model: spm.model}}" for side in ("source", "target")]
    return [*RAW, *text, "corpus.train={data_bin: bin}", EXTERNAL, f"--parser-command={COMMAND}"]


@pytest.mark.slow
def test_from_a_data_bin_and_a_checkpoint(run, own_bin):
    assert "otherwise than the data-bin" in run(*own_bin, "source.segmenter=rjieba", code=1).err
    before = {path: path.read_bytes() for path in Path("bin").iterdir()}
    run(*own_bin, "train.share_all_embeddings=true", "systems={baseline: }")
    shutil.copy("out/systems/baseline/seed1/checkpoints/checkpoint_last.pt", "mine.pt")
    systems = """systems={baseline: , later: {arch: transformer_share_equal, start_from: baseline, lr: 0},
        tuned: {arch: transformer_stack_hidden, checkpoint: mine.pt, lr: 0, upsample_primary: 2}}"""
    run(*own_bin, "train.share_all_embeddings=true", systems)
    assert {path: path.read_bytes() for path in Path("bin").iterdir()} == before
    assert Path("out/data-bin/train.zh-en.zh.bin").read_bytes() == before[Path("bin/train.zh-en.zh.bin")]
    stores = Path("out/data-bin/trees/external")
    assert [len(np.fromfile(stores / f"auto.{part}/sizes.bin", "<i4")) for part in ("train", "train1")] == [
        400,
        9,
    ]
    results = json.loads(Path("out/results.json").read_text())
    assert [leak["removed"] for leak in results["leaks"] if leak["test_set"] == "news"] == [1]

    def embedding(path):
        return read_state(Path(path))["model"]["encoder.embed_tokens.weight"]

    assert embedding("out/systems/later/seed1/model/model.pt").equal(
        embedding("out/systems/baseline/seed1/model/model.pt")
    )
    assert embedding("out/systems/tuned/seed1/model/model.pt").equal(embedding("mine.pt"))


def test_gold_trees_over_subwords_of_raw_text(run):
    text = "source={segmenter: none, subwords: sentencepiece, subword_size: 400}"
    gold = "treebanks.mine={train: valid.conllu}", "keep_test_sentences=true"
    run(
        *RAW,
        text,
        "corpus.train.trees=train.conllu",
        *gold,
        "systems.share-equal.tree_source=both",
        "--data-only",
    )
    model = sentencepiece.SentencePieceProcessor("out/text/subwords/zh.model")
    for store, split in (("auto", "train"), ("gold", "valid")):
        sizes = np.fromfile(f"out/data-bin/trees/ud/{store}.train/sizes.bin", "<i4")
        assert sizes.tolist() == [len(model.encode(line)) + 1 for line in lines_of(f"{split}.raw.zh")]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["systems.baseline={checkpoint: r.yaml}"], "its embeddings fit only its own dictionaries"),
        (["systems.baseline={start_from: share-equal}"], "there is no other share-equal"),
        (["corpus.train={data_bin: .}"], "give the subword_model"),
        (["source.segmenter=none"], "none needs source.subwords: sentencepiece"),
        (["joined_dictionary=true"], "target.subword_size: with joined_dictionary one subword model"),
        (["parser={external: true, calibrate: true}"], "used as it is: remove calibrate"),
        (["--parser-command=true"], "is for a recipe with parser: {external: true}"),
        (["--redo=basline"], "the nearest is baseline"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_work(run, changes, cause):
    assert cause in run(*changes, code=1).err
    assert not Path("out").exists()


@pytest.mark.parametrize(("form", "words"), [("raw", ["我们", "来"]), ("segmented", ["我们来"])])
def test_parse_takes_a_command_in_place_of_a_model(run, cli, form, words):
    Path("text").write_text("\n我们来\n")
    done = cli(
        "parse", f"--parser-command={COMMAND}", "--input", "text", "--input-format", form, "--output", "trees"
    )
    assert done.code == 0, done.err
    assert [tree.words for tree in read_trees(Path("trees"))] == [words]
    assert Path("trees").read_text().startswith("# sent_id = 2\n")


@pytest.mark.slow
def test_spacy_from_raw_files_to_a_model_that_translates(run, cli, spacy_pipelines, unmended):
    swapped = [change.replace(".zh", ".x").replace(".en", ".zh").replace(".x", ".en") for change in RAW]
    sides = "source={lang: en, subword_size: 200}", "target={lang: zh, segmenter: rjieba, subword_size: 40}"
    run(*swapped, *sides, "parser={spacy: en_tiny}", "systems.baseline=null")
    assert lines_of("out/text/parsed-words/train.en") == lines_of("train.words.en")
    folder = Path("out/systems/share-equal/seed1")
    assert (
        cli("translate", folder / "model", "--input", "test.raw.en").out
        == (folder / "test/news.txt").read_text()
    )
    assert "arcs_kept" not in json.loads(Path("out/results.json").read_text())["systems"][0]


PLUGIN = """
from pathlib import Path
from fairseq_syntax.models.method import Method

Path(__file__).with_name("loaded").touch()

class Halve(Method, name="halve"):
    def embed(self, embedded, source):
        return embedded / 2
"""


@pytest.mark.slow
def test_ones_own_method_runs_only_if_supplied_and_an_edit_trains_it_again(run):
    def run_with(plugins, *options, is_new=False):
        start = partial(command, *QUICK_MAIN) if is_new else partial(forked, "fairseq-syntax")
        arguments = ["run", "r.yaml", "--out", "out", "--set", "systems.share-equal.methods=halve", *options]
        return start(*arguments, check=False, env=os.environ | {"FAIRSEQ_SYNTAX_PLUGINS": plugins})

    Path("halve.py").write_text(PLUGIN)
    assert "FAIRSEQ_SYNTAX_PLUGINS" in run_with("").stderr
    assert not Path("loaded").exists()
    done = run_with("halve.py", is_new=True)  # Its workers must be new, to see the variable.
    assert done.returncode == 0, done.stderr
    Path("halve.py").write_text(PLUGIN.replace("/ 2", "/ 3"))
    redone = re.findall(r"^(.*?) +do ", run_with("halve.py", "--dry-run").stdout, re.MULTILINE)
    assert redone == [f"{verb} share-equal, seed 1" for verb in ("train", "validate", "score")]
