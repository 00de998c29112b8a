"""What a recipe resolves to: a complete description of each system, which a run's steps follow from."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from fairseq_syntax.errors import InputError, nearest
from fairseq_syntax.models.abilities import Abilities
from fairseq_syntax.parsers.outside.settings import OutsideSettings
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Shared
from fairseq_syntax.text.segmenters import Segmenter, default_segmenter

Role = Literal["plain", "control", "syntax"]


class TreeSet(NamedTuple):
    """One set of stored trees in a data-bin."""

    kind: Literal["auto", "gold"]
    scheme: str


class ResolvedSystem(BaseModel, frozen=True):
    """A system at one point of its grid, or at none."""

    name: str
    settings: FlagValues  # That point.
    flags: FlagValues  # All that fairseq gets, but for the seed and the paths of the run's own files.
    own_flags: FlagValues = Field(exclude=True)  # Those that the recipe gave.
    transforms: dict[str, object]  # The value of each key, in the order in which they apply.
    abilities: Abilities = Field(exclude=True)
    trees: list[TreeSet]  # Those that it learns from or reads.
    parsers: list[str]  # They give it, or the system that it matches in size, its trees.
    auto_schemes: list[str]
    parses_corpus: bool  # It or a transform takes trees of the source, at some point of its grid.
    role: Role
    variant: str | None
    twin_of: str | None
    match_parameters: str | None
    checkpoint: Path | None  # This or an earlier system's model is what it fine-tunes.
    start_from: str | None
    earlier_systems: dict[str, str]  # Those whose models it needs, by the key that names them.
    baseline: str | None = None  # What it is measured against.
    grid: dict[str, list[object]] = {}  # What it searches itself.
    inherited: list[str] = []  # The flags that take the values of its baseline's best trial.
    # These two are empty at a point.
    trials: list["ResolvedSystem"] = Field(default=[], exclude=True)  # At each point of `grid`.
    points: list["ResolvedSystem"] = Field(default=[], exclude=True)  # Those, with each value of `inherited`.

    @property
    def is_tuned(self) -> bool:
        return any(len(values) > 1 for values in self.grid.values())


def grid_points(grid: Mapping[str, Sequence[object]]) -> list[FlagValues]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


class Resolved(Shared):
    model_config = ConfigDict(frozen=True)

    systems: dict[str, ResolvedSystem]
    segmenters: tuple[Segmenter, Segmenter]  # What stands between each side's text and its subword model.
    spells_any_text: bool  # Subwords fall back on smaller ones, and on bytes.
    start: Path | None  # The model folder that the run starts from.
    weights: dict[str, float]  # Of the parts that are trained on beside the own corpus.

    @property
    def learns_copying(self) -> bool:
        """New subword models then split digits, and new dictionaries have the placeholders."""
        return any(point.flags.get("copying") for system in self.systems.values() for point in system.points)

    @property
    def source_reader(self) -> Segmenter:
        """What raw source text goes through first."""
        return self.segmenters[0].unsegmented() if self.parser_segments else self.segmenters[0]

    @property
    def source_words(self) -> Segmenter:
        """What splits raw source text where words are wanted, as by our own parsers."""
        text = self.segmenters[0]
        if text.is_raw or self.parser_segments:
            with suppress(InputError):
                return replace(text, tool=default_segmenter(text.lang))
            return replace(text, tool="spaces")
        return text.unmarked()

    def words_of(self, scheme: str) -> Segmenter:
        return self.segmenters[1].unmarked() if self.is_of_target(scheme) else self.source_words

    def is_idle(self, parser: str) -> bool:
        """Whether it is a parser of the target whose trees no system reads, as after `--systems baseline`."""
        points = (point for system in self.systems.values() for point in system.points)
        is_read = any(parser in point.transforms.values() for point in points)
        return self.all_parsers[parser].side == "target" and not is_read

    def outside_settings(self, name: str) -> OutsideSettings:
        segments = self.parser_segments and name == DEFAULT_PARSER
        return OutsideSettings(spacy=self.all_parsers[name].spacy, segments=segments)

    @property
    def training_count(self) -> int:
        """Of systems. The best trial serves as the first seed."""
        return sum(len(system.trials) + len(self.seeds) - 1 for system in self.systems.values())

    def turn_of(self, system: ResolvedSystem, seed: int) -> int:
        """Seed by seed, and the baseline first, so that an interrupted run leaves what is of most use."""
        return 2 * self.seeds.index(seed) + (system.baseline != system.name)

    def with_dependents(self, names: Sequence[str]) -> list[str]:
        """Those systems, and every one that needs the model of one of them."""
        if unknown := [name for name in names if name not in self.systems]:
            raise InputError(f"--redo: there is no system {unknown[0]}{nearest(unknown[0], self.systems)}")
        found = list(names)
        for name, system in self.systems.items():
            if set(system.earlier_systems.values()) & set(found):
                found.append(name)
        return found
