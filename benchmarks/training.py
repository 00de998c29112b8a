"""Time for an update: fairseq's whole `train_step`, on batches that the round before did not have.

A CPU compiles a bf16 kernel for each new shape, which repeated batches would hide.
"""

from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import torch

from benchmarks.material import Material
from benchmarks.rounds import Ratio, Work, in_turn, ratio
from fairseq_syntax.doctor.speed import SYSTEMS, base_flags, system_flags, train_on, trainer_and_batches
from fairseq_syntax.recipes.flags import TRANSLATION, FlagValues
from fairseq_syntax.recipes.loading import load_recipe

_MAX_ROUNDS = 20
_PEERS = [("share-equal", "stock"), ("share-equal", "baseline"), ("stack-hidden", "baseline")]


def updates(data_bin: Path, flags: FlagValues, count: int) -> Work:
    trainer, batches = trainer_and_batches(data_bin, TRANSLATION | flags, count * _MAX_ROUNDS)
    fresh = cycle(batches)  # A corpus with too few starts another epoch.

    def work() -> None:
        train_on(trainer, list(islice(fresh, count)))  # What it returns is memory, not seconds.

    return work


def measure(material: Material) -> Iterator[Ratio]:
    news = material.news_data_bin()
    base_updates = 20 if torch.cuda.is_available() else 2
    small = load_recipe("tatoeba")[0].train
    sizes = {
        "base": {name: partial(updates, news, base_flags(name), base_updates) for name in SYSTEMS},
        "tatoeba": {
            name: partial(updates, material.run / "data-bin", small | system_flags(name), 12)
            for name in SYSTEMS
        },
    }
    for size, contenders in sizes.items():
        times = in_turn(contenders, material.rounds)
        for ours, peer in _PEERS:
            yield ratio(f"{ours}, time for an update, {size} size", peer, times[ours], times[peer])
