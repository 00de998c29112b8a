"""A run's results as tables, for the terminal, the report, LaTeX and CSV."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from fairseq_syntax.evaluation.compounds import COMPOUND_ERROR
from fairseq_syntax.report.formats import Table

Results = dict[str, Any]  # The content of results.json.
Entry = dict[str, Any]  # An item of one of its lists.

UNDERTRAINED = "undertrained"

_DIFFERENCE_HEADER = ["Difference", "95% interval", "Corrected p", "Verdict"]
_DETECTABLE = "Detectable: the smallest true difference that would get a verdict in four runs out of five."


def entries_of(system: str, entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry["system"] == system]


def _mean(entries: Iterable[Entry], key: str) -> float:
    return fmean(entry[key] for entry in entries)


def _names(results: Results) -> list[str]:
    return [system["system"] for system in results["systems"]]


def _with_untouched(results: Results) -> list[Entry]:
    """The systems, after any model that they started from."""
    start = (
        [{"system": "untouched", "undertrained": None, **results["untouched"]}]
        if results["untouched"]
        else []
    )
    return start + results["systems"]


def p_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def scores_table(results: Results, intervals: bool = True) -> Table:
    def cell(score: dict[str, float]) -> str:
        interval = f" [{score['low']:.1f}, {score['high']:.1f}]" if intervals else ""
        return f"{score['bleu']:.2f}{interval}"

    sets = list(dict.fromkeys(run["test_set"] for run in results["runs"]))
    header = ["System", *sets]
    systems = _with_untouched(results)
    rows = [[system["system"], *(cell(system["test_sets"][name]) for name in sets)] for system in systems]
    if len(sets) > 1:
        header.append("Mean")
        for row, system in zip(rows, systems, strict=True):
            row.append(cell(system))
    title = "BLEU"
    if len(results["seeds"]) > 1:
        title += f", mean of {len(results['seeds'])} seeds"
    if intervals:
        title += ", with 95% intervals"
    signatures = " ".join(dict.fromkeys(run["signature"] for run in results["runs"]))
    return Table("bleu", title, header, rows, signatures)


def metric_title(metric: str) -> str:
    return {"bleu": "BLEU", "chrf": "chrF", COMPOUND_ERROR: "compound error"}.get(metric, metric)


def _digits(comparison: Entry) -> int:
    """The decimal places of a difference. Another tool's scores often lie between 0 and 1, and get more."""
    return 2 if comparison.get("better", "higher") else 4


def _difference_cells(comparison: Entry) -> list[str]:
    digits = _digits(comparison)
    interval = f"[{comparison['low']:+.{digits}f}, {comparison['high']:+.{digits}f}]"
    # A p-value that leaves out the seeds' noise would be read as a finding.
    p_value = (
        ""
        if comparison["verdict"] in ("needs more seeds", UNDERTRAINED)
        else p_text(comparison["p_adjusted"])
    )
    return [f"{comparison['difference']:+.{digits}f}", interval, p_value, comparison["verdict"]]


def _detectable_cell(comparison: Entry) -> str:
    return (
        "" if comparison.get("detectable") is None else f"{comparison['detectable']:.{_digits(comparison)}f}"
    )


def _metric_comparisons(name: str, title: str, comparisons: Sequence[Entry]) -> Table:
    header = ["System", "Against", "Test set", "Metric", *_DIFFERENCE_HEADER, "Detectable"]
    rows = [
        [
            comparison["system"],
            comparison["against"],
            comparison["test_set"] or "mean",
            metric_title(comparison["metric"]),
        ]
        + [*_difference_cells(comparison), _detectable_cell(comparison)]
        for comparison in comparisons
    ]
    return Table(name, title, header, rows, _DETECTABLE)


def main_comparisons_table(results: Results) -> Table:
    comparisons = results["main_comparisons"]
    return _metric_comparisons("main-comparisons", "Comparisons that the recipe named", comparisons)


def by_test_set_table(results: Results) -> Table:
    """Differences by test set and metric. The table is empty where it would repeat `comparisons_table`."""
    comparisons = results["comparisons_by_test_set"]
    several = len({(entry["test_set"], entry["metric"]) for entry in comparisons}) > 1
    return _metric_comparisons(
        "by-test-set", "Differences by test set and metric", comparisons if several else ()
    )


def novelty_table(results: Results) -> Table:
    header = ["System", "Against", "New pairs", "Segments", *_DIFFERENCE_HEADER]
    rows = [
        [comparison["system"], comparison["against"], comparison["new_pairs"], str(comparison["segments"])]
        + _difference_cells(comparison)
        for comparison in results["comparisons_by_novelty"]
    ]
    note = (
        "New pairs: the share of a sentence's head-dependent pairs that no training tree has, "
        "though training has both words. Differences are in BLEU."
    )
    return Table("new-pairs", "Does syntax help with new combinations of words?", header, rows, note)


