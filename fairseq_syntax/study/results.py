"""`results.json`: every finding of a run, gathered from the steps' records."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.evaluation import compounds
from fairseq_syntax.evaluation.analysis import TestOutputs
from fairseq_syntax.evaluation.bleu import bleu_of
from fairseq_syntax.evaluation.breakdowns import breakdowns
from fairseq_syntax.evaluation.segment_scores import as_counts, parse_scores
from fairseq_syntax.evaluation.significance import score_interval
from fairseq_syntax.recipes.resolved import Resolved, ResolvedSystem, grid_points
from fairseq_syntax.recipes.schema import DEFAULT_PARSER
from fairseq_syntax.report.page import write_report
from fairseq_syntax.report.tables import Entry, Results
from fairseq_syntax.storage import write_versioned
from fairseq_syntax.study.comparisons import (
    all_comparisons,
    comparisons_by_novelty,
    comparisons_by_test_set,
    main_comparisons,
    withhold,
)
from fairseq_syntax.study.data_checks import left_out_counts
from fairseq_syntax.study.data_plan import DataPlan
from fairseq_syntax.study.new_pairs import add_new_pairs
from fairseq_syntax.study.parser_inputs import parser_folder
from fairseq_syntax.study.records import CHOICE, MODEL, PARSER_SCORES, SCORES, TRAINING, read_record
from fairseq_syntax.study.setup import describe_setup
from fairseq_syntax.study.system_plan import (
    UNTOUCHED,
    SystemPlan,
    run_folder,
    segment_scores_folder,
    trial_folder,
)
from fairseq_syntax.study.test_parts import COMPOUNDS, GROUPS, LEXICON
from fairseq_syntax.study.text_plan import SPLITS
from fairseq_syntax.study.tuning_notes import flags_at_edge, was_still_improving, why_undertrained
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.test_sets import load_test_set

FORMAT_VERSION = 1


def write_results(
    plan: SystemPlan,
    chosen: Mapping[str, ResolvedSystem],
    out: Path,
    leaks: Sequence[Entry],
    into: Path,
    longer: str,
) -> Results:
    """Read the run in `out`, and write `results.json`, `report.html` and `tables/` into `into`.

    `leaks` counts the test sentences that the training data held. `longer` is the command to train on.
    """
    data = plan.data
    recipe = data.recipe
    test_sets = data.test_sets if chosen else {}
    tests = [_outputs(recipe, name, out / test_set.path, out) for name, test_set in test_sets.items()]
    for test in tests:
        _add_annotations(test, out / test_sets[test.name].path)
        _add_outside_scores(test, recipe, plan.scorers, out)
    add_new_pairs(plan.trees, tests, out)
    systems = [_system(recipe, system, tests, out) for system in chosen.values()]
    for entry in systems:
        if (share := plan.arcs_kept(chosen[entry["system"]], out)) is not None:
            entry["arcs_kept"] = share
    trainings = [(system, seed) for system in chosen for seed in recipe.seeds]
    undertrained = {entry["system"] for entry in systems if entry["undertrained"]}
    models = [_model(system, seed, out) for system, seed in trainings]
    parsers = [{"parser": name, **_parser(recipe, name, out)} for name in recipe.own_parsers]
    results = {
        "description": recipe.description,
        "seeds": recipe.seeds,
        "runs": [_run(recipe, system, seed, test, out) for system, seed in trainings for test in tests],
        "systems": systems,
        "untouched": _untouched(tests, out) if recipe.start else None,
        "comparisons": withhold(all_comparisons(recipe, tests), undertrained),
        "main_comparisons": withhold(main_comparisons(recipe, tests), undertrained),
        "comparisons_by_test_set": withhold(comparisons_by_test_set(recipe, tests), undertrained),
        "comparisons_by_novelty": withhold(comparisons_by_novelty(recipe, tests), undertrained),
        "train_further": longer if undertrained else None,
        "breakdowns": breakdowns(tests),
        "corpus": _corpus(data, tests, out),
        "leaks": list(leaks),
        "models": models,
        "parser": _parser(recipe, DEFAULT_PARSER, out) if DEFAULT_PARSER in recipe.own_parsers else None,
        "parsers": parsers,
        "setup": describe_setup(recipe, models, parsers, out) | _left_out(data, out),
    }
    write_versioned(into / "results.json", FORMAT_VERSION, results)
    write_report(results, tests, into)
    return results


def _left_out(data: DataPlan, out: Path) -> dict[str, str]:
    return {f"Left out of {name}": counts for name, counts in left_out_counts(data, out).items()}


def _test_file(system: str, seed: int, name: str) -> Path:
    return run_folder(system, seed) / SCORES.with_name(name)


def _outputs(recipe: Resolved, name: str, folder: Path, out: Path) -> TestOutputs:
    sources, references = load_test_set(folder)
    scorer = recipe.scoring.scorer(references)
    segmenter = recipe.source_words
    test = TestOutputs(name, sources, references, scorer, [len(segmenter.split(line)) for line in sources])
    for system in recipe.systems:
        files = [out / _test_file(system, seed, f"{name}.txt") for seed in recipe.seeds]
        test.translations[system] = [list(read_lines(path)) for path in files]
        test.counts[system] = scorer.counts(test.translations[system])
        if (trees := files[0].with_suffix(".conllu")).exists():
            test.tree_files[system] = trees
        if (orders := files[0].with_suffix(".order")).exists() and recipe.systems[system].role == "syntax":
            test.orders = test.orders or [list(map(int, line.split())) for line in read_lines(orders)]
    return test


def _add_annotations(test: TestOutputs, folder: Path) -> None:
    if (folder / GROUPS).exists():
        test.groups = list(read_lines(folder / GROUPS))
    if (folder / COMPOUNDS).exists():
        lexicon = compounds.read_lexicon(folder / LEXICON)
        found = compounds.read_compounds(folder / COMPOUNDS, lexicon)
        test.means[compounds.COMPOUND_ERROR] = {
            system: np.array([compounds.error_counts(lines, found, lexicon) for lines in seeds], dtype=float)
            for system, seeds in test.translations.items()
        }


def _add_outside_scores(test: TestOutputs, recipe: Resolved, scorers: Collection[str], out: Path) -> None:
    for scorer in scorers:
        test.means[scorer] = {}
        for system in recipe.systems:
            files = (
                out / segment_scores_folder(system, seed, scorer) / f"{test.name}.txt"
                for seed in recipe.seeds
            )
            scores = as_counts([parse_scores(read_lines(path), path) for path in files])
            test.means[scorer][system] = scores[:, test.scorer.scored]


def _run(recipe: Resolved, system: str, seed: int, test: TestOutputs, out: Path) -> Entry:
    scores = read_record(out / run_folder(system, seed) / SCORES)["test_sets"][test.name]
    index = recipe.seeds.index(seed)
    bleu = float(bleu_of(test.counts[system][index].sum(axis=0), test.scorer.metric))
    # A run that an earlier release finished may hold a score by another tokeniser, as for Japanese.
    if not math.isclose(scores["bleu"], bleu, abs_tol=1e-6):
        scores = asdict(test.scorer.score(test.translations[system][index]))
    translations = _test_file(system, seed, f"{test.name}.txt").as_posix()
    if test.means:
        sums = {metric: counts[system][index].sum(axis=0) for metric, counts in test.means.items()}
        scores["means"] = {metric: float(total / count) for metric, (total, count) in sums.items()}
    return {"system": system, "seed": seed, "test_set": test.name, **scores, "translations": translations}


def _model(system: str, seed: int, out: Path) -> Entry:
    folder = run_folder(system, seed)
    scores = {key: value for key, value in read_record(out / folder / SCORES).items() if key != "test_sets"}
    choice = read_record(out / folder / CHOICE)
    return {"system": system, "seed": seed, "model": (folder / "model").as_posix(), **scores, **choice}


def _intervals(counts: Sequence[NDArray], tests: Sequence[TestOutputs]) -> Entry:
    """BLEU with its interval: of the mean, and of each test set. `counts` has each one's, by seed."""

    def interval(own: Sequence[NDArray]) -> dict[str, float]:
        return dict(zip(("bleu", "low", "high"), score_interval(own, tests[0].scorer.metric), strict=True))

    by_set = {test.name: interval([own]) for test, own in zip(tests, counts, strict=True)}
    return interval(counts) | {"test_sets": by_set}


