"""`train`, and a recipe that has only a corpus."""

import json
import re
import shlex
import shutil

import pytest
import torch

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.parsers.outside import spacy_pipeline
from fairseq_syntax.study.stages.given_bin import subword_rows
from tests.support import make_trainer

TINY = ["train.encoder_embed_dim=32", "decoding={beam: 1, lenpen: 1}", "train.max_target_positions=40"]
WITHOUT_SYNTAX = "systems={baseline: }"


def weights(out, system="baseline"):
    return dict(read_state(out / f"systems/{system}/seed1/model/model.pt")["model"])


def steps_done(done):
    return re.findall(r"^ *\d+:\d\d:\d\d  (.*)  \[\d+/\d+\]", done.err, re.MULTILINE)


@pytest.mark.slow
def test_an_lstm_trains_with_the_rules_settings(cli, corpus, tmp_path):
    settings = [
        *TINY,
        "train.max_update=12",
        "train.decoder_embed_dim=32",
        "systems={baseline: {arch: lstm}}",
    ]
    files = corpus / "train.raw.zh", corpus / "train.raw.en"
    done = cli("train", *files, "--out", tmp_path / "out", "--set", *settings)
    assert done.code == 0, done.err
    assert "encoder.lstm.weight_ih_l0" in weights(tmp_path / "out")


@pytest.mark.slow
def test_two_files_and_a_treebank_give_three_models_that_are_called_undertrained(cli, corpus, tmp_path):
    out = tmp_path / "my run"
    arguments = ["train", corpus / "train.raw.zh", corpus / "train.raw.en", "--out", out]
    arguments += ["--treebank", corpus / "train.conllu", "--set", *TINY, "source.segmenter=rjieba"]
    arguments += [
        "train.max_update=2",
        "train.lr=1e-6",
        "train.min_confidence=0",
        "parser.train.max_update=2",
    ]
    done = cli(*arguments)
    assert done.code == 0, done.err
    assert "400 pairs, 16 pairs held out as valid, 20 pairs held out as test" in done.out
    results = json.loads((out / "results.json").read_text())
    assert [run["system"] for run in results["runs"]] == ["baseline", "share-equal", "stack-hidden"]
    assert {found["verdict"] for found in results["comparisons"]} == {"undertrained"}
    assert "baseline is undertrained: its validation BLEU is 0." in done.out
    assert shlex.split(results["train_further"])[2:] == [
        f"{out}/recipe.yaml",
        "--out",
        str(out),
        "--set",
        "train.max_update=4",
    ]
    page = (out / "report.html").read_text()
    assert "an undertrained model says nothing about syntax" in page and "train.max_update=4" in page
    translate = shlex.split(done.out.rpartition("validation data: ")[2])
    assert cli(*translate[1:-1], corpus / "test.raw.zh").out.count("\n") == 20
    assert steps_done(cli(*arguments)) == steps_done(cli("run", out / "recipe.yaml", "--out", out)) == []


@pytest.mark.slow
def test_a_training_made_longer_or_shorter_ends_as_one_of_that_length(cli, corpus, write, tmp_path):
    pairs = zip(
        *((corpus / f"train.words.{lang}").read_text().splitlines() for lang in ("zh", "en")), strict=True
    )
    write("pairs.tsv", "".join(f"{zh}\t{en}\n" for zh, en in pairs))
    recipe = write("r.yaml", "corpus: {train: {file: pairs.tsv}}")

    def run(out, *changes):
        done = cli(
            "run",
            recipe,
            "--out",
            tmp_path / out,
            "--set",
            *TINY,
            WITHOUT_SYNTAX,
            "source.segmenter=spaces",
            "train.max_tokens=800",
            *changes,
        )
        assert done.code == 0, done.err
        return done

    assert "the target is tokenised" in run("a", "train.max_update=20").out
    short = weights(tmp_path / "a")
    (tmp_path / "b").mkdir()
    shutil.copy(tmp_path / "a/plan.json", tmp_path / "b")
    assert "resuming after 10 updates" in run("a", "train.max_update=40").err
    assert "planning" not in run("b", "train.max_update=40").err
    torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), rtol=0, atol=0)
    assert steps_done(run("a")) == []
    run("b", "train.max_update=20")
    torch.testing.assert_close(weights(tmp_path / "b"), short, rtol=0, atol=0)


