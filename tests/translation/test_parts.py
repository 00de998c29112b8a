"""Further parts of a corpus in training: their weights, their tag, their trees, and the end without them."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch

from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.data.text_store import binarize_split
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.study.checkpoints import saved_checkpoints
from fairseq_syntax.study.stages.training import train
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.translation.task import SyntaxTranslationTask
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.layers import sentence_layers
from tests.support import make_batch, make_trainer, tiny_flags

LANGS = "zh", "en"
SHARE_EQUAL = "transformer_share_equal"


@pytest.fixture(scope="module")
def parted(corpus, tmp_path_factory):
    """`news` has the 20 validation pairs, with one label that train lacks. `web` has the test pairs alone."""
    folder = shutil.copytree(corpus / "bin", tmp_path_factory.mktemp("parts") / "bin")
    for part, split in (("news", "valid"), ("web", "test")):
        binarize_split(folder, LANGS, part, (corpus / f"{split}.zh", corpus / f"{split}.en"))
    model = load_subwords(corpus / "zh.codes")
    trees = (
        replace(tree, labels=["novel", *tree.labels[1:]]) for tree in read_trees(corpus / "valid.conllu")
    )
    binarize_trees(
        folder, LANGS, "ud", "auto", "news", sentence_layers((one, model.split(one.words)) for one in trees)
    )
    return folder


def sources(trainer, epoch):
    task = trainer.task
    task.load_dataset("train", epoch, combine=True)
    return [
        " ".join(task.src_dict[token] for token in pair["source"][:-1])
        for pair in map(task.dataset("train").__getitem__, range(len(task.dataset("train"))))
    ]


def test_epochs_go_through_each_part_at_its_weight_and_tag_the_synthetic_one(corpus, parted):
    trainer = make_trainer(parted, "transformer", parts="news=0.25,web=2", tagged_parts="web")
    own, news, web = (
        (corpus / f"{split}.zh").read_text().splitlines() for split in ("train", "valid", "test")
    )
    epochs = [sources(trainer, epoch) for epoch in range(1, 5)]
    assert all(epoch[:400] == own for epoch in epochs)
    assert Counter(line for epoch in epochs for line in epoch[400:405]) == Counter(news)
    assert Counter(epochs[0][405:]) == Counter(f"{line} <s>" for line in web * 2)


def test_a_parts_trees_keep_their_arcs_and_labels_under_the_tag(parted):
    trainer = make_trainer(parted, SHARE_EQUAL, parts="web,news", tagged_parts="news")
    without, tagged = (make_batch(trainer, range(start, start + 20)) for start in (400, 420))
    assert (without["trees"][0]["arcs"]["heads"] < 0).all()

    def arcs(batch, tags):
        """Each token with the distance to its head, and its label. Sources are padded on the left."""
        found, tokens = batch["trees"][0]["arcs"], batch["net_input"]["src_tokens"]
        end = tokens.size(1) - 1
        distances = torch.where(found["heads"] == end, 0, found["heads"] - torch.arange(end + 1))
        rows = torch.stack([tokens, distances, found["labels"]], dim=2).tolist()
        return sorted(row[-size : -1 - tags] for row, size in zip(rows, batch["host_lengths"], strict=True))

    pairs = zip(arcs(tagged, 1), arcs(make_batch(trainer, range(20), "valid"), 0), strict=True)
    for ours, stored in pairs:
        assert [own[2] for own, other in zip(ours, stored, strict=True) if own != other] == [-1]


def test_training_ends_on_train_alone_and_resumes_exactly(parted, tmp_path, monkeypatch):
    flags = tiny_flags(SHARE_EQUAL, dropout=0.1, parts="news=4,web=12", tagged_parts="web", final_updates=8)
    flags |= {"max_tokens": 1000, "update_freq": 2, "max_update": 22, "lr_scheduler": "late_decay"}
    flags |= {
        "save_interval_updates": 1,
        "keep_interval_updates": 30,
        "save_interval": 1,
        "disable_validation": True,
    }
    tagged, step = set(), SyntaxTranslationTask.train_step

    def watched(self, sample, model, criterion, optimizer, update_num, **options):
        if (sample["net_input"]["src_tokens"] == self.src_dict.bos()).any():
            tagged.add(update_num)
        return step(self, sample, model, criterion, optimizer, update_num, **options)

    monkeypatch.setattr(SyntaxTranslationTask, "train_step", watched)
    train(parted, flags, tmp_path / "whole")
    assert tagged == set(range(14))
    whole = read_state(tmp_path / "whole/checkpoint_last.pt")["model"]
    saved = saved_checkpoints(tmp_path / "whole")
    for updates in (13, 14, 16):
        (out := tmp_path / str(updates)).mkdir()
        shutil.copy(saved[updates], out / "checkpoint_last.pt")
        train(parted, flags, out)
        torch.testing.assert_close(read_state(out / "checkpoint_last.pt")["model"], whole, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"parts": "news=0"}, "takes splits"),
        ({"parts": "news,news"}, "takes splits"),
        ({"tagged_parts": "web"}, "must name web"),
    ],
)
def test_bad_parts_are_refused(parted, flags, cause):
    with pytest.raises(FlagError, match=cause):
        make_trainer(parted, "transformer", **flags)
