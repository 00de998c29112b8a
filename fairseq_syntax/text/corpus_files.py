"""Both sides of a corpus in one file or archive."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import chain, islice, repeat
from pathlib import Path

from fairseq_syntax.errors import InputError, setting
from fairseq_syntax.text.aligned import Pair, pair_lines
from fairseq_syntax.text.archives import is_archive, members
from fairseq_syntax.text.forms import FORMATS, CorpusFormat, format_of, suffix_of
from fairseq_syntax.text.languages import SAMPLE_LINES, codes_for, script_mismatch
from fairseq_syntax.text.lines import read_lines, squeeze
from fairseq_syntax.text.records import KEYS_OPTION, read_jsonl, read_parquet
from fairseq_syntax.text.tables import COLUMNS_OPTION, read_table
from fairseq_syntax.text.translation_memories import LANGUAGE_OPTION, read_tmx, read_xliff

_TABLE_OPTIONS = {"columns", "skip_rows", "quoted", "delimiter"}
_OPTIONS_OF = {
    "tsv": _TABLE_OPTIONS,
    "csv": _TABLE_OPTIONS,
    "jsonl": {"keys"},
    "parquet": {"keys"},
    "bars": {"columns"},
    "alternating": {"columns"},
}
_WORKBOOKS = ("xlsx", "xls", "ods", "numbers")
_BARS = re.compile(r"(?<!\|)\|\|\|(?!\|)")


@dataclass(frozen=True)
class Layout:
    """Where the sides are in a file. A setting that is None is guessed from the file."""

    columns: tuple[int, int] | None = None
    keys: tuple[str, str] | None = None
    skip_rows: int | None = None
    quoted: bool | None = None
    delimiter: str | None = None

    def check(self, path: Path, form: CorpusFormat | None) -> None:
        given = {name for name, value in asdict(self).items() if value is not None}
        if unused := given - _OPTIONS_OF.get(form or "", set()):
            cause = f"a setting does not apply to {form or 'two files'}"
            raise InputError(f"{path}: {cause}; leave it out ({setting(min(unused))})")
        if self.columns and self.columns[0] == self.columns[1]:
            raise InputError(f"{path}: the source and the target need a column each ({COLUMNS_OPTION})")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"{path}: a delimiter must be one character, such as ; ({setting('delimiter')})")


def read_corpus_file(
    path: Path, langs: tuple[str, str], form: CorpusFormat | None, layout: Layout, encoding: str
) -> Iterator[Pair]:
    """Read the pairs of one file or archive. For an archive, `form` is that of the file inside it."""
    if form == "zip" or is_archive(path):
        path, *target = _files_in(path, langs)
        if target:
            layout.check(path, None)
            pairs = pair_lines(path, target[0], encoding)
            return checked_pairs(path, pairs, langs, "each file's name has the other's language code")
        form = None if form == "zip" else form
    form = form or _format_for(path, layout, encoding)
    layout.check(path, form)
    remedy = f"name the source's first ({COLUMNS_OPTION})"
    match form:
        case "tsv" | "csv":
            pairs = read_table(
                path,
                langs,
                is_csv=form == "csv",
                columns=layout.columns,
                skip_rows=layout.skip_rows,
                quoted=layout.quoted,
                delimiter=layout.delimiter,
                encoding=encoding,
            )
        case "jsonl" | "parquet":
            keys = layout.keys or langs
            pairs = read_jsonl(path, *keys, encoding) if form == "jsonl" else read_parquet(path, *keys)
            remedy = f"name the source's key first ({KEYS_OPTION})"
        case "bars":
            pairs = _read_bars(path, layout.columns, encoding)
        case "alternating":
            pairs = _read_alternating(path, layout.columns, encoding)
        case "tmx" | "xliff":
            pairs = read_tmx(path, langs) if form == "tmx" else read_xliff(path, langs)
            remedy = "the file gives each the other's language code"
        case "zip":
            raise InputError(f"{path} is an archive within an archive: unpack the outer one first")
    return checked_pairs(path, pairs, langs, remedy)


def _format_for(path: Path, layout: Layout, encoding: str) -> CorpusFormat:
    if suffix_of(path) in _WORKBOOKS:
        raise InputError(f"{path} is a spreadsheet's workbook: save its sheet as CSV UTF-8")
    if layout.keys and suffix_of(path) != "parquet":
        return "jsonl"
    if form := format_of(path, encoding):
        return form
    if layout.columns:
        return "tsv"
    raise InputError(
        f"{path}: name a target file too, or this file's format ({setting('format')}): {', '.join(FORMATS)}"
    )


def _files_in(archive: Path, langs: tuple[str, str]) -> list[Path]:
    """Choose the corpus's files in an archive.

    These are the two that end in the languages' codes, as in OPUS's downloads, or else one with both sides.
    """
    files = members(archive)
    codes = {file: suffix_of(file.with_name(file.name.removesuffix(".txt"))) for file in files}
    sides = [
        [file for file in files if codes[file] in codes_for(lang, set(codes.values()))] for lang in langs
    ]
    if len(sides[0]) == len(sides[1]) == 1:
        if sides[0] == sides[1]:
            raise InputError(f"{sides[0][0]} would be both {langs[0]} and {langs[1]}")
        return [*sides[0], *sides[1]]
    whole = files if len(files) == 1 else [file for file in files if suffix_of(file) in FORMATS]
    if len(whole) == 1 and not any(sides):
        return whole
    lang, candidates = next(
        (lang, candidates) for lang, candidates in zip(langs, sides, strict=True) if len(candidates) != 1
    )
    held = ", ".join(str(file.relative_to(archive)) for file in (candidates or files)[:10]) or "none"
    raise InputError(
        f"{archive} must hold one file with both sides or one file that ends in .{lang}, but has {held}; "
        f"unpack it first, or name other languages ({LANGUAGE_OPTION})"
    )


def checked_pairs(path: Path, pairs: Iterable[Pair], langs: tuple[str, str], remedy: str) -> Iterator[Pair]:
    """Pass the pairs on, without blank ones at the end. Refuse swapped sides, and name the `remedy`."""
    pairs = _without_blank_end(pairs)
    sample = list(islice(pairs, SAMPLE_LINES))
    sources = [source for source, _ in sample]
    targets = [target for _, target in sample]
    cause = script_mismatch(sources, langs[0])
    if cause and script_mismatch(targets, langs[1]) and not script_mismatch(targets, langs[0]):
        raise InputError(f"{path}: the two sides are swapped. In the source, {cause}; {remedy}")
    yield from chain(sample, pairs)


def _without_blank_end(pairs: Iterable[Pair]) -> Iterator[Pair]:
    blanks = 0
    for pair in pairs:
        if any(pair):
            if blanks:
                yield from repeat(("", ""), blanks)
                blanks = 0
            yield pair
        else:
            blanks += 1


def _read_bars(path: Path, columns: tuple[int, int] | None, encoding: str) -> Iterator[Pair]:
    """Read lines of the form `source ||| target`, as word aligners take them."""
    source, target = columns or (1, 2)
    width = None if columns else 2
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        fields = _BARS.split(line)
        width = width or max(len(fields), source, target)
        if len(fields) != width:
            cause = f"expected {width} fields with ||| between them, found {len(fields)}"
            raise InputError.at(path, number, f"{cause}; name those of the two sides ({COLUMNS_OPTION})")
        yield squeeze(fields[source - 1]), squeeze(fields[target - 1])


def _read_alternating(path: Path, columns: tuple[int, int] | None, encoding: str) -> Iterator[Pair]:
    """A sentence and its translation on consecutive lines. Blank lines may stand between pairs."""
    if columns and max(columns) > 2:
        raise InputError(f"{path}: the lines of a pair are 1 and 2 ({COLUMNS_OPTION})")
    first = ""
    for number, line in enumerate(map(squeeze, chain(read_lines(path, encoding), [""])), 1):
        if not first:
            first = line
        elif line:
            yield (line, first) if columns == (2, 1) else (first, line)
            first = ""
        else:
            cause = "this line has no translation after it, so a line is missing here or above"
            raise InputError.at(path, number - 1, cause)
