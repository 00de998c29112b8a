"""What a recipe may say. `docs/recipes.md` describes each key."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.evaluation.tokenization import Metric, Tokenizer
from fairseq_syntax.models.abilities import Abilities, abilities_of
from fairseq_syntax.parsers.outside.settings import OutsideSettings
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.text.corpus import CorpusFormat
from fairseq_syntax.text.segmenters import FullWidth, Segmenter, SegmenterName, default_segmenter
from fairseq_syntax.text.subwords import SubwordTool
from fairseq_syntax.text.test_sets import References
from fairseq_syntax.trees.confidence import Confidence
from fairseq_syntax.trees.control_trees import CONTROLS
from fairseq_syntax.trees.corpus import DEFAULT_MAX_WORDS

FORMAT_VERSION = 2
BASELINE = "baseline"
DEFAULT_PARSER = "parser"

Item = TypeVar("Item")
Several = Annotated[list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Count = Annotated[int, Field(strict=True, ge=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Name = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=60)]
LanguageCode = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=20)]
Title = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=60)]


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}") from None
    return name


def _as_flags(flags: dict[str, Item]) -> dict[str, Item]:
    """Keys as fairseq's configs spell them, however the user does."""
    return {key.lstrip("-").replace("-", "_"): value for key, value in flags.items()}


Encoding = Annotated[str, AfterValidator(_known_encoding)]
Flags = Annotated[FlagValues, AfterValidator(_as_flags)]
Grid = Annotated[dict[str, Annotated[list[object], Field(min_length=1)]], AfterValidator(_as_flags)]


class TreeSet(NamedTuple):
    """One set of stored trees in a data-bin."""

    kind: Literal["auto", "gold"]
    scheme: str


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Language(Section):
    lang: LanguageCode
    segmenter: SegmenterName | None = None
    simplify: bool = False
    lowercase: bool = False
    full_width: FullWidth = "words"
    subwords: SubwordTool = "bpe"
    subword_size: Count = 32000
    subword_model: Path | None = None
    dictionary: Path | None = None

    def text(self) -> Segmenter:
        tool = self.segmenter or default_segmenter(self.lang)
        return Segmenter(self.lang, tool, self.simplify, self.lowercase, self.full_width)


class Source(Language):
    lang: LanguageCode = "zh"
    full_width: FullWidth = "ascii"


class Target(Language):
    lang: LanguageCode = "en"


class Files(Section):
    encoding: Encoding | None = None  # None until loading fills in the recipe's.


class ParallelText(Files):
    source: Path | None = None
    target: Path | None = None
    tsv: Path | None = None
    columns: tuple[Count, Count] = (1, 2)
    jsonl: Path | None = None
    keys: tuple[str, str] | None = None
    file: Path | None = None
    data_bin: Path | None = None
    format: CorpusFormat | None = None
    skip_rows: Annotated[int, Field(strict=True, ge=0)] | None = None
    quoted: bool | None = None
    delimiter: str | None = None
    trees: Path | None = None

    @model_validator(mode="after")
    def _one_format(self) -> Self:
        if len(self.files) != (2 if self.source else 1) or bool(self.source) != bool(self.target):
            raise ValueError("give source and target, or one of tsv, jsonl, file and data_bin")
        if self.format and not self.file:
            raise ValueError("format goes with file")
        if self.keys and not (self.jsonl or self.file):
            raise ValueError("jsonl and keys go together, as in keys: [zh, en]")
        return self

    @property
    def files(self) -> list[Path]:
        return [
            path
            for path in (self.source, self.target, self.tsv, self.jsonl, self.file, self.data_bin)
            if path
        ]


class TestSet(Files):
    source: Path
    references: Annotated[Several[Path], Field(min_length=1)]
    references_per_segment: Count = 1
    trees: Path | None = None


class Corpus(Section):
    train: Annotated[Several[ParallelText], Field(min_length=1)]
    hold_out: dict[Literal["valid", "test"], Count] = {}
    valid: TestSet | None = None
    tests: dict[Name, TestSet] = {}
    fraction: Share = 1
    max_words: Annotated[Count, Field(le=500)] = DEFAULT_MAX_WORDS

    @model_validator(mode="after")
    def _has_splits(self) -> Self:
        if bool(self.valid) == ("valid" in self.hold_out):
            raise ValueError("give either valid or hold_out.valid")
        if not (self.tests or "test" in self.hold_out):
            raise ValueError("give tests or hold_out.test")
        if "valid" in self.tests or ("test" in self.tests and "test" in self.hold_out):
            raise ValueError("a test set has the name of the validation or held-out split")
        if len({bool(part.trees) for part in self.train}) > 1:
            raise ValueError("give trees for every part of train, or for none")
        if any(part.data_bin for part in self.train) and (len(self.train) > 1 or self.hold_out):
            raise ValueError(
                "a data_bin is all of train, and valid and tests are files: remove the rest, or hold_out"
            )
        return self

    @property
    def data_bin(self) -> Path | None:
        return self.train[0].data_bin

    @property
    def has_trees(self) -> bool:
        return bool(self.train[0].trees)

    @property
    def held_out_files(self) -> dict[str, TestSet]:
        """The validation and test sets that are not taken from `train`."""
        return ({"valid": self.valid} if self.valid else {}) | self.tests


