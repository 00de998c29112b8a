"""Time for an update: fairseq's whole `train_step`, on the same batches."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from fairseq import tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.models import BaseFairseqModel
from fairseq.trainer import Trainer
from omegaconf import DictConfig

from benchmarks.material import Material
from benchmarks.rounds import Ratio, Work, in_turn, ratio
from fairseq_syntax.recipes.flags import TRANSLATION, parse_flags
from fairseq_syntax.recipes.loading import load_recipe

# fairseq's default architecture is Transformer base.
BASE = {"share_decoder_input_output_embed": True, "label_smoothing": 0.1, "lr": 1e-4, "max_tokens": 2000}
SYSTEMS: dict[str, dict[str, Any]] = {
    "stock": {"arch": "transformer", "task": "translation", "criterion": "label_smoothed_cross_entropy"},
    "baseline": {"arch": "transformer"},
    "share-equal": {"arch": "transformer_share_equal"},
    "stack-hidden": {"arch": "transformer_stack_hidden"},
}


def build(data_bin: Path, flags: dict[str, Any]) -> tuple[DictConfig, tasks.FairseqTask, BaseFairseqModel]:
    """The config, the task and a fresh model."""
    cfg = convert_namespace_to_omegaconf(parse_flags(TRANSLATION | flags | {"num_workers": 0}, str(data_bin)))
    torch.manual_seed(1)
    task = tasks.setup_task(cfg.task)
    return cfg, task, task.build_model(cfg.model)


def updates(data_bin: Path, flags: dict[str, Any], count: int) -> Work:
    cfg, task, model = build(data_bin, flags)
    trainer = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
    batches = list(islice(trainer.get_train_iterator(epoch=1).next_epoch_itr(), count))

    def work() -> None:
        for batch in batches:
            trainer.train_step([batch])

    return work


def measure(material: Material) -> Iterator[Ratio]:
    small = load_recipe("tatoeba")[0].train
    sizes = {"base": (material.news_data_bin(), BASE, 2), "tatoeba": (material.run / "data-bin", small, 12)}
    systems = SYSTEMS
    if torch.cuda.is_available():
        # Stock fairseq at its fastest, and batches that fill a GPU.
        systems = SYSTEMS | {"stock": SYSTEMS["stock"] | {"fp16": True}}
        sizes["base"] = material.news_data_bin(), BASE | {"max_tokens": 8000}, 20
    for size, (data_bin, flags, count) in sizes.items():
        contenders = {name: partial(updates, data_bin, flags | own, count) for name, own in systems.items()}
        times = in_turn(contenders, material.rounds)
        for ours, peer in (
            ("share-equal", "stock"),
            ("share-equal", "baseline"),
            ("stack-hidden", "baseline"),
        ):
            yield ratio(f"{ours}, time for an update, {size} size", peer, times[ours], times[peer])
