"""`report.html`, one file that needs no network and no script, and its tables as CSV and LaTeX."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from fairseq_syntax.evaluation.analysis import bleu_by_length, largest_changes
from fairseq_syntax.evaluation.outputs import TestOutputs
from fairseq_syntax.report import tables
from fairseq_syntax.report.figures import difference_chart, line_chart, mean_curve
from fairseq_syntax.report.parser_charts import parser_charts
from fairseq_syntax.report.parser_tables import PARSER_TABLES
from fairseq_syntax.report.tables import Results
from fairseq_syntax.report.tree_drawing import lay_out
from fairseq_syntax.storage import text_writer


def write_report(results: Results, tests: Sequence[TestOutputs], out: Path) -> None:
    makers = [tables.scores_table, tables.comparisons_table, tables.details_table, tables.parsing_table]
    made = {
        table.name: table
        for table in (
            make(results)
            for make in [
                *makers,
                tables.phrases_table,
                tables.cost_table,
                tables.trials_table,
                *PARSER_TABLES,
            ]
        )
    }
    for table in made.values():
        for suffix, text in (("csv", table.as_csv()), ("tex", table.as_latex())):
            path = out / "tables" / f"{table.name}.{suffix}"
            if table.rows:
                with text_writer(path) as stream:
                    stream.write(text)
            else:
                path.unlink(missing_ok=True)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"data_url": _data_url, "lay_out": lay_out, "p_text": tables.p_text}
    syntax = [system["system"] for system in results["systems"] if system["role"] == "syntax"]
    against_baseline = [
        c for c in results["comparisons"] if c["against_role"] == "baseline" and c["system"] in syntax
    ]
    page = environment.get_template("report.html.j2").render(
        results=results,
        verdicts=[_verdict(system, results) for system in results["systems"]],
        tables=made,
        differences=difference_chart(results["comparisons"]) if results["comparisons"] else None,
        charts=_charts(results, tests),
        parser_charts=parser_charts(results),
        changes=[(c, largest_changes(tests, c["system"], c["against"])) for c in against_baseline],
    )
    with text_writer(out / "report.html") as stream:
        stream.write(page)


def _data_url(text: str, kind: str) -> str:
    return f"data:{kind};charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"


def _verdict(system: dict[str, Any], results: Results) -> dict[str, Any]:
    found = [c for c in results["comparisons"] if c["system"] == system["system"]]
    return {**system, "comparisons": found, "answer": answer(found) if system["role"] == "syntax" else None}


def answer(comparisons: Sequence[dict[str, Any]]) -> str:
    """Did syntax help this system? Yes only if it beats the baseline and every control."""
    baseline = [c for c in comparisons if c["against_role"] == "baseline"]
    controls = [c["verdict"] for c in comparisons if c["against_role"] == "control"]
    if not baseline:
        return "Unknown: the recipe has no baseline on the same data."
    if not baseline[0]["covers_seeds"]:
        return "Unknown: one seed cannot tell a better system from a lucky training."
    if baseline[0]["verdict"] != "better":
        return (
            "No: it did worse."
            if baseline[0]["verdict"] == "worse"
            else "Not shown: the difference is within the noise."
        )
    if not controls:
        return "It gains, but with no control the gain may not come from syntax."
    if set(controls) == {"better"}:
        return "Yes: it beats the baseline, and every control that has no syntax."
    return "Not shown: it gains, but is not shown to gain more than a control that has no syntax."


def _charts(results: Results, tests: Sequence[TestOutputs]) -> dict[str, str]:
    roles = {system["system"]: system["role"] for system in results["systems"]}
    curves = {
        name: [model["curve"] for model in results["models"] if model["system"] == name] for name in roles
    }
    parsers = {name: curves[name] for name, role in roles.items() if role == "syntax"}
    alone = tables.stand_alone_parsers(results)
    parsers |= {name: [found["curve"]] for name, found in alone.items() if "curve" in found}
    translation = {name: mean_curve(seeds, "nll_loss") for name, seeds in curves.items()}
    parsing = {name: mean_curve(seeds, "uas") for name, seeds in parsers.items()}
    phrases = {name: mean_curve(seeds, "f1") for name, seeds in parsers.items()}
    plots: dict[str, tuple[Any, str, str]] = {
        "BLEU by source length": (bleu_by_length(tests) if tests else {}, "Source words", "BLEU"),
        "Learning to translate": (translation, "Updates", "Validation loss (bits a subword)"),
        "Learning to parse": (parsing, "Updates", "UAS on each model's validation trees"),
        "Learning phrases": (phrases, "Updates", "F1 on the validation trees"),
    }
    charts = {}
    for title, (series, x_label, y_label) in plots.items():
        if drawn := {name: points for name, points in series.items() if points}:
            charts[title] = line_chart(drawn, [*roles, *alone], x_label, y_label)
    return charts
