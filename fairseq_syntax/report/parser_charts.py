"""The report's charts of the stand-alone parsers."""

from fairseq_syntax.report.figures import line_chart, scatter_chart
from fairseq_syntax.report.parser_tables import tested
from fairseq_syntax.report.tables import Results

_FEWEST_ARCS = 10  # A smaller bin is mostly noise.


def parser_charts(results: Results) -> dict[str, str]:
    parsers, charts = results.get("parsers", ()), {}
    names = [parser["parser"] for parser in parsers]
    for title, key, y_label in (
        ("Accuracy over rounds", "valid_las", "Validation LAS"),
        ("Sentences added over rounds", "added", "Sentences"),
    ):
        series = {
            parser["parser"]: {str(found["round"]): found[key] for found in parser["rounds"]}
            for parser in parsers
            if "rounds" in parser
        }
        if series:
            charts[title] = line_chart(series, names, "Round", y_label)
    by_treebank: dict[str, dict[str, dict[float, float]]] = {}
    for name, scores in tested(results):
        for found in scores["calibration"]:
            if found["used"]:
                points = {sure: right for sure, right, count in found["bins"] if count >= _FEWEST_ARCS}
                by_treebank.setdefault(scores["treebank"], {})[name] = points
    for treebank, curves in by_treebank.items():
        chart = line_chart(curves, names, "Confidence", "Share of arcs that are right", diagonal=True)
        charts[f"Confidence against accuracy on {treebank}"] = chart
    for parser in parsers:
        if parser.get("domains"):
            charts[f"Word states of {parser['parser']}, by domain (PCA)"] = scatter_chart(parser["domains"])
    return charts
