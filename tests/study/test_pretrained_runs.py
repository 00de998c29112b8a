"""Runs with a pretrained encoder, with the target's syntax, and with the public Chinese trees."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import model_flags, read_state
from fairseq_syntax.data.tree_store import TreeStore
from fairseq_syntax.recipes import chinese_treebanks
from fairseq_syntax.trees.conll import read_trees
from tests.study.test_further_parts import CHINESE, ENGLISH, held_out
from tests.study.test_train_command import TINY, steps_done

QUICK = [*TINY, "train.max_update=2", "train.min_confidence=0"]


@pytest.fixture
def train(cli, corpus):
    def run(out, *options):
        files = corpus / "train.raw.zh", corpus / "train.raw.en"
        return cli("train", *files, *held_out(corpus), "--out", out, *options)

    return run


def flags_in(folder):
    return model_flags(read_state(folder / "model/model.pt"))


@pytest.mark.slow
def test_all_systems_share_the_encoder_but_a_student_and_the_reverse_model(train, cli, bert, write, tmp_path):
    encoder, out = shutil.copytree(bert, tmp_path / "bert"), tmp_path / "out"
    texts = write("text.zh", "\n".join(CHINESE[:50])), write("text.en", "\n".join(ENGLISH[50:100]))
    options = ["--encoder", encoder, "--systems", "baseline", "--monolingual", texts[0]]
    options += ["--monolingual", texts[1], "--set", *QUICK]
    done = train(out, *options)
    assert done.code == 0, done.err
    assert "its states take 0.0 GB of disk" in done.out and "frozen" in (out / "report.html").read_text()
    assert "running the encoder: 0 of" in (out / "logs/systems.baseline.seed1.train.log").read_text()
    assert len(list((out / "encoder-states").iterdir())) == 1
    baseline, student = (out / f"systems/{name}/seed1" for name in ("baseline", "student"))
    assert flags_in(baseline)["pretrained_digest"]
    assert not any("pretrained_digest" in flags_in(folder) for folder in (student, out / "reverse"))
    assert cli("export", student / "model", "--to", "ctranslate2", "--out", tmp_path / "exported").code == 0
    shutil.rmtree(out / "encoder-states")
    assert not steps_done(train(out, *options))

    shutil.rmtree(encoder)
    model = shutil.copytree(baseline / "model", tmp_path / "model")
    shutil.rmtree(out)
    options = "--from", model, "--systems", "baseline", "--set", "train.max_update=1", "decoding.beam=1"
    assert "has its own" in train(out, "--encoder", bert, *options).err
    done = train(out, *options)
    assert done.code == 0, done.err
    assert flags_in(baseline)["pretrained_digest"] == flags_in(tmp_path)["pretrained_digest"]
    assert len(fairseq_syntax.load(baseline / "model").translate(CHINESE[:2])) == 2


def test_the_plan_names_an_encoder_for_a_small_corpus_and_refuses_a_wrong_one(train, tmp_path):
    options = "--dry-run", "--systems", "baseline", "--set", *QUICK
    assert "--encoder bert-base-chinese can add" in train(tmp_path / "out", *options).out
    (tmp_path / "empty").mkdir()
    done = train(tmp_path / "out", "--encoder", tmp_path / "empty", *options)
    assert done.code == 1 and "empty cannot be loaded" in done.err
    assert "use encoder" in train(tmp_path / "out", *options, "train.pretrained_encoder=x").err


@pytest.mark.slow
def test_a_system_learns_its_targets_trees_and_its_twin_does_not(train, spacy_pipelines, tmp_path):
    out = tmp_path / "out"
    settings = [*QUICK, "parsers.english={spacy: en_tiny, side: target}"]
    systems = "systems={baseline: , syntax: {target_syntax: %s}, twin: {twin_of: syntax}}"
    assert "side: target" in train(out, "--set", *settings, systems % "french").err
    done = train(out, "--set", *settings, systems % "english")
    assert done.code == 0, done.err
    store = TreeStore(out / "data-bin/trees/english/auto.train")
    assert (store.layers["heads"][store.layers["word_ends"]] >= 0).all() and "nsubj" in store.labels
    schemes = [
        flags_in(out / f"systems/{name}/seed1")["target_syntax"] for name in ("baseline", "syntax", "twin")
    ]
    assert schemes == ["", "english", "control"]
    roles = [system["role"] for system in json.loads((out / "results.json").read_text())["systems"]]
    assert roles == ["baseline", "syntax", "control"]


@pytest.mark.slow
def test_one_option_trains_a_parser_with_bert_on_the_public_trees(train, stand_ins, monkeypatch, tmp_path):
    monkeypatch.chdir(stand_ins)
    options = (
        "--treebank",
        "ud-chinese",
        "--systems",
        "share-equal",
        "--set",
        *QUICK,
        "parser.train.max_update=2",
    )
    assert "is for a Chinese source" in train(tmp_path, "-s", "de", *options).err
    done = train(tmp_path, *options)
    assert done.code == 0, done.err
    assert "Two of them forbid commercial use" in done.out
    assert flags_in(tmp_path / "systems/share-equal/seed1")["parser_labels"].keys() == {"ud"}
    assert json.loads((tmp_path / "plan.json").read_text())["pace"]["bert_seconds"] > 0
    assert list(tmp_path.glob("parser*/model/bert")) and not steps_done(train(tmp_path, *options))


def test_the_joined_treebank_has_one_scheme_and_no_test_sentence_in_training(shared, tmp_path):
    splits = {}
    for split, name in chinese_treebanks.FILES.items():
        chinese_treebanks.write_file(name, tmp_path, lambda file: shared / "data" / f"{file}.gz")
        splits[split] = list(read_trees(tmp_path / name))
    assert len(splits["train"]) == 6805 and sum(map(len, splits["test"])) == 20_454
    labels = {label for tree in splits["train"] for label in tree.labels}
    assert not labels & {"dobj", "nsubjpass", "neg"} and not any(":" in label for label in labels)
    train, test = ({"".join(tree.words) for tree in splits[split]} for split in ("train", "test"))
    assert len(train & test) < 0.01 * len(test)


def test_the_study_of_both_languages_has_the_parser_that_the_option_sets():
    recipe = yaml.safe_load((Path(__file__).parents[2] / "configs/coursera-best.yaml").read_text())
    assert recipe["parser"] == {"spacy": None, **chinese_treebanks.PARSER}
