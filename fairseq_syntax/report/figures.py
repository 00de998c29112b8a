"""The report's charts, as SVG."""

import io
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

Series = Mapping[str, Mapping[Any, float]]  # For each name, y by x.

_COLOURS = ["#555555", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294"]
_STYLE: Any = {
    "svg.fonttype": "none",  # The browser's fonts have Chinese.
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return text.getvalue()


def line_chart(
    series: Series, names: Sequence[str], x_label: str, y_label: str, diagonal: bool = False
) -> str:
    """A name has the same look in every chart that is given the same `names`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        axes, lines = figure.subplots(), []
        for name, points in series.items():
            dashes, colour = divmod(names.index(name), len(_COLOURS))
            look: Any = {"color": _COLOURS[colour], "linestyle": ["-", "--", ":"][dashes % 3]}
            lines += axes.plot(list(points), list(points.values()), marker="o", markersize=2.5, **look)
        if diagonal:
            axes.plot([0, 1], [0, 1], color="#cccccc", linewidth=0.8, zorder=0)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(axis="y", color="#e6e6e6")
        axes.legend(lines, list(series), frameon=False, fontsize=8.5)
        return _svg(figure)


def scatter_chart(groups: Mapping[str, Sequence[Sequence[float]]]) -> str:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        axes = figure.subplots()
        dots = [
            axes.plot(*zip(*points, strict=True), marker, color=colour, markersize=2.5, alpha=0.55)[0]
            for points, marker, colour in zip(groups.values(), cycle("o^s"), cycle(_COLOURS[1:]))
        ]
        axes.set(xlabel="First component", ylabel="Second component", xticks=[], yticks=[])
        figure.legend(dots, list(groups), frameon=False, fontsize=8.5, loc="outside upper center", ncols=3)
        return _svg(figure)


def difference_chart(comparisons: Sequence[Mapping[str, Any]]) -> str:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9.6, 0.8 + 0.3 * len(comparisons)), layout="constrained")
        axes = figure.subplots()
        for row, found in enumerate(comparisons):
            colour = {"better": "#1a7f4b", "worse": "#b3261e"}.get(found["verdict"], "#666666")
            axes.plot([found["low"], found["high"]], [row, row], color=colour)
            axes.plot(found["difference"], row, "o", color=colour)
        axes.axvline(0, color="#222222", linewidth=0.8)
        axes.set_yticks(
            range(len(comparisons)), [f"{c['system']} against {c['against']}" for c in comparisons]
        )
        axes.set(xlabel="Difference in BLEU, with its 95% interval", ylim=(len(comparisons) - 0.5, -0.5))
        return _svg(figure)


def mean_curve(curves: Sequence[Sequence[Mapping[str, float]]], key: str) -> dict[float, float]:
    """`key` by update count, as the mean over the seeds that reached it."""
    values = defaultdict(list)
    for point in (point for curve in curves for point in curve if key in point):
        values[point["updates"]].append(point[key])
    return {updates: fmean(values[updates]) for updates in sorted(values)}
