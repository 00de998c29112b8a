"""One `run`: check and resolve the recipe, check its data, tune on validation data, train, report."""

import shlex
import tempfile
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from packaging.version import Version

from fairseq_syntax.errors import InputError, nearest
from fairseq_syntax.evaluation.compounds import COMPOUND_ERROR
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes.checking import check_flags_of, check_trees_of
from fairseq_syntax.recipes.choices import provisional, resolve
from fairseq_syntax.recipes.documents import Document
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.recipes.loading import checked_recipe
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import Parser
from fairseq_syntax.recipes.sources import Sources, fetch, resolve_files
from fairseq_syntax.runner.machine import Machine, Slot, data_slots, usable_gpus
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.scheduler import Preview, Run, Scheduler, Watcher
from fairseq_syntax.runner.steps import Step
from fairseq_syntax.study.data_checks import check_data, with_words_of_trees
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.leaks import remove_leaks
from fairseq_syntax.study.records import Findings
from fairseq_syntax.study.stored_plan import Planned, stand_in_parser, stored_plan
from fairseq_syntax.study.tuning_notes import doubled_lengths

if TYPE_CHECKING:
    from fairseq_syntax.study.system_plan import SystemPlan

TEXT_STAGES = ["fairseq_syntax.study.stages.data_bin", "sacremoses"]
ALL_STAGES = ["fairseq_syntax.study.preload"]

_FIRST_SIZING_RELEASE = Version("0.3.0")
_RECIPE = Path("recipe.yaml")
_HEADER = "# Written by fairseq-syntax: the recipe as it ran, with its base and each --set applied.\n"


@dataclass(frozen=True)
class RunOptions:
    """What belongs to a machine or to one call, not to a recipe."""

    out: Path
    data_dir: Path | None = None
    jobs: int | None = None
    launcher: Sequence[str] = ()
    data_only: bool = False
    redo: Sequence[str] = ()
    parser_command: ParserCommand | None = None
    segment_scorers: Mapping[str, str] = field(default_factory=dict)  # Commands, by name.


@dataclass
class Outcome:
    results: Findings | None = None  # The content of `results.json`, unless only the data was asked for.
    earlier: dict[tuple[str, int], str] = field(default_factory=dict)  # The version behind a system and seed.
    parser_option: Sequence[str] = ()  # What translating may need beside a model folder.


