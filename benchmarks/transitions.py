"""The transition parser against the biaffine parser, both trained on GSD."""

from collections.abc import Iterator
from functools import partial

from benchmarks.material import Material
from benchmarks.parsing import ours
from benchmarks.rounds import Ratio, in_turn, ratio


def measure(material: Material) -> Iterator[Ratio | str]:
    if not (run := material.parsers):
        yield "transition parser: left out, since it needs --parsers"
        return
    source, out = run / "treebanks/gsd/train.conllu", material.work / "ours.conllu"
    folders = {"biaffine": run / "parser/model", "transition": run / "parsers/transition/model"}
    times = in_turn(
        {name: partial(ours, model, source, out) for name, model in folders.items()}, material.rounds
    )
    yield ratio(
        "transition parser, sentences a second", "biaffine parser", times["biaffine"], times["transition"]
    )
