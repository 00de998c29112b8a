"""`report.html`, one file that needs no network and no script, and its tables as CSV and LaTeX."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from fairseq_syntax.evaluation.analysis import TestOutputs, largest_changes
from fairseq_syntax.report.figures import difference_chart, parser_charts, system_charts
from fairseq_syntax.report.parser_tables import PARSER_TABLES
from fairseq_syntax.report.tables import (
    RUN_TABLES,
    Entry,
    Results,
    entries_of,
    kept_leaks,
    leaks_summary,
    p_text,
)
from fairseq_syntax.report.tree_drawing import lay_out
from fairseq_syntax.storage import text_writer


def write_report(results: Results, tests: Sequence[TestOutputs], folder: Path) -> None:
    tables = [make(results) for make in (*RUN_TABLES, *PARSER_TABLES)]
    for table in tables:
        if table.rows:
            _write(folder / "tables" / f"{table.name}.csv", table.as_csv())
            _write(folder / "tables" / f"{table.name}.tex", table.as_latex())
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"data_url": _data_url, "lay_out": lay_out, "p_text": p_text}
    with_syntax = [system["system"] for system in results["systems"] if system["role"] == "syntax"]
    changes = [
        (found, largest_changes(tests, found["system"], found["against"]))
        for found in results["comparisons"]
        if found["against_role"] == "baseline" and found["system"] in with_syntax
    ]
    page = environment.get_template("report.html.j2").render(
        results=results,
        leaks_summary=leaks_summary(results),
        inflated=bool(kept_leaks(results)),
        verdicts=[_verdict(system, results) for system in results["systems"]],
        tables={table.name: table for table in tables},
        differences=difference_chart(results["comparisons"]) if results["comparisons"] else None,
        charts=system_charts(results, tests),
        parser_charts=parser_charts(results),
        changes=changes,
    )
    _write(folder / "report.html", page)


def _write(path: Path, text: str) -> None:
    with text_writer(path) as stream:
        stream.write(text)


def _data_url(text: str, kind: str) -> str:
    return f"data:{kind};charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"


def _verdict(system: Entry, results: Results) -> Entry:
    found = entries_of(system["system"], results["comparisons"])
    return {**system, "comparisons": found, "answer": answer(found) if system["role"] == "syntax" else None}


def answer(comparisons: Sequence[Entry]) -> str:
    """Did syntax help this system? Yes only if it beats the baseline and every control."""
    baseline = next((found for found in comparisons if found["against_role"] == "baseline"), None)
    controls = [found["verdict"] for found in comparisons if found["against_role"] == "control"]
    if baseline is None:
        return "Unknown: the recipe has no baseline on the same data."
    if not baseline["covers_seeds"]:
        return "Unknown: one seed cannot tell a better system from a lucky training."
    if baseline["verdict"] == "worse":
        return "No: it did worse."
    if baseline["verdict"] != "better":
        return "Not shown: the difference is within the noise."
    if not controls:
        return "It gains, but with no control the gain may not come from syntax."
    if set(controls) == {"better"}:
        return "Yes: it beats the baseline, and every control that has no syntax."
    return "Not shown: it gains, but is not shown to gain more than a control that has no syntax."
