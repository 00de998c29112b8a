"""Parallel text in each form that it comes in."""

import logging
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat, zip_longest
from pathlib import Path, PurePosixPath
from typing import Literal, get_args

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.languages import SAMPLE_LINES, codes_for, script_mismatch
from fairseq_syntax.text.lines import decode_lines, different_counts, read_lines, read_opening, squeeze
from fairseq_syntax.text.records import read_jsonl, read_parquet
from fairseq_syntax.text.tables import COLUMNS_OPTION, read_table
from fairseq_syntax.text.test_sets import holds_markup, read_references, read_side
from fairseq_syntax.text.translation_memories import read_tmx, read_xliff

logger = logging.getLogger(__name__)

Pair = tuple[str, str]
CorpusFormat = Literal["tsv", "csv", "jsonl", "parquet", "tmx", "xliff", "zip", "bars", "alternating"]

_TABLE_OPTIONS = {"columns", "skip_rows", "quoted", "delimiter"}
_OPTIONS_OF = {
    "tsv": _TABLE_OPTIONS,
    "csv": _TABLE_OPTIONS,
    "jsonl": {"keys"},
    "parquet": {"keys"},
    "bars": {"columns"},
    "alternating": {"columns"},
}
_COMPRESSION = re.compile(r"\.(gz|xz|bz2|zst)$")
_WORKBOOKS = ("xlsx", "xls", "ods", "numbers")
_BARS = re.compile(r"(?<!\|)\|\|\|(?!\|)")

_IWSLT_TAGS = "url|keywords|speaker|talkid|title|description|reviewer|translator|transcript"
_IWSLT_OPENING = re.compile(r"\s*(<doc\b[^>\n]*>\s*)?<(url|keywords|speaker|talkid)>")
_IWSLT_TAG_LINE = re.compile(rf"\s*</?(doc|{_IWSLT_TAGS})(\s[^>]*)?/?>")


def read_corpus(
    files: Sequence[Path],
    langs: tuple[str, str],
    *,
    format: CorpusFormat | None = None,
    columns: tuple[int, int] | None = None,
    keys: tuple[str, str] | None = None,
    skip_rows: int | None = None,
    quoted: bool | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
) -> Iterator[Pair]:
    """The pairs of a source and a target file, or of one file in `format` (default: by its suffix)."""
    path = files[0]
    if len(files) > 2 or (len(files) == 2 and format):
        raise InputError("name a source and a target file, or one file that holds both")
    if len(files) == 1:
        format = format or _format_of(path, columns, keys)
    table = {"skip_rows": skip_rows, "quoted": quoted, "delimiter": delimiter}
    given = {name for name, value in {"columns": columns, "keys": keys, **table}.items() if value is not None}
    if unused := given - _OPTIONS_OF.get(format or "", set()):
        name = min(unused)
        flag = name.replace("_", "-")
        raise InputError(f"{path}: --{flag} (a recipe's {name}) does not apply to {format or 'two files'}")
    if columns and columns[0] == columns[1]:
        raise InputError(f"{path}: the source and the target need a column each ({COLUMNS_OPTION})")
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"{path}: --delimiter (a recipe's delimiter) must be one character, such as ;")
    remedy = f"name the source's first ({COLUMNS_OPTION})"
    match format:
        case None:
            pairs = read_aligned(path, files[1], encoding)
            remedy = "name the source's file first"
        case "tsv" | "csv":
            pairs = read_table(
                path,
                langs,
                is_csv=format == "csv",
                columns=columns,
                skip_rows=skip_rows,
                quoted=quoted,
                delimiter=delimiter,
                encoding=encoding,
            )
        case "jsonl" | "parquet":
            keys = keys or langs
            pairs = read_jsonl(path, *keys, encoding) if format == "jsonl" else read_parquet(path, *keys)
            remedy = "name the source's key first (--keys, or a recipe's keys)"
        case "bars":
            pairs = _read_bars(path, columns, encoding)
        case "alternating":
            pairs = _read_alternating(path, columns, encoding)
        case "tmx" | "xliff" | "zip":
            readers = {"tmx": read_tmx, "xliff": read_xliff}
            pairs = readers[format](path, langs) if format in readers else _read_zip(path, langs, encoding)
            remedy = "the file gives each the other's language code"
    return _refuse_swapped(path, _without_blank_end(pairs), langs, remedy)


def _format_of(path: Path, columns: tuple[int, int] | None, keys: tuple[str, str] | None) -> CorpusFormat:
    suffix = Path(_COMPRESSION.sub("", path.name.lower())).suffix.removeprefix(".")
    if suffix in _WORKBOOKS:
        raise InputError(f"{path} is a spreadsheet's workbook: save its sheet as CSV UTF-8")
    if keys and suffix != "parquet":
        return "jsonl"
    formats: dict[str, CorpusFormat] = {name: name for name in get_args(CorpusFormat)}
    formats |= {"json": "jsonl", "xlf": "xliff", "sdlxliff": "xliff"}
    if suffix in formats:
        return formats[suffix]
    if columns:
        return "tsv"
    raise InputError(
        f"{path}: name a target file too, or this file's format (--format, or a recipe's format): "
        + ", ".join(formats)
    )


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


