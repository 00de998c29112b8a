"""The stand-alone parsers, trained in this process by fairseq's own command."""

import json
import random
import shutil
import sys
from dataclasses import replace

import pytest
import torch

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.pack import pack_parser
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.parsers.bert.pretrained import FrozenBert, load_pretrained, windows
from fairseq_syntax.recipes.flags import PARSING, TUNING
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.attachment_scores import attachment_scores
from fairseq_syntax.trees.conll import read_trees, write_trees
from fairseq_syntax.trees.tree import find_cycle
from tests.support import AWKWARD_WORDS

pytestmark = pytest.mark.slow

SMALL = {"word_embed_dim": 16, "char_embed_dim": 8, "parser_dropout": 0, "lr": 0.01, "max_tokens": 300}
SMALL |= {"max_epoch": 6, "save_interval": 6, "validate_interval": 3, "precision": "fp32", "clip_norm": 5}
BIAFFINE = SMALL | {"char_lstm_dim": 8, "parser_lstm_dim": 32, "parser_lstm_layers": 1, "parser_arc_dim": 32}
BIAFFINE |= {"parser_label_dim": 16}
TRANSITION = SMALL | {"arch": "transition_parser", "parser_hidden_dim": 32, "tagger_dim": 24, "lr": 0.005}


def trained_parser(corpus, folder, flags, change=lambda index, tree: tree):
    write_trees(
        folder / "train.conllu", (change(*pair) for pair in enumerate(read_trees(corpus / "train.conllu")))
    )
    shutil.copy(corpus / "valid.conllu", folder)
    train(folder, PARSING | flags, folder / "checkpoints")
    pack_parser([folder / "checkpoints/checkpoint_best.pt"], Segmenter("zh", "rjieba"), folder / "model")
    return fairseq_syntax.load(folder / "model")


def scores_of(model, corpus, split="test"):
    gold = list(read_trees(corpus / f"{split}.conllu"))
    return attachment_scores(zip(model.parse(tree.words for tree in gold), gold, strict=True))


def half_annotated(index, tree):
    def thin(values):
        return [value if (index + place) % 2 else None for place, value in enumerate(values)]

    return replace(tree, heads=thin(tree.heads), labels=thin(tree.labels))


@pytest.fixture(scope="module")
def transition(corpus, tmp_path_factory):
    def some_partial(index, tree):
        return half_annotated(index, tree) if len(tree) < 5 and index % 2 or index % 10 == 0 else tree

    return trained_parser(corpus, tmp_path_factory.mktemp("transition"), TRANSITION, some_partial)


@pytest.fixture(scope="module")
def pretrained(corpus, bert, tmp_path_factory):
    """A biaffine parser that saw half of each tree, and whose BERT and word vectors are gone."""
    folder, calls = tmp_path_factory.mktemp("pretrained"), []
    (folder / "vectors").write_text("喜欢 1 -1 1 -1 1 -1 1 -1\n未见 -1 1 1 1 -1 -1 1 -1\n")
    flags = BIAFFINE | {
        "bert": shutil.copytree(bert, folder / "bert"),
        "word_vectors": folder / "vectors",
        "bert_dim": 8,
    }
    with pytest.MonkeyPatch.context() as patch:
        compute = FrozenBert.word_states
        patch.setattr(
            FrozenBert,
            "word_states",
            lambda self, rows: calls.extend(map(tuple, rows)) or compute(self, rows),
        )
        model = trained_parser(corpus, folder, flags, half_annotated)
    model.computed = calls
    shutil.move(folder / "bert", folder / "moved")
    (folder / "vectors").unlink()
    return model


@pytest.fixture(params=["transition", "pretrained"])
def parser(request):
    return request.getfixturevalue(request.param)


def test_it_learns_arcs_and_tags_and_reads_raw_text(parser, corpus):
    assert scores_of(parser, corpus).las > 90
    gold = list(read_trees(corpus / "test.conllu"))
    parsed = parser.parse("".join(tree.words) for tree in gold)
    alike = [(ours, tree) for ours, tree in zip(parsed, gold, strict=True) if ours.words == tree.words]
    assert attachment_scores(alike).las > 90
    assert sum(ours.tags == tree.tags for ours, tree in alike) > 0.8 * len(alike)


