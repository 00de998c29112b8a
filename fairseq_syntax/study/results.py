"""`results.json`: every finding of a run, gathered from the steps' records."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from fairseq_syntax.evaluation.analysis import TestOutputs
from fairseq_syntax.evaluation.bleu import bleu_of
from fairseq_syntax.evaluation.significance import compare, judge, score_interval
from fairseq_syntax.recipes.schema import DEFAULT_PARSER, Recipe
from fairseq_syntax.report.page import write_report
from fairseq_syntax.report.tables import Entry, Results
from fairseq_syntax.storage import write_versioned
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.parser_inputs import parser_folder
from fairseq_syntax.study.records import CHOICE, PARSER_SCORES, SCORES, TRAINING, read_record
from fairseq_syntax.study.system_plan import Settings, run_folder, trial_folder
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.test_sets import load_test_set

FORMAT_VERSION = 1


def write_results(
    data: DataPlan,
    chosen: dict[str, Settings],
    out: Path,
    leaks: Sequence[Entry] | None = None,
    arcs_kept: Mapping[str, float] | None = None,
    into: Path | None = None,
) -> Results:
    """Read the run in `out`, write `results.json`, `report.html` and `tables/` into `into` or else `out`.

    `leaks` counts the sentences of each test set that the training data held. `arcs_kept` is each system's
    share of automatic arcs that pass its threshold.
    """
    recipe = data.recipe
    test_sets = data.test_sets if chosen else {}
    tests = [_outputs(recipe, name, out / test_set.path, out) for name, test_set in test_sets.items()]
    systems = [_system(recipe, system, settings, tests, out) for system, settings in chosen.items()]
    for entry in systems:
        if arcs_kept and entry["system"] in arcs_kept:
            entry["arcs_kept"] = arcs_kept[entry["system"]]
    trainings = [(system, seed) for system in chosen for seed in recipe.seeds]
    results = {
        "description": recipe.description,
        "seeds": recipe.seeds,
        "runs": [_run(recipe, system, seed, test, out) for system, seed in trainings for test in tests],
        "systems": systems,
        "comparisons": _comparisons(recipe, tests),
        "leaks": list(leaks or ()),
        "models": [_model(system, seed, out) for system, seed in trainings],
        "parser": _parser(recipe, DEFAULT_PARSER, out) if DEFAULT_PARSER in recipe.own_parsers else None,
        "parsers": [{"parser": name, **_parser(recipe, name, out)} for name in recipe.own_parsers],
    }
    write_versioned((into or out) / "results.json", FORMAT_VERSION, results)
    write_report(results, tests, into or out)
    return results


def _test_file(system: str, seed: int, name: str) -> Path:
    return run_folder(system, seed) / SCORES.with_name(name)


def _outputs(recipe: Recipe, name: str, folder: Path, out: Path) -> TestOutputs:
    sources, references = load_test_set(folder)
    scorer = recipe.scoring.scorer(references)
    segmenter = recipe.source_words()
    test = TestOutputs(name, sources, references, scorer, [len(segmenter.split(line)) for line in sources])
    for system in recipe.systems:
        files = [out / _test_file(system, seed, f"{name}.txt") for seed in recipe.seeds]
        test.translations[system] = [list(read_lines(path)) for path in files]
        test.counts[system] = scorer.counts(test.translations[system])
        if (trees := files[0].with_suffix(".conllu")).exists():
            test.tree_files[system] = trees
    return test


def _run(recipe: Recipe, system: str, seed: int, test: TestOutputs, out: Path) -> Entry:
    scores = read_record(out / run_folder(system, seed) / SCORES)["test_sets"][test.name]
    index = recipe.seeds.index(seed)
    bleu = float(bleu_of(test.counts[system][index].sum(axis=0), test.scorer.metric))
    # A run that an earlier release finished may hold a score by another tokeniser, as for Japanese.
    if not math.isclose(scores["bleu"], bleu, abs_tol=1e-6):
        scores = asdict(test.scorer.score(test.translations[system][index]))
    translations = _test_file(system, seed, f"{test.name}.txt").as_posix()
    return {"system": system, "seed": seed, "test_set": test.name, **scores, "translations": translations}


def _model(system: str, seed: int, out: Path) -> Entry:
    folder = run_folder(system, seed)
    scores = {key: value for key, value in read_record(out / folder / SCORES).items() if key != "test_sets"}
    choice = read_record(out / folder / CHOICE)
    return {"system": system, "seed": seed, "model": (folder / "model").as_posix(), **scores, **choice}


def _interval(system: str, tests: Sequence[TestOutputs]) -> dict[str, float]:
    bleu, low, high = score_interval([test.counts[system] for test in tests], tests[0].scorer.metric)
    return {"bleu": bleu, "low": low, "high": high}


def _system(recipe: Recipe, system: str, settings: Settings, tests: list[TestOutputs], out: Path) -> Entry:
    trials = recipe.trials_of(system) if recipe.trial_count(system) > 1 else []
    return {
        "system": system,
        "role": "baseline" if recipe.baseline_of(system) == system else recipe.role_of(system),
        "variant": recipe.systems[system].variant,
        **_interval(system, tests),
        "test_sets": {test.name: _interval(system, [test]) for test in tests},
        "settings": settings,
        "trials": [
            {
                "settings": trial,
                "valid_bleu": read_record(out / trial_folder(recipe, system, trial) / CHOICE)["valid_bleu"],
            }
            for trial in trials
        ],
    }


def _controls_of(recipe: Recipe, system: str) -> list[str]:
    """The controls on the same data and baseline, but for those that match another system's size."""
    return [
        name
        for name, other in recipe.systems.items()
        if recipe.role_of(name) == "control"
        and other.variant == recipe.systems[system].variant
        and recipe.baseline_of(name) == recipe.baseline_of(system)
        and other.match_parameters in (None, system)
    ]


def _comparisons(recipe: Recipe, tests: Sequence[TestOutputs]) -> list[Entry]:
    """Each system against its baseline, and each that uses syntax against its controls."""
    pairs: list[Entry] = []
    for system in recipe.systems:
        if (baseline := recipe.baseline_of(system)) not in (None, system):
            pairs.append({"system": system, "against": baseline, "against_role": "baseline"})
        if recipe.role_of(system) == "syntax":
            for control in _controls_of(recipe, system):
                pairs.append({"system": system, "against": control, "against_role": "control"})
    differences = [
        compare(
            [test.counts[pair["against"]] for test in tests],
            [test.counts[pair["system"]] for test in tests],
            metric=tests[0].scorer.metric,
        )
        for pair in pairs
    ]
    return [pair | judged for pair, judged in zip(pairs, judge(differences, needs_seeds=True), strict=True)]


def _parser(recipe: Recipe, name: str, out: Path) -> Entry:
    folder = out / parser_folder(name)
    training = {} if recipe.all_parsers[name].model else read_record(folder / TRAINING)
    return read_record(folder / PARSER_SCORES) | training
