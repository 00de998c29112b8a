"""The steps that train, choose and score a recipe's systems."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from fairseq_syntax.data.tree_store import has_confidences, passing_share, store_path
from fairseq_syntax.inference.folder import CHECKPOINT, ENCODER_FOLDER
from fairseq_syntax.models.abilities import Abilities
from fairseq_syntax.recipes.flags import FlagValues, parse_flags
from fairseq_syntax.recipes.resolved import ResolvedSystem, grid_points
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.runner.steps import Step, call, log_path, step_name
from fairseq_syntax.study.parser_plan import ParserPlan, model_step
from fairseq_syntax.study.records import CHOICE, MODEL, SCORES, read_record
from fairseq_syntax.study.stages import decoding, outside_scores, pretrained
from fairseq_syntax.study.text_plan import Artifact, steps_of
from fairseq_syntax.study.trainings import Trainings
from fairseq_syntax.study.transform import transforms_of
from fairseq_syntax.study.tree_plan import TreePlan
from fairseq_syntax.translation.encoder_states import CACHE

UNTOUCHED = Path("untouched")  # The model that the run starts from, chosen and scored as a system's is.

_MAX_NAME = 100


def folder_name(text: str) -> str:
    """A system's name may be any text. Where it is no plain folder name, a hash keeps it apart."""
    if re.fullmatch(r"\w[\w.+-]*", text, re.ASCII):
        return text
    plain = re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-") or "system"
    return f"{plain}-{_short_hash(text)}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def run_folder(system: str, seed: int) -> Path:
    return Path("systems") / folder_name(system) / f"seed{seed}"


def segment_scores_folder(system: str, seed: int, scorer: str) -> Path:
    return run_folder(system, seed) / "segment-scores" / scorer


def trial_folder(system: ResolvedSystem, settings: FlagValues) -> Path:
    """Named by the settings, so that a changed grid leaves the other trials as they are."""
    name = _trial_name(settings)
    if any(other != settings and _trial_name(other) == name for other in grid_points(system.grid)):
        name += f"-{_short_hash(json.dumps(settings, sort_keys=True))}"
    return Path("trials") / folder_name(system.name) / name


def _trial_name(settings: FlagValues) -> str:
    name = "-".join(f"{flag}-{json.dumps(value)}" for flag, value in sorted(settings.items()))
    return folder_name(name.replace('"', ""))[-_MAX_NAME:]