class Study:
    """Making one checks the recipe, and writes nothing."""

    def __init__(self, document: Document, assignments: Sequence[str], options: RunOptions) -> None:
        self.stored = stored_plan(options.out)
        begun = StepRecords(options.out).read("words")
        begun_unsized = begun is not None and Version(begun.version) < _FIRST_SIZING_RELEASE
        written = checked_recipe(document, assignments, begun_unsized)
        self.spacy = stand_in_parser(written, self.stored)
        if self.spacy:
            written = written.model_copy(update={"parser": Parser(spacy=self.spacy)})
        sources = Sources(document, options.data_dir)
        self.recipe = resolve_files(written, sources.find)
        self.document = document
        self.assignments = assignments
        self.options = options
        self.records = StepRecords(options.out, [*sources.found, *self._outside_parser_files()])
        parsers = self.recipe.own_parsers.values()
        self.is_sized = self.recipe.is_sized and bool(self.recipe.corpus and self.recipe.systems)
        self.trains = not options.data_only or any(not parser.model for parser in parsers)
        # Importing fairseq to check flags that will not be used would take longer than a small corpus does.
        if self.trains:
            check_flags_of(provisional(self.recipe) if self.is_sized else self.recipe, document)
        check_trees_of(self.recipe, document)
        for index, named in enumerate(self.recipe.comparisons):
            if named.metric not in ("bleu", COMPOUND_ERROR, *options.segment_scorers):
                cause = f"this takes bleu, {COMPOUND_ERROR} or a name that --segment-scorer gives"
                raise document.error(("comparisons", index, "metric"), cause)
        if unknown := [system for system in options.redo if system not in self.recipe.systems]:
            raise InputError(
                f"--redo: there is no system {unknown[0]}{nearest(unknown[0], self.recipe.systems)}"
            )
        self.redo = list(options.redo)
        for system, settings in self.recipe.systems.items():
            earlier = {
                settings.start_from,
                *(one.earlier_system for one in self.recipe.transforms_of(system)),
            }
            if earlier & set(self.redo):
                self.redo.append(system)

    def _outside_parser_files(self) -> list[Path]:
        """Opening an outside parser runs nothing, and tells whether it is there."""
        names = [name for name, parser in self.recipe.all_parsers.items() if parser.is_outside]
        command = self.options.parser_command
        if command and not any(self.recipe.all_parsers[name].external for name in names):
            raise InputError("--parser-command is for a recipe with parser: {external: true}")
        langs = {"source": self.recipe.source.lang, "target": self.recipe.target.lang}
        parsers = [
            self.recipe.outside_settings(name).open(langs[self.recipe.all_parsers[name].side], command)
            for name in names
        ]
        return [part for parser in parsers for part in parser.identity() if isinstance(part, Path)]

    @cached_property
    def planned(self) -> Planned | None:
        """For a recipe that leaves its sizes open. This may read the corpus and time the machine."""
        if not self.is_sized:
            return None
        from fairseq_syntax.study.planner import Planner  # It imports torch.

        check = partial(check_flags_of, document=self.document)
        with tempfile.TemporaryDirectory() as samples:
            recipe = self._fetch(Path(samples))
            planner = Planner(
                recipe,
                self.machine,
                check,
                self._preload(),
                self.options.parser_command,
                is_timed=not (self.options.launcher or self._plans_data_alone),
            )
            return planner.plan(self.stored, self.spacy)

    @property
    def _plans_data_alone(self) -> bool:
        """The data does not depend on this machine's speed, and another machine may train on it."""
        return self.options.data_only and not self.recipe.hours

    def _preload(self) -> list[str]:
        """With GPUs, torch must wait for the step's share of them."""
        return ALL_STAGES if self.trains and not self.machine.gpus else TEXT_STAGES

    def dry_run(self) -> dict[Step, str | None]:
        """Each step, with the reason to do it or None."""
        with tempfile.TemporaryDirectory() as samples:
            data = self._plan_data(self._fetch(Path(samples)))
            if Preview(self.records).run(data.reading_steps()):
                check_data(data, self.options.out)
                remove_leaks(data, self.options.out)
            return self._preview(data, self.redo)

    def run(self, watcher: Watcher) -> Outcome:
        out = self.options.out
        slots = self._slots()
        with self.records.locked():
            scheduler = Scheduler(self.records, slots, watcher, self._preload())
            data = self._plan_data(self._fetch_into_run())
            self._keep_recipe(data)
            if self.planned and not self._plans_data_alone:
                with self.records.publishing("plan") as draft:
                    self.planned.plan.save(draft)
            watcher.expect(self._preview(data), len(slots))
            scheduler.run(data.reading_steps())
            check_data(data, out)
            leaks = remove_leaks(data, out)
            for step in self._preview(data, self.redo):
                if step.group in self.redo:
                    self.records.outdate(step)
            watcher.expect(self._preview(data), len(slots))
            if self.options.data_only:
                self._make_data(data, scheduler.run)
                return Outcome()
            from fairseq_syntax.study.results import write_results  # matplotlib is slow to import.

            systems, chosen = self._train(data, scheduler.run)
            # The choices are made now, and they may have called for other steps than were expected.
            watcher.expect(self._preview(data), len(slots))
            with self.records.publishing("report") as draft:
                arcs_kept = systems.arcs_kept(chosen, out)
                results = write_results(
                    data,
                    chosen,
                    out,
                    leaks,
                    arcs_kept,
                    draft,
                    self.options.segment_scorers,
                    self._longer(data),
                    systems.parsers,
                )
            earlier = {
                run: self.records.version_of(step)
                for run, step in systems.trainings.items()
                if step not in scheduler.ran
            }
            return Outcome(results, earlier, self._parser_option())

    def _parser_option(self) -> list[str]:
        """The user's own command stays out of the report, which they may pass on."""
        return ["--parser-command", "CMD"] if self.options.parser_command else []

    def _longer(self, data: DataPlan) -> str:
        """The command that trains every system twice as long."""
        recipe, assignments = self.options.out / _RECIPE, []
        others = self._parser_option()
        if self.records.holds_input(_RECIPE):
            recipe, assignments = self.document.files[-1], list(self.assignments)
            others += ["--data-dir", str(self.options.data_dir)] if self.options.data_dir else []
        words = ["fairseq-syntax", "run", str(recipe), "--out", str(self.options.out), *others]
        return shlex.join([*words, "--set", *assignments, *doubled_lengths(data.recipe)])

    def _slots(self) -> Sequence[Slot]:
        if not self.trains:
            return data_slots(self.options.jobs)
        return self.planned.slots if self.planned else self.machine.slots(self.recipe.processes)

    @cached_property
    def machine(self) -> Machine:
        parsers = sum(3 if parser.adapt else 1 for parser in self.recipe.all_parsers.values())
        is_launched = bool(self.options.launcher)
        gpus = [] if is_launched else usable_gpus(are_wanted=not self.recipe.train.get("cpu"))
        return Machine(max(self.recipe.training_count, parsers), gpus, self.options.jobs, is_launched)

    def _fetch(self, samples: Path) -> Recipe:
        return resolve_files(self.recipe, lambda path, key: fetch(path, key, samples))

    def _fetch_into_run(self) -> Recipe:
        """The demo's sample stays in the run's folder, for users to look at."""
        with self.records.publishing("samples") as draft:
            recipe = self._fetch(draft)
        out = self.options.out.absolute()
        return resolve_files(
            recipe, lambda path, _: out / path.relative_to(draft) if path.is_relative_to(draft) else path
        )

    def _plan_data(self, recipe: Recipe) -> DataPlan:
        recipe = with_words_of_trees(recipe)
        if self.planned:
            recipe = resolve(recipe, self.planned.plan.choices)
        # A run goes on with the word boundaries and the held-out splits that it began with.
        forms = [recipe, recipe.with_full_width_apart()]
        forms += [form.with_held_out(self.document.dropped) for form in forms]
        plans = [DataPlan(form, self.records.holds_input, self.options.parser_command) for form in forms]

        def was_begun(data: DataPlan) -> bool:
            segmented = [data.all_words] if recipe.corpus else map(data.treebank, recipe.treebanks)
            return any(self.records.was_started(words.step) for words in segmented)

        return next(filter(was_begun, plans), plans[0])

    def _keep_recipe(self, data: DataPlan) -> None:
        if self.records.holds_input(_RECIPE):
            return
        recipe = self.recipe
        if not self.planned:
            recipe = recipe.model_copy(update={"source": data.recipe.source, "target": data.recipe.target})
            if recipe.corpus:
                recipe.corpus = recipe.corpus.model_copy(update={"hold_out": data.corpus.hold_out})
        content = {"format_version": recipe.format_version} | recipe.model_dump(
            mode="json", exclude_unset=True
        )
        with self.records.publishing("recipe") as draft:
            text = yaml.safe_dump(content, allow_unicode=True, sort_keys=False)
            (draft / _RECIPE).write_text(_HEADER + text, encoding="utf-8")

    def _preview(self, data: DataPlan, redo: Sequence[str] = ()) -> dict[Step, str | None]:
        """Where a choice awaits its scores, the first candidate stands in, so `data` itself is left alone."""
        data = copy(data)
        data.steps = dict(data.steps)
        preview = Preview(self.records, lambda step: "--redo" if step.group in redo else None)
        if self.options.data_only:
            self._make_data(data, preview.run)
        else:
            self._train(data, preview.run)
        return preview.reasons

    def _make_data(self, data: DataPlan, run: Run) -> None:
        recipe = self.recipe
        if recipe.own_parsers or any(
            recipe.trees_of(name, {}) or recipe.transforms_of(name) for name in recipe.systems
        ):
            systems = self._plan_systems(data, run)
            systems.trials()
            for system in self.recipe.systems:
                systems.run(system, systems.best_settings(system, None), self.recipe.seeds[0])
        else:
            for system in self.recipe.systems:
                data.data_bin(system)
        run([step for step in _goals(data) if step.group is None])

    def _train(self, data: DataPlan, run: Run) -> tuple["SystemPlan", dict[str, FlagValues]]:
        systems = self._plan_systems(data, run)
        is_tuned = not systems.trials() or run(_goals(data))
        scores = self.options.out if is_tuned else None
        chosen = {system: systems.best_settings(system, scores) for system in self.recipe.systems}
        for seed in self.recipe.seeds:
            for system, settings in chosen.items():
                systems.run(system, settings, seed)
        run(_goals(data))
        return systems, chosen

    def _plan_systems(self, data: DataPlan, run: Run) -> "SystemPlan":
        # These import torch, which a data-bin without trees does not need.
        from fairseq_syntax.study.parser_plan import ParserPlan
        from fairseq_syntax.study.system_plan import SystemPlan

        parsers = ParserPlan(data)
        parsers.settle_rounds(run, self.options.out)
        for parser in self.recipe.own_parsers:
            parsers.scores(parser)
        sharing_gpus = self.planned.sharing_gpus if self.planned else 1
        return SystemPlan(parsers, self.options.launcher, self.options.segment_scorers, sharing_gpus)


def _goals(data: DataPlan) -> list[Step]:
    """Not the trainings themselves, so that users may delete the checkpoints of a finished model."""
    return [step for step in data.steps.values() if not step.resumable]