class Treebank(Files):
    scheme: Name = "ud"
    format: Literal["conll", "brackets"] = "conll"
    train: Several[Path] = []
    valid: Several[Path] = []
    test: Several[Path] = []
    hold_out: dict[Literal["valid", "test"], Annotated[float, Field(ge=0, lt=0.5)]] = {}
    fraction: Share = 1
    skip_bad_trees: bool = False

    @model_validator(mode="after")
    def _has_trees(self) -> Self:
        if not (self.train or self.valid or self.test):
            raise ValueError("give train, valid or test")
        return self

    def has(self, split: str) -> bool:
        if getattr(self, split):
            return True
        is_held_out = any(share for name, share in self.hold_out.items() if name == split)
        return is_held_out and bool(self.train or (self.test and split == "valid"))


class Adaptation(Section):
    method: Literal["self", "v-tri", "c-tri", "i-tri"]
    rounds: Annotated[Count, Field(le=50)] = 20
    patience: Count = 5
    share: Share = 0.5


class Parser(Files):
    scheme: Name = "ud"
    model: Path | None = None
    spacy: Name | None = None
    external: bool = False
    train: Flags = {}
    projective: bool = False
    calibrate: bool = False
    confidence: Confidence | None = None
    vectors: Path | None = None
    bert: Path | None = None  # Once loading has looked for the folder, a relative path is a name on the hub.
    tune_bert: Flags | None = None
    adapt: Adaptation | None = None
    text: Several[Path] = []
    max_sentences: Annotated[Count, Field(ge=2)] = 100_000

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.is_outside:
            if others := sorted(
                self.model_fields_set - {"spacy" if self.spacy else "external", "scheme", "encoding"}
            ):
                raise ValueError(f"an outside parser is used as it is: remove {', '.join(others)}")
            # Its labels need not be any treebank's, so it shares no head unless the recipe says so.
            if "scheme" not in self.model_fields_set:
                self.scheme = "spacy" if self.spacy else "external"
        if self.model and (self.vectors or self.bert or self.adapt):
            raise ValueError("model is used as it is: remove it, or vectors, bert and adapt")
        if self.tune_bert is not None and not self.bert:
            raise ValueError("tune_bert needs bert")
        return self

    @property
    def is_outside(self) -> bool:
        return bool(self.spacy or self.external)


class Variant(Section):
    """Another data-bin from the same corpus."""

    fraction: Share | None = None
    source_subwords: SubwordTool | None = None
    source_subword_size: Count | None = None


class System(Section):
    """Any other key is a fairseq flag."""

    model_config = ConfigDict(extra="allow")

    grid: Grid = {}
    variant: Name | None = None
    parser: Annotated[Several[Name], Field(min_length=1)] | None = None
    match_parameters: Title | None = None
    checkpoint: Path | None = None
    start_from: Title | None = None

    @property
    def flags(self) -> FlagValues:
        return _as_flags(self.model_extra or {})


class Decoding(Section):
    beam: Count = 5
    average: Annotated[Several[Count], Field(min_length=1)] = [1, 5]
    stops: Count = 1
    lenpen: Annotated[Several[float], Field(min_length=1)] = [1.0]

    @property
    def checkpoints_needed(self) -> int:
        return max(self.average) + self.stops - 1


class Scoring(Section):
    lowercase: bool = False
    tokenize: Tokenizer | None = None
    metric: Metric = "sacrebleu"
    force: bool = False

    def scorer(self, references: References) -> Scorer:
        return Scorer(references, self.lowercase, self.tokenize, self.metric)


