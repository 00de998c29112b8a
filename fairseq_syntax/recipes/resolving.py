"""From a recipe to its systems. This is the one place where a system gets its flags.

Four layers lie over each other: the preset, the model that the run starts from, the recipe, and `--set`.
Loading has joined the last two. Nothing here reads a file or times anything.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fairseq_syntax.inference.start import Start
from fairseq_syntax.models.abilities import Abilities, abilities_of
from fairseq_syntax.recipes.choices import Choices, chosen_flags, with_choices
from fairseq_syntax.recipes.flags import TRANSLATION, FlagValues, known_flags, register_all, with_end_of_decay
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem, Role, TreeSet, grid_points
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Recipe, Shared
from fairseq_syntax.recipes.sections import BACK_TRANSLATED, Parser, split_of
from fairseq_syntax.recipes.transform import TransformKey, all_transforms
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.trees.control_trees import BALANCED, CONTROLS

BASELINE = "baseline"
# The stock Transformer, with every flag that the joint models take, so that the comparison is fair.
FAIR_BASELINE = "transformer_syntax"
_WEIGHT = "parser_loss_weight"
_LIGHTER = 10

Systems = Mapping[str, ResolvedSystem]


def resolve(recipe: Recipe, start: Start | None = None, choices: Choices | None = None) -> Resolved:
    """Without the rule's `choices`, what is left out has fairseq's defaults."""
    if choices:
        recipe = with_choices(recipe, choices)
    layers = {name: _Layers(recipe, name, start, choices) for name in recipe.systems}
    plain: dict[str, ResolvedSystem] = {}
    for name in recipe.systems:
        plain[name] = layers[name].at({}, plain)
    shared = {field: getattr(recipe, field) for field in Shared.model_fields}
    shared["parser"] = recipe.parser and _resolved_parser(recipe.parser)
    shared["parsers"] = {name: _resolved_parser(parser) for name, parser in recipe.parsers.items()}
    return Resolved(
        **shared,
        systems={name: _with_grid(name, layers, plain) for name in plain},
        segmenters=_segmenters(recipe, start),
        spells_any_text=recipe.preset == "rule" or bool(start),
        start=start.folder if start else None,
        weights=_weights(recipe, choices),
    )


def _resolved_parser(parser: Parser) -> Parser:
    return parser.model_copy(update={"train": with_end_of_decay(parser.train)}) if parser.train else parser


def _weights(recipe: Recipe, choices: Choices | None) -> dict[str, float]:
    given = recipe.corpus.given_weights if recipe.corpus else {}
    chosen = choices.weights if choices else {}
    return {name: weight or chosen.get(name, 1) for name, weight in given.items()}


def parts_flag(weights: Mapping[str, float]) -> str:
    return ",".join(f"{split_of(name)}={weight:g}" for name, weight in weights.items())


def _segmenters(recipe: Recipe, start: Start | None) -> tuple[Segmenter, Segmenter]:
    source = recipe.source.text("spaces" if recipe.parser_segments else None)
    target = recipe.target.text()
    if not start:
        return source, target
    source, target = (
        replace(own, escapes=model.escapes, splits_hyphens=model.splits_hyphens)
        for own, model in zip((source, target), start.segmenters, strict=True)
    )
    return source, target


class _Layers:
    """One system's."""

    def __init__(self, recipe: Recipe, name: str, start: Start | None, choices: Choices | None) -> None:
        self.recipe = recipe
        self.name = name
        self.written = recipe.systems[name]
        self.start = start
        self.choices = choices
        self.flag_keys = {key for key, kind in all_transforms().items() if kind.is_flag}
        self.parsers = recipe.systems[self.written.match_parameters or name].parser or [DEFAULT_PARSER]
        own = self._own_flags({flag: values[0] for flag, values in recipe.grid_of(name).items()})
        if own["arch"] != "transformer" or "arch" in recipe.grid_of(name):
            register_all()  # A stock baseline's data is made without torch.
        model = _flags_of_start(start, own["arch"]) if start else {}
        preset = chosen_flags(choices, model | own, self._fine_tunes(name)) if choices else {}
        self.under_recipe = preset | model

    def _fine_tunes(self, name: str) -> str | None:
        """The key that gives the system its first weights: its own, or else its `start_from`'s."""
        system = self.recipe.systems[name]
        if system.start_from:
            return self._fine_tunes(system.start_from) or "start_from"
        return "checkpoint" if system.checkpoint or self.start else None

    def _own_flags(self, settings: FlagValues) -> FlagValues:
        not_flags = {key for key, kind in all_transforms().items() if not (kind.is_flag or kind.is_for_all)}
        own = {key: value for key, value in self.written.others.items() if key not in not_flags}
        flags = {"arch": "transformer", **self.recipe.train, **own, **settings}
        if flags["arch"] == "transformer" and (
            self.recipe.preset == "rule" or self.start or self.recipe.encoder or flags.get("target_syntax")
        ):
            flags["arch"] = FAIR_BASELINE
        for key in ("schemes", "methods"):
            if isinstance(names := flags.get(key), list):
                flags[key] = ",".join(map(str, names))
        return flags

    def at(self, settings: FlagValues, earlier: Systems) -> ResolvedSystem:
        recipe, written = self.recipe, self.written
        own = self._own_flags(settings)
        flags = {flag: value for flag, value in (self.under_recipe | own).items() if value is not None}
        flags = with_end_of_decay(flags)
        transforms = self._transforms(flags)
        flags = {flag: value for flag, value in flags.items() if not (value and flag in self.flag_keys)}
        flags |= {one.key: one.value for one in transforms if one.is_flag}
        auto_schemes = [one.scheme for one in transforms if one.scheme]
        auto_schemes = auto_schemes or [recipe.parser_settings(parser).scheme for parser in self.parsers]
        if recipe.encoder and all(one.takes_encoder for one in transforms):
            flags["pretrained_encoder"] = str(recipe.encoder)
        abilities = abilities_of(flags)
        trees = _trees(recipe, flags, auto_schemes) if abilities.needs_trees else []
        if written.twin_of and abilities.needs_trees and flags.get("tree_source") not in CONTROLS:
            has_spans = all(recipe.has_phrases(one.scheme) for one in trees)
            flags["tree_source"] = BALANCED if has_spans else "chain"
            flags.pop("schemes", None)
            trees = []
        if trees:
            # Naming them keeps out whatever else the data-bin holds, or comes to hold.
            flags["schemes"] = ",".join(sorted({one.scheme for one in trees}))
        if flags.get("eval_bleu"):
            flags = recipe.scoring.as_flags() | flags
        if weights := _weights(recipe, self.choices):
            flags["parts"] = parts_flag(weights)
        if BACK_TRANSLATED in weights:
            flags["tagged_parts"] = split_of(BACK_TRANSLATED)
        flags["source_lang"], flags["target_lang"] = recipe.langs
        takes_trees = [one.needs_trees for one in transforms] + [one.kind == "auto" for one in trees]
        needed = {one.key: one.earlier_system for one in transforms} | {"start_from": written.start_from}
        return ResolvedSystem(
            name=self.name,
            settings=settings,
            flags=TRANSLATION | flags,
            own_flags={flag: value for flag, value in own.items() if value is not None},
            transforms={one.key: one.value for one in transforms},
            abilities=abilities,
            trees=trees,
            parsers=self.parsers,
            auto_schemes=auto_schemes,
            parses_corpus=any(takes_trees),
            role=self._role(flags, abilities, transforms, earlier),
            variant=written.variant,
            twin_of=written.twin_of,
            match_parameters=written.match_parameters,
            checkpoint=written.checkpoint or (self.start.checkpoint if self.start else None),
            start_from=written.start_from,
            earlier_systems={key: system for key, system in needed.items() if system},
        )

    def _transforms(self, flags: FlagValues) -> list[TransformKey]:
        transforms = []
        for key, kind in all_transforms().items():
            value = flags.get(key) if kind.is_flag else self.written.others.get(key)
            if kind.is_for_all:
                value = kind.value_for_all(self.recipe, self.choices)
            if value and self.written.twin_of:
                value = kind.twin(value)
            if value:
                transforms.append(kind(value))
        return transforms

    def _role(
        self, flags: FlagValues, abilities: Abilities, transforms: Sequence[TransformKey], earlier: Systems
    ) -> Role:
        if self.written.match_parameters or self.written.twin_of:
            return "control"
        roles = {one.role for one in transforms}
        teachers = {one.earlier_system for one in transforms}
        roles |= {system.role for name, system in earlier.items() if name in teachers}
        if "syntax" in roles:
            return "syntax"
        if flags.get("tree_source") in CONTROLS or "control" in roles:
            return "control"
        return "syntax" if abilities.needs_trees or abilities.needs_parser else "plain"

    def fair_weights(self, system: ResolvedSystem) -> dict[str, list[object]]:
        """A loss on meaningless trees can harm, and a harmed control is easy to beat. It may weigh less."""
        is_control = system.flags.get("tree_source") in CONTROLS and system.abilities.learns_trees
        is_set = _WEIGHT in system.own_flags or _WEIGHT in self.recipe.grid_of(self.name)
        if not is_control or is_set or system.earlier_systems or _WEIGHT not in system.flags:
            return {}
        weight = float(str(system.flags[_WEIGHT]))
        return {_WEIGHT: [weight, weight / _LIGHTER]}


