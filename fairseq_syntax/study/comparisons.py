"""Which systems a run compares, and the verdicts."""

from collections.abc import Collection, Sequence

from fairseq_syntax.evaluation.analysis import TestOutputs
from fairseq_syntax.evaluation.breakdowns import novelty_halves, pooled_counts
from fairseq_syntax.evaluation.compounds import COMPOUND_ERROR
from fairseq_syntax.evaluation.significance import MEAN, Difference, compare, judge
from fairseq_syntax.recipes.resolved import Resolved
from fairseq_syntax.report.tables import UNDERTRAINED, Entry


def all_comparisons(recipe: Resolved, tests: Sequence[TestOutputs]) -> list[Entry]:
    """In mean BLEU: each system against its baseline, and each that uses syntax against its controls."""
    return _judged([pair for system in recipe.systems for pair in _against_rivals(recipe, system)], tests)


def comparisons_by_novelty(recipe: Resolved, tests: Sequence[TestOutputs]) -> list[Entry]:
    """Each system that uses syntax against its rivals, on the sentences with many new pairs and with few."""
    halves = novelty_halves(tests)
    pairs = [
        pair | {"new_pairs": half, "segments": int(members.sum())}
        for system in recipe.systems
        if recipe.systems[system].role == "syntax"
        for pair in _against_rivals(recipe, system)
        for half, members in halves.items()
    ]

    def on_its_half(pair: Entry) -> Difference:
        members = halves[pair["new_pairs"]]
        base, other = ([pooled_counts(tests, pair[side])[:, members]] for side in ("against", "system"))
        return compare(base, other, metric=tests[0].scorer.metric)

    return _with_verdicts(pairs, list(map(on_its_half, pairs)))


def main_comparisons(recipe: Resolved, tests: Sequence[TestOutputs]) -> list[Entry]:
    """Those that the recipe names. They are corrected for their own number alone."""
    pairs = [
        _pair(recipe, named.system, named.against or str(recipe.systems[named.system].baseline))
        | {"test_set": named.test_set, "metric": named.metric}
        for named in recipe.comparisons
    ]
    return _judged(pairs, tests)


def comparisons_by_test_set(recipe: Resolved, tests: Sequence[TestOutputs]) -> list[Entry]:
    """Each system against its baseline, in each metric of each test set."""
    pairs = [
        pair | {"test_set": test.name, "metric": metric}
        for system in recipe.systems
        for pair in _against_baseline(recipe, system)
        for test in tests
        for metric in ("bleu", *test.means)
    ]
    return _judged(pairs, tests)


def withhold(comparisons: Sequence[Entry], undertrained: Collection[str]) -> list[Entry]:
    """Which of two unfinished trainings is ahead says little about the finished ones."""
    return [
        found | {"verdict": UNDERTRAINED}
        if found["system"] in undertrained or found["against"] in undertrained
        else found
        for found in comparisons
    ]


def _against_rivals(recipe: Resolved, system: str) -> list[Entry]:
    controls = _controls_of(recipe, system) if recipe.systems[system].role == "syntax" else []
    return _against_baseline(recipe, system) + [_pair(recipe, system, control) for control in controls]


def _against_baseline(recipe: Resolved, system: str) -> list[Entry]:
    baseline = recipe.systems[system].baseline
    return [_pair(recipe, system, baseline)] if baseline and baseline != system else []


def _pair(recipe: Resolved, system: str, other: str) -> Entry:
    role = "baseline" if other == recipe.systems[system].baseline else recipe.systems[other].role
    return {"system": system, "against": other, "against_role": role}


def _controls_of(recipe: Resolved, system: str) -> list[str]:
    """The controls on the same data and baseline, but for another system's twin or match in size."""
    return [
        name
        for name, other in recipe.systems.items()
        if other.role == "control"
        and other.variant == recipe.systems[system].variant
        and other.baseline == recipe.systems[system].baseline
        and (other.twin_of or other.match_parameters) in (None, system)
    ]


def _judged(pairs: Sequence[Entry], tests: Sequence[TestOutputs]) -> list[Entry]:
    return _with_verdicts(pairs, [_difference(pair, tests) for pair in pairs])


def _with_verdicts(pairs: Sequence[Entry], differences: Sequence[Difference]) -> list[Entry]:
    verdicts = judge(differences, needs_seeds=True)
    return [pair | judged for pair, judged in zip(pairs, verdicts, strict=True)]


def _difference(pair: Entry, tests: Sequence[TestOutputs]) -> Difference:
    chosen = [test for test in tests if pair.get("test_set") in (None, test.name)]
    names = pair["against"], pair["system"]
    if (metric := pair.get("metric", "bleu")) == "bleu":
        base, other = ([test.counts[name] for test in chosen] for name in names)
        return compare(base, other, metric=tests[0].scorer.metric)
    base, other = ([test.means[metric][name] for test in chosen] for name in names)
    return compare(base, other, metric=MEAN, better="lower" if metric == COMPOUND_ERROR else None)