class Recipe(Section):
    format_version: Count = FORMAT_VERSION
    description: str = ""
    encoding: Encoding = "utf-8"
    source: Source = Source()
    target: Target = Target()
    joined_dictionary: bool = False
    corpus: Corpus | None = None
    variants: dict[Name, Variant] = {}
    treebanks: dict[Name, Treebank] = {}
    parser: Parser | None = None
    parsers: dict[Name, Parser] = {}
    train: Flags = {}
    systems: dict[
        Title, Annotated[System, BeforeValidator(lambda value: {} if value is None else value)]
    ] = {}
    seeds: Annotated[Several[Annotated[int, Field(strict=True, ge=0, lt=2**31)]], Field(min_length=1)] = [1]
    grid: Grid = {}
    grid_for: Literal["all", "baseline"] = "all"
    decoding: Decoding = Decoding()
    scoring: Scoring = Scoring()
    processes: Count = 1
    tensorboard: bool = False
    keep_test_sentences: bool = False

    @property
    def all_parsers(self) -> dict[str, Parser]:
        return ({DEFAULT_PARSER: self.parser} if self.parser else {}) | self.parsers

    @property
    def own_parsers(self) -> dict[str, Parser]:
        """Those that this package trains or loads."""
        return {name: parser for name, parser in self.all_parsers.items() if not parser.is_outside}

    @property
    def parser_segments(self) -> bool:
        """Whether an outside parser finds the source's words, since nothing else is named to."""
        has_words = self.source.segmenter or not self.corpus or self.corpus.has_trees or self.corpus.data_bin
        return bool(self.parser and self.parser.is_outside and not has_words)

    def source_text(self) -> Segmenter:
        """What stands between the source's words, or its raw lines, and the subword model."""
        source = (
            self.source.model_copy(update={"segmenter": "spaces"}) if self.parser_segments else self.source
        )
        return source.text()

    def source_words(self) -> Segmenter:
        """What splits raw source text where words are wanted, as by our own parsers."""
        text = self.source_text()
        if text.is_raw or self.parser_segments:
            with suppress(InputError):
                return replace(text, tool=default_segmenter(text.lang))
            return replace(text, tool="spaces")
        return text

    def outside_settings(self, name: str) -> OutsideSettings:
        segments = self.parser_segments and name == DEFAULT_PARSER
        return OutsideSettings(spacy=self.all_parsers[name].spacy, segments=segments)

    def with_full_width_apart(self) -> "Recipe":
        """Where the recipe is silent, full-width letters and digits are split as in format version 1."""
        sides = {"source": self.source, "target": self.target}
        silent = {name: side for name, side in sides.items() if "full_width" not in side.model_fields_set}
        apart = {"full_width": "apart"}
        return self.model_copy(update={name: side.model_copy(update=apart) for name, side in silent.items()})

    def parsers_of(self, name: str) -> list[str]:
        """Those that give a system, or the one that it matches in size, its trees."""
        system = self.systems[name]
        return self.systems[system.match_parameters or name].parser or [DEFAULT_PARSER]

    def parser_settings(self, name: str) -> Parser:
        """Where the corpus brings its trees, the default parser may be missing from the recipe."""
        return self.all_parsers.get(name, Parser())

    def has_phrases(self, scheme: str) -> bool:
        return any(bank.format == "brackets" for bank in self.treebanks.values() if bank.scheme == scheme)

    def flags_of(self, name: str, settings: FlagValues | None = None) -> FlagValues:
        """A system's flags, with the `settings` chosen from a grid."""
        flags = {"arch": "transformer", **self.train, **self.systems[name].flags, **(settings or {})}
        for key in ("schemes", "methods"):
            if isinstance(names := flags.get(key), list):
                flags[key] = ",".join(map(str, names))
        return {key: value for key, value in flags.items() if value is not None}

    def abilities_of(self, name: str, settings: FlagValues | None = None) -> Abilities:
        return abilities_of(self.flags_of(name, settings))

    def schemes_of(self, name: str, settings: FlagValues) -> list[str]:
        """Those that the system names. With none, it takes all."""
        return str(self.flags_of(name, settings).get("schemes", "")).replace(",", " ").split()

    def trees_of(self, name: str, settings: FlagValues) -> list[TreeSet]:
        """The stored trees that a system learns from or reads."""
        if not self.abilities_of(name, settings).needs_trees:
            return []
        source = self.flags_of(name, settings).get("tree_source", "auto")
        trees = []
        if source in ("auto", "both"):
            trees += [TreeSet("auto", self.parser_settings(one).scheme) for one in self.parsers_of(name)]
        if source in ("gold", "both"):
            trees += sorted(
                {TreeSet("gold", bank.scheme) for bank in self.treebanks.values() if bank.has("train")}
            )
        wanted = self.schemes_of(name, settings)
        return [one for one in trees if not wanted or one.scheme in wanted]

    def baseline_of(self, name: str) -> str | None:
        """The system that `name` is measured against: `baseline`, or the first plain one on the same data.

        An LSTM with syntax is measured against the first plain LSTM, where there is one.
        """
        variant = self.systems[name].variant
        peers = [other for other, system in self.systems.items() if system.variant == variant]
        plain = [other for other in peers if self.role_of(other) == "plain"]
        lstms = [other for other in plain if self.abilities_of(other).is_lstm]
        if lstms and name not in plain and self.abilities_of(name).is_lstm:
            return lstms[0]
        return BASELINE if BASELINE in peers else next(iter(plain), None)

    def role_of(self, name: str) -> Literal["plain", "control", "syntax"]:
        if self.systems[name].match_parameters or self.flags_of(name).get("tree_source") in CONTROLS:
            return "control"
        abilities = self.abilities_of(name)
        return "syntax" if abilities.needs_trees or abilities.needs_parser else "plain"

    def grid_of(self, name: str) -> dict[str, list[object]]:
        """A flag that a system sets itself is not searched."""
        system = self.systems[name]
        shared = self.grid if self.grid_for == "all" or self.baseline_of(name) == name else {}
        return {key: values for key, values in shared.items() if key not in system.flags} | system.grid

    def trial_count(self, name: str) -> int:
        return prod(map(len, self.grid_of(name).values()))

    def trials_of(self, name: str) -> list[FlagValues]:
        grid = self.grid_of(name)
        return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]

    @property
    def training_count(self) -> int:
        """Of systems. The best trial serves as the first seed."""
        return sum(self.trial_count(name) + len(self.seeds) - 1 for name in self.systems)