def _flags_of_start(start: Start, arch: object) -> FlagValues:
    """The model's shape. A system of its own architecture also takes the sizes of what that adds."""
    if arch != start.arch:
        return start.shape
    own, common = (known_flags(TRANSLATION | {"arch": one}) for one in (start.arch, FAIR_BASELINE))
    sizes = {flag for flag in own if flag not in common or re.fullmatch(r"parser_\w+_dim", flag)}
    return start.shape | {flag: value for flag, value in start.flags.items() if flag in sizes}


def _trees(recipe: Recipe, flags: FlagValues, auto_schemes: Sequence[str]) -> list[TreeSet]:
    source = flags.get("tree_source", "auto")
    trees = []
    if source in ("auto", "both"):
        trees += [TreeSet("auto", scheme) for scheme in auto_schemes]
    if source in ("gold", "both"):
        schemes = {bank.scheme for bank in recipe.treebanks.values() if bank.has("train")}
        trees += [TreeSet("gold", scheme) for scheme in sorted(schemes) if not recipe.is_of_target(scheme)]
    wanted = named_schemes(flags)
    return [one for one in trees if not wanted or one.scheme in wanted]


def named_schemes(flags: FlagValues) -> list[str]:
    return str(flags.get("schemes", "")).replace(",", " ").split()


