"""One `run`: check the recipe, choose settings on validation data, train every seed, and report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import yaml

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.checking import check_flags_of, check_trees_of
from fairseq_syntax.recipes.loading import find_recipe, load_recipe, resolve_files
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sources import Sources, fetch
from fairseq_syntax.runner.scheduler import Runner, Watcher, data_slots, share_machine
from fairseq_syntax.runner.steps import Ledger, Step
from fairseq_syntax.storage import text_writer
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.parser_plan import ParserPlan
from fairseq_syntax.study.records import read_record
from fairseq_syntax.study.system_plan import CHOICE, Settings, SystemPlan, trial_folder

_HEADER = "# Written by fairseq-syntax: the recipe as it ran, with its base and each --set applied.\n"


@dataclass(frozen=True)
class RunOptions:
    """What belongs to a machine, not to a recipe."""

    out: Path
    data_dir: Path | None = None
    jobs: int | None = None
    launcher: Sequence[str] = ()
    data_only: bool = False


def run_study(
    name: str, assignments: Sequence[str], options: RunOptions, watcher: Watcher
) -> dict[str, Any] | None:
    """The content of `results.json`, or None if only the data was asked for."""
    written, document = load_recipe(name, assignments)
    found = resolve_files(written, Sources(document, options.data_dir).find)
    # Importing fairseq to check flags that will not be used would take longer than a small corpus does.
    trains = not options.data_only or any(not parser.model for parser in found.all_parsers.values())
    if trains:
        check_flags_of(found, document)
    check_trees_of(found, document)
    trainings = sum(found.trial_count(system) + len(found.seeds) - 1 for system in found.systems)
    trainings = max(trainings, sum(3 if parser.adapt else 1 for parser in found.all_parsers.values()))
    slots = (
        share_machine(trainings, found.processes, options.jobs, bool(options.launcher))
        if trains
        else data_slots(options.jobs)
    )
    out, ledger = options.out, Ledger(options.out)
    (out / "steps").mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / "steps" / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another run is using {out}: wait for it, or choose another --out") from None
    with lock:
        runner = Runner(ledger, slots, watcher, trains)
        recipe = resolve_files(found, lambda path, key: path if key[-1] == "bert" else fetch(path, out))
        _keep_recipe(found, find_recipe(name), ledger)
        data = DataPlan(recipe)
        parsers = ParserPlan(data)
        parsers.settle_rounds(runner.run, out)
        for parser in recipe.all_parsers:
            parsers.scores(parser)
        systems = SystemPlan(parsers, options.launcher)
        tuned = [system for system in recipe.systems if recipe.trial_count(system) > 1]
        for system in tuned:
            for settings in recipe.trials_of(system):
                systems.trial(system, settings)
        if options.data_only:
            runner.run(_data_goals(systems))
            return None
        if tuned:
            runner.run(_goals(data))
        chosen = {system: _choose(recipe, system, out) for system in recipe.systems}
        for seed in recipe.seeds:
            for system, settings in chosen.items():
                systems.run(system, settings, seed)
        runner.run(_goals(data))
        from fairseq_syntax.study.results import write_results  # matplotlib is slow to import.

        return write_results(data, chosen, out)


def _goals(data: DataPlan) -> list[Step]:
    """Not the trainings themselves, so that users may delete the checkpoints of a finished model."""
    return [step for step in data.steps.values() if not step.resumable]


def _data_goals(systems: SystemPlan) -> list[Step]:
    for system in systems.recipe.systems:
        systems.trial(system, systems.recipe.trials_of(system)[0])
    return [step for step in _goals(systems.data) if not step.stage.startswith("decoding.")]


def _choose(recipe: Recipe, system: str, out: Path) -> Settings:
    trials, baseline = recipe.trials_of(system), recipe.baseline_of(system)
    best = trials[0]
    if len(trials) > 1:
        best = max(
            trials, key=lambda trial: read_record(out / trial_folder(system, trial) / CHOICE)["valid_bleu"]
        )
    if recipe.grid_for == "baseline" and baseline not in (None, system):
        inherited = recipe.grid.keys() - recipe.systems[system].flags.keys()
        best |= {
            flag: value for flag, value in _choose(recipe, str(baseline), out).items() if flag in inherited
        }
    return best


def _keep_recipe(recipe: Recipe, source: Path, ledger: Ledger) -> None:
    path = ledger.out / "recipe.yaml"
    if path.exists() and path.samefile(source):
        return
    if path.exists() and not path.read_bytes().startswith(_HEADER.encode()):
        ledger.set_aside([Path(path.name)])
    content = {"format_version": recipe.format_version} | recipe.model_dump(
        mode="json", exclude_defaults=True
    )
    with text_writer(path) as stream:
        stream.write(_HEADER + yaml.safe_dump(content, allow_unicode=True, sort_keys=False))