def test_any_words_get_a_tree_that_does_not_depend_on_the_batch(parser, corpus):
    sentences = [tree.words for tree in read_trees(corpus / "test.conllu")][:5]
    # Not one sentence over and over: its copies get the same scores, and rounding picks among tied trees.
    long = random.Random(1).choices([word for words in sentences for word in words], k=260)
    sentences += [["我"], [*AWKWARD_WORDS, "[SEP]", "长" * 900], long]
    for words, together in zip(sentences, parser.parse(sentences), strict=True):
        (alone,) = parser.parse([words])
        assert together.heads.count(0) == 1 and None not in together.heads and not find_cycle(together.heads)
        assert [label == "root" for label in together.labels] == [head == 0 for head in together.heads]
        assert alone.confidences == pytest.approx(together.confidences, abs=0.01)
        assert all(0 <= value <= 1 for value in alone.confidences)


def test_calibrating_on_trees_that_it_gets_wrong_lowers_its_confidence(cli, parser, corpus, tmp_path):
    model, gold = shutil.copytree(parser.folder, tmp_path / "model"), tmp_path / "chains.conllu"
    write_trees(
        gold, (replace(t, heads=[*range(2, len(t) + 1), 0]) for t in read_trees(corpus / "train.conllu"))
    )

    def scores():
        assert cli("parse", model, "--input", gold, "--output", tmp_path / "parsed").code == 0
        return json.loads(
            cli("score-trees", tmp_path / "parsed", "--gold", gold, "--calibration", "--json").out
        )

    before = scores()
    assert cli("calibrate", model, "--gold", gold).code == 0
    after = scores()
    assert after["las"] == before["las"]
    assert after["calibration"]["error"] < 0.1 < 0.3 < before["calibration"]["error"]


def test_marginals_change_only_the_confidences(pretrained, transition):
    words = [["书", "书", "喜欢", "喜欢", "的"]]
    (local,), (marginal,) = (pretrained.parse(words, confidence=kind) for kind in ("local", "marginal"))
    assert local.heads == marginal.heads and local.confidences != marginal.confidences
    with pytest.raises(InputError, match="has no marginal confidence"):
        transition.parse(words, confidence="marginal")


def test_the_transition_parser_is_validated_on_its_own_moves(transition, corpus):
    best = read_state(transition.folder.parent / "checkpoints/checkpoint_best.pt")["extra_state"]["best"]
    assert best == pytest.approx(scores_of(transition, corpus, "valid").las, abs=0.01)


def test_the_transition_parser_refuses_a_treebank_with_no_whole_tree(corpus, tmp_path):
    with pytest.raises(InputError, match="only biaffine_parser learns from partial trees"):
        trained_parser(corpus, tmp_path, TRANSITION, half_annotated)


def test_the_transition_parser_learns_in_bf16_too(corpus, tmp_path):
    model = trained_parser(
        corpus, tmp_path, TRANSITION | {"precision": "bf16", "max_epoch": 3, "save_interval": 3}
    )
    assert scores_of(model, corpus).uas > 70


def test_vectors_stay_frozen_and_reach_words_that_training_never_saw(pretrained):
    vectors = read_state(pretrained.folder / "model.pt")["model"]["vectors"]
    assert vectors[:, :3].tolist() == [[0, 0, 0], [1, -1, 1], [-1, 1, 1]]
    # The other word is as unknown to the embeddings, the characters and BERT.
    known, unknown = pretrained.parse([["书", word, "的", "我"] for word in ("未见", "鑫淼")])
    assert known.confidences != unknown.confidences


def test_bert_reads_each_sentence_once_in_all_epochs_and_reaches_the_parser(pretrained, corpus, monkeypatch):
    sentences = {
        tuple(tree.words) for split in ("train", "valid") for tree in read_trees(corpus / f"{split}.conllu")
    }
    assert sorted(pretrained.computed) == sorted(sentences)
    words = [["书", "书", "喜欢", "喜欢", "的"]]
    before, states = pretrained.parse(words), FrozenBert.word_states
    monkeypatch.setattr(FrozenBert, "word_states", lambda *given: [-part for part in states(*given)])
    assert pretrained.parse(words) != before


