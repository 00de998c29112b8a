"""A run's results as tables, for the terminal, the report, LaTeX and CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

Results = dict[str, Any]  # The content of results.json.
Entry = dict[str, Any]  # An item of one of its lists.

_DIFFERENCE_HEADER = ["Difference", "95% interval", "Corrected p", "Verdict"]
_NUMBER = re.compile(r"[-+]?[0-9.]+")
_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{char: f"{{{char}}}" for char in "[]*"},
        **{char: f"\\{char}" for char in "&%$#_{}"},
    }
)


@dataclass(frozen=True)
class Table:
    name: str  # Of its files.
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def as_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_as_text, r) for r in [self.header, *self.rows])
        return text.getvalue()

    def as_latex(self) -> str:
        """For the booktabs package."""
        header, *rows = (
            " & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\"
            for row in [self.header, *self.rows]
        )
        opening = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        return "\n".join(
            [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
        )


def _as_text(cell: str) -> str:
    """A quote in front keeps a spreadsheet from running text that looks like a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def entries_of(system: str, entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry["system"] == system]


def _mean(entries: Iterable[Entry], key: str) -> float:
    return fmean(entry[key] for entry in entries)


def _names(results: Results) -> list[str]:
    return [system["system"] for system in results["systems"]]


def p_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def scores_table(results: Results, intervals: bool = True) -> Table:
    def cell(found: dict[str, float]) -> str:
        interval = f" [{found['low']:.1f}, {found['high']:.1f}]" if intervals else ""
        return f"{found['bleu']:.2f}{interval}"

    sets = list(dict.fromkeys(run["test_set"] for run in results["runs"]))
    header = ["System", *sets]
    rows = [
        [system["system"], *(cell(system["test_sets"][name]) for name in sets)]
        for system in results["systems"]
    ]
    if len(sets) > 1:
        header.append("Mean")
        for row, system in zip(rows, results["systems"], strict=True):
            row.append(cell(system))
    title = "BLEU"
    if len(results["seeds"]) > 1:
        title += f", mean of {len(results['seeds'])} seeds"
    if intervals:
        title += ", with 95% intervals"
    signatures = " ".join(dict.fromkeys(run["signature"] for run in results["runs"]))
    return Table("bleu", title, header, rows, signatures)


def _difference_cells(found: Entry) -> list[str]:
    interval = f"[{found['low']:+.2f}, {found['high']:+.2f}]"
    # A p-value that leaves out the seeds' noise would be read as a finding.
    p_value = "" if found["verdict"] == "needs more seeds" else p_text(found["p_adjusted"])
    return [f"{found['difference']:+.2f}", interval, p_value, found["verdict"]]


def comparisons_table(results: Results) -> Table:
    header = ["System", "Against", *_DIFFERENCE_HEADER]
    rows = [
        [found["system"], found["against"], *_difference_cells(found)] for found in results["comparisons"]
    ]
    notes = []
    if len(results["seeds"]) == 1:
        notes.append(
            "With one seed, intervals cover the test set's noise alone. For verdicts: --set 'seeds=[1,2,3]'"
        )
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
    rows = [[str(leak[key]) for key in keys] for leak in results.get("leaks", ()) if leak["leaked"]]
    return Table("leaks", "Test sentences in the training data", header, rows)


def kept_leaks(results: Results) -> list[Entry]:
    """Those that the recipe chose to train on."""
    return [leak for leak in results.get("leaks", ()) if leak["leaked"] and not leak["removed"]]


def leaks_summary(results: Results) -> str:
    """Empty where the run did not look for any."""
    leaks = results.get("leaks")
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
    header = ["System", "BLEU by seed", "Validation BLEU", "chrF", "Brevity penalty", "Length ratio"]
    note = "A gain that comes with a length ratio nearer to 1 may be owed to the output's length alone."
    return Table("details", "Seeds, chrF and length", header, rows, note)


def stand_alone_parsers(results: Results) -> dict[str, Entry]:
    """By the name that tells each from a system. `parsers` starts with the recipe's own, if it has one."""
    own = {"stand-alone parser": results["parser"]} if results["parser"] else {}
    return own | {f"parser {found['parser']}": found for found in results.get("parsers", [])[len(own) :]}


def _parsing_rows(results: Results, keys: Sequence[str]) -> list[list[str]]:
    """One for each model and treebank that has these scores, with their means over the seeds."""
    groups = [(name, [found]) for name, found in stand_alone_parsers(results).items()]
    groups += [(name, entries_of(name, results["models"])) for name in _names(results)]
    return [
        [name, seeds[0]["treebank"], seeds[0]["scheme"], *(f"{_mean(seeds, key):.2f}" for key in keys)]
        for name, models in groups
        for seeds in zip(*(model["parsing"] for model in models), strict=True)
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
    header = ["System", "Parameters", "Updates", "Training minutes", "Sentences a second"]
    return Table("cost", "Time and size", header, rows, "Steps share the machine, so these times are rough.")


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
    comparisons_table,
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
    tables = (
        parsing_table(results),
        constituency_table(results),
        leaks_table(results),
        replace(scores, note=f"{scores.note}\n{leaks_summary(results)}".strip()),
        comparisons_table(results),
    )
    return [table for table in tables if table.rows]


def outputs_table(result: dict[str, Any]) -> Table:
    """What `compare` prints."""
    base, *others = result["systems"]
    rows = [
        [found["system"], f"{found['bleu']:.2f}", f"{found['length_ratio']:.3f}"]
        + (["", "", "", "baseline"] if found is base else _difference_cells(found))
        for found in result["systems"]
    ]
    notes = [f"signature: {result['signature']}"]
    if not all(found["covers_seeds"] for found in others):
        notes.insert(
            0, "A test of two single files says whether those outputs differ, not whether another seed would."
        )
    header = ["System", "BLEU", "Length ratio", *_DIFFERENCE_HEADER]
    return Table("compare", "", header, rows, "\n".join(notes))
