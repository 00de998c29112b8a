"""A whole recipe, as it is written."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fairseq_syntax.recipes.sections import (
    Comparison,
    Corpus,
    Count,
    Decoding,
    Encoding,
    Flags,
    Grid,
    Name,
    Parser,
    Scoring,
    Section,
    Several,
    Source,
    System,
    Target,
    Title,
    Treebank,
    Variant,
)

FORMAT_VERSION = 4
DEFAULT_PARSER = "parser"

Preset = Literal["rule", "fairseq"]  # What gives the settings that a recipe leaves out.


class Shared(Section):
    """What all systems have in common, in a recipe and in what it resolves to."""

    description: str = ""
    source: Source = Source()
    target: Target = Target()
    joined_dictionary: bool = False
    corpus: Corpus | None = None
    encoder: Path | None = None  # Once it was looked for, a relative path is a name on the hub.
    variants: dict[Name, Variant] = {}
    treebanks: dict[Name, Treebank] = {}
    parser: Parser | None = None
    parsers: dict[Name, Parser] = {}
    seeds: Annotated[Several[Annotated[int, Field(strict=True, ge=0, lt=2**31)]], Field(min_length=1)] = [1]
    decoding: Decoding = Decoding()
    scoring: Scoring = Scoring()
    processes: Count = 1
    tensorboard: bool = False
    keep_test_sentences: bool = False
    comparisons: list[Comparison] = []

    @property
    def langs(self) -> tuple[str, str]:
        return self.source.lang, self.target.lang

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

    def parser_settings(self, name: str) -> Parser:
        """Where the corpus brings its trees, the default parser may be missing from the recipe."""
        return self.all_parsers.get(name, Parser())

    def is_of_target(self, scheme: str) -> bool:
        """Whether its treebanks are in the target's language."""
        return any(one.side == "target" and one.scheme == scheme for one in self.all_parsers.values())

    def has_phrases(self, scheme: str) -> bool:
        return any(bank.format == "brackets" for bank in self.treebanks.values() if bank.scheme == scheme)


class Recipe(Shared):
    format_version: Count = FORMAT_VERSION
    preset: Preset = "rule"
    start: Path | None = Field(None, alias="from")  # Once it was looked for, a relative path is a hub's name.
    encoding: Encoding = "utf-8"
    train: Flags = {}
    systems: dict[
        Title, Annotated[System, BeforeValidator(lambda value: {} if value is None else value)]
    ] = {}
    grid: Grid = {}
    grid_for: Literal["all", "baseline"] = "all"
    hours: Annotated[float, Field(gt=0, le=100_000)] | None = None

    @model_validator(mode="after")
    def _complete_twins(self) -> Self:
        for name, system in self.systems.items():
            if system.twin_of in self.systems:
                self.systems[name] = system.as_twin_of(self.systems[system.twin_of])
        return self

    def grid_of(self, name: str) -> dict[str, list[object]]:
        """Every flag that a search may set for the system. One that it sets itself is not searched."""
        system = self.systems[name]
        return {key: values for key, values in self.grid.items() if key not in system.others} | system.grid