def means_table(results: Results) -> Table:
    runs = [run for run in results["runs"] if "means" in run]
    columns = list(dict.fromkeys((run["test_set"], metric) for run in runs for metric in run["means"]))
    rows = []
    for system in dict.fromkeys(run["system"] for run in runs):
        rows.append([system])
        for name, metric in columns:
            mean = _mean(
                (run["means"] for run in entries_of(system, runs) if run["test_set"] == name), metric
            )
            rows[-1].append(f"{mean:.2f}" if metric == COMPOUND_ERROR else f"{mean:.4f}")
    header = ["System", *(f"{name} {metric_title(metric)}" for name, metric in columns)]
    return Table("other-scores", "Other scores", header, rows)


def breakdowns_table(results: Results) -> Table:
    rows = [
        [by, group, str(scores["segments"]), *(f"{scores['bleu'][name]:.2f}" for name in _names(results))]
        for by, groups in results["breakdowns"].items()
        for group, scores in groups.items()
    ]
    return Table("groups", "BLEU by kind of sentence", ["By", "Group", "Segments", *_names(results)], rows)


def tuning_notes(system: Entry, results: Results) -> list[str]:
    notes = [
        f"The best {flag} of {system['system']}, {system['settings'][flag]}, lies at the grid's edge."
        for flag in system["at_edge"]
    ]
    for comparison in entries_of(system["system"], results["comparisons"]):
        if (
            system["role"] == "control"
            and comparison["difference"] < 0
            and comparison["verdict"] != UNDERTRAINED
        ):
            notes.append(
                f"{system['system']} is {-comparison['difference']:.2f} BLEU below {comparison['against']}, "
                "so that much of any lead over it is no gain."
            )
    for model in entries_of(system["system"], results["models"]):
        if model.get("is_untouched"):
            notes.append(
                f"Fine-tuning made {system['system']}, seed {model['seed']}, worse on validation data, "
                "so its model and scores are the untouched one's."
            )
    if system["undertrained"]:
        notes.append(f"{system['system']} is undertrained: {system['undertrained']}.")
    elif system["still_improving"]:
        notes.append(f"{system['system']} was still improving on validation data when its training ended.")
    return notes


def comparisons_table(results: Results) -> Table:
    header = ["System", "Against", *_DIFFERENCE_HEADER]
    rows = [
        [comparison["system"], comparison["against"], *_difference_cells(comparison)]
        for comparison in results["comparisons"]
    ]
    notes = []
    if len(results["seeds"]) == 1:
        notes.append(
            "With one seed, intervals cover the test set's noise alone. For verdicts: --set 'seeds=[1,2,3]'"
        )
    else:
        header.append("Detectable")
        for row, comparison in zip(rows, results["comparisons"], strict=True):
            row.append(_detectable_cell(comparison))
        notes.append(_DETECTABLE)
    shares = {system["system"]: system["arcs_kept"] for system in results["systems"] if "arcs_kept" in system}
    if shares:
        header.append("Arcs kept")
        for row in rows:
            row.append(f"{shares[row[0]]:.1%}" if row[0] in shares else "")
        notes.append(
            "Arcs kept: the share of the corpus's automatic arcs that pass the confidence threshold."
        )
    return Table("comparisons", "Differences", header, rows, "\n".join(notes))


def leaks_table(results: Results) -> Table:
    header = ["Test set", "Sentences", "Training data", "Found there", "Pairs or trees removed"]
    keys = ("test_set", "sentences", "found_in", "leaked", "removed")
    rows = [[str(leak[key]) for key in keys] for leak in results["leaks"] if leak["leaked"]]
    return Table("leaks", "Test sentences in the training data", header, rows)


def kept_leaks(results: Results) -> list[Entry]:
    """The counts of test sentences that the recipe chose to train on."""
    return [leak for leak in results["leaks"] if leak["leaked"] and not leak["removed"]]


def leaks_summary(results: Results) -> str:
    """A sentence on the test sentences in the training data. It is empty if the run did not look for any."""
    leaks = results["leaks"]
    if not leaks:
        return ""
    if not any(leak["leaked"] for leak in leaks):
        return "No test or validation sentence is in the training data, so none was removed."
    removed = [leak for leak in leaks if leak["removed"]]
    parts = []
    for opening, group in (("Removed from training", removed), ("Kept in training", kept_leaks(results))):
        counts = map("{leaked} of the {sentences} sentences of {test_set} ({found_in})".format_map, group)
        if group:
            parts.append(f"{opening}: {', '.join(counts)}.")
    if kept_leaks(results):
        parts.append("The models have seen the kept sentences, so their scores on them are inflated.")
    return " ".join(parts)


def details_table(results: Results) -> Table:
    rows = []
    for name in _names(results):
        runs = entries_of(name, results["runs"])
        seeds = [_mean((run for run in runs if run["seed"] == seed), "bleu") for seed in results["seeds"]]
        rows.append(
            [
                name,
                ", ".join(f"{bleu:.2f}" for bleu in seeds),
                f"{_mean(entries_of(name, results['models']), 'valid_bleu'):.2f}",
                f"{_mean(runs, 'chrf'):.2f}",
                f"{_mean(runs, 'brevity_penalty'):.3f}",
                f"{_mean(runs, 'length_ratio'):.3f}",
            ]
        )
    if start := results["untouched"]:
        rows.insert(0, ["untouched", f"{start['bleu']:.2f}", f"{start['valid_bleu']:.2f}", "", "", ""])
    header = ["System", "BLEU by seed", "Validation BLEU", "chrF", "Brevity penalty", "Length ratio"]
    note = "If a system's length ratio is nearer to 1, its gain may come from the output's length alone."
    return Table("details", "Seeds, chrF and length", header, rows, note)


