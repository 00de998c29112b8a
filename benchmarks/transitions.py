"""The transition parser against the biaffine parser, both trained on GSD."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import loky
import torch

from benchmarks.material import Material
from benchmarks.parsing import ours
from benchmarks.rounds import Ratio, Work, in_turn, ratio


def with_threads(threads: int, model: Path, source: Path, out: Path) -> Work:
    torch.set_num_threads(threads)
    return ours(model, source, out)


def measure(material: Material) -> Iterator[Ratio | str]:
    if not (run := material.parsers):
        yield "transition parser: left out, since it needs --parsers"
        return
    files = run / "treebanks/gsd/train.conllu", material.work / "ours.conllu"
    folders = {"biaffine": run / "parser/model", "transition": run / "parsers/transition/model"}
    # A corpus is parsed by one worker a core, with one thread each. A short file has one process.
    for threads in sorted({1, loky.cpu_count()}):
        contenders = {name: partial(with_threads, threads, model, *files) for name, model in folders.items()}
        times = in_turn(contenders, material.rounds)
        work = f"transition parser, sentences a second, {threads} thread(s)"
        yield ratio(work, "biaffine parser", times["biaffine"], times["transition"])
