"""`distill_from`: the training targets are another system's translations (Kim and Rush, 2016)."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from fairseq_syntax.data.text_store import binarize_split
from fairseq_syntax.inference.translator import WINDOW, Options, Translator
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.runner.steps import Step, call, stage, step_name
from fairseq_syntax.storage import staged
from fairseq_syntax.study.data_plan import Artifact, steps_of
from fairseq_syntax.study.transform import Plan, Transform
from fairseq_syntax.text.lines import read_lines, write_lines
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees


class Distil(Transform, key="distill_from"):
    rank = 3
    role = "control"

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self.teacher = self.earlier_system = str(value)

    def obstacle(self, settings: FlagValues) -> str | None:
        assert self.recipe.corpus
        if self.recipe.corpus.data_bin or not self.is_alone:
            return (
                "a student takes no trees, other transform or data_bin: give it arch: transformer, and text"
            )
        return None

    def training_bin(self, plan: Plan, data_bin: Artifact, seed: int) -> Artifact:
        data, teacher = plan.data, self.recipe.systems[self.teacher]
        model, words = plan.models[self.teacher, seed], data.words(teacher.variant)
        # Our own parser gives the same words the same trees again.
        parser = teacher.parsers[0]
        is_repeatable = parser in self.recipe.own_parsers and not data.corpus.has_trees
        trees = None
        if plan.parses_input(teacher) and not is_repeatable:
            trees = plan.corpus_trees(teacher.variant, parser)
        out = model.path.with_name(f"distilled-{data_bin.path}")
        stage = call(
            distil, model.path, words.path, data_bin.path, data.langs, out, data.command, trees and trees.path
        )
        title = f"translate the corpus with {self.teacher}, seed {seed}"
        needs = steps_of(*filter(None, (model, words, data_bin, trees)))
        return Artifact(
            out, data.add(Step(step_name(out), title, stage, [out], needs, ["command"], group=self.teacher))
        )


@stage("distillation.distil")
def distil(
    teacher: Path,
    words: Path,
    data_bin: Path,
    langs: tuple[str, str],
    out: Path,
    command: ParserCommand | None = None,
    trees: Path | None = None,
) -> None:
    """`out` has the dictionaries and the validation pairs of `data_bin`. The teacher reads the `trees`."""
    translator = Translator(teacher, command=command)
    reader = translator.reader
    text = words / f"train.{langs[0]}"

    def targets() -> Iterator[str]:
        windows = (
            reader.prepare(lines, segmented=True) for lines in chunked(enumerate(read_lines(text), 1), WINDOW)
        )
        if trees:
            windows = (
                reader.prepare_parsed(own) for own in chunked(read_trees(trees / "train.conllu"), WINDOW)
            )
        for prepared in windows:
            for parts in translator.search_lines(prepared, Options()):
                yield " ".join(subword for (best,) in parts for subword in best.subwords)

    with staged(out) as draft:
        draft.mkdir()
        for path in (*data_bin.glob("dict.*.txt"), *data_bin.glob("valid.*")):
            shutil.copyfile(path, draft / path.name)
        translations = draft.with_name("target")
        write_lines(translations, targets())
        subwords = load_subwords(reader.subwords.path, reader.segmenter.is_raw)
        binarize_split(draft, langs, "train", (text, translations), (subwords, None))
