"""A model folder's `model.json`: what the folder holds, and how it reads and writes text."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import read_versioned, write_versioned
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SUFFIXES, SubwordTool
from fairseq_syntax.trees.calibration import Confidence, Curve

FORMAT_VERSION = 1
CHECKPOINT = "model.pt"
CTRANSLATE2_FOLDER = "ctranslate2"
BERT_FOLDER = "bert"
PARSER_FOLDER = "parser"


class TranslationSettings(BaseModel):
    target: Segmenter
    source_subwords: SubwordTool
    target_subwords: SubwordTool
    max_source_positions: int
    max_target_positions: int
    beam: int = Field(ge=1)
    lenpen: float
    engine: Literal["fairseq", "ctranslate2"] = "fairseq"
    carries_parser: bool = False  # The model reads trees, which the folder's own parser makes.
    projective: bool = False

    def subword_file(self, side: Literal["source", "target"]) -> str:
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

    def head_name(self, scheme: str | None) -> str:
        return scheme or next(iter(self.schemes), "parser")

    def parses_phrases(self, scheme: str | None) -> bool:
        return self.arch == "phrase_parser" or self.head_name(scheme) in self.phrase_schemes

    def calibration_of(self, scheme: str | None) -> Calibration:
        return self.calibrations.get(self.head_name(scheme), Calibration())

    def save(self, folder: Path) -> None:
        write_versioned(folder / "model.json", FORMAT_VERSION, self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> "ModelSettings":
        path = folder / "model.json"
        if not path.is_file():
            inner = folder / "model"
            hint = f"did you mean {inner}?" if inner.is_dir() else "`fairseq-syntax pack` makes one"
            raise InputError(f"{folder} is not a model folder, as it has no model.json; {hint}")
        try:
            return cls.model_validate(read_versioned(path, FORMAT_VERSION))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def part_of(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        raise InputError(f"the model folder {folder} is not whole: {name} is missing")
    return folder / name


def refuse_overwriting(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already: remove it, or choose another --out")
