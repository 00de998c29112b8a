"""Raw text to a data-bin, as whole commands with their start-up."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import loky

from benchmarks.material import Material, run_quietly
from benchmarks.rounds import Ratio, Work, in_turn, ratio


def from_nothing(command: Sequence[object], out: Path) -> Work:
    def work() -> None:
        shutil.rmtree(out, ignore_errors=True)
        run_quietly(*command)

    return work


def measure(material: Material) -> Iterator[Ratio]:
    out, tools = material.work / "preprocessed", Path(__file__).with_name("stock_tools.sh")
    sizes = {
        "Tatoeba": (material.corpus("tatoeba", material.tatoeba()), 3000),
        "125K pairs": (material.corpus("125000", material.tatoeba() + material.news(), 125_000), 32000),
    }
    for size, (corpus, merges) in sizes.items():
        commands: dict[str, Sequence[object]] = {
            "peer": [tools, corpus, out, merges, loky.cpu_count()],
            "ours": material.data_command(corpus, out, merges, trees=False),
        }
        times = in_turn(
            {name: partial(from_nothing, commands[name], out) for name in commands}, material.rounds
        )
        yield ratio(
            f"raw text to data-bin, pairs a second, {size}", "stock tools", times["peer"], times["ours"]
        )