def stand_alone_parsers(results: Results) -> dict[str, Entry]:
    """The parsers, under names that no system has. `parsers` starts with the default one, if there is one."""
    default = {"stand-alone parser": results["parser"]} if results["parser"] else {}
    return default | {f"parser {parser['parser']}": parser for parser in results["parsers"][len(default) :]}


def _parsing_rows(results: Results, keys: Sequence[str]) -> list[list[str]]:
    """A row for each model and treebank that has the scores `keys`, with their means over the seeds."""
    groups = [(name, [parser]) for name, parser in stand_alone_parsers(results).items()]
    groups += [(name, entries_of(name, results["models"])) for name in _names(results)]
    return [
        [name, seeds[0]["treebank"], seeds[0]["scheme"], *(f"{_mean(seeds, key):.2f}" for key in keys)]
        for name, models in groups
        for seeds in zip(*(model["parsing"] for model in models if model["parsing"]), strict=True)
        if keys[0] in seeds[0]
    ]


def parsing_table(results: Results) -> Table:
    title = "Parsing of held-out gold trees (gold words, with punctuation)"
    header = ["Model", "Treebank", "Scheme", "UAS", "LAS"]
    return Table("parsing", title, header, _parsing_rows(results, ("uas", "las")))


def constituency_table(results: Results) -> Table:
    title = "Labelled brackets of held-out trees (gold words, without punctuation)"
    header = ["Model", "Treebank", "Scheme", "Precision", "Recall", "F1"]
    return Table("phrases", title, header, _parsing_rows(results, ("precision", "recall", "f1")))


def cost_table(results: Results) -> Table:
    rows = []
    for name in _names(results):
        models = entries_of(name, results["models"])
        rows.append(
            [
                name,
                f"{_mean(models, 'parameters'):.0f}",
                f"{_mean(models, 'updates'):.0f}",
                f"{_mean(models, 'train_seconds') / 60:.1f}",
                f"{_mean(models, 'sentences_per_second'):.0f}",
            ]
        )
    header = ["System", "Parameters", "Updates", "Training minutes", "Sentences translated per second"]
    note = "These times are rough, because several steps may have shared the machine."
    return Table("cost", "Time and size", header, rows, note)


def trials_table(results: Results) -> Table:
    rows = [
        [
            system["system"],
            ", ".join(f"{flag} {value}" for flag, value in trial["settings"].items()),
            f"{trial['valid_bleu']:.2f}",
            "chosen" if trial["settings"].items() <= system["settings"].items() else "",
        ]
        for system in results["systems"]
        for trial in system["trials"]
    ]
    header = ["System", "Settings", "Validation BLEU", "Choice"]
    return Table("trials", "Settings tried, at the first seed", header, rows)


RUN_TABLES = (
    scores_table,
    means_table,
    main_comparisons_table,
    comparisons_table,
    by_test_set_table,
    novelty_table,
    breakdowns_table,
    leaks_table,
    details_table,
    parsing_table,
    constituency_table,
    cost_table,
    trials_table,
)


def closing_tables(results: Results) -> Sequence[Table]:
    """What `run` prints at its end."""
    scores = scores_table(results, intervals=False)
    marks = [UNDERTRAINED if system["undertrained"] else "" for system in _with_untouched(results)]
    if any(marks):
        rows = [[*row, mark] for row, mark in zip(scores.rows, marks, strict=True)]
        scores = replace(scores, header=[*scores.header, ""], rows=rows)
    tables = (
        parsing_table(results),
        constituency_table(results),
        leaks_table(results),
        replace(scores, note=f"{scores.note}\n{leaks_summary(results)}".strip()),
        means_table(results),
        comparisons_table(results),
        main_comparisons_table(results),
    )
    return [table for table in tables if table.rows]


def outputs_table(result: dict[str, Any]) -> Table:
    """What `compare` prints."""
    base, *others = result["systems"]
    columns = (
        {"Score": ("score", 4)}
        if "score" in base
        else {"BLEU": ("bleu", 2), "Length ratio": ("length_ratio", 3)}
    )
    rows = [
        [system["system"], *(f"{system[key]:.{digits}f}" for key, digits in columns.values())]
        + (["", "", "", "baseline"] if system is base else _difference_cells(system))
        for system in result["systems"]
    ]
    notes = [f"signature: {result['signature']}"] if "signature" in result else []
    if not all(system["covers_seeds"] for system in others):
        notes.insert(
            0, "A test of two single files says whether those outputs differ, not whether another seed would."
        )
    header = ["System", *columns, *_DIFFERENCE_HEADER]
    return Table("compare", "", header, rows, "\n".join(notes))
