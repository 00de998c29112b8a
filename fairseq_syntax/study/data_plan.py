"""The steps that make a recipe's data. Each is made once, however many systems ask for it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fairseq_syntax.recipes.schema import Corpus, Recipe, Treebank, Variant
from fairseq_syntax.runner.steps import Step
from fairseq_syntax.text.subwords import SUFFIXES
from fairseq_syntax.trees.files import BRACKETS, CONLLU

SPLITS: tuple[Literal["train", "valid"], ...] = ("train", "valid")


class Made(NamedTuple):
    path: Path
    step: Step


class DataPlan:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.segmenters = recipe.source.text(), recipe.target.text()
        self.langs = recipe.source.lang, recipe.target.lang
        self.steps: dict[str, Step] = {}

    def add(self, step: Step) -> Step:
        return self.steps.setdefault(step.name, step)

    def make(
        self, name: str, title: str, stage: str, out: Path, needs: Sequence[Step], **arguments: Any
    ) -> Made:
        """A quick step whose stage writes `out`."""
        return Made(out, self.add(Step(name, title, stage, {**arguments, "out": out}, [out], needs)))

    @property
    def corpus(self) -> Corpus:
        assert self.recipe.corpus
        return self.recipe.corpus

    @cached_property
    def all_words(self) -> Made:
        corpus = self.corpus.model_copy(update={"tests": {}, "fraction": 1})
        arguments = {"corpus": corpus, "segmenters": self.segmenters}
        return self.make("words", "segment the corpus", "corpus.prepare", Path("text/words"), [], **arguments)

    @property
    def valid_set(self) -> Made:
        return self.all_words._replace(path=self.all_words.path / "held-out" / "valid")

    @cached_property
    def test_sets(self) -> dict[str, Made]:
        sets = {}
        if "test" in self.corpus.hold_out:
            sets["test"] = self.all_words._replace(path=self.all_words.path / "held-out" / "test")
        for name, files in self.corpus.tests.items():
            out = Path("text/test-sets") / name
            sets[name] = self.make(
                f"test-set.{name}", f"read {name}", "corpus.copy_test_set", out, [], files=files
            )
        self.make(
            "overlap",
            "look for test sentences in training",
            "corpus.count_overlap",
            Path("text/overlap.tsv"),
            [self.all_words.step, *(made.step for made in sets.values())],
            test_sets={name: made.path for name, made in sets.items()},
            training_source=self.all_words.path / f"train.{self.langs[0]}",
            segmenter=self.segmenters[0],
        )
        return sets

    @property
    def test_splits(self) -> list[str]:
        """The test sets' names in a data-bin, as fairseq-preprocess would give them."""
        return [f"test{index or ''}" for index in range(len(self.test_sets))]

    def _variant(self, name: str | None) -> Variant:
        return self.recipe.variants[name] if name else Variant()

    def words(self, variant: str | None) -> Made:
        fraction, whole = self._variant(variant).fraction or self.corpus.fraction, self.all_words
        if fraction == 1:
            return whole
        name, arguments = (
            f"words-{fraction}",
            {"words": whole.path, "langs": self.langs, "fraction": fraction},
        )
        title = f"take {fraction:g} of the corpus"
        return self.make(name, title, "corpus.take_fraction", Path("text") / name, [whole.step], **arguments)

    def subwords(self, variant: str | None) -> tuple[Made, Made]:
        words, changes, source, target = (
            self.words(variant),
            self._variant(variant),
            self.recipe.source,
            self.recipe.target,
        )

        def learn(lang: str, suffix: str, size: int) -> Made:
            name, text = _named("subwords", variant), words.path / f"train.{lang}"
            out, title = Path("text") / name / f"{lang}{suffix}", f"learn {name} for {lang}"
            return self.make(
                f"{name}.{lang}", title, "data_bin.learn", out, [words.step], words=text, size=size
            )

        return (
            learn(
                source.lang,
                SUFFIXES[changes.source_subwords or source.subwords],
                changes.source_subword_size or source.subword_size,
            ),
            learn(target.lang, SUFFIXES[target.subwords], target.subword_size),
        )

    def data_bin(self, variant: str | None, parser: str | None = None) -> Made:
        """It holds one set of automatic trees, so each further `parser` has its own."""
        name = _named("data-bin", variant) + f"+{parser}" * bool(parser)
        words, models = self.words(variant), self.subwords(variant)
        subwords, needs = [model.path for model in models], [words.step, *(model.step for model in models)]
        arguments = {"words": words.path, "langs": self.langs, "subwords": subwords}
        made = self.make(name, f"make {name}", "data_bin.binarize", Path(name), needs, **arguments)
        for split, (title, test_set) in zip(self.test_splits, self.test_sets.items(), strict=True):
            arguments = {"test_set": test_set.path, "split": split, "segmenters": self.segmenters}
            arguments |= {"subwords": subwords, "data_bin": made.path}
            prefix = f"{split}.{'-'.join(self.langs)}"
            outputs = [
                made.path / f"{prefix}.{lang}.{kind}" for lang in self.langs for kind in ("bin", "idx")
            ]
            needs = [made.step, test_set.step]
            self.add(
                Step(
                    f"{name}.{split}",
                    f"add {title} to {name}",
                    "data_bin.add_test_set",
                    arguments,
                    outputs,
                    needs,
                )
            )
        return made

    def treebank(self, name: str) -> Made:
        # Its scheme does not change its trees.
        treebank = self.recipe.treebanks[name].model_copy(
            update={"scheme": Treebank.model_fields["scheme"].default}
        )
        arguments = {"treebank": treebank, "segmenter": self.segmenters[0]}
        out = Path("treebanks") / name
        return self.make(
            f"treebank.{name}", f"read treebank {name}", "treebanks.prepare", out, [], **arguments
        )

    def suffix(self, scheme: str) -> str:
        return BRACKETS if self.recipe.has_phrases(scheme) else CONLLU

    def treebank_files(self, scheme: str, split: Literal["train", "valid", "test"]) -> dict[str, Made]:
        names = [
            name for name, bank in self.recipe.treebanks.items() if bank.scheme == scheme and bank.has(split)
        ]
        return {
            name: Made(self.treebank(name).path / f"{split}{self.suffix(scheme)}", self.treebank(name).step)
            for name in names
        }

    def gold_files(self, scheme: str) -> tuple[dict[str, list[Path]], list[Step]]:
        files = {split: list(self.treebank_files(scheme, split).values()) for split in SPLITS}
        splits: dict[str, list[Path]] = {
            split: [part.path for part in parts] for split, parts in files.items() if parts
        }
        return splits, list(dict.fromkeys(part.step for parts in files.values() for part in parts))

    def gold_trees(self, variant: str | None, parser: str | None, scheme: str) -> Step:
        return self.store_trees(variant, parser, scheme, "gold", *self.gold_files(scheme))

    def store_trees(
        self,
        variant: str | None,
        parser: str | None,
        scheme: str,
        kind: str,
        splits: Mapping[Any, list[Path]],
        needs: list[Step],
    ) -> Step:
        data_bin, subwords = self.data_bin(variant, parser), self.subwords(variant)[0]
        arguments: dict[str, Any] = {"splits": splits, "scheme": scheme, "kind": kind, "langs": self.langs}
        arguments |= {"subwords": subwords.path, "data_bin": data_bin.path}
        outputs = [data_bin.path / "trees" / scheme / f"{kind}.{split}" for split in splits]
        name, title = f"{data_bin.path}.{scheme}.{kind}", f"add {kind} {scheme} trees to {data_bin.path}"
        return self.add(
            Step(name, title, "parsing.store", arguments, outputs, [*needs, data_bin.step, subwords.step])
        )


def _named(stem: str, variant: str | None) -> str:
    return f"{stem}-{variant}" if variant else stem
