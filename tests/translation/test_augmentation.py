"""Training pairs that differ in each epoch, and R-Drop."""

import shutil
from collections import Counter

import pytest
import torch

from fairseq_syntax.cli.main import main
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.flags import TRANSLATION, check_flags
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.translation.criterion import twin_divergence
from tests.support import make_batch, make_trainer, tiny_flags

SHARE_EQUAL = "transformer_share_equal"
EVERYTHING = {"recombine": "deep", "subword_dropout": 0.2, "concatenate": 0.3}


def index(corpus, folder, *options, text="train"):
    arguments = [
        corpus / f"{text}.words.zh",
        corpus / f"{text}.words.en",
        "--trees",
        corpus / f"{text}.conllu",
    ]
    assert main(["align", *map(str, arguments[:2]), "--out", str(folder / text)]) == 0
    arguments += ["--links", folder / f"{text}.fwd", folder / f"{text}.rev"]
    arguments += ["--subwords", corpus / "zh.codes", corpus / "en.codes", *options]
    assert main(["index-spans", str(folder), *map(str, arguments)]) == 0


@pytest.fixture(scope="module")
def indexed(corpus, tmp_path_factory):
    folder = shutil.copytree(corpus / "bin", tmp_path_factory.mktemp("indexed") / "bin")
    index(corpus, folder)
    index(corpus, folder, "--kind", "deep-control")
    return folder


def epoch(trainer, number, split="train"):
    task = trainer.task
    task.load_dataset(split, number, combine=True)
    items = [task.dataset(split)[row] for row in range(len(task.dataset(split)))]
    return [(task.src_dict.string(item["source"]), task.tgt_dict.string(item["target"])) for item in items]


def words(pairs):
    return [tuple(side.replace("@@ ", "") for side in pair) for pair in pairs]


@pytest.fixture(scope="module")
def real(data_bin):
    return epoch(make_trainer(data_bin, "transformer"), 1)


def test_each_epoch_has_new_synthetic_pairs_and_all_real_ones_take_turns(indexed, real):
    trainer = make_trainer(indexed, "transformer", recombine="deep", recombine_share=0.75)
    epochs = [epoch(trainer, number) for number in (1, 2, 3, 4)]
    assert [len(pairs) for pairs in epochs] == [400] * 4
    new = [set(pairs) - set(real) for pairs in epochs]
    assert all(250 < len(pairs) <= 300 for pairs in new)
    assert len(new[0] & new[1]) < 10
    assert set(real) <= {pair for pairs in epochs for pair in pairs}
    assert epoch(make_trainer(indexed, SHARE_EQUAL, recombine="deep", recombine_share=0.75), 3) == epochs[2]
    assert (
        epoch(make_trainer(indexed, "transformer", recombine="deep", recombine_share=0.75, seed=2), 1)
        != epochs[0]
    )


def test_the_share_falls(indexed, real):
    trainer = make_trainer(
        indexed, "transformer", recombine="deep", recombine_share=0.8, recombine_decay="2-4"
    )
    known = set(real)
    shares = [sum(pair not in known for pair in epoch(trainer, number)) / 400 for number in range(1, 6)]
    assert shares == pytest.approx([0.8, 0.8, 0.4, 0, 0], abs=0.08)


def test_dropout_keeps_the_words_and_concatenation_the_pairs(data_bin, real):
    split = epoch(make_trainer(data_bin, "transformer", subword_dropout=0.3), 1)
    assert Counter(words(split)) == Counter(words(real)) and set(split) != set(real)
    targets = dict(real)
    doubled = 0
    for source, target in epoch(make_trainer(data_bin, "transformer", concatenate=0.5), 1):
        if source not in targets:
            doubled += 1
            cuts = [(source[:at], source[at + 1 :]) for at in range(len(source))]
            assert any(f"{targets.get(first)} {targets.get(second)}" == target for first, second in cuts)
    assert 160 < doubled < 240


def test_no_pair_grows_past_the_limit_and_validation_stays(indexed, real):
    limit = max(len(side.split()) for pair in real for side in pair) + 1
    limits = {"max_source_positions": limit, "max_target_positions": limit}
    trainer = make_trainer(indexed, "transformer", **limits, **EVERYTHING | {"subword_dropout": 0.9})
    assert max(len(side.split()) for pair in epoch(trainer, 1) for side in pair) < limit
    assert epoch(trainer, 1, "valid") == epoch(make_trainer(indexed, "transformer"), 1, "valid")


def test_every_token_has_its_arc(indexed):
    trainer = make_trainer(indexed, SHARE_EQUAL, **EVERYTHING)
    batch = make_batch(trainer, range(400))
    tokens, arcs = batch["net_input"]["src_tokens"], batch["trees"][0]["arcs"]
    symbols, labels = trainer.task.src_dict.symbols, trainer.task.schemes.dependency["ud"]
    for row, position in (tokens > 3).nonzero().tolist():
        head, label = arcs["heads"][row, position], labels[arcs["labels"][row, position]]
        assert symbols[tokens[row, position]].endswith("@@") == (label == "subword")
        assert head == position + 1 if label == "subword" else arcs["words"][row, head]
        assert (label == "root") == (tokens[row, head] == 2)


def test_the_controls_pairs_have_no_arcs(indexed, real):
    trainer = make_trainer(indexed, SHARE_EQUAL, recombine="deep-control", recombine_share=0.5)
    pairs = epoch(trainer, 1)
    batch = make_batch(trainer, range(400))
    with_arcs = batch["id"][(batch["trees"][0]["arcs"]["heads"] >= 0).any(dim=1)]
    assert 200 <= len(with_arcs) < 250 and {pairs[row] for row in with_arcs} <= set(real)


