"""One `run`: check and resolve the recipe, check its data, tune on validation data, train, report."""

import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

import fairseq_syntax.study.transforms  # noqa: F401  (registers them)
from fairseq_syntax.errors import InputError, nearest
from fairseq_syntax.evaluation.compounds import COMPOUND_ERROR
from fairseq_syntax.inference.start import read_start
from fairseq_syntax.parsers.outside.settings import ParserCommand
from fairseq_syntax.recipes import sample
from fairseq_syntax.recipes.choices import provisional
from fairseq_syntax.recipes.documents import Document, Key
from fairseq_syntax.recipes.loading import checked_recipe
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem
from fairseq_syntax.recipes.resolving import resolve
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import Parser
from fairseq_syntax.recipes.sources import Sources, fetch, resolve_files
from fairseq_syntax.recipes.start import check_shapes, with_text_of
from fairseq_syntax.recipes.system_checks import check_comparisons, check_flags_of, check_trees_of
from fairseq_syntax.runner.machine import Machine, Slot, data_slots, usable_gpus
from fairseq_syntax.runner.records import StepRecords
from fairseq_syntax.runner.scheduler import Preview, Run, Scheduler, Watcher
from fairseq_syntax.runner.steps import Step, digest
from fairseq_syntax.study.corpus_form import in_form_of
from fairseq_syntax.study.data_checks import check_data, with_words_of_trees
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.leaks import remove_leaks
from fairseq_syntax.study.records import Findings
from fairseq_syntax.study.stored_plan import (
    Planned,
    begun_earlier,
    save_resolved,
    stand_in_parser,
    stored_plan,
)
from fairseq_syntax.study.tuning_notes import doubled_lengths

if TYPE_CHECKING:
    from fairseq_syntax.study.system_plan import SystemPlan

TEXT_STAGES = ["fairseq_syntax.study.stages.data_bin", "sacremoses"]
ALL_STAGES = ["fairseq_syntax.study.preload"]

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
    systems: Sequence[str] = ()  # The only ones to train.
    is_dry: bool = False


@dataclass
class Outcome:
    results: Findings | None = None  # The content of `results.json`, unless only the data was asked for.
    earlier: dict[tuple[str, int], str] = field(default_factory=dict)  # The version behind a system and seed.
    parser_option: Sequence[str] = ()  # What translating may need beside a model folder.


