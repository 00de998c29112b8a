"""The steps that train, choose and score a recipe's systems."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairseq_syntax.data.tree_store import has_confidences, passing_share, store_path
from fairseq_syntax.inference.folder import CHECKPOINT
from fairseq_syntax.learning.late_decay import SCHEDULE
from fairseq_syntax.models.abilities import plugin_sources
from fairseq_syntax.recipes.flags import TRANSLATION, FlagValues, parse_flags
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Recipe
from fairseq_syntax.runner.steps import Call, Extent, Step, call, log_path, step_name
from fairseq_syntax.study.checkpoints import has_last_checkpoints
from fairseq_syntax.study.data_plan import Artifact, steps_of
from fairseq_syntax.study.flag_defaults import changed_defaults
from fairseq_syntax.study.parser_plan import ParserPlan, model_step
from fairseq_syntax.study.records import CHOICE, MODEL, SCORES, read_record
from fairseq_syntax.study.stages import decoding, outside_scores, training
from fairseq_syntax.study.transform import transforms_of
from fairseq_syntax.study.tree_plan import TreePlan
from fairseq_syntax.trees.control_trees import CONTROLS

Settings = FlagValues  # One point of a grid.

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


def trial_folder(recipe: Recipe, system: str, settings: Settings) -> Path:
    """Named by the settings, so that a changed grid leaves the other trials as they are."""
    name = _trial_name(settings)
    if any(trial != settings and _trial_name(trial) == name for trial in recipe.trials_of(system)):
        name += f"-{_short_hash(json.dumps(settings, sort_keys=True))}"
    return Path("trials") / folder_name(system) / name


def _trial_name(settings: Settings) -> str:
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
        self.trees = TreePlan(parsers)
        self.data = parsers.data
        self.recipe = parsers.data.recipe
        self.launcher = launcher
        self.sharing_gpus = sharing_gpus
        # `force` changes no score, so it must not change a step's key.
        self.scoring = self.recipe.scoring.model_copy(update={"force": False})
        # By system and seed.
        self.trainings: dict[tuple[str, int], Step] = {}
        self.models: dict[tuple[str, int], Artifact] = {}

    def trials(self) -> list[Step]:
        """Of each system that is tuned: up to validation BLEU, at the first seed. None sees a test set."""
        tuned = [system for system in self.recipe.systems if self.recipe.trial_count(system) > 1]
        return [
            self._trial(system, settings) for system in tuned for settings in self.recipe.trials_of(system)
        ]

    def best_settings(self, system: str, out: Path | None) -> Settings:
        """By validation BLEU in the run's folder `out`. Without it, the first trial stands in."""
        recipe = self.recipe
        trials = recipe.trials_of(system)
        best = trials[0]
        if out and len(trials) > 1:
            scores = [
                read_record(out / trial_folder(recipe, system, trial) / CHOICE)["valid_bleu"]
                for trial in trials
            ]
            best = trials[scores.index(max(scores))]
        baseline = recipe.baseline_of(system)
        if recipe.grid_for == "all" or baseline is None or baseline == system:
            return best
        inherited = recipe.grid.keys() - recipe.systems[system].flags.keys() - best.keys()
        return best | {
            flag: value for flag, value in self.best_settings(baseline, out).items() if flag in inherited
        }

    def run(self, system: str, settings: Settings, seed: int) -> None:
        """A model of the system, and its scores on the test sets."""
        folder = run_folder(system, seed)
        if self.recipe.trial_count(system) > 1 and seed == self.recipe.seeds[0]:
            model = self._best_trial(system, settings, folder)
            validated = self._trial(system, settings)
        else:
            model = validated = self._validated(system, settings, seed, folder)
        self.trainings[system, seed] = validated.needs[0]
        self.models[system, seed] = Artifact(folder / MODEL, model)
        treebanks = {
            name: (scheme, test)
            for scheme in sorted({trees.scheme for trees in self.recipe.trees_of(system, settings)})
            for name, test in self.data.treebank_files(scheme, "test").items()
        }
        test_sets = {name: test.path for name, test in self.data.test_sets.items()}
        stage = call(
            decoding.evaluate,
            folder / MODEL,
            test_sets,
            {name: (scheme, test.path) for name, (scheme, test) in treebanks.items()},
            self.scoring,
            folder / SCORES.parent,
            self.data.command,
            self.recipe.decoding.mend_loops or None,
        )
        needs = [model, *steps_of(*self.data.test_sets.values(), *(test for _, test in treebanks.values()))]
        title = f"score {system}, seed {seed}"
        outputs = [folder / SCORES.parent]
        scored = self.data.add(
            Step(step_name(folder, "test"), title, stage, outputs, needs, ["command"], group=system)
        )
        for name, command in self.scorers.items():
            out = segment_scores_folder(system, seed, name)
            stage = call(
                outside_scores.score, command, str(Path.cwd()), folder / SCORES.parent, test_sets, out
            )
            step = Step(
                step_name(out), f"{title}, with {name}", stage, [out], [scored], ["folder"], group=system
            )
            self.data.add(step)

    def arcs_kept(self, chosen: dict[str, Settings], out: Path) -> dict[str, float]:
        """The share of the automatic arcs that each system learns from, where a threshold applies."""
        shares = {system: self._arcs_kept(system, settings, out) for system, settings in chosen.items()}
        return {system: share for system, share in shares.items() if share is not None}

    def _arcs_kept(self, system: str, settings: Settings, out: Path) -> float | None:
        if not self.recipe.abilities_of(system, settings).learns_trees:
            return None
        threshold = parse_flags(TRANSLATION | self.recipe.flags_of(system, settings)).min_confidence
        data_bin = out / self.trees.data_bin(system).path
        trees = self.recipe.trees_of(system, settings)
        stores = [store_path(data_bin, one.scheme, "auto", "train") for one in trees if one.kind == "auto"]
        return min(
            (passing_share(path, threshold) or 0 for path in filter(has_confidences, stores)), default=None
        )

    def _trial(self, system: str, settings: Settings) -> Step:
        return self._validated(
            system, settings, self.recipe.seeds[0], trial_folder(self.recipe, system, settings)
        )

    def _best_trial(self, system: str, settings: Settings, folder: Path) -> Step:
        trial = trial_folder(self.recipe, system, settings)
        stage = call(decoding.adopt, trial, ["checkpoints", MODEL, CHOICE], folder)
        title = f"keep the best trial of {system}"
        step = model_step(folder, "select", title, stage, CHOICE, [self._trial(system, settings)])
        step.group = system
        step.deletable = [folder / "checkpoints"]
        step.outputs = [*step.outputs, *step.deletable]
        return self.data.add(step)

    def _flags(self, system: str, settings: Settings) -> tuple[FlagValues, list[Step]]:
        """fairseq's flags, and the steps that make the trees and the parser that they name."""
        flags = TRANSLATION | self.recipe.flags_of(system, settings)
        flags["source_lang"], flags["target_lang"] = self.data.langs
        if flags.get("eval_bleu"):
            flags = self.scoring.as_flags() | flags
        tree_sets = self.recipe.trees_of(system, settings)
        if tree_sets:
            # Naming them keeps out whatever else the data-bin holds, or comes to hold.
            flags["schemes"] = ",".join(sorted({trees.scheme for trees in tree_sets}))
        needs = [self.trees.stored(system, trees) for trees in tree_sets]
        for transform in transforms_of(self.recipe, system, settings):
            needs += transform.before_training(self)
        if self.recipe.abilities_of(system, settings).needs_parser:
            flags["pretrained_parser"], steps = self.parsers.model(self.recipe.parsers_of(system)[0])
            needs += steps
        return flags, needs

    def _data_bin(self, system: str, settings: Settings) -> Artifact:
        data_bin = self.trees.data_bin(system)
        for transform in transforms_of(self.recipe, system, settings):
            data_bin = transform.data_bin(self, data_bin, settings)
        return data_bin

    def parses_input(self, system: str, settings: Settings) -> bool:
        """Whether its model folder needs the trees of what it translates."""
        is_control = self.recipe.flags_of(system, settings).get("tree_source") in CONTROLS
        reads_trees = self.recipe.abilities_of(system, settings).reads_trees and not is_control
        return reads_trees or any(part.needs_trees for part in self.trees.text(system).carried)

    def _trained(self, system: str, settings: Settings, seed: int, folder: Path, title: str) -> Artifact:
        data_bin = self._data_bin(system, settings)
        for transform in transforms_of(self.recipe, system, settings):
            data_bin = transform.training_bin(self, data_bin, seed)
        flags, needs = self._flags(system, settings)
        match = None
        if other := self.recipe.systems[system].match_parameters:
            match, more = self._flags(other, {})
            needs += more
        if earlier := self.recipe.systems[system].start_from:
            start = self.models[earlier, seed] / CHECKPOINT
            flags["finetune_from_model"] = start.path
            needs.append(start.step)
        elif checkpoint := self.recipe.systems[system].checkpoint:
            flags["finetune_from_model"] = checkpoint
        out = folder / "checkpoints"
        needed = self.recipe.decoding.checkpoints_needed

        def train_with(own: FlagValues) -> Call:
            return call(
                training.train,
                data_bin.path,
                own | {"seed": seed},
                out,
                self.recipe.processes,
                match,
                launcher=self.launcher,
                keep=needed,
                tensorboard=self.recipe.tensorboard,
                plugins=plugin_sources(flags) or None,
                changed_defaults=changed_defaults(flags),
                sharing_gpus=self.sharing_gpus,
            )

        extendable = training.extendable_limits(flags)
        unlimited = {flag: value for flag, value in flags.items() if flag not in extendable}
        limits = {flag: int(str(flags[flag])) for flag in extendable if flags.get(flag)}
        step = Step(
            step_name(folder, "train"),
            f"train {title}",
            train_with(flags),
            [out],
            [data_bin.step, *needs],
            unkeyed=["launcher", "keep", "tensorboard", "sharing_gpus"],
            keep_outdated=True,
            resumable=True,
            suffices=lambda run: has_last_checkpoints(run / out, flags, needed),
            extent=Extent(train_with(unlimited), limits, rewinds=flags.get("lr_scheduler") == SCHEDULE),
            group=system,
            cost=self.recipe.abilities_of(system, settings).training_cost,
        )
        return Artifact(out, self.data.add(step))

    def _validated(self, system: str, settings: Settings, seed: int, folder: Path) -> Step:
        """The step that leaves a model folder in `folder`."""
        title = ", ".join([system, *(f"{flag} {value}" for flag, value in settings.items()), f"seed {seed}"])
        checkpoints = self._trained(system, settings, seed, folder, title)
        data_bin = self._data_bin(system, settings)
        source, target = self.data.subwords(self.recipe.systems[system].variant)
        needs = steps_of(checkpoints, data_bin, self.data.valid_set, source, target)
        parser = projective = None
        outside = self.recipe.outside_settings(DEFAULT_PARSER) if self.recipe.parser_segments else None
        carried = self.trees.text(system).carried
        needs += steps_of(*carried.values())
        if self.parses_input(system, settings):
            if not carried:
                self.trees.add_test_trees(system)
            (name,) = self.recipe.parsers_of(system)
            if self.recipe.all_parsers[name].is_outside:
                outside = self.recipe.outside_settings(name)
            else:
                parser, steps = self.parsers.model(name)
                projective = self.parsers.settings[name].projective
                needs += steps
        stage = call(
            decoding.select,
            checkpoints.path,
            log_path(checkpoints.step.name),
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
            **{Path(part.file).stem: file.path for part, file in carried.items()},
        )
        step = model_step(folder, "select", f"validate {title}", stage, CHOICE, needs)
        step.unkeyed = ["command"]
        step.group = system
        return self.data.add(step)
