"""What each section of a recipe may say. `docs/recipes.md` describes the keys."""

from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.text.forms import CorpusFormat
from fairseq_syntax.text.segmenters import FullWidth, Segmenter, SegmenterName, default_segmenter
from fairseq_syntax.text.test_sets import References
from fairseq_syntax.text.tokenization import Metric, Tokenizer, default_tokenizer
from fairseq_syntax.trees.confidence import Confidence
from fairseq_syntax.trees.corpus import DEFAULT_MAX_WORDS

Item = TypeVar("Item")
Several = Annotated[list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Count = Annotated[int, Field(strict=True, ge=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(gt=0, le=1000)]
LearntSubwords = Literal["bpe", "sentencepiece", "words"]
Name = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=60)]
LanguageCode = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=20)]
Title = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=60)]

BACK_TRANSLATED = "back-translated"  # The name of a part.


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}") from None
    return name


def _as_flags(flags: dict[str, Item]) -> dict[str, Item]:
    """Keys as fairseq's configs spell them, however the user does."""
    return {key.lstrip("-").replace("-", "_"): value for key, value in flags.items()}


def _rising(lines: tuple[int, int]) -> tuple[int, int]:
    if lines[0] > lines[1]:
        raise ValueError("give the first line and then the last")
    return lines


Lines = Annotated[tuple[Count, Count], AfterValidator(_rising)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Flags = Annotated[FlagValues, AfterValidator(_as_flags)]
Grid = Annotated[dict[str, Annotated[list[object], Field(min_length=1)]], AfterValidator(_as_flags)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Language(Section):
    lang: LanguageCode
    segmenter: SegmenterName | None = None
    simplify: bool = False
    lowercase: bool = False
    full_width: FullWidth = "words"
    subwords: LearntSubwords = "bpe"
    subword_size: Count = 32000
    subword_model: Path | None = None
    dictionary: Path | None = None

    def text(self, tool: SegmenterName | None = None) -> Segmenter:
        tool = tool or self.segmenter or default_segmenter(self.lang)
        return Segmenter(self.lang, tool, self.simplify, self.lowercase, self.full_width)


class Source(Language):
    lang: LanguageCode = "zh"
    full_width: FullWidth = "ascii"


class Target(Language):
    lang: LanguageCode = "en"


class Files(Section):
    encoding: Encoding | None = None  # None until loading fills in the recipe's.


class Pairs(Files):
    detokenize: list[Literal["source", "target"]] | None = None  # None is none, or what `from` calls for.


class ParallelText(Pairs):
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
    links: Annotated[Several[Path], Field(max_length=2)] = []
    lines: Lines | None = None

    @model_validator(mode="after")
    def _one_format(self) -> Self:
        if len(self.files) != (2 if self.source else 1) or bool(self.source) != bool(self.target):
            raise ValueError("give source and target, or one of tsv, jsonl, file and data_bin")
        if self.format and not self.file:
            raise ValueError("format goes with file")
        if self.data_bin and (self.lines or self.links):
            raise ValueError("a data_bin takes no lines or links")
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


class ExtraText(ParallelText):
    weight: Weight | None = None


class Monolingual(Files):
    source: Several[Path] = []
    target: Several[Path] = []
    weight: Weight | None = None  # Of the pairs that are made from `target`.


def split_of(part: str) -> str:
    """A further part's name in a data-bin."""
    return f"train-{part}"


class TestSet(Pairs):
    source: Path
    references: Annotated[Several[Path], Field(min_length=1)]
    references_per_segment: Count = 1
    trees: Path | None = None
    lines: Lines | None = None
    groups: Path | None = None
    compounds: Path | None = None
    lexicon: Path | None = None
    part: Literal["valid", "test"] | None = None

    @model_validator(mode="after")
    def _has_compounds(self) -> Self:
        if bool(self.compounds) != bool(self.lexicon) or (self.part and not self.compounds):
            raise ValueError("compounds and lexicon go together, and part needs both")
        return self


class Corpus(Section):
    train: Annotated[Several[ParallelText], Field(min_length=1)]
    extra: dict[Name, ExtraText] = {}
    monolingual: Monolingual = Monolingual()
    check: bool = True
    hold_out: dict[Literal["valid", "test"], Count] = {}
    valid: TestSet | None = None
    tests: dict[Name, TestSet] = {}
    fraction: Share = 1
    max_words: Annotated[Count, Field(le=500)] = DEFAULT_MAX_WORDS

    @model_validator(mode="after")
    def _has_splits(self) -> Self:
        if self.valid and "valid" in self.hold_out:
            raise ValueError("give either valid or hold_out.valid")
        if "valid" in self.tests or ("test" in self.tests and "test" in self.hold_out):
            raise ValueError("a test set has the name of the validation or held-out split")
        for key in ("trees", "links"):
            if len({bool(getattr(part, key)) for part in self.train}) > 1:
                raise ValueError(f"give {key} for every part of train, or for none")
        for name, part in self.extra.items():
            if name == BACK_TRANSLATED:
                raise ValueError(f"{name} is the name of the pairs from monolingual text: choose another")
            if part.data_bin or part.links:
                raise ValueError(f"the extra part {name} takes no data_bin or links")
            if part.trees and not self.has_trees:
                raise ValueError(
                    f"the trees of {name} would differ from the parser's: give train its trees too"
                )
        if any(part.data_bin for part in self.train):
            if len(self.train) > 1 or self.hold_out:
                raise ValueError(
                    "a data_bin is all of train, and valid and tests are files: remove the rest, or hold_out"
                )
            if not (self.valid and self.tests):
                raise ValueError("nothing is held out of a data_bin: give valid and tests")
        return self

    @property
    def data_bin(self) -> Path | None:
        return self.train[0].data_bin

    @property
    def has_trees(self) -> bool:
        return bool(self.train[0].trees)

    @property
    def given_weights(self) -> dict[str, float | None]:
        """Of each part that is trained on beside `train`."""
        weights = {name: part.weight for name, part in self.extra.items()}
        return weights | ({BACK_TRANSLATED: self.monolingual.weight} if self.monolingual.target else {})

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
    side: Literal["source", "target"] = "source"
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
        if self.side == "target":
            if self.adapt or self.tune_bert is not None:
                raise ValueError("adapt and tune_bert are for parsers of the source")
            if "scheme" not in self.model_fields_set:
                self.scheme = "target"
        if self.is_outside:
            if others := sorted(
                self.model_fields_set - {"spacy" if self.spacy else "external", "scheme", "side", "encoding"}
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
    source_subwords: LearntSubwords | None = None
    source_subword_size: Count | None = None


class System(Section):
    """Any other key is a transform's, or a fairseq flag."""

    model_config = ConfigDict(extra="allow")

    grid: Grid = {}
    variant: Name | None = None
    parser: Annotated[Several[Name], Field(min_length=1)] | None = None
    match_parameters: Title | None = None
    checkpoint: Path | None = None
    start_from: Title | None = None
    twin_of: Title | None = None

    def as_twin_of(self, original: "System") -> "System":
        """What it does not set is as in the `original`. The recipe takes out the syntax."""
        return System.model_validate(
            original.model_dump(exclude_unset=True) | self.model_dump(exclude_unset=True)
        )

    @property
    def others(self) -> FlagValues:
        return _as_flags(self.model_extra or {})


class Comparison(Section):
    """One that is named before the results are known. With no `test_set` it is of the mean over all."""

    system: Title
    against: Title | None = None  # By default, the system's baseline.
    test_set: Name | None = None
    metric: Name = "bleu"


class Decoding(Section):
    beam: Count = 5
    average: Annotated[Several[Count], Field(min_length=1)] = [1, 5]
    stops: Count = 1
    lenpen: Annotated[Several[float], Field(min_length=1)] = [1.0]
    mend_loops: bool = False

    @property
    def checkpoints_needed(self) -> int:
        return max(self.average) + self.stops - 1


class Scoring(Section):
    lowercase: bool = False
    tokenize: Tokenizer | None = None
    metric: Metric = "sacrebleu"
    force: bool = False

    def as_flags(self) -> dict[str, object]:
        """What makes `--eval-bleu` count the same tokens, where its defaults do not."""
        flags: dict[str, object] = {"eval_bleu_lowercase": True} if self.lowercase else {}
        if self.tokenize or self.metric != "sacrebleu":
            flags["eval_bleu_tokenize"] = self.tokenize or default_tokenizer(self.metric, [])
        return flags

    def scorer(self, references: References) -> Scorer:
        return Scorer(references, self.lowercase, self.tokenize, self.metric)
