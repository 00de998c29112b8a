"""Pairs from TSV and CSV files, as corpora come and as spreadsheets save them.

What the file itself settles is read so. What it leaves open is an error that names the option.
"""

import csv
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError, excerpt, setting
from fairseq_syntax.text.languages import base_language, main_script, script_of
from fairseq_syntax.text.lines import MAX_LINE_CHARS, STDIN, read_lines, squeeze

logger = logging.getLogger(__name__)

COLUMNS_OPTION = setting("columns")
_SKIP_OPTION = setting("skip_rows")
_QUOTED_OPTION = setting("quoted", "--quoted or --no-quoted")
_DELIMITER_OPTION = setting("delimiter")

_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 10
_CLEAR_MAJORITY = 4

_QUOTED_CELL = re.compile('"(?:[^"]|"")*+"')
_QUOTED_ROW = re.compile(
    f'(?:{_QUOTED_CELL.pattern}|[^"\t\n]*+)(?:\t(?:{_QUOTED_CELL.pattern}|[^"\t\n]*+))*+'
)
_SENTENCE_END = re.compile(r"[.!?。！？…]\W*$")

_LANGUAGE_NAMES = {
    "zh": "chinese mandarin 中文 汉语 漢語 简体中文 繁體中文",
    "en": "english 英文 英语 英語",
    "ja": "japanese 日文 日语 日本語",
    "ko": "korean 韩文 韩语",
    "de": "german deutsch 德文 德语",
    "fr": "french français 法文 法语",
    "es": "spanish español 西班牙语",
    "ru": "russian 俄文 俄语",
}
_LANGUAGE_NAMED = {name: lang for lang, names in _LANGUAGE_NAMES.items() for name in names.split()}
_ROLE_NAMES = (
    {"source", "src", "original", "input", "原文", "源语言"},
    {"target", "tgt", "trg", "translation", "reference", "ref", "output", "译文", "譯文", "目标语言"},
)


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(
    path: Path,
    langs: tuple[str, str],
    *,
    is_csv: bool = False,
    columns: tuple[int, int] | None = None,
    skip_rows: int | None = None,
    quoted: bool | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
) -> Iterator[tuple[str, str]]:
    """Read the pairs of a table. `columns` count from 1. An option that is None is guessed from the file."""
    with ExitStack() as stack:
        lines: Iterator[str] = read_lines(path, encoding)
        opening = list(islice(lines, _SAMPLE_ROWS))
        if opening and (declared := re.fullmatch("sep=(.)", opening[0])):  # Excel's own convention.
            delimiter = delimiter or declared[1]
            opening[0] = ""
        delimiter = delimiter or (_find_delimiter(path, opening) if is_csv else "\t")
        lines = chain(opening, lines)
        if quoted is None and delimiter == "\t":
            if path != STDIN and path.is_file():
                quoted = _is_quoted(path, read_lines(path, encoding))
            else:  # A pipe can be read only once.
                copy = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n"))
                copy.writelines(f"{line}\n" for line in lines)
                copy.seek(0)
                quoted = _is_quoted(path, (line[:-1] for line in copy))
                copy.seek(0)
                lines = (line[:-1] for line in copy)
        rows = _read_rows(path, lines, delimiter, quoted is not False)
        yield from _pairs(path, rows, langs, columns, skip_rows, delimiter)


def tab_rows(path: Path, lines: Sequence[str]) -> Iterator[Row]:
    """Every row as it stands, without a spreadsheet's quotation marks."""
    return _read_rows(path, lines, "\t", _is_quoted(path, lines))


def _find_delimiter(path: Path, opening: list[str]) -> str:
    """The delimiter that splits most rows into the same number of cells. Spreadsheets choose it by locale."""
    fitting_rows = {}
    for delimiter in _DELIMITERS:
        try:
            widths = Counter(len(cells) for cells in csv.reader(opening, delimiter=delimiter))
        except csv.Error:
            widths = Counter()
        fitting_rows[delimiter] = max((count for width, count in widths.items() if width > 1), default=0)
    most = max(fitting_rows.values())
    best = [delimiter for delimiter, count in fitting_rows.items() if count == most]
    if not most:
        return ","
    if len(best) > 1 and "\t" not in best:
        names = " or ".join(f"{_DELIMITERS[delimiter]}s" for delimiter in best)
        raise InputError(
            f"{path}: either {names} could separate the columns; say which ({_DELIMITER_OPTION})"
        )
    return best[0]