def test_a_folder_with_another_bert_is_refused(pretrained, tmp_path):
    other = shutil.copytree(pretrained.folder, tmp_path / "model")
    changed = load_pretrained("AutoModel", other / "bert")
    changed.get_input_embeddings().weight.data.neg_()
    changed.save_pretrained(other / "bert")
    with pytest.raises(InputError, match="damaged: bert is not the BERT that this parser was trained with"):
        fairseq_syntax.load(other).parse([["书"]])


def test_bert_fetches_no_kernel_from_the_hub(bert, monkeypatch):
    from transformers import AutoModel, AutoModelForMaskedLM

    for loader in (AutoModel, AutoModelForMaskedLM):
        monkeypatch.setattr(loader, "from_pretrained", lambda name, **options: options)
        assert load_pretrained(loader.__name__, bert) == {"trust_remote_code": False, "use_kernels": False}


def test_packing_needs_the_same_bert(cli, pretrained, tmp_path):
    folder = pretrained.folder.parent
    command = ["pack", folder / "checkpoints/checkpoint_best.pt", "--out", tmp_path / "model"]
    assert "bert is no folder" in cli(*command).err
    other = shutil.copytree(folder / "moved", tmp_path / "other")
    (other / "vocab.txt").write_text("[UNK]\n")
    assert "is not the BERT that this parser was trained with" in cli(*command, "--bert", other).err
    assert cli(*command, "--bert", folder / "moved").code == 0


def test_windows_cover_each_subword_once_with_context_on_both_sides():
    for size in (4, 7, 14):
        for length in range(1, 60):
            plan = windows(length, size)
            assert [start + at for start, part in plan for at in range(size)[part]] == list(range(length))
            assert all(part.start >= size // 4 for _, part in plan[1:])


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 0.01), (True, 0.05)])
def test_a_words_states_are_the_mean_of_its_subwords_in_the_last_four_layers(
    bert, tmp_path, monkeypatch, bf16, tolerance
):
    monkeypatch.setattr("fairseq_syntax.parsers.bert.pretrained.has_native_bf16", lambda device: bf16)
    tokenizer, model = (load_pretrained(kind, bert) for kind in ("AutoTokenizer", "AutoModel"))
    layers = torch.stack(
        model(**tokenizer("我喜欢", return_tensors="pt"), output_hidden_states=True).hidden_states[1:], 2
    )[0]
    expected = torch.stack([layers[1], layers[2:4].mean(dim=0), 0 * layers[0]]).detach()
    features = BertFeatures(bert, "digest", tmp_path, "cpu")
    fresh = features([["我", "喜欢"]])
    features.store([["我"] * 40, ["我", "喜欢"], ["书"]])
    stored = BertFeatures(tmp_path / "absent", "digest", tmp_path, "cpu")([["我", "喜欢"], ["书"]])
    for found in (fresh[0], stored[0]):
        torch.testing.assert_close(found.float(), expected, atol=tolerance, rtol=0)
    assert tokenizer.sep_token_id not in FrozenBert(bert, "cpu").subwords.of_word("[SEP]")


def test_tuning_teaches_bert_the_text(cli, corpus, bert, tmp_path):
    for split in ("train", "valid"):
        shutil.copy(corpus / f"{split}.raw.zh", tmp_path / f"{split}.txt")
    flags = TUNING | {"bert": bert, "lr": 0.01, "max_epoch": 3, "max_tokens": 500, "save_interval": 3}
    train(tmp_path, flags, tmp_path / "checkpoints")
    assert cli("pack", tmp_path / "checkpoints/checkpoint_last.pt", "--out", tmp_path / "tuned").code == 0

    def surprise(folder):
        tokenizer = load_pretrained("AutoTokenizer", folder)
        logits = load_pretrained("AutoModelForMaskedLM", folder)(
            **tokenizer("我喜欢书[MASK]", return_tensors="pt")
        ).logits
        return -logits[0, -2].log_softmax(dim=0)[tokenizer.convert_tokens_to_ids("。")].item()

    assert surprise(tmp_path / "tuned") < surprise(bert) - 1


def test_without_the_extra_only_bert_is_refused(cli, transition, pretrained, write, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "transformers", None)
    text, message = write("text", "我喜欢书。\n"), "the transformers extra: `uv pip install transformers"
    assert "\troot\t" in cli("parse", transition.folder, "--input", text).out
    assert message in cli("parse", pretrained.folder, "--input", text).err
    assert message in cli("run", "tatoeba-bert", "--out", tmp_path / "out").err
