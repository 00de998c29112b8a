"""An exported share-equal model: its speed against `fairseq-generate`, and how close its output stays."""

import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fairseq_syntax
from benchmarks.decoding import trained_model
from benchmarks.material import Material, run_quietly
from benchmarks.rounds import Contender, Ratio, Work, in_turn, ratio
from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.text.test_sets import load_test_set


def generate(data_bin: Path, folder: Path) -> Work:
    """The command's own timer, which covers the search alone, as ours does."""

    def work() -> float:
        plugin = ["--user-dir", "fairseq_syntax", "--task", "syntax_translation"]
        log = run_quietly("fairseq-generate", data_bin, *plugin, "--path", folder / "model.pt", "--beam", 5)
        ((count, speed),) = re.findall(r"Translated ([\d,]+) sentences .*?\(([\d.]+) sentences/s", log)
        return int(count.replace(",", "")) / float(speed)

    return work


def measure(material: Material) -> Iterator[Ratio | str]:
    test_set, model = (
        material.run / "text/words/held-out/test",
        fairseq_syntax.load(material.model("share-equal")),
    )
    sources, references = load_test_set(test_set)
    scorer, greedy = Scorer(references), model.translate(sources, beam=1)
    yield f"share-equal before export: BLEU {scorer.score(model.translate(sources)).bleu:.2f}"
    contenders: dict[str, Contender] = {"peer": partial(generate, material.run / "data-bin", model.folder)}
    for kind in ("float32", "int8"):
        shutil.rmtree(folder := material.work / f"exported-{kind}", ignore_errors=True)
        exported = model.export("ctranslate2", folder, kind)
        bleu = scorer.score(exported.translate(sources)).bleu
        same = sum(map(str.__eq__, greedy, exported.translate(sources, beam=1))) / len(sources)
        yield f"exported as {kind}: BLEU {bleu:.2f}; greedy output the same on {same:.2%} of lines"
        contenders[kind] = partial(trained_model, folder, test_set / "source")
    times = in_turn(contenders, material.rounds)
    for kind in ("float32", "int8"):
        yield ratio(f"exported as {kind}, sentences a second", "fairseq-generate", times["peer"], times[kind])