def test_further_parts_stay_as_they_are(indexed, real, tmp_path):
    folder = shutil.copytree(indexed, tmp_path / "bin")
    for path in folder.glob("valid.zh-en.*"):
        shutil.copy(path, folder / path.name.replace("valid", "train1"))
    trainer = make_trainer(folder, SHARE_EQUAL, upsample_primary=2, **EVERYTHING)
    pairs = epoch(trainer, 2)
    assert pairs[:400] == pairs[400:800] != real and pairs[800:] == epoch(trainer, 1, "valid")
    batch = trainer.task.dataset("train").collater(
        [trainer.task.dataset("train")[row] for row in (3, 403, 805)]
    )
    has_arcs = (batch["trees"][0]["arcs"]["heads"] >= 0).any(dim=1)
    assert dict(zip(batch["id"].tolist(), has_arcs.tolist(), strict=True)) == {3: True, 403: True, 805: False}


@pytest.mark.slow
def test_a_training_resumes_exactly_within_an_epoch(indexed, tmp_path):
    flags = tiny_flags(SHARE_EQUAL, dropout=0.1, rdrop_weight=1, recombine_decay="1-4", **EVERYTHING)
    flags |= {"max_tokens": 2000, "no_epoch_checkpoints": True, "disable_validation": True}
    train(indexed, flags | {"max_update": 17}, tmp_path / "whole")
    for updates in (8, 17):
        train(indexed, flags | {"max_update": updates}, tmp_path / "broken")
    whole, broken = (read_state(tmp_path / name / "checkpoint_last.pt") for name in ("whole", "broken"))
    assert whole["extra_state"]["train_iterator"]["epoch"] > 2
    torch.testing.assert_close(broken["model"], whole["model"], rtol=0, atol=0)


def test_an_index_of_other_text_is_refused(corpus, data_bin, tmp_path):
    folder = shutil.copytree(data_bin, tmp_path / "bin")
    with pytest.raises(InputError, match="add it with `fairseq-syntax index-spans`"):
        epoch(make_trainer(folder, "transformer", recombine="deep"), 1)
    index(corpus, folder, text="test")
    with pytest.raises(InputError, match="has 20 pairs, not 400"):
        epoch(make_trainer(folder, "transformer", recombine="deep"), 1)
    index(corpus, folder, "--scheme", "other", "--subwords", corpus / "en.codes", corpus / "en.codes")
    with pytest.raises(InputError, match="does not match train at pair"):
        epoch(make_trainer(folder, "transformer", recombine="deep"), 1)
    index(corpus, folder, "--scheme", "other")
    with pytest.raises(InputError, match="has other trees, and the model takes ud"):
        epoch(make_trainer(folder, SHARE_EQUAL, recombine="deep"), 1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"recombine_decay": "5-2"}, "two rising epochs"),
        ({"recombine_final_share": 0.1}, "needs --recombine-decay"),
        ({"recombine_share": 2}, "from 0 to 1"),
        ({"subword_dropout": 0.1, "truncate_source": True}, "--truncate-source does not go"),
        ({"rdrop_weight": 1, "criterion": "cross_entropy"}, "needs --criterion"),
        ({"arch": "transformer_syntax", "methods": "gcn", "tree_source": "balanced"}, "for the span head"),
    ],
)
def test_flags_that_cannot_work(flags, cause):
    with pytest.raises(InputError, match=cause):
        check_flags({"arch": "transformer", "max_epoch": 1, "max_tokens": 99} | flags, TRANSLATION)


def test_the_divergence_is_the_mean_of_both_directions():
    log_probs = torch.randn(4, 3, 5, generator=torch.Generator().manual_seed(1)).log_softmax(dim=2)
    real = torch.tensor([[True, True, False], [True] * 3, [True] * 3, [True, True, False]])
    expected = sum(
        torch.nn.functional.kl_div(
            log_probs[a][real[a]], log_probs[b][real[b]], reduction="sum", log_target=True
        )
        for a, b in [(0, 3), (3, 0), (1, 2), (2, 1)]
    )
    torch.testing.assert_close(twin_divergence(log_probs, real, torch.tensor([[0, 1], [3, 2]])), expected / 2)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_rdrop_compares_two_passes_of_each_pair(data_bin, dropout):
    def logs(**flags):
        trainer = make_trainer(data_bin, SHARE_EQUAL, dropout=dropout, **flags)
        loss, size, log = trainer.criterion(trainer.model, make_batch(trainer))
        return loss.item() / size, log

    (plain, plain_log), (weak, log), (strong, _) = logs(), logs(rdrop_weight=1), logs(rdrop_weight=3)
    assert log["nsentences"] == 2 * plain_log["nsentences"]
    assert strong > weak + 0.01 if dropout else strong == pytest.approx(plain, rel=1e-5)


def test_the_span_head_learns_balanced_spans(data_bin):
    trainer = make_trainer(data_bin, SHARE_EQUAL, tree_source="balanced")
    batch = make_batch(trainer)
    assert len(batch["trees"][0]["phrases"]) == (batch["host_lengths"] - 2).sum()
    losses = [trainer.train_step([batch])["span_loss"] for _ in range(30)]
    assert losses[-1] < losses[0] / 2