def _refuse_swapped(path: Path, pairs: Iterator[Pair], langs: tuple[str, str], remedy: str) -> Iterator[Pair]:
    sample = list(islice(pairs, SAMPLE_LINES))
    sources = [source for source, _ in sample]
    targets = [target for _, target in sample]
    cause = script_mismatch(sources, langs[0])
    if cause and script_mismatch(targets, langs[1]) and not script_mismatch(targets, langs[0]):
        raise InputError(f"{path}: the two sides are swapped. In the source, {cause}; {remedy}")
    yield from chain(sample, pairs)


def read_aligned(source: Path, target: Path, encoding: str = "utf-8") -> Iterator[Pair]:
    """Pairs from two plain files, streamed, or from test-set markup with its first reference."""
    if _is_test_set(source, encoding) or _is_test_set(target, encoding):
        lead = read_side(source, "source", encoding)
        references = read_references([target], lead, encoding)[0]
        return ((text, reference or "") for text, reference in zip(lead.texts, references, strict=True))
    return _pair_lines(read_lines(source, encoding), read_lines(target, encoding), source, target)


def _is_test_set(path: Path, encoding: str) -> bool:
    if not holds_markup(path, encoding):
        return False
    opening = read_opening(path, encoding)
    return "<seg" in opening or not _IWSLT_OPENING.match(opening)


def _pair_lines(sources: Iterator[str], targets: Iterator[str], source: Path, target: Path) -> Iterator[Pair]:
    """The sides have equally many lines, with or without the blank ones at their ends."""
    last_source = last_target = 0  # The last lines with text.
    is_uneven = False
    lines = zip_longest(_sentences(sources, source), _sentences(targets, target))
    for number, (first, second) in enumerate(lines, 1):
        if first:
            last_source = number
        if second:
            last_target = number
        if first is None or second is None:
            is_uneven = True
        else:
            yield first, second
    if is_uneven and last_source != last_target:
        raise different_counts(f"{last_source} lines in {source}", f"{last_target} in {target}")


def _sentences(lines: Iterator[str], path: Path) -> Iterator[str]:
    """IWSLT's `train.tags` files have lines that describe each talk. They are left out."""
    opening = list(islice(lines, 3))
    lines = chain(opening, lines)
    if _IWSLT_OPENING.match("\n".join(opening)):
        logger.info("%s: leaving out IWSLT's tag lines", path)
        lines = (line for line in lines if not _IWSLT_TAG_LINE.match(line))
    return map(squeeze, lines)


def _read_zip(path: Path, langs: tuple[str, str], encoding: str) -> Iterator[Pair]:
    """The two sides are the members that end in the languages' codes, as in OPUS's downloads."""
    try:
        with zipfile.ZipFile(path) as archive:
            source, target = (_member_for(path, archive.namelist(), lang) for lang in langs)
            if source == target:
                raise InputError(f"{path}: {source} would be both {langs[0]} and {langs[1]}")
            with archive.open(source) as source_bytes, archive.open(target) as target_bytes:
                sources = decode_lines(source_bytes, path / source, encoding)
                targets = decode_lines(target_bytes, path / target, encoding)
                yield from _pair_lines(sources, targets, path / source, path / target)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (zipfile.BadZipFile, RuntimeError) as error:  # The second is for a password or a rare compression.
        raise InputError(f"{path}: cannot be read as a zip archive: {error}") from None


def _member_for(path: Path, members: list[str], lang: str) -> str:
    # macOS adds a hidden twin of each file.
    files = [
        name for name in members if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")
    ]
    codes = {name: PurePosixPath(name).name.removesuffix(".txt").rpartition(".")[2] for name in files}
    wanted = codes_for(lang, set(codes.values()))
    found = [name for name in files if codes[name] in wanted]
    if len(found) != 1:
        held = ", ".join((found or files)[:10]) or "none"
        raise InputError(f"{path} must hold one file that ends in .{lang}, but has {held}; unpack it first")
    return found[0]


def _read_bars(path: Path, columns: tuple[int, int] | None, encoding: str) -> Iterator[Pair]:
    """`source ||| target`, as word aligners read it."""
    source, target = columns or (1, 2)
    width = None if columns else 2
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        fields = _BARS.split(line)
        width = width or max(len(fields), source, target)
        if len(fields) != width:
            cause = f"expected {width} fields with ||| between them, found {len(fields)} ({COLUMNS_OPTION})"
            raise InputError.at(path, number, cause)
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
