"""A whole recipe, and what follows from it for each system."""

from contextlib import suppress
from dataclasses import replace
from itertools import product, takewhile
from math import prod
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from fairseq_syntax.errors import InputError
from fairseq_syntax.models.abilities import Abilities, abilities_of
from fairseq_syntax.parsers.outside.settings import OutsideSettings
from fairseq_syntax.recipes.flags import FlagValues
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
    TreeSet,
    Variant,
)
from fairseq_syntax.recipes.transform import Role, TransformKey, all_transforms
from fairseq_syntax.text.segmenters import Segmenter, default_segmenter
from fairseq_syntax.trees.control_trees import BALANCED, CONTROLS

FORMAT_VERSION = 3
BASELINE = "baseline"
DEFAULT_PARSER = "parser"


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
    comparisons: list[Comparison] = []
    hours: Annotated[float, Field(gt=0, le=100_000)] | None = None
    _chosen_flags: dict[str, FlagValues] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _complete_twins(self) -> Self:
        for name, system in self.systems.items():
            if system.twin_of in self.systems:
                self.systems[name] = system.as_twin_of(self.systems[system.twin_of])
        return self

    @property
    def is_sized(self) -> bool:
        """Whether what it leaves out follows from its corpus. Earlier versions take fairseq's defaults."""
        return self.format_version >= 3

    def with_chosen_flags(self, flags: dict[str, FlagValues]) -> "Recipe":
        """Each system's `flags` lie under all that the recipe sets."""
        recipe = self.model_copy()
        recipe._chosen_flags = flags
        return recipe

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
        return text.unmarked()

    def is_of_target(self, scheme: str) -> bool:
        """Whether its treebanks are in the target's language."""
        return any(one.side == "target" and one.scheme == scheme for one in self.all_parsers.values())

    def words_of(self, scheme: str) -> Segmenter:
        return self.target.text().unmarked() if self.is_of_target(scheme) else self.source_words()

    def outside_settings(self, name: str) -> OutsideSettings:
        segments = self.parser_segments and name == DEFAULT_PARSER
        return OutsideSettings(spacy=self.all_parsers[name].spacy, segments=segments)

    def with_full_width_apart(self) -> "Recipe":
        """Where the recipe is silent, full-width letters and digits are split as in format version 1."""
        sides = {"source": self.source, "target": self.target}
        silent = {name: side for name, side in sides.items() if "full_width" not in side.model_fields_set}
        apart = {"full_width": "apart"}
        return self.model_copy(update={name: side.model_copy(update=apart) for name, side in silent.items()})

    def with_held_out(self, sizes: dict[str, int]) -> "Recipe":
        """With those of the splits that it has no size or files for."""
        if not self.corpus:
            return self
        unset = {split: size for split, size in sizes.items() if split not in self.corpus.held_out_files}
        hold_out = unset | dict(self.corpus.hold_out.items())
        return self.model_copy(update={"corpus": self.corpus.model_copy(update={"hold_out": hold_out})})

    def parsers_of(self, name: str) -> list[str]:
        """Those that give a system, or the one that it matches in size, its trees."""
        system = self.systems[name]
        return self.systems[system.match_parameters or name].parser or [DEFAULT_PARSER]

    def parser_settings(self, name: str) -> Parser:
        """Where the corpus brings its trees, the default parser may be missing from the recipe."""
        return self.all_parsers.get(name, Parser())

    def has_phrases(self, scheme: str) -> bool:
        return any(bank.format == "brackets" for bank in self.treebanks.values() if bank.scheme == scheme)

    def own_flags_of(self, name: str, settings: FlagValues | None = None) -> FlagValues:
        """Those that the recipe sets. None stands for one that it drops."""
        flags = {"arch": "transformer", **self.train, **self.systems[name].flags, **(settings or {})}
        # The same model, but it takes every flag that the joint ones do, so the comparison is fair.
        if self.is_sized and flags["arch"] == "transformer":
            flags["arch"] = "transformer_syntax"
        return flags

    def flags_of(self, name: str, settings: FlagValues | None = None) -> FlagValues:
        """A system's flags, with the `settings` chosen from a grid."""
        flags = self._chosen_flags.get(name, {}) | self.own_flags_of(name, settings)
        for key in ("schemes", "methods"):
            if isinstance(names := flags.get(key), list):
                flags[key] = ",".join(map(str, names))
        flags = {key: value for key, value in flags.items() if value is not None}
        if flags.get("lr_scheduler") == "polynomial_decay" and "max_update" in flags:
            flags.setdefault("total_num_update", flags["max_update"])
        return self._without_syntax(name, flags) if self.systems[name].twin_of else flags

    def _without_syntax(self, name: str, flags: FlagValues) -> FlagValues:
        flags |= {key: kind.twin(flags[key]) for key, kind in all_transforms().items() if flags.get(key)}
        if "arch" in flags and abilities_of(flags).needs_trees and flags.get("tree_source") not in CONTROLS:
            has_spans = all(self.has_phrases(trees.scheme) for trees in self._trees_for(name, flags))
            flags["tree_source"] = BALANCED if has_spans else "chain"
            flags.pop("schemes", None)
        return flags

    def transforms_of(self, name: str, settings: FlagValues | None = None) -> list[TransformKey]:
        """In the order of their ranks."""
        flags = self.flags_of(name, settings)
        by_flag = [
            kind(self, name, flags[key])
            for key, kind in all_transforms().items()
            if kind.is_flag and flags.get(key)
        ]
        return sorted(self._keyed_transforms(name) + by_flag, key=lambda one: one.rank)

    def _keyed_transforms(self, name: str) -> list[TransformKey]:
        system = self.systems[name]
        found = []
        for key, kind in all_transforms().items():
            value = None if kind.is_flag else system.others.get(key)
            if value and (value := kind.twin(value) if system.twin_of else value):
                found.append(kind(self, name, value))
        return found

    def is_plain_but_for(self, key: str, name: str, settings: FlagValues) -> bool:
        others = [one for one in self.transforms_of(name, settings) if one.key != key]
        return not (others or self.abilities_of(name, settings).needs_trees)

    def parses_corpus(self, name: str) -> bool:
        """Whether the system or its transforms take trees of the source, at any point of its grid."""
        return any(
            any(one.needs_trees for one in self.transforms_of(name, trial))
            or any(trees.kind == "auto" for trees in self.trees_of(name, trial))
            for trial in self.trials_of(name)
        )

    def systems_before(self, name: str) -> list[str]:
        return list(takewhile(name.__ne__, self.systems))

    def auto_schemes_of(self, name: str) -> list[str]:
        own = [one.scheme for one in self._keyed_transforms(name) if one.scheme]
        return own or [self.parser_settings(parser).scheme for parser in self.parsers_of(name)]

    def abilities_of(self, name: str, settings: FlagValues | None = None) -> Abilities:
        return abilities_of(self.flags_of(name, settings))

    def schemes_of(self, name: str, settings: FlagValues) -> list[str]:
        """Those that the system names. With none, it takes all."""
        return _schemes_in(self.flags_of(name, settings))

    def trees_of(self, name: str, settings: FlagValues) -> list[TreeSet]:
        """The stored trees that a system learns from or reads."""
        if not self.abilities_of(name, settings).needs_trees:
            return []
        return self._trees_for(name, self.flags_of(name, settings))

    def _trees_for(self, name: str, flags: FlagValues) -> list[TreeSet]:
        source = flags.get("tree_source", "auto")
        trees = []
        if source in ("auto", "both"):
            trees += [TreeSet("auto", scheme) for scheme in self.auto_schemes_of(name)]
        if source in ("gold", "both"):
            schemes = {bank.scheme for bank in self.treebanks.values() if bank.has("train")}
            trees += [TreeSet("gold", scheme) for scheme in sorted(schemes) if not self.is_of_target(scheme)]
        wanted = _schemes_in(flags)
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

    def role_of(self, name: str) -> Role:
        system, flags = self.systems[name], self.flags_of(name)
        if system.match_parameters or system.twin_of:
            return "control"
        roles = {one.role for one in self.transforms_of(name)}
        if "syntax" in roles:
            return "syntax"
        if flags.get("tree_source") in CONTROLS or "control" in roles:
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


def _schemes_in(flags: FlagValues) -> list[str]:
    return str(flags.get("schemes", "")).replace(",", " ").split()
