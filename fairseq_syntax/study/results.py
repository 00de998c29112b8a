"""`results.json`: every finding of a run, gathered from the steps' records."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.evaluation.outputs import TestOutputs
from fairseq_syntax.evaluation.significance import Counts, compare, holm, score_interval, verdict
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Recipe
from fairseq_syntax.report.page import write_report
from fairseq_syntax.storage import write_versioned
from fairseq_syntax.study import parser_plan
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.parser_inputs import parser_folder
from fairseq_syntax.study.records import read_record
from fairseq_syntax.study.system_plan import CHOICE, SCORES, Settings, run_folder, trial_folder
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.test_sets import load_test_set

FORMAT_VERSION = 1


def write_results(data: DataPlan, chosen: dict[str, Settings], out: Path) -> dict[str, Any]:
    """Write `results.json` and the report, and return the former's content."""
    recipe = data.recipe
    tests = (
        [_outputs(recipe, name, out / made.path, out) for name, made in data.test_sets.items()]
        if chosen
        else []
    )
    counts = {system: [test.counts[system] for test in tests] for system in chosen}
    runs, models = [], []
    for system in chosen:
        for seed in recipe.seeds:
            folder, run = run_folder(system, seed), {"system": system, "seed": seed}
            scores = read_record(out / folder / SCORES)
            for name, found in scores.pop("test_sets").items():
                translations = (folder / SCORES.with_name(f"{name}.txt")).as_posix()
                runs.append({**run, "test_set": name, **found, "translations": translations})
            models.append(
                {
                    **run,
                    "model": (folder / "model").as_posix(),
                    **scores,
                    **read_record(out / folder / CHOICE),
                }
            )
    results = {
        "description": recipe.description,
        "seeds": recipe.seeds,
        "runs": runs,
        "systems": [_system(recipe, system, chosen[system], tests, out) for system in chosen],
        "comparisons": compare_systems(recipe, counts),
        "models": models,
        "parser": _parser(recipe, DEFAULT_PARSER, out) if recipe.parser else None,
        "parsers": [{"parser": name, **_parser(recipe, name, out)} for name in recipe.all_parsers],
    }
    write_versioned(out / "results.json", FORMAT_VERSION, results)
    write_report(results, tests, out)
    return results


def _outputs(recipe: Recipe, name: str, folder: Path, out: Path) -> TestOutputs:
    sources, references = load_test_set(folder)
    scorer = Scorer(references, recipe.scoring.lowercase, recipe.scoring.tokenize)
    test = TestOutputs(
        name, sources, references, scorer, [len(recipe.source.text().split(line)) for line in sources]
    )
    for system in recipe.systems:
        folders = [out / run_folder(system, seed) / SCORES.parent for seed in recipe.seeds]
        test.translations[system] = [list(read_lines(folder / f"{name}.txt")) for folder in folders]
        test.counts[system] = np.stack([scorer.counts(lines) for lines in test.translations[system]])
        if (trees := folders[0] / f"{name}.conllu").exists():
            test.tree_files[system] = trees
    return test


def _system(
    recipe: Recipe, system: str, settings: Settings, tests: list[TestOutputs], out: Path
) -> dict[str, Any]:
    def interval(counts: Counts) -> dict[str, float]:
        return dict(zip(("bleu", "low", "high"), score_interval(counts), strict=True))

    trials = recipe.trials_of(system) if recipe.trial_count(system) > 1 else []
    return {
        "system": system,
        "role": "baseline" if recipe.baseline_of(system) == system else recipe.role_of(system),
        "variant": recipe.systems[system].variant,
        **interval([test.counts[system] for test in tests]),
        "test_sets": {test.name: interval([test.counts[system]]) for test in tests},
        "settings": settings,
        "trials": [
            {
                "settings": trial,
                "valid_bleu": read_record(out / trial_folder(system, trial) / CHOICE)["valid_bleu"],
            }
            for trial in trials
        ],
    }


def compare_systems(recipe: Recipe, counts: Mapping[str, Counts]) -> list[dict[str, Any]]:
    """Each system against its baseline, and each that uses syntax against every control of that baseline."""
    pairs = []
    for system, own in recipe.systems.items():
        if (baseline := recipe.baseline_of(system)) not in (None, system):
            pairs.append((system, str(baseline), "baseline"))
        for other, theirs in recipe.systems.items() if recipe.role_of(system) == "syntax" else ():
            matched = theirs.match_parameters in (None, system)
            alike = theirs.variant == own.variant and recipe.baseline_of(other) == baseline
            if recipe.role_of(other) == "control" and alike and matched:
                pairs.append((system, other, "control"))
    found = [compare(counts[other], counts[system]) for system, other, _ in pairs]
    comparisons = []
    for (system, other, role), result, p_value in zip(
        pairs, found, holm([r.p_value for r in found]), strict=True
    ):
        # Two trainings of one system often differ by more than the test set's noise.
        judged = verdict(result.difference, p_value if result.covers_seeds else 1)
        names = {"system": system, "against": other, "against_role": role}
        comparisons.append({**names, **asdict(result), "p_adjusted": p_value, "verdict": judged})
    return comparisons


def _parser(recipe: Recipe, name: str, out: Path) -> dict[str, Any]:
    folder = out / parser_folder(name)
    training = {} if recipe.all_parsers[name].model else read_record(folder / parser_plan.TRAINING)
    return read_record(folder / parser_plan.SCORES) | training
