"""What each system of `tatoeba-methods` costs beside the baseline. No trained model is needed."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.decoding import held_search
from benchmarks.material import Material, resolved
from benchmarks.rounds import Contender, Ratio, Work, in_one_process, ratio
from benchmarks.training import updates
from fairseq_syntax.doctor.systems import build, configure
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.inference.parser import Parser
from fairseq_syntax.recipes.flags import TRANSLATION
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.text.test_sets import load_test_set

_UPDATES, _LINES, _BATCH = 5, 200, 50


def decoding(data_bin: Path, flags: dict[str, Any]) -> Work:
    task, model = build(configure(data_bin, TRANSLATION | flags))
    task.load_dataset("valid")
    longest_last = np.argsort([task.dataset("valid").size(index)[0] for index in range(_LINES)])
    return held_search(task, model, np.split(longest_last, _LINES // _BATCH))


def parsing(folder: Path, valid: Path) -> Work:
    """What a method that reads trees adds to the search."""
    parser, split = Parser(folder), ModelSettings.load(folder).source.split
    sentences = list(enumerate(map(split, islice(load_test_set(valid)[0], _LINES)), 1))

    def work() -> None:
        list(parser.parse(sentences))

    return work


def measure(material: Material) -> Iterator[Ratio | str]:
    if not (run := material.methods):
        yield "methods: left out, since it needs --methods"
        return
    recipe = resolved("tatoeba-methods")
    training: dict[str, Contender] = {}
    translating: dict[str, Contender] = {}
    for name, system in recipe.systems.items():
        data_bin = run / DataPlan(recipe).data_bin(system).path
        flags = dict(system.flags)
        if system.abilities.needs_parser:
            flags |= {"pretrained_parser": run / "parser/model"}
        training[name] = partial(updates, data_bin, flags, _UPDATES)
        translating[name] = partial(decoding, data_bin, flags)
    for name, folder in {"parser": "parser/model", "parser with BERT": "parsers/bert/model"}.items():
        translating[name] = partial(parsing, run / folder, run / "text/words/held-out/valid")
    for work, contenders in {"time for an update": training, "decoding time": translating}.items():
        times = in_one_process(contenders, material.rounds)
        baseline = times.pop("baseline")
        yield from (
            ratio(f"{name}, {work}", "baseline", seconds, baseline) for name, seconds in times.items()
        )
