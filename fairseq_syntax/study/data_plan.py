"""The steps that make a recipe's data. Each is made once, however many systems ask for it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Corpus, Recipe, Treebank, Variant
from fairseq_syntax.runner.steps import Call, Step, call
from fairseq_syntax.study.stages import corpus, data_bin, treebanks
from fairseq_syntax.text.subwords import SUFFIXES
from fairseq_syntax.trees.files import BRACKETS, CONLLU

Split = Literal["train", "valid", "test"]

SPLITS: tuple[Split, ...] = ("train", "valid")
TEXT = Path("text")


class Artifact(NamedTuple):
    """A file or folder in the run's folder, and the step that makes it."""

    path: Path
    step: Step

    def __truediv__(self, name: str) -> "Artifact":
        return Artifact(self.path / name, self.step)


def steps_of(*artifacts: Artifact) -> list[Step]:
    return [artifact.step for artifact in artifacts]


class DataPlan:
    """`holds_input` tells whether a place in the run's folder is taken by one of the user's inputs."""

    def __init__(self, recipe: Recipe, holds_input: Callable[[Path], bool] = lambda _: False) -> None:
        self.recipe = recipe
        self.holds_input = holds_input
        self.segmenters = recipe.source.text(), recipe.target.text()
        self.langs = recipe.source.lang, recipe.target.lang
        self.steps: dict[str, Step] = {}
        # The training pairs and trees that hold a test sentence, counted from 0. Set before they are used.
        self.leaked_pairs: list[int] = []
        self.leaked_trees: dict[str, list[int]] = {}

    def add(self, step: Step) -> Step:
        known = self.steps.setdefault(step.name, step)
        if known.call != step.call:
            raise RuntimeError(f"two different steps are named {step.name}")
        return known

    def make(
        self, name: str, title: str, stage: Call, needs: Sequence[Step] = (), cost: float = 0
    ) -> Artifact:
        """A step whose only output is its stage's `out`."""
        out = stage.arguments["out"]
        assert isinstance(out, Path)
        return Artifact(out, self.add(Step(name, title, stage, [out], needs, cost=cost)))

    def reading_steps(self) -> list[Step]:
        """Those that read the user's corpus, test sets and treebanks."""
        artifacts = list(map(self.treebank, self.recipe.treebanks))
        if self.recipe.corpus:
            artifacts += [self.all_words, *self.test_sets.values()]
        return steps_of(*artifacts)

    @property
    def corpus(self) -> Corpus:
        assert self.recipe.corpus
        return self.recipe.corpus

    @cached_property
    def all_words(self) -> Artifact:
        # Neither changes the words, so neither may change the step's key.
        files = self.corpus.model_copy(update={"tests": {}, "fraction": 1})
        return self.make(
            "words", "segment the corpus", call(corpus.prepare, files, self.segmenters, TEXT / "words")
        )

    @property
    def valid_set(self) -> Artifact:
        return self.all_words / "held-out/valid"

    @cached_property
    def test_sets(self) -> dict[str, Artifact]:
        sets = {"test": self.all_words / "held-out/test"} if "test" in self.corpus.hold_out else {}
        for name, files in self.corpus.tests.items():
            segmenter = self.segmenters[0] if files.trees else None
            stage = call(corpus.copy_test_set, files, TEXT / "test-sets" / name, segmenter)
            sets[name] = self.make(f"test-set.{name}", f"read {name}", stage)
        return sets

    @property
    def held_out_sets(self) -> dict[str, Artifact]:
        return {"valid": self.valid_set, **self.test_sets} if self.recipe.corpus else {}

    @property
    def test_splits(self) -> dict[str, str]:
        """Each test set's name in a data-bin, as fairseq-preprocess would give it."""
        return {name: f"test{index or ''}" for index, name in enumerate(self.test_sets)}

    def variant(self, name: str | None) -> Variant:
        return self.recipe.variants[name] if name else Variant()

    def fraction(self, variant: str | None) -> float:
        return self.variant(variant).fraction or self.corpus.fraction

    def words(self, variant: str | None) -> Artifact:
        """The words to train on."""
        words = self.all_words
        if self.leaked_pairs:
            name = "words-without-tests"
            stage = call(corpus.remove_pairs, words.path, self.langs, self.leaked_pairs, TEXT / name)
            words = self.make(name, "take test sentences out of the corpus", stage, [words.step])
        if (fraction := self.fraction(variant)) < 1:
            name = f"words-{fraction}"
            stage = call(corpus.take_fraction, words.path, self.langs, fraction, TEXT / name)
            words = self.make(name, f"take {fraction:g} of the corpus", stage, [words.step])
        return words

    def subwords(self, variant: str | None) -> tuple[Artifact, Artifact]:
        words = self.words(variant)
        name = _named("subwords", variant)

        def learn(lang: str, suffix: str, size: int) -> Artifact:
            stage = call(data_bin.learn, words.path / f"train.{lang}", size, TEXT / name / f"{lang}{suffix}")
            return self.make(f"{name}.{lang}", f"learn {name} for {lang}", stage, [words.step])

        source, target = self.recipe.source, self.recipe.target
        source_tool = self.variant(variant).source_subwords or source.subwords
        source_size = self.variant(variant).source_subword_size or source.subword_size
        return (
            learn(source.lang, SUFFIXES[source_tool], source_size),
            learn(target.lang, SUFFIXES[target.subwords], target.subword_size),
        )

    def data_bin(self, system: str) -> Artifact:
        """A data-bin holds one set of automatic trees a scheme, so each further parser has its own."""
        variant = self.recipe.systems[system].variant
        name = _named("data-bin", variant)
        if (parsers := self.recipe.parsers_of(system)) != [DEFAULT_PARSER]:
            name = "+".join([name, *parsers])
        folder = Path(name)
        words = self.words(variant)
        source, target = self.subwords(variant)
        subwords = source.path, target.path
        outputs = [folder, *(folder / f"dict.{lang}.txt" for lang in self.langs)]
        outputs += [file for split in SPLITS for file in self._split_files(folder, split)]
        stage = call(data_bin.binarize, words.path, self.langs, subwords, folder)
        step = self.add(Step(name, f"make {name}", stage, outputs, steps_of(words, source, target)))
        for title, split in self.test_splits.items():
            test_set = self.test_sets[title]
            stage = call(data_bin.add_test_set, test_set.path, split, self.segmenters, subwords, folder)
            outputs = self._split_files(folder, split)
            self.add(Step(f"{name}.{split}", f"add {title} to {name}", stage, outputs, [step, test_set.step]))
        return Artifact(folder, step)

    def _split_files(self, folder: Path, split: str) -> list[Path]:
        pair = "-".join(self.langs)
        return [folder / f"{split}.{pair}.{lang}.{kind}" for lang in self.langs for kind in ("bin", "idx")]

    def treebank(self, name: str) -> Artifact:
        # Its scheme does not change its trees.
        files = self.recipe.treebanks[name].model_copy(
            update={"scheme": Treebank.model_fields["scheme"].default}
        )
        out = Path("treebanks") / name
        if self.holds_input(out):
            out = TEXT / out
        stage = call(treebanks.prepare, files, self.segmenters[0], out)
        return self.make(f"treebank.{name}", f"read treebank {name}", stage)

    def suffix(self, scheme: str) -> str:
        return BRACKETS if self.recipe.has_phrases(scheme) else CONLLU

    def treebank_file(self, name: str, split: Split) -> Artifact:
        suffix = self.suffix(self.recipe.treebanks[name].scheme)
        trees = self.treebank(name) / f"{split}{suffix}"
        if split != "train" or not self.leaked_trees.get(name):
            return trees
        out = TEXT / "treebanks-without-tests" / f"{name}{suffix}"
        stage = call(treebanks.remove_trees, trees.path, self.leaked_trees[name], out)
        title = f"take test sentences out of treebank {name}"
        return self.make(f"treebank.{name}.without-tests", title, stage, [trees.step])

    def treebank_files(self, scheme: str, split: Split) -> dict[str, Artifact]:
        return {
            name: self.treebank_file(name, split)
            for name, bank in self.recipe.treebanks.items()
            if bank.scheme == scheme and bank.has(split)
        }

    def gold_files(self, scheme: str) -> tuple[dict[str, list[Path]], list[Step]]:
        """The scheme's files for training and validation, and the steps that make them."""
        paths: dict[str, list[Path]] = {}
        steps = []
        for split in SPLITS:
            for trees in self.treebank_files(scheme, split).values():
                paths.setdefault(split, []).append(trees.path)
                steps.append(trees.step)
        return paths, list(dict.fromkeys(steps))


def _named(stem: str, variant: str | None) -> str:
    return f"{stem}-{variant}" if variant else stem