@pytest.mark.slow
def test_the_plans_epochs_are_those_of_the_data_bin(cli, corpus, tmp_path):
    """So few merges leave a word far more subwords than a first estimate gives it."""
    arguments = ["train", corpus / "train.raw.zh", corpus / "train.raw.en", "--out", tmp_path, "--set", *TINY]
    arguments += [WITHOUT_SYNTAX, "source.subword_size=10", "target.subword_size=30"]
    arguments += ["train.max_target_positions=200"]
    assert cli(*arguments, "--data-only").code == 0
    (updates,) = re.findall(r"(\d+) updates, about 10.0 epochs", cli(*arguments, "--dry-run").out)
    batches = make_trainer(tmp_path / "data-bin", "transformer").get_train_iterator(1).frozen_batches
    assert int(updates) / len(batches) == pytest.approx(10, rel=0.06)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train.raw.zh", "train.raw.en"], "python -m spacy download zh_core_web_sm"),
        (["train.raw.zh", "valid.raw.en", "--set", WITHOUT_SYNTAX], "400 lines in"),
        (["train.raw.en", "train.raw.zh", "--set", WITHOUT_SYNTAX], "swapped"),
        (["train.raw.zh", "missing", "--set", WITHOUT_SYNTAX], "there is no file"),
        (["train.raw.zh", "train.raw.en", "--test", "test.raw.zh"], "--test takes the source and then each"),
        (["train.raw.zh", "train.raw.en", "--spacy", "a", "--treebank", "b"], "give one of"),
        (["train.raw.zh", "train.raw.en", "--hours", "0"], "greater than 0"),
        (["train.raw.zh", "train.raw.en", "--set", WITHOUT_SYNTAX, "train.dropuot=0"], "nearest is dropout"),
        (["train.raw.zh", "train.raw.en", "--set", WITHOUT_SYNTAX, "train.arch=transfomer"], "no transfomer"),
    ],
)
def test_bad_input_gets_its_message_before_anything_is_written(
    cli, corpus, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(corpus)
    monkeypatch.setattr(spacy_pipeline, "entry_points", lambda group: [])
    done = cli("train", "--out", tmp_path / "out", *arguments)
    assert (done.code, message in done.err) == (1, True), done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_dry_run_plans_for_a_data_bin_and_writes_nothing(cli, corpus, write, tmp_path):
    sides = {"source": "zh", "target": "en"}
    recipe = {side: {"segmenter": "spaces", "subword_model": f"{lang}.codes"} for side, lang in sides.items()}
    valid, test = (
        {"source": f"{split}.words.zh", "references": f"{split}.words.en"} for split in ("valid", "test")
    )
    recipe |= {"corpus": {"train": {"data_bin": "bin"}, "valid": valid, "tests": {"test": test}}, "hours": 1}
    options = ["--data-dir", corpus, "--out", tmp_path / "out", "--dry-run", "--set", *TINY, WITHOUT_SYNTAX]
    done = cli("run", write("r.yaml", json.dumps(recipe)), *options)
    assert "400 pairs" in done.out and re.search(r"about 0:0\d:\d\d in all", done.out), done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("subwords", ["bpe", "sentencepiece"])
def test_a_model_writes_back_the_text_that_it_has_learnt(cli, write, tmp_path, subwords):
    pairs = {
        "关门。": "“Shut it!” she said. “It’s cold.”",
        "研发部门。": "R&D: I/O at 10:30 ( https://example.org/a )",
    }
    write("zh", "\n".join([*pairs] * 20 + ["猫"]))
    write("en", "\n".join([*pairs.values()] * 20 + ["Zoë"]))
    write("valid.zh", "\n".join([*pairs, "犬𠮷"]))
    write("valid.en", "\n".join([*pairs.values(), "Łódź"]))
    files = tmp_path / "valid.zh", tmp_path / "valid.en"
    changes = "source.segmenter=rjieba", f"target.subwords={subwords}", "keep_test_sentences=true"
    changes += "train.max_update=40", "train.dropout=0", "train.encoder_embed_dim=32", TINY[1]
    options = (
        "--valid",
        *files,
        "--test",
        *files,
        "--out",
        tmp_path / "run",
        "--set",
        WITHOUT_SYNTAX,
        *changes,
    )
    done = cli("train", tmp_path / "zh", tmp_path / "en", *options)
    assert done.code == 0, done.err
    model = fairseq_syntax.load(tmp_path / "run/systems/baseline/seed1/model")
    for one in (model, model.export("ctranslate2", tmp_path / "fast")):
        assert one.translate(pairs) == list(pairs.values())
    for lang in ("zh", "en"):
        rows = subword_rows(tmp_path / "run/data-bin", ["train", "valid", "test"], ("zh", "en"), lang)
        assert not any("<unk>" in row for row in rows)


def test_a_very_long_line_of_a_test_set_reaches_the_data_bin(cli, corpus, write, tmp_path):
    files = write("test.zh", "猫。\n" + "龘，" * 37_500 + "\n"), write("test.en", "A cat.\nLong.\n")
    arguments = ["train", corpus / "train.raw.zh", corpus / "train.raw.en", "--test", *files, "--data-only"]
    done = cli(*arguments, "--out", tmp_path / "run", "--set", WITHOUT_SYNTAX)
    assert done.code == 0, done.err
    assert len(list(subword_rows(tmp_path / "run/data-bin", ["test"], ("zh", "en"), "zh"))[1]) >= 75_000


@pytest.mark.slow
def test_data_only_leaves_the_plan_to_the_run_that_trains_on_its_data(cli, corpus, tmp_path):
    arguments = ["train", corpus / "train.raw.zh", corpus / "train.raw.en", "--out", tmp_path]
    settings = "--systems", "baseline", "--set", *TINY
    done = cli(*arguments, "--data-only", *settings)
    assert "make data-bin" in steps_done(done) and "timing" not in done.err
    assert not (tmp_path / "plan.json").exists()
    later = cli(*arguments, "--dry-run", *settings)
    assert "timing this machine" in later.err and "3 of 9 steps to do" in later.out
