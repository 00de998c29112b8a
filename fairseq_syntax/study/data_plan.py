"""The steps from words to subword models and data-bins."""

from pathlib import Path

from fairseq_syntax.recipes.resolved import ResolvedSystem
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.sections import Language, split_of
from fairseq_syntax.runner.steps import Call, Step, call
from fairseq_syntax.study.stages import data_bin
from fairseq_syntax.study.text_plan import SPLITS, TEXT, Artifact, Part, TextPlan, steps_of
from fairseq_syntax.text.subwords import SUFFIXES, SubwordTool, subword_tool


class DataPlan(TextPlan):
    def _further_words(self, lang: str) -> list[Artifact]:
        """The files beside the own corpus's that the language's subwords and dictionary must serve."""
        folders = list(map(self.words_of, self.extra_parts.values()))
        if lang == self.langs[1] and self.corpus.monolingual.target:
            folders.append(self.monolingual("target"))
        return [folder / f"train.{lang}" for folder in folders]

    def subwords(self, variant: str | None) -> tuple[Artifact, Artifact]:
        name = _named("subwords", variant)

        def model_for(
            side: Language, tool: SubwordTool, size: int, other_side: str | None = None
        ) -> Artifact:
            step = f"{name}.{side.lang}"
            if side.subword_model:
                out = TEXT / name / f"{side.lang}{SUFFIXES[subword_tool(side.subword_model)]}"
                return self._given_subwords(step, side, variant, out)
            words = self.words(variant)
            other = words.path / f"train.{other_side}" if other_side else None
            out = TEXT / name / f"{side.lang}{SUFFIXES[tool]}"
            any_text = (self.recipe.spells_any_text and not side.dictionary) or None
            single_digits = (self.recipe.learns_copying and not side.dictionary) or None
            text = words.path / f"train.{side.lang}"
            further = [file for lang in (side.lang, other_side) if lang for file in self._further_words(lang)]
            paths = [file.path for file in further] or None
            stage = call(data_bin.learn, text, size, out, other, any_text, single_digits, paths)
            return self.make(step, f"learn {name} for {side.lang}", stage, steps_of(words, *further))

        source, target = self.recipe.source, self.recipe.target
        tool = self.variant(variant).source_subwords or source.subwords
        size = self.variant(variant).source_subword_size or source.subword_size
        if self.recipe.joined_dictionary and not (source.subword_model or target.subword_model):
            joint = model_for(source, tool, size, target.lang)
            return joint, joint
        return model_for(source, tool, size), model_for(target, target.subwords, target.subword_size)

    def _given_subwords(self, step: str, side: Language, variant: str | None, out: Path) -> Artifact:
        assert side.subword_model
        title = f"read the subwords for {side.lang}"
        if not self.recipe.spells_any_text or self.corpus.data_bin:
            return self.make(step, title, call(data_bin.copy_model, side.subword_model, out))
        if side.dictionary:
            return self.make(step, title, call(data_bin.copy_model, side.subword_model, out, side.dictionary))
        words = self.words(variant) / f"train.{side.lang}"
        stage = call(data_bin.copy_model, side.subword_model, out, words=words.path)
        return self.make(step, title, stage, [words.step])

    def data_bin(
        self, system: ResolvedSystem, words: Artifact | None = None, changes: str = "", has_tests: bool = True
    ) -> Artifact:
        """A data-bin holds one set of automatic trees a scheme, so each further parser has its own.

        Other `words` than the corpus's come with the names of their `changes`.
        """
        variant = system.variant
        name = _named("data-bin", variant)
        if system.parsers != [DEFAULT_PARSER]:
            name = "+".join([name, *system.parsers])
        name += changes
        folder = Path(name)
        words = words or self.words(variant)
        source, target = self.subwords(variant)
        subwords = source.path, target.path
        outputs = [folder, *(folder / f"dict.{lang}.txt" for lang in self.langs)]
        outputs += [file for split in SPLITS for file in self._split_files(folder, split)]
        stage = self._binarizing(words.path, subwords, folder)
        needs = steps_of(words, source, target, *self._further_words(self.langs[1]))
        step = self.add(Step(name, f"make {name}", stage, outputs, needs))
        if not has_tests:
            return Artifact(folder, step)
        for title, split in self.test_splits.items():
            test_set = self.test_sets[title]
            needs = [step, test_set.step]
            trees = self.outside_test_trees(title, DEFAULT_PARSER) if self.recipe.parser_segments else None
            if trees:
                needs.append(trees.step)
            stage = call(
                data_bin.add_test_set,
                test_set.path,
                split,
                self.segmenters,
                subwords,
                folder,
                trees.path if trees else None,
            )
            self.add(
                Step(
                    f"{name}.{split}",
                    f"add {title} to {name}",
                    stage,
                    self._split_files(folder, split),
                    needs,
                )
            )
        return Artifact(folder, step)

    def _binarizing(self, words: Path, subwords: tuple[Path, Path], out: Path) -> Call:
        if given := self.corpus.data_bin:
            from fairseq_syntax.study.stages import given_bin

            return call(given_bin.copy, given, self.all_words.path, words, self.segmenters, subwords, out)
        further = [[file.path for file in self._further_words(lang)] for lang in self.langs]
        source, target = self.recipe.source.dictionary, self.recipe.target.dictionary
        raw_langs = [side.lang for side in self.segmenters if side.is_raw]
        return call(
            data_bin.binarize,
            words,
            self.langs,
            subwords,
            out,
            raw_langs=raw_langs or None,
            joined=self.recipe.joined_dictionary or None,
            dictionaries=(source, target) if source and target else None,
            placeholders=(self.recipe.learns_copying and not (raw_langs or source)) or None,
            further=further if any(further) else None,
        )

    def add_part(self, folder: Artifact, variant: str | None, name: str, part: Part) -> Step:
        """To the data-bin `folder`, as a split of its own."""
        words, subwords, split = self.words_of(part), self.subwords(variant), split_of(name)
        paths = subwords[0].path, subwords[1].path
        stage = call(data_bin.add_part, words.path, split, self.segmenters, paths, folder.path)
        title = f"add {part.title} to {folder.path}"
        outputs = self._split_files(folder.path, split)
        return self.add(
            Step(f"{folder.path}.{split}", title, stage, outputs, steps_of(folder, words, *subwords))
        )

    def _split_files(self, folder: Path, split: str) -> list[Path]:
        pair = "-".join(self.langs)
        return [folder / f"{split}.{pair}.{lang}.{kind}" for lang in self.langs for kind in ("bin", "idx")]


def _named(stem: str, variant: str | None) -> str:
    return f"{stem}-{variant}" if variant else stem
