"""What `doctor --speed` measures."""

import numpy as np
import pytest
from fairseq.data import Dictionary

from fairseq_syntax.doctor import corpus, speed
from fairseq_syntax.doctor.checks import Place
from fairseq_syntax.trees.conll import read_trees


@pytest.mark.slow
def test_speed_is_the_timed_batches_target_tokens_over_their_time(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_BASE_PAIRS", 600)
    corpus.write_base(place := Place(tmp_path))
    assert len(Dictionary.load(str(tmp_path / "base/data-bin/dict.en.txt"))) == 32000
    assert all(tree.heads.count(0) == 1 for tree in read_trees(tmp_path / "base/train.conllu"))

    narrow = {"encoder_embed_dim": 8, "encoder_ffn_embed_dim": 8, "encoder_layers": 2, "decoder_layers": 1}
    monkeypatch.setattr(speed, "BASE", speed.BASE | narrow)
    monkeypatch.setattr(speed, "clock", iter([10.0, 12.0]).__next__)
    targets = []
    monkeypatch.setattr(
        speed.Trainer, "train_step", lambda _, samples, **__: targets.append(samples[0]["target"])
    )
    figures = speed.measure(place, "share-equal").figures
    padding = 1
    assert figures["tokens_per_second"] == np.sum([(batch != padding).sum() for batch in targets[1:]]) / 2
    assert 0.1 < figures["peak_memory_gib"] < 24
