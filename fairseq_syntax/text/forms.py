"""What a file holds, by its name and its first lines, so that no other form is read as sentences."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Literal, get_args

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.archives import is_archive, members
from fairseq_syntax.text.languages import script_of
from fairseq_syntax.text.lines import COMPRESSIONS, read_opening

CorpusFormat = Literal["tsv", "csv", "jsonl", "parquet", "tmx", "xliff", "zip", "bars", "alternating"]

FORMATS: dict[str, CorpusFormat] = {name: name for name in get_args(CorpusFormat)}
FORMATS |= {"json": "jsonl", "xlf": "xliff", "sdlxliff": "xliff"}
OPENING_LINES = 200

_OPENING_CHARS = 100_000
_COMPRESSION = re.compile(rf"\.({'|'.join(COMPRESSIONS)})$")
_NAMES = {"jsonl": "JSON", "parquet": "Parquet", "tmx": "TMX", "xliff": "XLIFF", "zip": "an archive"}
_BOTH_SIDES = "If it holds both sides, `fairseq-syntax extract` takes it alone and writes two plain files"
# A sentence may open with a bracket too: `[Music]`, `[1]` or `{\an8}`.
_JSON_START = re.compile(r'[\s\[]*\{\s*"[^"\n]*"\s*:|\s*\[[\s\[]*"[^"\n]*"\s*[,\]]')
_JSON_LINE = re.compile(r'\s*[\[\]{}",0-9]')
_WITH_ID = re.compile(r"(?=[!-~]*[0-9])[!-~]+\t[^\t]*+\s*")
_MAX_WORD_CHARS = 6  # The median in text that has tabs between its words.


def suffix_of(path: Path) -> str:
    return Path(_COMPRESSION.sub("", path.name.lower())).suffix.removeprefix(".")


def unpacked(path: Path) -> Path:
    """The only file in an archive, or else `path` itself."""
    inside = members(path) if is_archive(path) else []
    return inside[0] if len(inside) == 1 else path


def format_of(path: Path, encoding: str = "utf-8") -> CorpusFormat | None:
    """The file's format by its suffix, or else by whether it clearly is JSON or has columns between tabs."""
    if named := _named_format(path):
        return named
    opening = _opening(path, encoding)
    if _is_json(opening):
        return "jsonl"
    return "tsv" if has_tab_columns(opening) and not has_ids(opening) else None


def holds_both_sides(path: Path, encoding: str, is_named_for_both: bool) -> bool:
    """Whether a test set's file is a corpus in one file.

    A table may hold several references instead, unless its columns differ in script.
    """
    path = unpacked(path)
    form = format_of(path, encoding)
    if form not in ("tsv", "csv") or is_named_for_both:
        return form is not None
    opening = _opening(path, encoding)
    scripts = [set(map(script_of, re.split("[\t,;|]", line))) - {None} for line in opening]
    return not has_ids(opening) and sum(len(line_scripts) > 1 for line_scripts in scripts) > len(opening) / 2


def _named_format(path: Path) -> CorpusFormat | None:
    return "zip" if is_archive(path) else FORMATS.get(suffix_of(path))


def _opening(path: Path, encoding: str) -> list[str]:
    return _filled(read_opening(path, encoding, _OPENING_CHARS).split("\n"))


def _filled(lines: Sequence[str]) -> list[str]:
    return list(islice(filter(str.strip, lines), OPENING_LINES))


def _is_json(opening: Sequence[str]) -> bool:
    return bool(_JSON_START.match("\n".join(opening))) and all(map(_JSON_LINE.match, opening))


def has_ids(lines: Sequence[str]) -> bool:
    """Whether each of the first lines is `id<TAB>text`."""
    opening = _filled(lines)
    return len(opening) > 1 and all(map(_WITH_ID.fullmatch, opening))


def has_tab_columns(lines: Sequence[str]) -> bool:
    """Whether tabs divide the lines into columns. A stray tab does not, nor do tabs between all words."""
    opening = _filled(lines)
    rows = [line.strip().split("\t") for line in opening if "\t" in line.strip()]
    if len(rows) <= max(1, len(opening) / 2):
        return False
    is_regular = max(Counter(map(len, rows)).values()) > len(rows) / 2
    return is_regular or median(len(cell) for row in rows for cell in row) > _MAX_WORD_CHARS


def _has_csv_columns(path: Path, opening: Sequence[str]) -> bool:
    if suffix_of(path) != "csv":
        return False
    widths = ([len(row) for row in csv.reader(opening, delimiter=delimiter)] for delimiter in ",;")
    return any(sum(width > 1 for width in row_widths) > 0.9 * len(row_widths) for row_widths in widths)


def refuse_containers(path: Path) -> None:
    """Refuse a file that must hold one side, if its name shows a format that holds both."""
    if (form := _named_format(path)) in _NAMES:
        raise InputError(f"{path} is {_NAMES[str(form)]}, not one sentence a line. {_BOTH_SIDES}")


def refuse_other_forms(path: Path, lines: Sequence[str], remedy_for_tabs: str = "") -> None:
    """Refuse the file unless its first `lines` are one sentence each, with or without an id."""
    opening = _filled(lines)
    if _is_json(opening):
        cause = "this is JSON"
    elif has_tab_columns(opening) and not has_ids(opening):
        cause = "this has columns between tabs"
    elif sum(" ||| " in line for line in opening) > max(1, len(opening) / 2):
        cause = "this has columns between |||"
    elif _has_csv_columns(path, opening):
        cause = "this is CSV with several columns"
    else:
        return
    remedy = f"{remedy_for_tabs or '`cut -f N` keeps column N'}. " if "tabs" in cause else ""
    number = lines.index(opening[0]) + 1
    raise InputError.at(path, number, f"{cause}, not one sentence a line. {remedy}{_BOTH_SIDES}")