def _untouched(tests: Sequence[TestOutputs], out: Path) -> Entry:
    folder = out / UNTOUCHED
    counts = [
        test.scorer.counts([list(read_lines(folder / SCORES.with_name(f"{test.name}.txt")))])
        for test in tests
    ]
    model = (UNTOUCHED / MODEL).as_posix()
    return {
        "model": model,
        "valid_bleu": read_record(folder / CHOICE)["valid_bleu"],
        **_intervals(counts, tests),
    }


def _system(recipe: Resolved, system: ResolvedSystem, tests: list[TestOutputs], out: Path) -> Entry:
    choices = [read_record(out / run_folder(system.name, seed) / CHOICE) for seed in recipe.seeds]
    grid = dict(system.grid)
    if system.role == "control":  # Its weight is there to do no harm, not to be the best.
        grid.pop("parser_loss_weight", None)
    curves = [choice["curve"] for choice in choices]
    return {
        "system": system.name,
        "role": "baseline" if system.baseline == system.name else system.role,
        "variant": system.variant,
        **_intervals([test.counts[system.name] for test in tests], tests),
        "settings": system.settings,
        "flags": {flag: str(value) for flag, value in (system.flags | system.transforms).items()},
        "at_edge": flags_at_edge(grid, system.settings),
        "still_improving": all(map(was_still_improving, curves)),
        "undertrained": why_undertrained(curves, [choice["valid_bleu"] for choice in choices]),
        "trials": [
            {
                "settings": trial,
                "valid_bleu": read_record(out / trial_folder(system, trial) / CHOICE)["valid_bleu"],
            }
            for trial in (grid_points(system.grid) if system.is_tuned else ())
        ],
    }


def _corpus(data: DataPlan, tests: Sequence[TestOutputs], out: Path) -> list[Entry]:
    """The size of each variant's training pairs, of the validation set and of each test set."""
    parts = []
    for variant in dict.fromkeys(system.variant for system in data.recipe.systems.values()):
        for split in SPLITS:
            lines = read_lines(out / data.words(variant).path / f"{split}.{data.langs[0]}")
            lengths = [len(line.split()) for line in lines]
            parts.append((f"{split} ({variant})" if variant else split, lengths, 1))
    parts += [(test.name, test.source_lengths, len(test.references)) for test in tests]
    return [
        {"name": name, "segments": len(lengths), "source_words": sum(lengths), "references": references}
        for name, lengths, references in parts
    ]


def _parser(recipe: Resolved, name: str, out: Path) -> Entry:
    folder = out / parser_folder(name)
    training = {} if recipe.all_parsers[name].model else read_record(folder / TRAINING)
    return read_record(folder / PARSER_SCORES) | training
