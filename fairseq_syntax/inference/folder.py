"""A model folder's `model.json`: what the folder holds, and how it reads and writes text."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.abilities import parser_abilities
from fairseq_syntax.parsers.outside.parser import OutsideParser
from fairseq_syntax.parsers.outside.settings import OutsideSettings, ParserCommand
from fairseq_syntax.storage import read_versioned, write_versioned
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SUFFIXES, SubwordModel, SubwordTool, load_subwords
from fairseq_syntax.trees.confidence import Confidence, Curve

FORMAT_VERSION = 4  # What each version adds has defaults, and an earlier reader would pass over it.
CHECKPOINT = "model.pt"
CTRANSLATE2_FOLDER = "ctranslate2"
SHORTLIST = f"{CTRANSLATE2_FOLDER}/vmap.txt"
BERT_FOLDER = "bert"
ENCODER_FOLDER = "encoder"
PARSER_FOLDER = "parser"
_REMEDY = "Copy the folder again from where it came, or make it anew with `run`, `pack` or `export`"

Side = Literal["source", "target"]
SIDES: tuple[Side, Side] = "source", "target"


class Tags(BaseModel):
    """The language tags that a fairseq model adds itself, and CTranslate2 must be given."""

    before_source: list[str] = []
    after_source: list[str] = []
    before_target: list[str] = []


class TranslationSettings(BaseModel, extra="allow"):
    """Any other key names a FolderPart."""

    target: Segmenter
    source_subwords: SubwordTool
    target_subwords: SubwordTool
    max_source_positions: int
    max_target_positions: int
    beam: int = Field(ge=1)
    lenpen: float
    engine: Literal["fairseq", "ctranslate2"] = "fairseq"
    carries_parser: bool = False  # Translating needs trees, which the folder's own parser makes.
    carries_encoder: bool = False  # The model reads a pretrained encoder's states.
    projective: bool = False
    outside: OutsideSettings | None = None  # A parser that translating needs, and the user must have.
    reads_outside_trees: bool = False
    shortlist: bool = False  # CTranslate2 scores only the target subwords that SHORTLIST names.
    placeholders: bool = False  # The model has learnt to copy them.
    tags: Tags | None = None  # For CTranslate2, if the model is from Hugging Face.

    @property
    def needs_trees(self) -> bool:
        return self.carries_parser or self.reads_outside_trees

    def subword_file(self, side: Side) -> str:
        return side + SUFFIXES[self.source_subwords if side == "source" else self.target_subwords]


class Calibration(BaseModel, allow_inf_nan=False):
    curves: dict[Confidence, Curve] = {}
    default: Confidence = "local"


class ModelSettings(BaseModel):
    arch: str
    source: Segmenter
    translation: TranslationSettings | None = None  # None for a stand-alone parser.
    schemes: list[str] = []  # A joint model's parser heads.
    phrase_schemes: list[str] = []  # Those of them that are span heads.
    parameters: int | None = None
    calibrations: dict[str, Calibration] = {}  # By `head_name`.
    digests: dict[str, str] = {}  # SHA-256 of each file. The first release wrote none.

    def head_name(self, scheme: str | None) -> str:
        return scheme or next(iter(self.schemes), "parser")

    def parses_phrases(self, scheme: str | None) -> bool:
        if self.translation:
            return self.head_name(scheme) in self.phrase_schemes
        import fairseq_syntax.plugin  # noqa: F401  (registers the parsers, and imports torch)

        abilities = parser_abilities(self.arch)
        return abilities is not None and abilities.constituency

    def segmenter(self, side: Side) -> Segmenter:
        return self.translation.target if self.translation and side == "target" else self.source

    def outside_segmenter(self, command: ParserCommand | None) -> OutsideParser | None:
        """The outside parser, if it finds the source's words. Its trees may have no arcs."""
        outside = self.translation.outside if self.translation else None
        if not (outside and outside.segments):
            return None
        parser = outside.open(self.source.lang, command)
        parser.words_only = True
        return parser

    def outside_parser(self, command: ParserCommand | None) -> OutsideParser | None:
        """The outside parser, if the model reads its trees."""
        if self.translation and self.translation.outside and self.translation.reads_outside_trees:
            return self.translation.outside.open(self.source.lang, command)
        return None

    def dictionary_file(self, side: Side) -> str:
        return f"dict.{self.segmenter(side).lang}.txt"

    def subwords(self, folder: Path, side: Side) -> SubwordModel:
        assert self.translation
        return load_subwords(
            part_of(folder, self.translation.subword_file(side)), self.segmenter(side).is_raw
        )

    def vocabulary(self, folder: Path, side: Side) -> list[str]:
        """The commonest subwords come first."""
        assert self.translation
        if self.translation.engine == "fairseq":
            return [line.partition(" ")[0] for line in read_lines(folder / self.dictionary_file(side))]
        path = folder / CTRANSLATE2_FOLDER / "shared_vocabulary.json"
        if not path.exists():
            path = folder / CTRANSLATE2_FOLDER / f"{side}_vocabulary.json"
        try:
            return json.loads(path.read_bytes())
        except (ValueError, FileNotFoundError):
            raise InputError(f"{CTRANSLATE2_FOLDER}/{path.name} is missing or cut off") from None

    def known_subwords(self, folder: Path, side: Side) -> SubwordModel:
        """The subword model, kept to the vocabulary."""
        model = self.subwords(folder, side)
        model.keep_to(self.vocabulary(folder, side), is_source=side == "source")
        return model

    def calibration_of(self, scheme: str | None) -> Calibration:
        return self.calibrations.get(self.head_name(scheme), Calibration())

    def save(self, folder: Path) -> None:
        write_versioned(folder / "model.json", FORMAT_VERSION, self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> "ModelSettings":
        path = folder / "model.json"
        if not path.is_file():
            inner = min(folder.glob("systems/*/seed*/model"), default=folder / "model")
            hint = f"did you mean {inner}?" if inner.is_dir() else "`fairseq-syntax pack` makes one"
            raise InputError(f"{folder} is not a model folder, as it has no model.json; {hint}")
        try:
            json.loads(path.read_bytes())
        except ValueError:
            raise _damaged(folder, "model.json is cut off, or is not JSON") from None
        try:
            return cls.model_validate(read_versioned(path, FORMAT_VERSION))
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"model.json: {'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise _damaged(folder, cause) from None


def part_of(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        raise _damaged(folder, f"{name} is missing")
    return folder / name


@contextmanager
def reading_parts(folder: Path) -> Iterator[None]:
    """An InputError in the block means that the folder is damaged, and gains the remedy."""
    try:
        yield
    except InputError as error:
        raise _damaged(folder, str(error)) from None


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"the model folder {folder} is damaged: {cause}. {_REMEDY}")


def refuse_overwriting(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already: remove it, or choose another --out")