def _baseline_of(system: ResolvedSystem, systems: Systems) -> str | None:
    """`baseline`, or the first plain system on the same data. An LSTM with syntax takes a plain LSTM."""
    peers = {name: other for name, other in systems.items() if other.variant == system.variant}
    plain = [name for name, other in peers.items() if other.role == "plain"]
    lstms = [name for name in plain if peers[name].abilities.is_lstm]
    if lstms and system.role != "plain" and system.abilities.is_lstm:
        return lstms[0]
    return BASELINE if BASELINE in peers else next(iter(plain), None)


def _with_grid(name: str, layers: Mapping[str, _Layers], plain: Systems) -> ResolvedSystem:
    recipe = layers[name].recipe
    baseline = _baseline_of(plain[name], plain)
    grid = recipe.grid_of(name)
    inherited = {}
    if recipe.grid_for == "baseline" and baseline != name:
        shared, grid = grid, recipe.systems[name].grid
        if baseline:
            tuned = _with_grid(baseline, layers, plain).points
            flags = [flag for flag in tuned[0].settings if flag in shared and flag not in grid]
            inherited = {flag: recipe.grid_of(baseline)[flag] for flag in flags}
    grid = grid | layers[name].fair_weights(plain[name])
    common: dict[str, object] = {"baseline": baseline, "grid": grid, "inherited": list(inherited)}
    common["role"] = plain[name].role
    trials, points = (
        [layers[name].at(point, plain) for point in grid_points(one)] for one in (grid, grid | inherited)
    )
    common["parses_corpus"] = any(point.parses_corpus for point in points)
    trials, points = ([one.model_copy(update=common) for one in group] for group in (trials, points))
    return plain[name].model_copy(update=common | {"trials": trials, "points": points})
