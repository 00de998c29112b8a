"""The steps from a recipe's files to words and trees. Each is made once, however many systems ask for it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.recipes.sections import Corpus, ParallelText, Variant, split_of
from fairseq_syntax.runner.implied import IMPLIED
from fairseq_syntax.runner.steps import Call, Step, call
from fairseq_syntax.study.held_out import sentences_to_pass_over
from fairseq_syntax.study.stages import corpus, outside, pair_check, parts, treebanks
from fairseq_syntax.text.forms import holds_both_sides
from fairseq_syntax.text.segmenters import Segmenter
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


def left_out_table(name: str) -> Path:
    return Path("left-out") / f"{name}.tsv"


def steps_of(*artifacts: Artifact) -> list[Step]:
    return [artifact.step for artifact in artifacts]


class Part(NamedTuple):
    """Pairs that stay together down to the data-bin: the user's own corpus, or a further part."""

    text: Artifact  # A folder of words, or of raw sources if an outside parser finds the words.
    label: str  # It tells this part's steps from those of others.
    title: str
    has_trees: bool = False  # They came with it.
    splits: tuple[Split, ...] = ("train",)

    def trees_label(self, parser: str) -> str:
        return f"trees{self.label}" + ("" if parser == DEFAULT_PARSER else f"+{parser}")


