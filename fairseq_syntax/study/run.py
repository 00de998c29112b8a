"""One `run` of a resolved recipe: check its data, tune on validation data, train, report."""

import shlex
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from fairseq_syntax.recipes.resolved import ResolvedSystem
from fairseq_syntax.runner.machine import Slot, data_slots
from fairseq_syntax.runner.scheduler import Preview, Run, Scheduler, Watcher
from fairseq_syntax.runner.steps import Step
from fairseq_syntax.study.data_checks import check_data, report_checks
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.leaks import remove_leaks
from fairseq_syntax.study.preparation import Preparation
from fairseq_syntax.study.records import Findings
from fairseq_syntax.study.stored_plan import save_resolved
from fairseq_syntax.study.tuning_notes import doubled_lengths

if TYPE_CHECKING:
    from fairseq_syntax.study.system_plan import SystemPlan

_RECIPE = Path("recipe.yaml")
_HEADER = "# Written by fairseq-syntax: the recipe as it ran, with its base and each --set applied.\n"


@dataclass
class Outcome:
    results: Findings | None = None  # The content of `results.json`, unless only the data was asked for.
    earlier: dict[tuple[str, int], str] = field(default_factory=dict)  # The version behind a system and seed.
    parser_option: Sequence[str] = ()  # What translating may need beside a model folder.


class Study:
    def __init__(self, prepared: Preparation) -> None:
        self.prepared = prepared
        self.options = prepared.options
        self.records = prepared.records
        self.recipe, self.planned = prepared.resolved
        self.data = DataPlan(self.recipe, self.records.holds_input, self.options.parser_command)
        self.reading_steps = self.data.reading_steps()

    def dry_run(self) -> dict[Step, str | None]:
        """Each step, with the reason to do it or None."""
        if Preview(self.records).run(self.reading_steps):
            check_data(self.data, self.options.out)
            remove_leaks(self.data, self.options.out)
        return self._preview(self.prepared.redo)

    def run(self, watcher: Watcher) -> Outcome:
        out, data, slots = self.options.out, self.data, self._slots()
        with self.records.locked():
            scheduler = Scheduler(self.records, slots, watcher, self.prepared.preload)
            self._keep_settings()
            watcher.expect(self._preview(), len(slots))
            scheduler.run(self.reading_steps)
            report_checks(data, out)
            check_data(data, out)
            leaks = remove_leaks(data, out)
            for step in self._preview(self.prepared.redo):
                if step.group in self.prepared.redo:
                    self.records.outdate(step)
            watcher.expect(self._preview(), len(slots))
            if self.options.data_only:
                self._make_data(data, scheduler.run)
                return Outcome()
            from fairseq_syntax.study.results import write_results  # matplotlib is slow to import.

            systems, chosen = self._train(data, scheduler.run)
            # The choices are made now, and they may have called for other steps than were expected.
            watcher.expect(self._preview(), len(slots))
            with self.records.publishing("report") as draft:
                results = write_results(systems, chosen, out, leaks, draft, self._longer())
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
            recipe, assignments = self.prepared.document.files[-1], list(self.prepared.assignments)
            others += ["--data-dir", str(self.options.data_dir)] if self.options.data_dir else []
            others += ["--systems", *self.options.systems] if self.options.systems else []
        words = ["fairseq-syntax", "run", str(recipe), "--out", str(self.options.out), *others]
        return shlex.join(
            [*words, "--set", *assignments, *doubled_lengths(self.prepared.written, self.recipe)]
        )

    def _slots(self) -> Sequence[Slot]:
        if not self.prepared.trains:
            return data_slots(self.options.jobs)
        return self.planned.slots if self.planned else self.prepared.machine.slots(self.recipe.processes)

    def _keep_settings(self) -> None:
        with self.records.publishing("resolved") as draft:
            save_resolved(self.recipe, self.prepared.begun, self.prepared.began_unchecked, draft)
        if self.planned and not self.prepared.plans_data_alone:
            with self.records.publishing("plan") as draft:
                self.planned.plan.save(draft)
        if not self.records.holds_input(_RECIPE):
            content = self.prepared.written.model_dump(mode="json", exclude_unset=True, by_alias=True)
            opening = {key: content[key] for key in ("format_version", "preset")}
            with self.records.publishing("recipe") as draft:
                text = yaml.safe_dump(opening | content, allow_unicode=True, sort_keys=False)
                (draft / _RECIPE).write_text(_HEADER + text, encoding="utf-8")

    def _preview(self, redo: Sequence[str] = ()) -> dict[Step, str | None]:
        """Where a choice awaits its scores, the first candidate stands in, in a copy of the plan."""
        data = copy(self.data)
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
                data_bin = data.data_bin(system)
                for name, part in data.extra_parts.items():
                    data.add_part(data_bin, system.variant, name, part)
        run([step for step in _goals(data) if not _needs_a_translator(step)])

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


@cache
def _needs_a_translator(step: Step) -> bool:
    return step.group is not None or any(map(_needs_a_translator, step.needs))


def _goals(data: DataPlan) -> list[Step]:
    """Not the trainings themselves, so that users may delete the checkpoints of a finished model."""
    return [step for step in data.steps.values() if not step.resumable]
