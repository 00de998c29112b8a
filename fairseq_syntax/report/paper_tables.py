"""The tables that a paper needs: all scores in one, the setup, the corpus and the flags."""

from statistics import fmean

from fairseq_syntax.evaluation.compounds import COMPOUND_ERROR
from fairseq_syntax.report.formats import Table
from fairseq_syntax.report.tables import Entry, Results, entries_of, metric_title

_MARKS = {"better": "†", "higher": "†", "worse": "‡", "lower": "‡"}


def paper_table(results: Results) -> Table:
    runs = results["runs"]
    columns = [
        (name, metric)
        for name, run in {run["test_set"]: run for run in runs}.items()
        for metric in ("bleu", "chrf", *run.get("means", ()))
    ]
    marks = {
        (comparison["system"], comparison["test_set"], comparison["metric"]): _MARKS.get(
            comparison["verdict"], ""
        )
        for comparison in results["comparisons_by_test_set"]
    }
    rows = []
    for system in (entry["system"] for entry in results["systems"]):
        parameters = fmean(model["parameters"] for model in entries_of(system, results["models"]))
        row = [system, f"{parameters / 1e6:.1f}M"]
        for name, metric in columns:
            seeds = [
                run | run.get("means", {}) for run in entries_of(system, runs) if run["test_set"] == name
            ]
            digits = 1 if metric in ("bleu", "chrf", COMPOUND_ERROR) else 3
            mean = fmean(run[metric] for run in seeds)
            row.append(f"{mean:.{digits}f}{marks.get((system, name, metric), '')}")
        rows.append(row)
    seeds_note = "One seed, so no difference is tested."
    if (count := len(results["seeds"])) > 1:
        seeds_note = (
            f"Means of {count} seeds. † better, ‡ worse than the baseline (an outside score: higher, lower), "
            "at p < 0.05 with Holm's correction for this table. chrF is not tested."
        )
    signatures = [
        f"{title}: {' '.join(dict.fromkeys(run[key] for run in runs))}"
        for title, key in (("BLEU", "signature"), ("chrF", "chrf_signature"))
    ]
    header = ["System", "Parameters", *(f"{name} {metric_title(metric)}" for name, metric in columns)]
    return Table("paper", "For a paper", header, rows, "\n".join([seeds_note, *signatures]), prints_note=True)


def corpus_table(results: Results) -> Table:
    keys = ("name", "segments", "source_words", "references")
    rows = [[str(part[key]) for key in keys] for part in results["corpus"]]
    return Table("corpus", "Corpus", ["Part", "Segments", "Source words", "References"], rows)


def settings_table(results: Results) -> Table:
    """The flags that all systems share, and then each system's own."""
    flags = {system["system"]: system["flags"] for system in results["systems"]}
    first: Entry = next(iter(flags.values()), {})
    shared = {
        key: value
        for key, value in first.items()
        if all(system_flags.get(key) == value for system_flags in flags.values())
    }
    rows = [["all", key, value] for key, value in shared.items()]
    rows += [
        [name, key, value]
        for name, system_flags in flags.items()
        for key, value in system_flags.items()
        if key not in shared
    ]
    return Table("settings", "Settings", ["System", "Setting", "Value"], rows)


def setup_table(results: Results) -> Table:
    return Table("setup", "Setup", ["Part", "Setting"], list(map(list, results["setup"].items())))


PAPER_TABLES = (paper_table, setup_table, corpus_table, settings_table)