class Study:
    """Making one checks the recipe. It writes nothing but a model that it has to convert."""

    def __init__(self, document: Document, assignments: Sequence[str], options: RunOptions) -> None:
        self.document = document
        self.assignments = assignments
        self.options = options
        self.scratch = tempfile.TemporaryDirectory()
        self.stored = stored_plan(options.out)
        self.begun = begun_earlier(options.out)
        sources = Sources(document, options.data_dir)
        self.written = resolve_files(
            checked_recipe(document, assignments, self.begun, options.systems), sources.find
        )
        self.records = StepRecords(options.out, sources.found)
        self.start = read_start(self._model_folder(self.written.start)) if self.written.start else None
        self.layered = with_text_of(self.start, self.written, document) if self.start else self.written
        self.has_rule = self.written.preset == "rule" and bool(self.written.systems)
        self.spacy = (
            stand_in_parser(resolve(self.layered, self.start), self.stored) if self.has_rule else None
        )
        if self.spacy:
            self.written.parser = self.layered.parser = Parser(spacy=self.spacy)
        # All that follows from the recipe alone. The rule's choices need the corpus.
        self.outline = resolve(self.layered, self.start)
        self.records = StepRecords(options.out, [*sources.found, *self._outside_parser_files()])
        self.trains = not options.data_only or any(not one.model for one in self.outline.own_parsers.values())
        check_comparisons(self.outline, document)
        # Importing fairseq to check flags that will not be used would take longer than a small corpus does.
        if self.trains:
            self._check(
                resolve(self.layered, self.start, provisional(self.layered) if self.has_rule else None)
            )
        check_trees_of(self.outline, document)
        for index, named in enumerate(self.outline.comparisons):
            if named.metric not in ("bleu", COMPOUND_ERROR, *options.segment_scorers):
                cause = f"this takes bleu, {COMPOUND_ERROR} or a name that --segment-scorer gives"
                raise document.error(("comparisons", index, "metric"), cause)
        if unknown := [system for system in options.redo if system not in self.outline.systems]:
            raise InputError(
                f"--redo: there is no system {unknown[0]}{nearest(unknown[0], self.outline.systems)}"
            )
        self.redo = list(options.redo)
        for name, system in self.outline.systems.items():
            if set(system.earlier_systems.values()) & set(self.redo):
                self.redo.append(name)

    def _check(self, recipe: Resolved) -> None:
        if self.start:
            check_shapes(self.start, recipe, self.document)
        check_flags_of(recipe, self.document)

    @contextmanager
    def _making_inputs(self, name: str) -> Iterator[tuple[Path, Path]]:
        """A folder to write into, and the one where its files then stand: the run's, unless that is dry."""
        records = StepRecords(Path(self.scratch.name)) if self.options.is_dry else self.records
        with records.locked(), records.publishing(name) as draft:
            yield draft, records.out.absolute()

    def _model_folder(self, model: Path) -> Path:
        """A Hugging Face translator is converted once, and stays in the run's folder."""
        if model.is_absolute() and not (model / "config.json").exists():
            return model
        folder = Path("start", digest([model, self.written.langs])[:12])
        if (self.options.out / folder).is_dir():
            return self.options.out.absolute() / folder
        from fairseq_syntax.inference.huggingface.importing import import_translator

        with self._making_inputs("start") as (draft, home):
            import_translator(str(model), self.written.langs, draft / folder)
        return home / folder

    def _outside_parser_files(self) -> list[Path]:
        """Opening an outside parser runs nothing, and tells whether it is there."""
        recipe, command = self.outline, self.options.parser_command
        outside = {name: parser for name, parser in recipe.all_parsers.items() if parser.is_outside}
        if command and not any(parser.external for parser in outside.values()):
            raise InputError("--parser-command is for a recipe with parser: {external: true}")
        parsers = [
            recipe.outside_settings(name).open(recipe.langs[parser.side == "target"], command)
            for name, parser in outside.items()
        ]
        return [part for parser in parsers for part in parser.identity() if isinstance(part, Path)]

    @cached_property
    def _fetched(self) -> Recipe:
        """The demo's sample stays in the run's folder, for users to look at."""

        def locate(path: Path, key: Key) -> Path:
            if path.as_posix() not in sample.FILES:
                return fetch(path, key)
            with self._making_inputs(f"sample.{path.name}") as (draft, home):
                sample.write_file(path.as_posix(), draft)
            return home / path

        return resolve_files(self.layered, locate)

    @cached_property
    def _fitted(self) -> Recipe:
        """With the text settings that only its files can tell."""
        return with_words_of_trees(in_form_of(self.start, self._fetched) if self.start else self._fetched)

    @cached_property
    def planned(self) -> Planned | None:
        """For a recipe that the rule sizes. This may read the corpus and time the machine."""
        if not self.has_rule:
            return None
        from fairseq_syntax.study.planner import Planner, basis_of  # It imports torch.

        planner = Planner(
            self._fitted,
            self.start,
            basis_of(self._fetched),
            self.machine,
            self._check,
            self._preload(),
            self.options.parser_command,
            is_timed=not (self.options.launcher or self._plans_data_alone),
        )
        return planner.plan(self.stored, self.spacy)

    @cached_property
    def recipe(self) -> Resolved:
        """Every step follows from this alone."""
        return self.planned.recipe if self.planned else resolve(self._fitted, self.start)

    @property
    def _plans_data_alone(self) -> bool:
        """The data does not depend on this machine's speed, and another machine may train on it."""
        return self.options.data_only and not self.written.hours

    def _preload(self) -> list[str]:
        """With GPUs, torch must wait for the step's share of them."""
        return ALL_STAGES if self.trains and not self.machine.gpus else TEXT_STAGES

    def dry_run(self) -> dict[Step, str | None]:
        """Each step, with the reason to do it or None."""
        data = DataPlan(self.recipe, self.records.holds_input, self.options.parser_command)
        if Preview(self.records).run(data.reading_steps()):
            check_data(data, self.options.out)
            remove_leaks(data, self.options.out)
        return self._preview(data, self.redo)

    def run(self, watcher: Watcher) -> Outcome:
        out = self.options.out
        slots = self._slots()
        data = DataPlan(self.recipe, self.records.holds_input, self.options.parser_command)
        with self.records.locked():
            scheduler = Scheduler(self.records, slots, watcher, self._preload())
            self._keep_settings()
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
                    self._longer(),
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

    def _longer(self) -> str:
        """The command that trains every system twice as long."""
        recipe, assignments = self.options.out / _RECIPE, []
        others = self._parser_option()
        if self.records.holds_input(_RECIPE):
            recipe, assignments = self.document.files[-1], list(self.assignments)
            others += ["--data-dir", str(self.options.data_dir)] if self.options.data_dir else []
            others += ["--systems", *self.options.systems] if self.options.systems else []
        words = ["fairseq-syntax", "run", str(recipe), "--out", str(self.options.out), *others]
        return shlex.join([*words, "--set", *assignments, *doubled_lengths(self.written, self.recipe)])

    def _slots(self) -> Sequence[Slot]:
        if not self.trains:
            return data_slots(self.options.jobs)
        return self.planned.slots if self.planned else self.machine.slots(self.recipe.processes)

    @cached_property
    def machine(self) -> Machine:
        parsers = sum(3 if parser.adapt else 1 for parser in self.outline.all_parsers.values())
        is_launched = bool(self.options.launcher)
        gpus = [] if is_launched else usable_gpus(are_wanted=not self.written.train.get("cpu"))
        parameters = self.start.settings.parameters if self.start else None
        return Machine(
            max(self.outline.training_count, parsers), gpus, self.options.jobs, is_launched, parameters
        )

    def _keep_settings(self) -> None:
        with self.records.publishing("resolved") as draft:
            save_resolved(self.recipe, self.begun, draft)
        if self.planned and not self._plans_data_alone:
            with self.records.publishing("plan") as draft:
                self.planned.plan.save(draft)
        if not self.records.holds_input(_RECIPE):
            content = self.written.model_dump(mode="json", exclude_unset=True, by_alias=True)
            opening = {key: content[key] for key in ("format_version", "preset")}
            with self.records.publishing("recipe") as draft:
                text = yaml.safe_dump(opening | content, allow_unicode=True, sort_keys=False)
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
        if recipe.own_parsers or any(system.trees or system.transforms for system in recipe.systems.values()):
            systems = self._plan_systems(data, run)
            systems.trials()
            for name in recipe.systems:
                systems.run(systems.best_point(name, None), recipe.seeds[0])
        else:
            for system in recipe.systems.values():
                data.data_bin(system)
        run([step for step in _goals(data) if step.group is None])

    def _train(self, data: DataPlan, run: Run) -> tuple["SystemPlan", dict[str, ResolvedSystem]]:
        systems = self._plan_systems(data, run)
        is_tuned = not systems.trials() or run(_goals(data))
        scores = self.options.out if is_tuned else None
        chosen = {name: systems.best_point(name, scores) for name in self.recipe.systems}
        for seed in self.recipe.seeds:
            for system in chosen.values():
                systems.run(system, seed)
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
