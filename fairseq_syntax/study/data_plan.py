"""The steps that make a recipe's data. Each is made once, however many systems ask for it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.sections import Corpus, Language, Variant
from fairseq_syntax.runner.implied import IMPLIED
from fairseq_syntax.runner.steps import Call, Step, call
from fairseq_syntax.study.held_out import sentences_to_pass_over
from fairseq_syntax.study.stages import corpus, data_bin, outside, treebanks
from fairseq_syntax.text.forms import holds_both_sides
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SUFFIXES, SubwordTool, subword_tool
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

    def __init__(
        self,
        recipe: Resolved,
        holds_input: Callable[[Path], bool] = lambda _: False,
        command: ParserCommand | None = None,
    ) -> None:
        self.recipe = recipe
        self.holds_input = holds_input
        self.command = command
        self.segmenters = recipe.segmenters
        self.source_reader = recipe.source_reader
        self.langs = recipe.langs
        self.steps: dict[str, Step] = {}
        # The pairs and trees that hold a test sentence, counted from 0. Set before they are used.
        self.leaked_pairs: list[int] = []
        self.leaked_trees: dict[tuple[str, Split], list[int]] = {}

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
        # None of these changes the words, so none may change the step's key.
        train = [part.model_copy(update={"links": []}) for part in self.corpus.train]
        files = self.corpus.model_copy(update={"tests": {}, "fraction": 1, "train": train})
        out = TEXT / "words"
        if not files.data_bin:
            readers = self.source_reader, self.segmenters[1]
            avoided = sentences_to_pass_over(self.corpus, readers)
            stage = call(corpus.prepare, files, readers, out, avoided or None)
            return self.make("words", "segment the corpus", stage)
        from fairseq_syntax.study.stages import given_bin  # It imports torch.

        source, target = self.recipe.source.subword_model, self.recipe.target.subword_model
        assert source and target
        return self.make(
            "words",
            "read the data-bin",
            call(given_bin.decode, files, self.segmenters, (source, target), out),
        )

    @property
    def valid_set(self) -> Artifact:
        return self.all_words / "held-out/valid"

    @cached_property
    def test_sets(self) -> dict[str, Artifact]:
        sets = {"test": self.all_words / "held-out/test"} if "test" in self.corpus.hold_out else {}
        for name, files in self.corpus.tests.items():
            segmenter = self.source_reader if files.trees else None
            # The languages choose the sides of such a file, and must not change the key of any other.
            has_both = any(
                holds_both_sides(path, str(files.encoding), path == files.source) for path in files.references
            ) or holds_both_sides(files.source, str(files.encoding), False)
            langs = self.langs if has_both or files.detokenize else None
            stage = call(corpus.copy_test_set, files, TEXT / "test-sets" / name, segmenter, langs)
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
        text = self.training_text(variant)
        if not self.recipe.parser_segments:
            return text
        trees = self.outside_corpus_trees(variant, DEFAULT_PARSER)
        name = self.trees_label(variant, DEFAULT_PARSER).replace("trees", "parsed-words")
        stage = call(
            outside.take_words, text.path, trees.path, self.langs, self.corpus.max_words, TEXT / name
        )
        return self.make(name, "take the parser's words", stage, steps_of(text, trees))

    def training_text(self, variant: str | None) -> Artifact:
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

    def trees_label(self, variant: str | None, parser: str) -> str:
        fraction = self.fraction(variant)
        label = f"trees-{fraction}" if fraction < 1 else "trees"
        return label if parser == DEFAULT_PARSER else f"{label}+{parser}"

    def outside_corpus_trees(self, variant: str | None, parser: str) -> Artifact:
        segments = self.recipe.outside_settings(parser).segments
        text = self.training_text(variant) if segments else self.words(variant)
        texts: dict[str, Path] = {split: text.path / f"{split}.{self.langs[0]}" for split in SPLITS}
        is_raw = segments or self.segmenters[0].is_raw
        reader = Segmenter(self.langs[0], "none" if is_raw else "spaces")
        return self.outside_trees(
            parser, self.trees_label(variant, parser), "the corpus", texts, reader, text.step
        )

    def test_trees_folder(self, test_set: str, parser: str) -> Path:
        return TEXT / f"test-trees.{test_set}+{parser}"

    def outside_test_trees(self, test_set: str, parser: str) -> Artifact:
        source = self.test_sets[test_set] / "source"
        label = self.test_trees_folder(test_set, parser).name
        trees = self.outside_trees(
            parser, label, test_set, {"test": source.path}, self.source_reader, source.step
        )
        return trees / "test.conllu"

    def outside_trees(
        self, parser: str, name: str, title: str, texts: dict[str, Path], reader: Segmenter, need: Step
    ) -> Artifact:
        settings = self.recipe.outside_settings(parser)
        identity = settings.open(reader.lang, self.command).identity()
        writer = self.segmenters[self.langs.index(reader.lang)]
        out = TEXT / name
        stage = call(outside.parse, texts, reader, writer, settings, identity, out, self.command)
        step = Step(name, f"parse {title}", stage, [out], [need], ["command"], resumable=True)
        return Artifact(out, self.add(step))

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
            stage = call(data_bin.learn, text, size, out, other, any_text, single_digits)
            return self.make(step, f"learn {name} for {side.lang}", stage, [words.step])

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
        step = self.add(Step(name, f"make {name}", stage, outputs, steps_of(words, source, target)))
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
        )

    def _split_files(self, folder: Path, split: str) -> list[Path]:
        pair = "-".join(self.langs)
        return [folder / f"{split}.{pair}.{lang}.{kind}" for lang in self.langs for kind in ("bin", "idx")]

    def treebank(self, name: str) -> Artifact:
        # Its scheme does not change its trees.
        files = self.recipe.treebanks[name].model_copy(update={"scheme": IMPLIED["scheme"]})
        out = Path("treebanks") / name
        if self.holds_input(out):
            out = TEXT / out
        stage = call(treebanks.prepare, files, self.recipe.words_of(self.recipe.treebanks[name].scheme), out)
        return self.make(f"treebank.{name}", f"read treebank {name}", stage)

    def suffix(self, scheme: str) -> str:
        return BRACKETS if self.recipe.has_phrases(scheme) else CONLLU

    def treebank_file(self, name: str, split: Split) -> Artifact:
        suffix = self.suffix(self.recipe.treebanks[name].scheme)
        trees = self.treebank(name) / f"{split}{suffix}"
        if not (leaked := self.leaked_trees.get((name, split))):
            return trees
        label = name if split == "train" else f"{name}.{split}"
        out = TEXT / "treebanks-without-tests" / f"{label}{suffix}"
        stage = call(treebanks.remove_trees, trees.path, leaked, out)
        title = f"take test sentences out of treebank {label}"
        return self.make(f"treebank.{label}.without-tests", title, stage, [trees.step])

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
