"""The steps that give a system its text and data-bin, and put its trees there."""

from collections.abc import Mapping
from pathlib import Path

from fairseq_syntax.data.tree_store import store_path
from fairseq_syntax.inference.folder import ModelSettings
from fairseq_syntax.recipes.resolved import ResolvedSystem, TreeSet
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.sections import split_of
from fairseq_syntax.runner.steps import Call, Step, call
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.study.stages import corpus, given_bin, parsing
from fairseq_syntax.study.stages.links import links_of
from fairseq_syntax.study.text_plan import SPLITS, TEXT, Artifact, Part
from fairseq_syntax.study.trainings import Trainings
from fairseq_syntax.study.transform import Text, transforms_of
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.control_trees import CONTROLS
from fairseq_syntax.trees.files import BRACKETS, CONLLU


class TreePlan:
    def __init__(self, parsers: ParserPlan, trainings: Trainings) -> None:
        self.trainings = trainings
        self.parsers = parsers
        self.data = parsers.data
        self.recipe = parsers.data.recipe
        self.models: dict[tuple[str, int], Artifact] = {}

    def text(self, system: ResolvedSystem) -> Text:
        """As its transforms leave it."""
        data, variant, parser = self.data, system.variant, system.parsers[0]
        own = data.own_part(variant)
        words = data.words_of(own)
        text = Text(
            words,
            lambda: self.corpus_trees(variant, parser),
            lambda: links_of(data, words, own.label),
            own.trees_label(parser).removeprefix("trees"),
        )
        for transform in transforms_of(self.recipe, system):
            text = transform.text(data, text)
        return text

    def data_bin(self, system: ResolvedSystem) -> Artifact:
        text = self.text(system)
        return self.data.data_bin(system, text.words, text.changes, has_tests=not text.carried)

    def parses_input(self, system: ResolvedSystem) -> bool:
        """Whether its model folder needs the trees of what it translates."""
        reads_trees = system.abilities.reads_trees and system.flags.get("tree_source") not in CONTROLS
        return reads_trees or any(part.needs_trees for part in self.text(system).carried)

    def stored(self, system: ResolvedSystem, trees: TreeSet) -> Step:
        """The training and validation trees of one kind and scheme."""
        if trees.kind == "gold":
            files, needs = self.data.gold_files(trees.scheme)
            return self._store(system, trees, files, needs)
        if folder := self.text(system).learnt_trees:
            (name,) = system.parsers
        else:
            name = self._parser_of(system, trees.scheme)
            folder = self.corpus_trees(system.variant, name)
        valid = self.data.corpus.valid
        splits = SPLITS[:1] if self._is_given(name) and valid and not valid.trees else SPLITS
        files = {split: [folder.path / f"{split}{self._suffix(name)}"] for split in splits}
        return self._store(system, trees, files, [folder.step])

    def _is_given(self, name: str) -> bool:
        return self.data.corpus.has_trees and name == DEFAULT_PARSER

    def _parser_of(self, system: ResolvedSystem, scheme: str) -> str:
        (name,) = (name for name in system.parsers if self.recipe.parser_settings(name).scheme == scheme)
        return name

    def stored_parts(self, system: ResolvedSystem) -> list[Step]:
        """Those that put the further parts of the corpus, with their trees, into the system's data-bin."""
        parts = self.data.extra_parts
        for transform in transforms_of(self.recipe, system):
            parts |= transform.parts(self)
        steps = []
        for name, part in parts.items():
            added = self.data.add_part(self.data_bin(system), system.variant, name, part)
            steps.append(added)
            for trees in (trees for trees in system.trees if trees.kind == "auto"):
                parser = self._parser_of(system, trees.scheme)
                if part.has_trees or not self._is_given(parser):
                    folder = self._trees_of(part, parser)
                    files = {split_of(name): [folder.path / f"train{self._suffix(parser)}"]}
                    steps.append(self._store(system, trees, files, [folder.step, added], split_of(name)))
        return steps

    def corpus_trees(self, variant: str | None, name: str) -> Artifact:
        """The folder that has them."""
        return self._trees_of(self.data.own_part(variant), name)

    def _trees_of(self, part: Part, name: str) -> Artifact:
        if self._is_given(name):
            return self.data.words_of(part)
        if not self.recipe.all_parsers[name].is_outside:
            return self._parsed(part, name)
        segments = self.recipe.outside_settings(name).segments
        return self.data.words_of(part) if segments else self.data.outside_part_trees(part, name)

    def _suffix(self, name: str) -> str:
        if self._is_given(name) or self.recipe.all_parsers[name].is_outside:
            return CONLLU
        settings = self.parsers.settings[name]
        if not settings.model:
            return self.data.suffix(settings.scheme)
        return BRACKETS if ModelSettings.load(settings.model).parses_phrases(None) else CONLLU

    def _parsed(self, part: Part, name: str) -> Artifact:
        settings = self.parsers.settings[name]
        model, needs = self.parsers.model(name)
        words, label = self.data.words_of(part), part.trees_label(name)
        title = f"parse {part.title}" + ("" if name == DEFAULT_PARSER else f" with {name}")
        stage = call(
            parsing.parse_corpus,
            model,
            words.path,
            self.data.langs[0],
            settings.projective,
            TEXT / label,
            settings.confidence,
            self.parsers.bert_cache(name),
            raw=self.data.segmenters[0].is_raw or None,
        )
        return self.data.make(label, title, stage, [*needs, words.step])

    def parsed_targets(self, variant: str | None, name: str) -> Artifact:
        data = self.data
        words, lang, label = data.words(variant), data.langs[1], data.own_part(variant).trees_label(name)
        target, parser = data.segmenters[1], self.recipe.all_parsers[name]
        reads_joiners = target.tool == "reversible" and target.is_spaced and bool(parser.spacy)
        if target.tool == "reversible" and not reads_joiners:
            out = words.path.with_name(f"{words.path.name}-without-joiners")
            stage = call(corpus.remove_joiners, words.path, lang, out)
            words = data.make(out.name, "take the joiners off the target's words", stage, [words.step])
        if parser.is_outside:
            texts: dict[str, Path] = {split: words.path / f"{split}.{lang}" for split in SPLITS}
            reader = Segmenter(lang, "reversible" if reads_joiners else "spaces")
            return data.outside_trees(name, label, "the target", texts, reader, words.step)
        model, needs = self.parsers.model(name)
        cache = self.parsers.bert_cache(name)
        stage = call(parsing.parse_corpus, model, words.path, lang, True, TEXT / label, bert_cache=cache)
        return data.make(label, "parse the target", stage, [*needs, words.step])

    def _store(
        self,
        system: ResolvedSystem,
        trees: TreeSet,
        files: Mapping[str, list[Path]],
        needs: list[Step],
        further_split: str | None = None,
    ) -> Step:
        data_bin = self.data_bin(system)
        subwords = self.data.subwords(system.variant)[0]
        is_raw = self.data.segmenters[0].is_raw
        langs = self.data.langs
        if trees.kind == "auto" and (is_raw or self.data.corpus.data_bin):
            stage = call(
                parsing.store_aligned,
                {split: path for split, (path,) in files.items()},
                trees.scheme,
                langs,
                data_bin.path,
            )
        else:
            joiner = self.recipe.source_words if is_raw else None
            stage = call(
                parsing.store, files, trees.scheme, trees.kind, langs, subwords.path, data_bin.path, joiner
            )
        outputs = [store_path(data_bin.path, trees.scheme, trees.kind, split) for split in files]
        if trees.kind == "auto" and not further_split and (given := self.data.corpus.data_bin):
            further = given_bin.training_parts(given, langs)[1:]
            outputs += [store_path(data_bin.path, trees.scheme, "auto", part) for part in further]
        name = f"{data_bin.path}.{trees.scheme}.{trees.kind}"
        title = f"add {trees.kind} {trees.scheme} trees to {data_bin.path}"
        if further_split:
            name, title = f"{name}.{further_split}", f"{title}, for {further_split}"
        return self.data.add(Step(name, title, stage, outputs, [*needs, data_bin.step, subwords.step]))

    def add_test_trees(self, system: ResolvedSystem) -> None:
        """So that fairseq-generate can run a model that reads trees on the run's data-bin."""
        (name,) = system.parsers
        scheme = self.recipe.all_parsers[name].scheme
        data_bin = self.data_bin(system).path
        for title, split in self.data.test_splits.items():
            stage, needs = self._test_trees(system, name, title)
            step = Step(
                f"{data_bin}.{scheme}.auto.{split}",
                f"add the trees of {title} to {data_bin}",
                stage,
                [store_path(data_bin, scheme, "auto", split)],
                [*needs, self.data.steps[f"{data_bin}.{split}"]],
            )
            self.data.add(step)

    def _test_trees(self, system: ResolvedSystem, name: str, title: str) -> tuple[Call, list[Step]]:
        settings = self.recipe.all_parsers[name]
        data_bin = self.data_bin(system).path
        split = self.data.test_splits[title]
        if settings.is_outside:
            trees = self.data.outside_test_trees(title, name)
            return call(
                parsing.store_aligned, {split: trees.path}, settings.scheme, self.data.langs, data_bin
            ), [trees.step]
        model, needs = self.parsers.model(name)
        test_set = self.data.test_sets[title]
        subwords = self.data.subwords(system.variant)[0]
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
        return stage, [*needs, test_set.step, subwords.step]
