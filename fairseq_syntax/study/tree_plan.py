"""The steps that put a system's trees in its data-bin."""

from collections.abc import Mapping
from pathlib import Path

from fairseq_syntax.data.tree_store import store_path
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, TreeSet
from fairseq_syntax.runner.steps import Step, call
from fairseq_syntax.study.data_plan import SPLITS, TEXT, Artifact
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.study.stages import parsing
from fairseq_syntax.trees.files import BRACKETS, CONLLU


class TreePlan:
    def __init__(self, parsers: ParserPlan) -> None:
        self.parsers = parsers
        self.data = parsers.data
        self.recipe = parsers.data.recipe

    def stored(self, system: str, trees: TreeSet) -> Step:
        """The training and validation trees of one kind and scheme."""
        if trees.kind == "gold":
            files, needs = self.data.gold_files(trees.scheme)
            return self._store(system, trees, files, needs)
        (name,) = (
            name
            for name in self.recipe.parsers_of(system)
            if self.recipe.parser_settings(name).scheme == trees.scheme
        )
        variant = self.recipe.systems[system].variant
        corpus = self.data.corpus
        if corpus.has_trees and name == DEFAULT_PARSER:
            folder = self.data.words(variant)
            splits = SPLITS[:1] if corpus.valid and not corpus.valid.trees else SPLITS
            suffix = CONLLU
        else:
            folder = self._parsed_corpus(variant, name)
            splits = SPLITS
            suffix = self._suffix(name)
        return self._store(
            system, trees, {split: [folder.path / f"{split}{suffix}"] for split in splits}, [folder.step]
        )

    def _suffix(self, name: str) -> str:
        settings = self.parsers.settings[name]
        if not settings.model:
            return self.data.suffix(settings.scheme)
        return BRACKETS if ModelSettings.load(settings.model).parses_phrases(None) else CONLLU

    def _parsed_corpus(self, variant: str | None, name: str) -> Artifact:
        settings = self.parsers.settings[name]
        model, needs = self.parsers.model(name)
        words = self.data.words(variant)
        fraction = self.data.fraction(variant)
        label = f"trees-{fraction}" if fraction < 1 else "trees"
        title = "parse the corpus"
        if name != DEFAULT_PARSER:
            label += f"+{name}"
            title += f" with {name}"
        stage = call(
            parsing.parse_corpus,
            model,
            words.path,
            self.data.langs[0],
            settings.projective,
            TEXT / label,
            settings.confidence,
            self.parsers.bert_cache(name),
        )
        return self.data.make(label, title, stage, [*needs, words.step])

    def _store(self, system: str, trees: TreeSet, files: Mapping[str, list[Path]], needs: list[Step]) -> Step:
        data_bin = self.data.data_bin(system)
        subwords = self.data.subwords(self.recipe.systems[system].variant)[0]
        stage = call(
            parsing.store, files, trees.scheme, trees.kind, self.data.langs, subwords.path, data_bin.path
        )
        outputs = [store_path(data_bin.path, trees.scheme, trees.kind, split) for split in files]
        name = f"{data_bin.path}.{trees.scheme}.{trees.kind}"
        title = f"add {trees.kind} {trees.scheme} trees to {data_bin.path}"
        return self.data.add(Step(name, title, stage, outputs, [*needs, data_bin.step, subwords.step]))

    def add_test_trees(self, system: str) -> None:
        """So that fairseq-generate can run a model that reads trees on the run's data-bin."""
        (name,) = self.recipe.parsers_of(system)
        settings = self.parsers.settings[name]
        model, needs = self.parsers.model(name)
        data_bin = self.data.data_bin(system).path
        subwords = self.data.subwords(self.recipe.systems[system].variant)[0]
        for title, split in self.data.test_splits.items():
            test_set = self.data.test_sets[title]
            stage = call(
                parsing.add_test_trees,
                model,
                test_set.path,
                split,
                settings.scheme,
                self.data.segmenters,
                subwords.path,
                data_bin,
                settings.projective,
                settings.confidence,
                self.parsers.bert_cache(name),
            )
            step = Step(
                f"{data_bin}.{settings.scheme}.auto.{split}",
                f"add the trees of {title} to {data_bin}",
                stage,
                [store_path(data_bin, settings.scheme, "auto", split)],
                [*needs, test_set.step, subwords.step, self.data.steps[f"{data_bin}.{split}"]],
            )
            self.data.add(step)
