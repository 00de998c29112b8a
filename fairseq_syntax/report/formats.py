"""A table of text, and its forms as CSV and LaTeX."""

import csv
import io
import re
from dataclasses import dataclass

_NUMBER = re.compile(r"[-+]?[0-9.]+")
_DATE = re.compile(r"[0-9]+([-/:][0-9]+){1,2}")
_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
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
    prints_note: bool = False  # In LaTeX too.

    def as_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_as_text, r) for r in [self.header, *self.rows])
        return text.getvalue()

    def as_latex(self) -> str:
        """The table in LaTeX, for the booktabs package."""
        header, *rows = (
            " & ".join(cell.translate(_LATEX_ESCAPES) for cell in row) + r" \\"
            for row in [self.header, *self.rows]
        )
        opening = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        lines = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        if self.prints_note:
            for line in self.note.translate(_LATEX_ESCAPES).splitlines():
                lines.append(
                    rf"\multicolumn{{{len(self.header)}}}{{p{{0.9\linewidth}}}}{{\scriptsize {line}}} \\"
                )
        return "\n".join([*lines, r"\end{tabular}", ""])


def _as_text(cell: str) -> str:
    """Put a quote before a cell that a spreadsheet would run as a formula, or read as a date like 1-2."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula or _DATE.fullmatch(cell.strip()) else cell
