"""What the plan learns from a few updates on random text."""

import numpy as np
import pytest
import torch
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.trainer import Trainer

from fairseq_syntax.recipes.flags import TRANSLATION
from fairseq_syntax.study.records import read_record
from fairseq_syntax.study.stages import timing
from tests.support import TINY

FLAGS = TRANSLATION | TINY | {"arch": "transformer_syntax", "optimizer": "adam", "max_update": 100}


@pytest.fixture
def timed(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "_TIMED_BATCHES", 1)

    def run(flags, lengths, pairs, **options):
        out = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        timing.time_updates(FLAGS | flags, lengths, pairs, (9, 9), 0, out, **options)
        return read_record(out)

    return run


@pytest.mark.parametrize("weight", [0, 1])
def test_a_batch_counts_each_pair_once_under_rdrop(timed, weight):
    assert timed({"rdrop_weight": weight, "batch_size": 8}, [(4, 6)] * 8, 80)["subwords"] == 8 * 6


@pytest.mark.parametrize("pairs", [400, 200_000])
def test_a_samples_lengths_give_the_batches_of_the_whole_corpus(timed, pairs):
    rng = np.random.default_rng(1)
    sources = 2 + rng.gamma(3, 5, pairs).astype(int)
    targets = 2 + (sources * rng.lognormal(0, 0.25, pairs)).astype(int)
    whole = LanguagePairDataset(sources, sources, Dictionary(), targets, targets, Dictionary())
    batches = whole.batch_by_size(whole.ordered_indices(), max_tokens=2000, required_batch_size_multiple=8)
    sample = list(zip(sources[:2000].tolist(), targets[:2000].tolist(), strict=True))
    found = timed({"max_tokens": 2000}, sample, pairs)["subwords"]
    assert found == pytest.approx(targets.sum() / len(batches), rel=0.03)


def test_batches_fit_only_if_larger_ones_would_too(timed, monkeypatch):
    step = Trainer.train_step

    def with_room_for_500_tokens(trainer, samples, raise_oom):
        if max(sample["target"].numel() for sample in samples) > 500:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return step(trainer, samples, raise_oom)

    monkeypatch.setattr(Trainer, "train_step", with_room_for_500_tokens)
    text = [(10, 5), (5, 10), (20, 4)], 3000
    assert "seconds" in timed({"max_tokens": 320}, *text, tries_memory=True)
    assert "seconds" not in timed({"max_tokens": 480}, *text, tries_memory=True)
    assert "seconds" in timed({"max_tokens": 480}, *text)
    with pytest.raises(torch.OutOfMemoryError):
        timed({"max_tokens": 800}, *text)