class TextPlan:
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
        self.checks: dict[str, Artifact] = {}  # By the name of what they check.
        # The pairs and trees that hold a test sentence, counted from 0. Set before they are used.
        self.leaked_pairs: dict[Path, list[int]] = {}  # By folder of words.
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
            artifacts += [*self.extra_words.values(), *self.monolingual_words.values()]
        return steps_of(*artifacts)

    @property
    def corpus(self) -> Corpus:
        assert self.recipe.corpus
        return self.recipe.corpus

    @cached_property
    def all_words(self) -> Artifact:
        # None of these changes the words, so none may change the step's key.
        train = [part.model_copy(update={"links": []}) for part in self.corpus.train]
        unused = {"tests": {}, "fraction": 1, "extra": {}, "monolingual": None, "check": False}
        files = self.corpus.model_copy(update=unused | {"train": train})
        out = TEXT / "words"
        if not files.data_bin:
            readers = self.source_reader, self.segmenters[1]
            avoided = sentences_to_pass_over(self.corpus, readers)
            checked = self._checked_pairs("train", train)
            stage = call(corpus.prepare, files, readers, out, avoided or None, checked and checked.path)
            return self.make("words", "segment the corpus", stage, [checked.step] if checked else [])
        from fairseq_syntax.study.stages import given_bin  # It imports torch.

        source, target = self.recipe.source.subword_model, self.recipe.target.subword_model
        assert source and target
        return self.make(
            "words",
            "read the data-bin",
            call(given_bin.decode, files, self.segmenters, (source, target), out),
        )

    def _checked_pairs(self, name: str, files: Sequence[ParallelText]) -> Artifact | None:
        pairs = [one.model_copy(update={"trees": None, "weight": None}) for one in files]
        is_simplified = self.recipe.target.simplify or None
        return self._checked(
            name, lambda table, out: call(pair_check.check, pairs, self.langs, table, out, is_simplified)
        )

    def _checked(self, name: str, stage: Callable[[Path, Path], Call]) -> Artifact | None:
        if not self.corpus.check:
            return None
        table, out = left_out_table(name), TEXT / "checks" / name
        step = Step(
            f"check-{name}",
            f"check-{name}",
            stage(table, out),
            [out, table],
            editable=[table],
            deletable=[table],
        )
        self.checks[name] = Artifact(out, self.add(step))
        return self.checks[name]

    @cached_property
    def extra_words(self) -> dict[str, Artifact]:
        """By the part's name, with any test sentences."""
        found = {}
        for name, files in self.corpus.extra.items():
            checked = self._checked_pairs(split_of(name), [files])
            files = files.model_copy(update={"weight": None})
            readers, out = (self.source_reader, self.segmenters[1]), TEXT / f"words.{name}"
            stage = call(
                parts.prepare_extra, files, readers, self.corpus.max_words, out, checked and checked.path
            )
            found[name] = self.make(out.name, f"segment {name}", stage, [checked.step] if checked else [])
        return found

    @cached_property
    def monolingual_words(self) -> dict[str, Artifact]:
        """By side, likewise."""
        sides = zip(parts.SIDES, (self.source_reader, self.segmenters[1]), strict=True)
        return {
            side: self._read_text(side, reader)
            for side, reader in sides
            if getattr(self.corpus.monolingual, side)
        }

    def _read_text(self, side: str, reader: Segmenter) -> Artifact:
        files, encoding = getattr(self.corpus.monolingual, side), str(self.corpus.monolingual.encoding)
        name = f"monolingual-{side}"
        checked = self._checked(
            name,
            lambda table, out: call(parts.check_monolingual, files, encoding, side, reader.lang, table, out),
        )
        stage = call(
            parts.prepare_monolingual,
            files,
            encoding,
            reader,
            self.corpus.max_words,
            TEXT / name,
            checked and checked.path,
        )
        return self.make(name, f"segment {name}", stage, [checked.step] if checked else [])

    def monolingual(self, side: str) -> Artifact:
        lang = self.langs[parts.SIDES.index(side)]
        return self._without_tests(
            self.monolingual_words[side], f"monolingual-{side}", parts.remove_lines, lang
        )

    @property
    def extra_parts(self) -> dict[str, Part]:
        return {
            name: Part(
                self._without_tests(words, name, corpus.remove_pairs, self.langs),
                f".{name}",
                name,
                bool(self.corpus.extra[name].trees),
            )
            for name, words in self.extra_words.items()
        }

    def _without_tests(
        self, words: Artifact, title: str, remove: Callable[..., None], langs: str | tuple[str, str]
    ) -> Artifact:
        if not (leaked := self.leaked_pairs.get(words.path)):
            return words
        kind, *part = words.path.name.split(".")
        name = ".".join([f"{kind}-without-tests", *part])
        stage = call(remove, words.path, langs, leaked, TEXT / name)
        return self.make(name, f"take test sentences out of {title}", stage, [words.step])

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

    def own_part(self, variant: str | None) -> Part:
        words = self._without_tests(self.all_words, "the corpus", corpus.remove_pairs, self.langs)
        label = ""
        if (fraction := self.fraction(variant)) < 1:
            label = f"-{fraction}"
            stage = call(corpus.take_fraction, words.path, self.langs, fraction, TEXT / f"words{label}")
            words = self.make(f"words{label}", f"take {fraction:g} of the corpus", stage, [words.step])
        return Part(words, label, "the corpus", self.corpus.has_trees, SPLITS)

    def words(self, variant: str | None) -> Artifact:
        """Of the own corpus, to train on."""
        return self.words_of(self.own_part(variant))

    def words_of(self, part: Part) -> Artifact:
        if not self.recipe.parser_segments:
            return part.text
        trees = self.outside_part_trees(part, DEFAULT_PARSER)
        name = f"parsed-words{part.label}"
        stage = call(
            outside.take_words, part.text.path, trees.path, self.langs, self.corpus.max_words, TEXT / name
        )
        return self.make(name, f"take the parser's words of {part.title}", stage, steps_of(part.text, trees))

    def outside_part_trees(self, part: Part, parser: str) -> Artifact:
        segments = self.recipe.outside_settings(parser).segments
        text = part.text if segments else self.words_of(part)
        texts: dict[str, Path] = {split: text.path / f"{split}.{self.langs[0]}" for split in part.splits}
        is_raw = segments or self.segmenters[0].is_raw
        reader = Segmenter(self.langs[0], "none" if is_raw else "spaces")
        return self.outside_trees(parser, part.trees_label(parser), part.title, texts, reader, text.step)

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