def _is_quoted(path: Path, lines: Iterable[str]) -> bool:
    """Whether the quotation marks of a tab-separated file are a spreadsheet's, or text as in MT corpora.

    A spreadsheet wraps every cell, or those with a quotation mark or a line break. Excel also wraps
    those with a comma. Any other quotation mark is a sign that all are text.
    csv.Sniffer and CleverCSV take the marks around a line of dialogue for a spreadsheet's.
    """
    counts: Counter[str] = Counter()
    first_line: dict[str, int] = {}
    for number, row in _join_open_quotes(lines):
        for kind in _quoting_signs(row):
            counts[kind] += 1
            first_line.setdefault(kind, number)
    wrapped = counts["wrapped for a mark"] + counts["wrapped for a comma"] + counts["wrapped for nothing"]
    if not wrapped:
        return False
    if counts["wrapped for nothing"] and counts["wholly wrapped"] > counts["bare text"]:
        signs_for, signs_against = counts["wholly wrapped"], counts["bare text"]
    elif counts["wrapped for a comma"] > counts["bare comma"]:
        signs_for = counts["wrapped for a mark"] + counts["wrapped for a comma"]
        signs_against = counts["wrapped for nothing"] + counts["bare comma"]
    else:
        signs_for = counts["wrapped for a mark"]
        signs_against = counts["wrapped for nothing"] + counts["wrapped for a comma"]
    signs_against += counts["bare mark"]
    if signs_against > _CLEAR_MAJORITY * signs_for:
        return False
    if signs_against or counts["wrapped tab"]:
        line = min(number for kind, number in first_line.items() if kind.startswith("wrapped"))
        cause = (
            f"the quotation marks could be a spreadsheet's or part of the text; say which ({_QUOTED_OPTION})"
        )
        raise InputError.at(path, line, cause)
    return True


