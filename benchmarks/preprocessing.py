"""Raw text to a data-bin, as whole commands with their start-up."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import loky

from benchmarks.material import Material, run_quietly
from benchmarks.rounds import Ratio, Work, in_turn, ratio

STOCK_TOOLS = Path(__file__).with_name("stock_tools.sh")


def from_nothing(command: Sequence[object], out: Path) -> Work:
    def work() -> None:
        shutil.rmtree(out, ignore_errors=True)
        run_quietly(*command)

    return work


def measure(material: Material) -> Iterator[Ratio]:
    out = material.work / "preprocessed"
    corpus, merges = material.corpus("tatoeba", material.tatoeba()), 3000
    commands: dict[str, Sequence[object]] = {
        "peer": [STOCK_TOOLS, corpus, out, merges, loky.cpu_count()],
        "ours": material.data_command(corpus, out, merges, trees=False),
    }
    times = in_turn({name: partial(from_nothing, commands[name], out) for name in commands}, material.rounds)
    yield ratio("raw Tatoeba to data-bin, pairs a second", "stock tools", times["peer"], times["ours"])
