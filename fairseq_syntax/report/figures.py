"""The report's charts, as SVG for the page and PDF for a paper."""

import io
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from fairseq_syntax.report.parser_tables import treebank_scores
from fairseq_syntax.report.tables import Results, entries_of, stand_alone_parsers

Series = Mapping[str, Mapping[Any, float]]  # For each name, y by x.

_COLOURS = ["#555555", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294"]
_LINE_STYLES = ["-", "--", ":"]
_FEWEST_ARCS = 10  # A smaller bin of confidences is mostly noise.
_BREAKDOWN_AXES = {
    "source length": "Source words",
    "tree depth": "Words on the longest path from the root",
    "dependency distance": "Mean words between a dependent and its head",
    "new pairs": "Head-dependent pairs that training lacks (%)",
    "reordering": "Pairs of words that the rules swap (%)",
}
_STYLE: Any = {
    "svg.fonttype": "none",  # The browser's fonts have Chinese.
    "svg.hashsalt": "report",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Chart(NamedTuple):
    svg: str
    pdf: bytes


def _render(figure: Figure) -> Chart:
    svg, pdf = io.StringIO(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Chart(svg.getvalue(), pdf.getvalue())


def _line_chart(
    series: Series, names: Sequence[str], x_label: str, y_label: str, diagonal: bool = False
) -> Chart:
    """Draw a line for each series. A name has the same look in every chart that is given the same `names`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        axes = figure.subplots()
        lines = []
        for name, points in series.items():
            dashes, colour = divmod(names.index(name), len(_COLOURS))
            lines += axes.plot(
                list(points),
                list(points.values()),
                color=_COLOURS[colour],
                linestyle=_LINE_STYLES[dashes % len(_LINE_STYLES)],
                marker="o",
                markersize=2.5,
            )
        if diagonal:
            axes.plot([0, 1], [0, 1], color="#cccccc", linewidth=0.8, zorder=0)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(axis="y", color="#e6e6e6")
        axes.legend(lines, list(series), frameon=False, fontsize=8.5)
        return _render(figure)


def _scatter_chart(groups: Mapping[str, Sequence[Sequence[float]]]) -> Chart:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        axes = figure.subplots()
        dots = [
            axes.plot(*zip(*points, strict=True), marker, color=colour, markersize=2.5, alpha=0.55)[0]
            for points, marker, colour in zip(groups.values(), cycle("o^s"), cycle(_COLOURS[1:]))
        ]
        axes.set(xlabel="First component", ylabel="Second component", xticks=[], yticks=[])
        figure.legend(dots, list(groups), frameon=False, fontsize=8.5, loc="outside upper center", ncols=3)
        return _render(figure)


def difference_chart(comparisons: Sequence[Mapping[str, Any]]) -> Chart:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(7.2, 0.8 + 0.3 * len(comparisons)), layout="constrained")
        axes = figure.subplots()
        for row, comparison in enumerate(comparisons):
            colour = {"better": "#1a7f4b", "worse": "#b3261e"}.get(comparison["verdict"], "#666666")
            axes.plot([comparison["low"], comparison["high"]], [row, row], color=colour)
            axes.plot(comparison["difference"], row, "o", color=colour)
        axes.axvline(0, color="#222222", linewidth=0.8)
        axes.set_yticks(
            range(len(comparisons)), [f"{c['system']} against {c['against']}" for c in comparisons]
        )
        axes.set_xlabel("Difference in BLEU over all test sets, with its 95% interval")
        axes.set_ylim(len(comparisons) - 0.5, -0.5)
        return _render(figure)


def _mean_curve(curves: Sequence[Sequence[Mapping[str, float]]], key: str) -> dict[float, float]:
    """`key` by update count, as the mean over the seeds that reached it."""
    values = defaultdict(list)
    for point in (point for curve in curves for point in curve if key in point):
        values[point["updates"]].append(point[key])
    return {updates: fmean(values[updates]) for updates in sorted(values)}


def system_charts(results: Results) -> dict[str, Chart]:
    """BLEU by kind of sentence and the learning curves, by title."""
    roles = {system["system"]: system["role"] for system in results["systems"]}
    curves = {name: [model["curve"] for model in entries_of(name, results["models"])] for name in roles}
    stand_alone = stand_alone_parsers(results)
    parsers = {name: curves[name] for name, role in roles.items() if role == "syntax"}
    parsers |= {name: [entry["curve"]] for name, entry in stand_alone.items() if "curve" in entry}
    loss = {name: _mean_curve(seeds, "nll_loss") for name, seeds in curves.items()}
    uas = {name: _mean_curve(seeds, "uas") for name, seeds in parsers.items()}
    f1 = {name: _mean_curve(seeds, "f1") for name, seeds in parsers.items()}
    plots: dict[str, tuple[Series, str, str]] = {}
    for by, groups in results["breakdowns"].items():
        if by in _BREAKDOWN_AXES:
            bleu = {name: {group: entry["bleu"][name] for group, entry in groups.items()} for name in roles}
            plots[f"BLEU by {by}"] = bleu, _BREAKDOWN_AXES[by], "BLEU"
    plots |= {
        "Learning to translate": (loss, "Updates", "Validation loss (bits per subword)"),
        "Learning to parse": (uas, "Updates", "UAS on each model's validation trees"),
        "Learning constituency trees": (f1, "Updates", "F1 on the validation trees"),
    }
    charts = {}
    for title, (series, x_label, y_label) in plots.items():
        if drawn := {name: points for name, points in series.items() if points}:
            charts[title] = _line_chart(drawn, [*roles, *stand_alone], x_label, y_label)
    return charts


def parser_charts(results: Results) -> dict[str, Chart]:
    """Adaptation, calibration and domains of the stand-alone parsers, by title."""
    parsers = results["parsers"]
    names = [parser["parser"] for parser in parsers]
    charts = {}
    for title, key, y_label in (
        ("Accuracy over rounds", "valid_las", "Validation LAS"),
        ("Sentences added over rounds", "added", "Sentences"),
    ):
        series = {
            parser["parser"]: {str(entry["round"]): entry[key] for entry in parser["rounds"]}
            for parser in parsers
            if "rounds" in parser
        }
        if series:
            charts[title] = _line_chart(series, names, "Round", y_label)
    by_treebank: dict[str, dict[str, dict[float, float]]] = defaultdict(dict)
    for name, scores in treebank_scores(results):
        for entry in scores["calibration"]:
            if entry["used"]:
                by_treebank[scores["treebank"]][name] = {
                    confidence: accuracy
                    for confidence, accuracy, arcs in entry["bins"]
                    if arcs >= _FEWEST_ARCS
                }
    for treebank, curves in by_treebank.items():
        chart = _line_chart(curves, names, "Confidence", "Share of arcs that are right", diagonal=True)
        charts[f"Confidence against accuracy on {treebank}"] = chart
    for parser in parsers:
        if parser.get("domains"):
            charts[f"Word states of {parser['parser']}, by domain (PCA)"] = _scatter_chart(parser["domains"])
    return charts
