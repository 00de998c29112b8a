"""What each system of `tatoeba-methods` costs beside the baseline, in training and from raw text."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.material import Material
from benchmarks.rounds import Ratio, Work, in_turn, ratio
from benchmarks.training import updates
from fairseq_syntax.inference.translator import Translator
from fairseq_syntax.pipeline.loading import load_recipe
from fairseq_syntax.pipeline.system_needs import needs_of
from fairseq_syntax.text.lines import read_lines

_BATCHES, _LINES = 5, 200


def training(run: Path, data_bin: str, flags: dict[str, Any]) -> Work:
    parser = {"pretrained_parser": run / "parser/model"} if needs_of(flags).parser else {}
    return updates(run / data_bin, flags | parser, _BATCHES)


def translating(run: Path, system: str) -> Work:
    translator = Translator(run / "systems" / system / "seed1/model")
    lines = list(read_lines(run / "text/words/held-out/test/source"))[:_LINES]

    def work() -> None:
        list(translator.translate(lines, lenpen=1))

    return work


def measure(material: Material) -> Iterator[Ratio | str]:
    if not (run := material.methods):
        yield "methods: skipped, for want of --methods"
        return
    recipe = load_recipe("tatoeba-methods")[0]
    contenders = {}
    for name in recipe.systems:
        data_bin = "+".join(filter(None, ["data-bin", recipe.parser_of(name)]))
        contenders[f"{name}, time for an update"] = partial(training, run, data_bin, recipe.flags_of(name))
        contenders[f"{name}, time to translate"] = partial(translating, run, name)
    for work in ("time for an update", "time to translate"):
        times = in_turn(
            {name: one for name, one in contenders.items() if name.endswith(work)}, material.rounds
        )
        baseline = times.pop(f"baseline, {work}")
        yield from (ratio(name, "baseline", seconds, baseline) for name, seconds in times.items())