class SystemPlan:
    def __init__(
        self,
        parsers: ParserPlan,
        launcher: Sequence[str] = (),
        scorers: Mapping[str, str] = {},
        sharing_gpus: int = 1,
    ) -> None:
        """`scorers` are the user's commands for segment scores, by name."""
        self.scorers = scorers
        self.parsers = parsers
        self.trees = TreePlan(parsers, Trainings(parsers.data.recipe, launcher, sharing_gpus))
        self.data = parsers.data
        self.recipe = parsers.data.recipe
        # `force` changes no score, so it must not change a step's key.
        self.scoring = self.recipe.scoring.model_copy(update={"force": False})
        self.trainings: dict[tuple[str, int], Step] = {}  # By system and seed.

    def trials(self) -> list[Step]:
        """Of each system that is tuned: up to validation BLEU, at the first seed. None sees a test set."""
        return [
            self._trial(trial) for one in self.recipe.systems.values() if one.is_tuned for trial in one.trials
        ]

    def best_point(self, name: str, out: Path | None) -> ResolvedSystem:
        """By validation BLEU in the run's folder `out`. Without it, the first trial stands in."""
        system = self.recipe.systems[name]
        trials = grid_points(system.grid)
        best = trials[0]
        if out and system.is_tuned:
            best = max(
                trials, key=lambda one: read_record(out / trial_folder(system, one) / CHOICE)["valid_bleu"]
            )
        if system.inherited and system.baseline:
            tuned = self.best_point(system.baseline, out).settings
            best = best | {flag: tuned[flag] for flag in system.inherited}
        return next(point for point in system.points if point.settings == best)

    def run(self, system: ResolvedSystem, seed: int) -> None:
        """A model of the system, and its scores on the test sets."""
        folder = run_folder(system.name, seed)
        if system.is_tuned and seed == self.recipe.seeds[0]:
            validated = self._trial(system)
            model = self._best_trial(system, validated, folder)
        else:
            model = validated = self._validated(system, seed, folder)
        self.trainings[system.name, seed] = validated.needs[0]
        self.trees.models[system.name, seed] = Artifact(folder / MODEL, model)
        title = f"score {system.name}, seed {seed}"
        scored = self._scored(folder, model, title, {trees.scheme for trees in system.trees})
        for name, command in self.scorers.items():
            out = segment_scores_folder(system.name, seed, name)
            stage = call(
                outside_scores.score, command, str(Path.cwd()), folder / SCORES.parent, self._test_sets, out
            )
            step = Step(
                step_name(out), f"{title}, with {name}", stage, [out], [scored], ["folder"], group=system.name
            )
            self.data.add(step)

    @property
    def _test_sets(self) -> dict[str, Path]:
        return {name: test.path for name, test in self.data.test_sets.items()}

    def _scored(self, folder: Path, model: Step, title: str, schemes: Collection[str] = ()) -> Step:
        treebanks = {
            name: (scheme, test)
            for scheme in sorted(schemes)
            for name, test in self.data.treebank_files(scheme, "test").items()
        }
        out = folder / SCORES.parent
        stage = call(
            decoding.evaluate,
            folder / MODEL,
            self._test_sets,
            {name: (scheme, test.path) for name, (scheme, test) in treebanks.items()},
            self.scoring,
            out,
            self.data.command,
            self.recipe.decoding.mend_loops or None,
        )
        needs = [model, *steps_of(*self.data.test_sets.values(), *(test for _, test in treebanks.values()))]
        return self.data.add(
            Step(step_name(folder, "test"), title, stage, [out], needs, ["command"], group=model.group)
        )

    def arcs_kept(self, system: ResolvedSystem, out: Path) -> float | None:
        """The share of the automatic arcs that it learns from, where a threshold applies."""
        if not system.abilities.learns_trees:
            return None
        threshold = parse_flags(system.flags).min_confidence
        data_bin = out / self.trees.data_bin(system).path
        stores = [
            store_path(data_bin, one.scheme, "auto", "train") for one in system.trees if one.kind == "auto"
        ]
        return min(
            (passing_share(path, threshold) or 0 for path in filter(has_confidences, stores)), default=None
        )

    def _trial(self, system: ResolvedSystem) -> Step:
        return self._validated(system, self.recipe.seeds[0], trial_folder(system, system.settings))

    def _best_trial(self, system: ResolvedSystem, trial: Step, folder: Path) -> Step:
        stage = call(
            decoding.adopt, trial_folder(system, system.settings), ["checkpoints", MODEL, CHOICE], folder
        )
        step = model_step(folder, "select", f"keep the best trial of {system.name}", stage, CHOICE, [trial])
        step.group = system.name
        step.deletable = [folder / "checkpoints"]
        step.outputs = [*step.outputs, *step.deletable]
        return self.data.add(step)

    def _flags(self, system: ResolvedSystem) -> tuple[FlagValues, list[Step]]:
        """Its flags with the place of any parser, and the steps that make that and the trees."""
        flags = dict(system.flags)
        needs = [self.trees.stored(system, trees) for trees in system.trees]
        needs += self.trees.stored_parts(system)
        for transform in transforms_of(self.recipe, system):
            needs += transform.before_training(self.trees)
        if encoder := self._encoder(system):
            flags |= {"pretrained_encoder": encoder.path, "encoder_cache": Path(CACHE)}
            needs.append(encoder.step)
        if system.abilities.needs_parser:
            flags["pretrained_parser"], steps = self.parsers.model(system.parsers[0])
            needs += steps
        return flags, needs

    def _encoder(self, system: ResolvedSystem) -> Artifact | None:
        if not (self.recipe.encoder and "pretrained_encoder" in system.flags):
            return None
        stage = call(pretrained.fetch_encoder, self.recipe.encoder, Path(ENCODER_FOLDER))
        return self.data.make(ENCODER_FOLDER, "fetch the encoder", stage)

    def _data_bin(self, system: ResolvedSystem) -> Artifact:
        data_bin = self.trees.data_bin(system)
        for transform in transforms_of(self.recipe, system):
            data_bin = transform.data_bin(self.trees, data_bin, system.settings)
        return data_bin

    def _trained(self, system: ResolvedSystem, seed: int, folder: Path, title: str) -> Artifact:
        data_bin = self._data_bin(system)
        for transform in transforms_of(self.recipe, system):
            data_bin = transform.training_bin(self.trees, data_bin, seed)
        flags, needs = self._flags(system)
        match = None
        if system.match_parameters:
            match, more = self._flags(self.recipe.systems[system.match_parameters])
            needs += more
        if system.start_from:
            start = self.trees.models[system.start_from, seed] / CHECKPOINT
            flags["finetune_from_model"] = start.path
            needs.append(start.step)
        elif system.checkpoint:
            flags["finetune_from_model"] = system.checkpoint
        step = self.trees.trainings.step(folder, title, data_bin, flags, seed, needs, match)
        step.group = system.name
        step.cost = system.abilities.training_cost
        step.turn = self.recipe.turn_of(system, seed)
        return Artifact(step.outputs[0], self.data.add(step))

    def _validated(self, system: ResolvedSystem, seed: int, folder: Path) -> Step:
        """The step that leaves a model folder in `folder`."""
        point = (f"{flag} {value}" for flag, value in system.settings.items())
        title = ", ".join([system.name, *point, f"seed {seed}"])
        checkpoints = self._trained(system, seed, folder, title)
        step = self._selecting(system, checkpoints.path, checkpoints.step, folder, title)
        step.group = system.name
        return self.data.add(step)

    @cached_property
    def untouched(self) -> Step | None:
        """With the run's own text settings and search, so that its scores stand beside the systems'."""
        if not self.recipe.start:
            return None
        system = next(iter(self.recipe.systems.values()))
        plain = system.model_copy(update={"transforms": {}, "abilities": Abilities()})
        step = self._selecting(plain, self.recipe.start / CHECKPOINT, None, UNTOUCHED, "the untouched model")
        step.group = str(UNTOUCHED)
        self._scored(UNTOUCHED, self.data.add(step), "score the untouched model")
        return step

    def _selecting(
        self, system: ResolvedSystem, checkpoints: Path, trained: Step | None, folder: Path, title: str
    ) -> Step:
        data_bin = self._data_bin(system)
        source, target = self.data.subwords(system.variant)
        rival = self.untouched if trained else None
        carried = self.trees.text(system).carried
        needs = [*filter(None, (trained, rival)), *steps_of(data_bin, self.data.valid_set, source, target)]
        needs += steps_of(*carried.values())
        if encoder := self._encoder(system) if trained else None:
            needs.append(encoder.step)
        parser = projective = None
        outside = self.recipe.outside_settings(DEFAULT_PARSER) if self.recipe.parser_segments else None
        if self.trees.parses_input(system):
            if not carried:
                self.trees.add_test_trees(system)
            (name,) = system.parsers
            if self.recipe.all_parsers[name].is_outside:
                outside = self.recipe.outside_settings(name)
            else:
                parser, steps = self.parsers.model(name)
                projective = self.parsers.settings[name].projective
                needs += steps
        stage = call(
            decoding.select,
            checkpoints,
            log_path(trained.name) if trained else None,
            data_bin.path,
            self.data.segmenters,
            (source.path, target.path),
            self.data.valid_set.path,
            self.recipe.decoding,
            self.scoring,
            out=folder / MODEL,
            record=folder / CHOICE,
            parser=parser,
            projective=projective,
            outside=outside,
            command=self.data.command,
            untouched=UNTOUCHED if rival else None,
            encoder=encoder.path if encoder else None,
            **{Path(part.file).stem: file.path for part, file in carried.items()},
        )
        step = model_step(folder, "select", f"validate {title}", stage, CHOICE, needs)
        step.unkeyed = ["command"]
        return step