def _join_open_quotes(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The rows that a spreadsheet would see: a cell that opens with a quotation mark may hold line breaks."""
    numbered = enumerate(lines, 1)
    for number, row in numbered:
        is_open = row.count('"') % 2 == 1 and bool(_QUOTED_ROW.fullmatch(f'{row}"'))
        while is_open and len(row) < MAX_LINE_CHARS and (following := next(numbered, None)):
            row += f"\n{following[1]}"
            is_open = following[1].count('"') % 2 == 0
        yield number, row


def _quoting_signs(row: str) -> Iterator[str]:
    if '"' in row and not _QUOTED_ROW.fullmatch(row):
        yield "bare mark"
        return
    cells = [cell[1:-1] for cell in _QUOTED_CELL.findall(row)]
    outside = _QUOTED_CELL.sub("", row)
    if "," in outside:
        yield "bare comma"
    if any(map(str.isalpha, outside)):
        yield "bare text"
    elif cells:
        yield "wholly wrapped"
    for cell in cells:
        if "\t" in cell:
            yield "wrapped tab"
        if re.search(r'["\n\t]|^\s|\s$|^$', cell):
            yield "wrapped for a mark"
        else:
            yield "wrapped for a comma" if "," in cell or ";" in cell else "wrapped for nothing"


def _read_rows(path: Path, lines: Iterable[str], delimiter: str, quoted: bool) -> Iterator[Row]:
    reader = csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    number = 1
    try:
        for cells in reader:
            yield Row(number, list(map(squeeze, cells)))
            number = reader.line_num + 1
    except csv.Error as error:
        cause = (
            f"a quoted cell does not end properly ({error}); if the marks are text, say so ({_QUOTED_OPTION})"
        )
        raise InputError.at(path, number, cause) from None


def _pairs(
    path: Path,
    rows: Iterator[Row],
    langs: tuple[str, str],
    columns: tuple[int, int] | None,
    skip_rows: int | None,
    delimiter: str,
) -> Iterator[tuple[str, str]]:
    skipped = list(islice(rows, skip_rows or 0))
    sample = list(islice(rows, _SAMPLE_ROWS))
    if skip_rows is None:
        skipped = sample[: _count_heading_rows(sample, langs)]
        sample = sample[len(skipped) :]
    if headings := [row for row in skipped if any(row.cells)]:
        logger.info("%s: left out the title or header rows up to line %d", path, headings[-1].line)
    header = next((row for row in headings if _named_columns(row.cells, langs)), None)
    body = (row for row in chain(sample, rows) if any(row.cells))
    filled = list(islice(body, _SAMPLE_ROWS))
    if not filled:
        return
    widths = Counter(len(row.cells) for row in filled)
    width = len(header.cells) if header else max(widths, key=lambda size: (size > 1, widths[size], -size))
    source, target = _choose_columns(path, header, filled, langs, columns, delimiter)
    if skip_rows is None and not header:
        _refuse_doubtful_first_row(path, filled, source, target)
    needed = max(source, target) + 1
    for number, cells in chain(filled, body):
        if len(cells) < needed:
            name = _DELIMITERS.get(delimiter, repr(delimiter))
            cause = f"expected {needed} {name}-separated columns, found {len(cells)}"
            if number == filled[0].line:
                cause += f"; name another delimiter ({_DELIMITER_OPTION}), or skip a title ({_SKIP_OPTION})"
            raise InputError.at(path, number, cause)
        if any(cells[width:]):
            # A delimiter inside a sentence would pair half of it with the other half.
            raise InputError.at(path, number, f"{len(cells)} columns, where the table has {width}")
        if not header or cells != header.cells:  # Joined files repeat their header.
            yield cells[source], cells[target]


def _count_heading_rows(sample: list[Row], langs: tuple[str, str]) -> int:
    """Count the rows to skip at the top.

    They run up to a header that names both sides, or else up to a blank row that only titles precede.
    """
    top = sample[: _MAX_TITLE_ROWS + 1]
    for index, row in enumerate(top):
        # A glossary can have a row that reads as a header. Rows of its own width then come before it.
        pairs_above = [above for above in top[:index] if sum(map(bool, above.cells)) > 1]
        stands_apart = not pairs_above or not any(top[index - 1].cells)
        if stands_apart and _named_columns(row.cells, langs):
            return index + 1
    count = 0
    for index, row in enumerate(top):
        if any(row.cells[1:]):
            return count
        if not any(row.cells):
            count = index + 1
    return 0


def _named_columns(cells: Sequence[str], langs: tuple[str, str]) -> tuple[int, int] | None:
    """The source's and the target's column, from 0, if `cells` is a header that names them."""
    return _columns_by_language(cells, langs) or _one_column_each(cells, _ROLE_NAMES)


def _columns_by_language(cells: Sequence[str], langs: tuple[str, str]) -> tuple[int, int] | None:
    return _one_column_each(cells, [{base_language(lang)} for lang in langs])


def _one_column_each(cells: Sequence[str], names: Sequence[set[str]]) -> tuple[int, int] | None:
    labels = list(map(_label_words, cells))
    sources, targets = ([index for index, label in enumerate(labels) if label & side] for side in names)
    if len(sources) == len(targets) == 1 and sources != targets:
        return sources[0], targets[0]
    return None


def _label_words(cell: str) -> set[str]:
    """The words of a cell such as `Source text (zh-CN)`, each language by its code. A sentence has none."""
    words = re.findall(r"[^\W_]+", cell.casefold())
    if len(words) > 4 or re.search("[.!?。！？]$", cell):
        return set()
    return {_LANGUAGE_NAMED.get(word, base_language(word)) for word in words}


def _choose_columns(
    path: Path,
    header: Row | None,
    rows: list[Row],
    langs: tuple[str, str],
    columns: tuple[int, int] | None,
    delimiter: str,
) -> tuple[int, int]:
    """The source's and the target's column, counted from 0."""
    if columns:
        chosen = columns[0] - 1, columns[1] - 1
        named = header and _columns_by_language(header.cells, langs)
        if header and named and named != chosen and set(named) & set(chosen) == set(named):
            cause = (
                f"the header has {langs[0]} in column {named[0] + 1} and {langs[1]} in column {named[1] + 1}"
            )
            raise InputError.at(path, header.line, f"{cause}; name them in that order ({COLUMNS_OPTION})")
        return chosen
    if header and (named := _named_columns(header.cells, langs)):
        return named
    wide = [row for row in rows if any(row.cells[2:])]
    # An id or a score comes first in many tables, and in CSV a third cell may be the rest of a sentence.
    has_numbers = any(all(re.fullmatch(r"\S*\d[\d.]*|", row.cells[side]) for row in wide) for side in (0, 1))
    if wide and (has_numbers or delimiter != "\t"):
        cause = f"{len(wide[0].cells)} columns; name the source's and the target's ({COLUMNS_OPTION})"
        raise InputError.at(path, wide[0].line, cause)
    return 0, 1


def _refuse_doubtful_first_row(path: Path, rows: list[Row], source: int, target: int) -> None:
    """Refuse a first row that may be a title, or a header in words that we do not know."""
    first, *others = rows
    others = [row for row in others if len(row.cells) > max(source, target)]
    if len(first.cells) <= max(source, target) or not others:
        return
    sides = [(first.cells[side], [row.cells[side] for row in others]) for side in (source, target)]
    is_short = all(len(cell.split()) <= 3 and not _SENTENCE_END.search(cell) for cell, _ in sides)
    in_other_script = any(main_script(rest) not in (None, script_of(cell)) for cell, rest in sides if cell)
    above_sentences = all(all(map(_SENTENCE_END.search, filter(None, rest[:20]))) for _, rest in sides)
    is_alone = not any(first.cells[1:]) and not _SENTENCE_END.search(first.cells[0])
    if is_alone or (is_short and (in_other_script or above_sentences)):
        text = excerpt(" | ".join(filter(None, first.cells)))
        cause = f"{text} may be a title or a header; give the rows to skip, 0 if none ({_SKIP_OPTION})"
        raise InputError.at(path, first.line, cause)
