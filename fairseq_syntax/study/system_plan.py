"""The steps that train, choose and score a recipe's systems."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairseq_syntax.recipes.flags import TRANSLATION
from fairseq_syntax.recipes.needs import needs_of
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Parser
from fairseq_syntax.runner.steps import Step, log_path, step_name
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.trees.controls import CONTROLS

CHOICE = "validation.json"
SCORES = Path("test/scores.json")

Settings = dict[str, Any]  # One point of a grid.


def folder_name(system: str) -> str:
    """A system's name may be any text. Where it is no plain folder name, a hash keeps it apart."""
    if re.fullmatch(r"\w[\w.+-]*", system, re.ASCII):
        return system
    plain = re.sub(r"[^A-Za-z0-9]+", "-", system).strip("-") or "system"
    return f"{plain}-{hashlib.sha256(system.encode()).hexdigest()[:8]}"


def run_folder(system: str, seed: int) -> Path:
    return Path("systems") / folder_name(system) / f"seed{seed}"


def trial_folder(system: str, settings: Settings) -> Path:
    """Named by the settings, so that a changed grid leaves the other trials as they are."""
    name = "-".join(
        f"{flag}-{json.dumps(value)}".replace('"', "") for flag, value in sorted(settings.items())
    )
    return Path("trials") / folder_name(system) / folder_name(name)[-100:]


class SystemPlan:
    def __init__(self, parsers: ParserPlan, launcher: Sequence[str] = ()) -> None:
        self.parsers, self.data, self.recipe, self.launcher = parsers, parsers.data, parsers.recipe, launcher

    def trial(self, system: str, settings: Settings) -> Step:
        """Up to validation BLEU, at the first seed. No trial sees a test set."""
        return self._trained(system, settings, self.recipe.seeds[0], trial_folder(system, settings))

    def run(self, system: str, settings: Settings, seed: int) -> Step:
        folder, data = run_folder(system, seed), self.data
        if self.recipe.trial_count(system) > 1 and seed == self.recipe.seeds[0]:
            names = ["checkpoints", "model", CHOICE]
            arguments = {"trial": trial_folder(system, settings), "names": names, "out": folder}
            outputs, needs = [folder / name for name in names], [self.trial(system, settings)]
            title = f"keep the best trial of {system}"
            chosen = data.add(
                Step(
                    step_name(folder, "select"),
                    title,
                    "decoding.adopt",
                    arguments,
                    outputs,
                    needs,
                    precious=True,
                )
            )
        else:
            chosen = self._trained(system, settings, seed, folder)
        schemes = {scheme for _, scheme in self.recipe.trees_of(system, settings)}
        banks = {
            name: (scheme, test)
            for scheme in sorted(schemes)
            for name, test in data.treebank_files(scheme, "test").items()
        }
        return data.make(
            step_name(folder, "test"),
            f"score {system}, seed {seed}",
            "decoding.evaluate",
            folder / SCORES.parent,
            [
                chosen,
                *(test.step for test in [*data.test_sets.values(), *(test for _, test in banks.values())]),
            ],
            model=folder / "model",
            test_sets={name: test.path for name, test in data.test_sets.items()},
            treebanks={name: (scheme, test.path) for name, (scheme, test) in banks.items()},
            scoring=self.recipe.scoring,
        ).step

    def _flags(self, system: str, settings: Settings) -> tuple[dict[str, Any], list[Step]]:
        """fairseq's flags, and the steps that make the trees and the parser that they name."""
        recipe, variant = self.recipe, self.recipe.systems[system].variant
        flags = TRANSLATION | recipe.flags_of(system, settings)
        flags |= {"source_lang": recipe.source.lang, "target_lang": recipe.target.lang}
        trees = recipe.trees_of(system, settings)
        if trees:
            # Naming them keeps out whatever else the data-bin holds, or comes to hold.
            flags["schemes"] = ",".join(sorted({scheme for _, scheme in trees}))
        place = variant, recipe.parser_of(system)
        makers = {recipe.all_parsers.get(name, Parser()).scheme: name for name in recipe.parsers_of(system)}
        needs = [
            self.parsers.auto_trees(*place, makers[scheme])
            if kind == "auto"
            else self.data.gold_trees(*place, scheme)
            for kind, scheme in trees
        ]
        if needs_of(flags).parser:
            flags["pretrained_parser"], steps = self.parsers.model(place[1] or DEFAULT_PARSER)
            needs += steps
        return flags, needs

    def _carried_parser(self, system: str, flags: dict[str, Any]) -> tuple[dict[str, Any], list[Step]]:
        """What packing needs for a model that reads a parser's trees."""
        if not needs_of(flags).reads_trees or flags.get("tree_source") in CONTROLS:
            return {}, []
        name = self.recipe.parser_of(system)
        # For fairseq-generate on the run's data-bin.
        self.parsers.test_trees(self.recipe.systems[system].variant, name)
        model, steps = self.parsers.model(name or DEFAULT_PARSER)
        return {
            "parser": model,
            "projective": self.parsers.settings[name or DEFAULT_PARSER].projective,
        }, steps

    def _trained(self, system: str, settings: Settings, seed: int, folder: Path) -> Step:
        recipe, data, own = self.recipe, self.data, self.recipe.systems[system]
        data_bin, checkpoints = data.data_bin(own.variant, recipe.parser_of(system)), folder / "checkpoints"
        flags, needs = self._flags(system, settings)
        arguments: dict[str, Any] = {
            "data": data_bin.path,
            "flags": flags | {"seed": seed},
            "out": checkpoints,
        }
        arguments["processes"] = recipe.processes
        if own.match_parameters:
            arguments["match"], more = self._flags(own.match_parameters, {})
            needs += more
        label = ", ".join([system, *(f"{flag} {value}" for flag, value in settings.items()), f"seed {seed}"])
        train = Step(
            step_name(folder, "train"),
            f"train {label}",
            "training.train",
            arguments,
            [checkpoints],
            [data_bin.step, *needs],
            {
                "launcher": self.launcher,
                "keep": max(5, max(recipe.decoding.average) + recipe.decoding.stops - 1),
            },
            precious=True,
            resumable=True,
            cost=1.4 if "stack_hidden" in str(flags["arch"]) else 1.05 if needs else 1,
        )
        subwords, (carried, parser_steps) = data.subwords(own.variant), self._carried_parser(system, flags)
        arguments = {
            **carried,
            "checkpoints": checkpoints,
            "log": log_path(train.name),
            "data_bin": data_bin.path,
            "segmenters": data.segmenters,
            "subwords": [model.path for model in subwords],
            "valid": data.valid_set.path,
            "decoding": recipe.decoding,
            "scoring": recipe.scoring,
            "out": folder / "model",
            "record": folder / CHOICE,
        }
        needs = [data.add(train), data_bin.step, data.valid_set.step, *(model.step for model in subwords)]
        needs += parser_steps
        outputs = [folder / "model", folder / CHOICE]
        return data.add(
            Step(
                step_name(folder, "select"),
                f"validate {label}",
                "decoding.select",
                arguments,
                outputs,
                needs,
                precious=True,
            )
        )
