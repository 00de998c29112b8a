"""`train --from`: every system starts as the model, on text in the model's form."""

import json
import shutil

import pytest
import torch

import fairseq_syntax
from benchmarks import translators
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.tokenization import detokenize, form_of
from tests.stored.test_stored import unpacked
from tests.study.test_train_command import steps_done

QUICK = ["decoding={beam: 1, lenpen: 1}", "train.min_confidence=0", "parser.train.max_update=2"]
SYSTEMS = ["baseline", "share-equal", "stack-hidden"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A run of `train` on raw text, so its models write joiners."""
    return unpacked(3, tmp_path_factory.mktemp("stored")) / "run/systems"


@pytest.fixture
def train(cli, corpus, tmp_path):
    def run(model, *options, form="raw", source_form=None):
        def files(split):
            return corpus / f"{split}.{source_form or form}.zh", corpus / f"{split}.{form}.en"

        sets = "--valid", *files("valid"), "--test", *files("test")
        return cli("train", *files("train"), *sets, "--from", model, "--out", tmp_path / "out", *options)

    return run


def results_in(tmp_path):
    return json.loads((tmp_path / "out/results.json").read_text())


def lines_of(path):
    return list(read_lines(path))


@pytest.mark.slow
def test_every_system_starts_as_the_model_though_the_corpus_is_tokenised(train, stored, corpus, tmp_path):
    model, out = stored / "share-equal/seed1/model", tmp_path / "out"
    options = "--treebank", corpus / "train.conllu", "--set", *QUICK, "train.max_update=1", "train.lr=1e-9"
    done = train(model, *options, form="words")
    assert done.code == 0, done.err
    assert "will be read as raw text: the corpus (source and target), valid" in done.out
    assert lines_of(out / "text/test-sets/test/ref0") == lines_of(corpus / "test.raw.en")
    assert "￭." in (out / "text/words/train.en").read_text()

    expected = lines_of(out / "untouched/test/test.txt")
    assert "￭" not in "".join(expected) and len(set(expected)) > 10
    sources = lines_of(corpus / "test.raw.zh")
    scores = fairseq_syntax.load(model).score(sources, expected)
    results = results_in(tmp_path)
    assert not any("is_untouched" in one for one in results["models"])
    for system in SYSTEMS:
        started = fairseq_syntax.load(out / f"systems/{system}/seed1/model")
        assert started.score(sources, expected) == pytest.approx(scores, abs=1e-4)
    assert results["untouched"]["bleu"] == pytest.approx(results["systems"][0]["bleu"])
    assert ["untouched", f"{results['untouched']['bleu']:.2f}"] in map(str.split, done.out.splitlines())
    assert "Every system fine-tunes this model" in (out / "report.html").read_text()
    assert steps_done(train(model, *options, form="words")) == []


@pytest.mark.slow
def test_a_model_that_fine_tuning_harms_is_not_shipped(train, stored, corpus, tmp_path):
    model = stored / "stack-hidden/seed1/model"
    options = "--treebank", corpus / "train.conllu", "--set", *QUICK, "train.max_update=3", "train.lr=1"
    assert "parts that only a transformer_stack_hidden has" in train(model, *options).err
    done = train(model, *options, "--systems", "stack-hidden")
    assert done.code == 0, done.err
    assert "Fine-tuning made stack-hidden, seed 1, worse on validation data" in done.out
    (found,) = results_in(tmp_path)["models"]
    assert (
        found["tried"][0]["valid_bleu"]
        < found["valid_bleu"]
        == results_in(tmp_path)["untouched"]["valid_bleu"]
    )
    shipped = read_state(tmp_path / "out" / found["model"] / "model.pt")["model"]
    torch.testing.assert_close(dict(shipped), dict(read_state(model / "model.pt")["model"]), rtol=0, atol=0)


@pytest.mark.slow
def test_a_hugging_face_translator_is_fine_tuned_and_goes_back(train, cli, corpus, tmp_path):
    from transformers import AutoModelForSeq2SeqLM

    pairs = list(zip(*(read_lines(corpus / f"train.raw.{lang}") for lang in ("zh", "en")), strict=True))
    (theirs := tmp_path / "nllb").mkdir()
    subwords = translators.learn_model([line for pair in pairs for line in pair], "bpe")
    tokenizer = translators.multilingual_tokenizer(theirs, "nllb", subwords)
    tokenizer.src_lang, tokenizer.tgt_lang = "zho_Hans", "eng_Latn"
    tokenizer.save_pretrained(theirs)
    before = translators.random_model("nllb", tokenizer, **translators.shape(16, 2, 2, 64))
    before.save_pretrained(theirs)
    options = "--treebank", corpus / "train.conllu", "--systems", "share-equal", "--set", *QUICK
    options += "train.max_update=30", "train.lr=0.02"
    assert train(theirs, *options, "--dry-run").code == 0 and not (tmp_path / "out").exists()
    done = train(theirs, *options)
    assert done.code == 0, done.err
    assert steps_done(cli("run", tmp_path / "out/recipe.yaml", "--out", tmp_path / "out")) == []
    model = tmp_path / "out/systems/share-equal/seed1/model"
    assert cli("export", model, "--to", "transformers", "--out", tmp_path / "back").code == 0
    after = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "back")
    batch = tokenizer(
        [zh for zh, _ in pairs[:20]],
        text_target=[en for _, en in pairs[:20]],
        padding=True,
        return_tensors="pt",
    )
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    assert type(after) is type(before) and after(**batch).loss < before.eval()(**batch).loss - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "target.segmenter=spaces"], "target.segmenter: the model to start from has reversible"),
        (["--set", "source.subword_size=50"], "source.subword_size: the model to start from decides this"),
        (["--set", "train.encoder_layers=5"], "train.encoder_layers: the model to start from has 2"),
        (["--set", "train.rotary_positions=false"], "the model to start from has True"),
        (["--set", "systems.baseline.arch=lstm"], "would not have the shape of the model"),
        (["-s", "de"], "source.lang: the model to start from has zh"),
    ],
)
def test_what_would_not_fit_the_model_is_refused(train, stored, tmp_path, options, message):
    done = train(stored / "share-equal/seed1/model", "--systems", "baseline", *options)
    assert (done.code, message in done.err) == (1, True), done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("run/parser/model", "holds a parser"),
        ("ctranslate2-model", "start from the folder that it was made from"),
        ("run/systems/share-equal/seed1", "did you mean"),
        ("run", "run/systems/baseline/seed1/model?"),
        ("no/such/folder", "there is no folder"),
    ],
)
def test_what_is_no_translators_folder_is_refused(train, stored, folder, message):
    assert message in train(stored.parents[1] / folder).err


@pytest.fixture
def model_of_segmented_text(stored, tmp_path):
    folder = shutil.copytree(stored / "share-equal/seed1/model", tmp_path / "segmented")
    settings = json.loads((folder / "model.json").read_text())
    settings["source"]["tool"] = settings["translation"]["target"]["tool"] = "spaces"
    (folder / "model.json").write_text(json.dumps(settings))
    return folder


def test_raw_text_is_split_for_a_model_of_tokenised_text_or_refused(
    train, model_of_segmented_text, corpus, tmp_path
):
    options = "--systems", "baseline", "--data-only"
    assert "--set source.segmenter=jieba" in train(model_of_segmented_text, *options).err
    done = train(model_of_segmented_text, *options, source_form="words")
    assert done.code == 0, done.err
    assert lines_of(tmp_path / "out/text/words/valid.en") == lines_of(corpus / "valid.words.en")


@pytest.mark.parametrize(
    ("lang", "tokenized", "raw"),
    [
        ("en", "We do n't know , and he ca n't -LRB- yet -RRB- .", "We don't know, and he can't (yet)."),
        ("en", "Yes , she said `` it 's fine '' .", 'Yes, she said "it\'s fine".'),
        ("en", "I don &apos;t mind .", "I don't mind."),
        ("zh", "我 用 New York 的 地图 。", "我用New York的地图。"),
    ],
)
def test_detokenising(lang, tokenized, raw):
    assert detokenize(tokenized, lang) == raw
    assert (form_of([tokenized], lang), form_of([raw], lang)) == ("tokenized", "raw")


def test_subtitles_with_spaces_between_clauses_are_raw_and_bare_words_show_no_form():
    assert form_of(["你们都准备好了吧 因为他随时会到"], "zh") == "raw"
    assert form_of(["no stops here"], "en") is form_of(["2027"], "zh") is None
