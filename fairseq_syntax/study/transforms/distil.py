"""`distill_from`: the training targets are another system's translations (Kim and Rush, 2016).

The teacher translates the sources of all real pairs, and any monolingual text in the source language.
"""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from fairseq_syntax.data.text_store import binarize_split
from fairseq_syntax.inference.source_reader import Prepared
from fairseq_syntax.inference.translator import WINDOW, Options, Translator
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.sections import BACK_TRANSLATED, split_of
from fairseq_syntax.recipes.sizing import CorpusStatistics
from fairseq_syntax.recipes.transform import Work
from fairseq_syntax.runner.steps import Step, call, stage, step_name
from fairseq_syntax.storage import staged, text_writers
from fairseq_syntax.study.stages.bulk import fastest_translator
from fairseq_syntax.study.text_plan import Artifact, steps_of
from fairseq_syntax.study.transform import Plan, Transform
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees


class Distil(Transform, key="distill_from"):
    rank = 3
    role = "control"
    takes_parts = reads_source_text = True
    takes_encoder = False  # A student is there to be fast, and to export.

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

    def work(self, corpus: CorpusStatistics, subwords: float) -> Work:
        real = corpus.target_subwords - corpus.parts.get(BACK_TRANSLATED, 0)
        return Work(translated=len(self.recipe.seeds) * (real + corpus.monolingual_source_subwords))

    def training_bin(self, plan: Plan, data_bin: Artifact, seed: int) -> Artifact:
        data, teacher = plan.data, self.recipe.systems[self.teacher]
        model, words = plan.models[self.teacher, seed], data.words(teacher.variant)
        # Our own parser gives the same words the same trees again.
        parser = teacher.parsers[0]
        is_repeatable = parser in self.recipe.own_parsers and not data.corpus.has_trees
        trees = None
        if plan.parses_input(teacher) and not is_repeatable:
            trees = plan.corpus_trees(teacher.variant, parser)
        extra = {split_of(name): data.words_of(part) for name, part in data.extra_parts.items()}
        text = data.monolingual("source") if data.corpus.monolingual.source else None
        out = model.path.with_name(f"distilled-{data_bin.path}")
        stage = call(
            distil,
            model.path,
            words.path,
            data_bin.path,
            data.langs,
            out,
            data.command,
            trees and trees.path,
            {split: folder.path for split, folder in extra.items()} or None,
            text and text.path,
        )
        title = f"translate the corpus with {self.teacher}, seed {seed}"
        needs = steps_of(*filter(None, (model, words, data_bin, trees, text, *extra.values())))
        needs += plan.stored_parts(self.system)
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
    extra: Mapping[str, Path] | None = None,
    monolingual: Path | None = None,
) -> None:
    """`out` has the dictionaries, the validation pairs and any synthetic pairs of `data_bin`.

    The teacher reads the `trees` of the `words`. `extra` has the folder of words for each further split.
    """
    with fastest_translator(teacher, command) as translator, staged(out) as draft:
        reader = translator.reader

        def windows(folder: Path, segmented: bool = True) -> Iterator[Prepared]:
            lines = enumerate(read_lines(folder / f"train.{langs[0]}"), 1)
            return (reader.prepare(window, segmented) for window in chunked(lines, WINDOW))

        own = windows(words)
        if trees:
            own = map(reader.prepare_parsed, chunked(read_trees(trees / "train.conllu"), WINDOW))
        if monolingual:
            has_words = not (reader.settings.outside and reader.settings.outside.segments)
            own = chain(own, windows(monolingual, has_words))
        draft.mkdir()
        for pattern in ("dict.*.txt", "valid.*", f"{split_of(BACK_TRANSLATED)}.*"):
            for path in data_bin.glob(pattern):
                shutil.copyfile(path, draft / path.name)
        subwords = load_subwords(reader.subwords.path, reader.segmenter.is_raw)
        splits = {"train": own} | {split: windows(folder) for split, folder in (extra or {}).items()}
        for split, sources in splits.items():
            files = draft.with_name("source"), draft.with_name("target")
            _write_pairs(translator, sources, files)
            binarize_split(draft, langs, split, files, (subwords, None))


def _write_pairs(translator: Translator, windows: Iterable[Prepared], files: tuple[Path, Path]) -> None:
    """The sources as words, and their translations as subwords."""
    with text_writers(files) as (sources, targets):
        assert sources and targets
        for prepared in windows:
            for trees, parts in zip(
                prepared.lines, translator.search_lines(prepared, Options()), strict=True
            ):
                sources.write(" ".join(word for tree in trees for word in tree.words) + "\n")
                targets.write(" ".join(subword for (best,) in parts for subword in best.subwords) + "\n")
