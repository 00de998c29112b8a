"""A run's results as tables, for the terminal, the report, LaTeX and CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

Results = dict[str, Any]  # The content of results.json.

ONE_SEED = "With one seed, p covers the test set's noise alone. A verdict needs more: --set 'seeds=[1,2,3]'"

_DIFFERENCE_HEADER = ["Difference", "95% interval", "Corrected p", "Verdict"]
_NUMBER = re.compile(r"[-+]?[0-9.]+")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_LATEX |= {char: f"\\{char}" for char in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    name: str  # Of its files.
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def as_csv(self) -> str:
        """A quote in front keeps a spreadsheet from running text that looks like a formula."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [
                f"'{cell}"
                if cell.lstrip().startswith(tuple("=+-@")) and not _NUMBER.fullmatch(cell)
                else cell
                for cell in row
            ]
            for row in [self.header, *self.rows]
        )
        return text.getvalue()

    def as_latex(self) -> str:
        """For the booktabs package."""
        header, *rows = (
            " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
            for row in [self.header, *self.rows]
        )
        opening = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        return "\n".join(
            [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
        )


def _of(system: str, entries: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [entry for entry in entries if entry["system"] == system]


def _mean(entries: Iterable[dict[str, Any]], key: str) -> float:
    return fmean(entry[key] for entry in entries)


def _names(results: Results) -> list[str]:
    return [system["system"] for system in results["systems"]]


def p_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def scores_table(results: Results, intervals: bool = True) -> Table:
    def cell(found: dict[str, float]) -> str:
        return f"{found['bleu']:.2f}" + f" [{found['low']:.1f}, {found['high']:.1f}]" * intervals

    sets = list(dict.fromkeys(run["test_set"] for run in results["runs"]))
    rows = [
        [
            system["system"],
            *(cell(system["test_sets"][name]) for name in sets),
            *[cell(system)] * (len(sets) > 1),
        ]
        for system in results["systems"]
    ]
    note = " ".join(dict.fromkeys(run["signature"] for run in results["runs"]))
    title = "BLEU" + f", mean of {len(results['seeds'])} seeds" * (len(results["seeds"]) > 1)
    return Table(
        "bleu",
        title + ", with 95% intervals" * intervals,
        ["System", *sets, *["Mean"] * (len(sets) > 1)],
        rows,
        note,
    )


def _difference_cells(found: dict[str, Any]) -> list[str]:
    interval = f"[{found['low']:+.2f}, {found['high']:+.2f}]"
    return [f"{found['difference']:+.2f}", interval, p_text(found["p_adjusted"]), found["verdict"]]


def comparisons_table(results: Results) -> Table:
    rows = [
        [found["system"], found["against"], *_difference_cells(found)] for found in results["comparisons"]
    ]
    header = ["System", "Against", *_DIFFERENCE_HEADER]
    return Table("comparisons", "Differences", header, rows, ONE_SEED * (len(results["seeds"]) == 1))


def details_table(results: Results) -> Table:
    rows = []
    for name in _names(results):
        runs = _of(name, results["runs"])
        seeds = [_mean((run for run in runs if run["seed"] == seed), "bleu") for seed in results["seeds"]]
        lengths = (f"{_mean(runs, key):.3f}" for key in ("brevity_penalty", "length_ratio"))
        valid = _mean(_of(name, results["models"]), "valid_bleu")
        rows.append(
            [
                name,
                ", ".join(f"{bleu:.2f}" for bleu in seeds),
                f"{valid:.2f}",
                f"{_mean(runs, 'chrf'):.2f}",
                *lengths,
            ]
        )
    header = ["System", "BLEU by seed", "Validation BLEU", "chrF", "Brevity penalty", "Length ratio"]
    note = "A gain that comes with a higher brevity penalty may be owed to longer output alone."
    return Table("details", "Seeds, chrF and length", header, rows, note)


def stand_alone_parsers(results: Results) -> dict[str, dict[str, Any]]:
    """By the name that tells each from a system. `parsers` starts with the recipe's own, if it has one."""
    own = {"stand-alone parser": results["parser"]} if results["parser"] else {}
    return own | {f"parser {found['parser']}": found for found in results.get("parsers", [])[len(own) :]}


def _parsing_rows(results: Results, keys: Sequence[str]) -> list[list[str]]:
    """One for each model and treebank that has these scores, with their means over the seeds."""
    groups = [(name, [found]) for name, found in stand_alone_parsers(results).items()]
    groups += [(name, _of(name, results["models"])) for name in _names(results)]
    return [
        [name, seeds[0]["treebank"], seeds[0]["scheme"], *(f"{_mean(seeds, key):.2f}" for key in keys)]
        for name, models in groups
        for seeds in zip(*(model["parsing"] for model in models), strict=True)
        if keys[0] in seeds[0]
    ]


def parsing_table(results: Results) -> Table:
    title = "Parsing of held-out gold trees (gold words, with punctuation)"
    return Table(
        "parsing",
        title,
        ["Model", "Treebank", "Scheme", "UAS", "LAS"],
        _parsing_rows(results, ("uas", "las")),
    )


def phrases_table(results: Results) -> Table:
    header = ["Model", "Treebank", "Scheme", "Precision", "Recall", "F1"]
    rows = _parsing_rows(results, ("precision", "recall", "f1"))
    return Table(
        "phrases", "Labelled brackets of held-out trees (gold words, without punctuation)", header, rows
    )


def cost_table(results: Results) -> Table:
    rows = []
    for name in _names(results):
        models = _of(name, results["models"])
        counts = (f"{_mean(models, key):.0f}" for key in ("parameters", "updates"))
        rows.append(
            [
                name,
                *counts,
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
            "chosen" * (trial["settings"].items() <= system["settings"].items()),
        ]
        for system in results["systems"]
        for trial in system["trials"]
    ]
    return Table(
        "trials",
        "Settings tried, at the first seed",
        ["System", "Settings", "Validation BLEU", "Choice"],
        rows,
    )


def outputs_table(result: dict[str, Any]) -> Table:
    """What `compare` prints."""
    base, *others = result["systems"]
    rows = [[base["system"], f"{base['bleu']:.2f}", "", "", "", "baseline"]]
    rows += [[found["system"], f"{found['bleu']:.2f}", *_difference_cells(found)] for found in others]
    single = "A test of two single files says whether those outputs differ, not whether another seed would.\n"
    note = single * (not all(found["covers_seeds"] for found in others)) + f"signature: {result['signature']}"
    return Table("compare", "", ["System", "BLEU", *_DIFFERENCE_HEADER], rows, note)


def closing_tables(results: Results) -> Sequence[Table]:
    tables = (
        parsing_table(results),
        phrases_table(results),
        scores_table(results, intervals=False),
        comparisons_table(results),
    )
    return [table for table in tables if table.rows]
