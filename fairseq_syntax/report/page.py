"""`report.html`, one file that needs no network and no script, and its tables and figures as files."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from fairseq_syntax.evaluation.analysis import TestOutputs, largest_changes
from fairseq_syntax.report.figures import difference_chart, parser_charts, system_charts
from fairseq_syntax.report.paper_tables import PAPER_TABLES
from fairseq_syntax.report.parser_tables import PARSER_TABLES
from fairseq_syntax.report.tables import (
    RUN_TABLES,
    UNDERTRAINED,
    Entry,
    Results,
    entries_of,
    kept_leaks,
    leaks_summary,
    metric_title,
    p_text,
    tuning_notes,
)
from fairseq_syntax.report.tree_drawing import lay_out
from fairseq_syntax.storage import staged, text_writer


def write_report(results: Results, tests: Sequence[TestOutputs], folder: Path) -> None:
    tables = [make(results) for make in (*RUN_TABLES, *PAPER_TABLES, *PARSER_TABLES)]
    for table in tables:
        if table.rows:
            _write(folder / "tables" / f"{table.name}.csv", table.as_csv())
            _write(folder / "tables" / f"{table.name}.tex", table.as_latex())
    differences = {"Differences": difference_chart(results["comparisons"])} if results["comparisons"] else {}
    charts = system_charts(results)
    charts_of_parsers = parser_charts(results)
    for title, chart in (differences | charts | charts_of_parsers).items():
        with staged(folder / "figures" / f"{_file_name(title)}.pdf") as draft:
            draft.write_bytes(chart.pdf)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "data_url": _data_url,
        "lay_out": lay_out,
        "p_text": p_text,
        "metric_title": metric_title,
    }
    with_syntax = [system["system"] for system in results["systems"] if system["role"] == "syntax"]
    changes = [
        (comparison, largest_changes(tests, comparison["system"], comparison["against"]))
        for comparison in results["comparisons"]
        if comparison["against_role"] == "baseline" and comparison["system"] in with_syntax
    ]
    page = environment.get_template("report.html.j2").render(
        results=results,
        leaks_summary=leaks_summary(results),
        inflated=bool(kept_leaks(results)),
        verdicts=[_verdict(system, results) for system in results["systems"]],
        tables={table.name: table for table in tables},
        differences=differences.get("Differences"),
        charts=charts,
        parser_charts=charts_of_parsers,
        changes=changes,
    )
    _write(folder / "report.html", page)


def _file_name(title: str) -> str:
    return "-".join(re.findall(r"[\w-]+", title))


def _write(path: Path, text: str) -> None:
    with text_writer(path) as stream:
        stream.write(text)


def _data_url(text: str, kind: str) -> str:
    return f"data:{kind};charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"


def _verdict(system: Entry, results: Results) -> Entry:
    """A system with its comparisons, answer and notes.

    If the recipe named a comparison with the baseline, the named comparisons decide the answer.
    """
    comparisons = entries_of(system["system"], results["comparisons"])
    named = [entry for entry in entries_of(system["system"], results["main_comparisons"]) if entry["better"]]
    if any(entry["against_role"] == "baseline" for entry in named):
        comparisons = named
    return {
        **system,
        "comparisons": comparisons,
        "answer": answer(comparisons) if system["role"] == "syntax" else None,
        "notes": tuning_notes(system, results),
    }


def answer(comparisons: Sequence[Entry]) -> str:
    """Did syntax help this system? Yes only if it beats the baseline and every control."""
    baseline, controls = (
        {comparison["verdict"] for comparison in comparisons if comparison["against_role"] == role}
        for role in ("baseline", "control")
    )
    if not baseline:
        return "Unknown: the recipe has no baseline on the same data."
    if any(comparison["verdict"] == UNDERTRAINED for comparison in comparisons):
        return "Unknown: an undertrained model says nothing about syntax."
    if not all(comparison["covers_seeds"] for comparison in comparisons):
        return "Unknown: one seed cannot tell a better system from a lucky training."
    if {"better", "worse"} <= baseline:
        return "At a cost: it beats the baseline in some of the named comparisons, and loses in others."
    if "better" in baseline and len(baseline) > 1:
        return "In part: it beats the baseline in some of the named comparisons, not in all."
    if "worse" in baseline:
        return "No: it did worse."
    if "better" not in baseline:
        return "Not shown: the difference is within the noise."
    if not controls:
        return "It gains, but with no control the gain may not come from syntax."
    if controls == {"better"}:
        return "Yes: it beats the baseline, and every control that has no syntax."
    return "Not shown: it gains, but is not shown to gain more than a control that has no syntax."
