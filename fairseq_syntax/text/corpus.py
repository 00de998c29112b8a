"""Parallel text: two aligned files, TSV or JSON Lines."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError, place
from fairseq_syntax.text.lines import read_lines, squeeze, zip_counted
from fairseq_syntax.text.test_sets import holds_markup, read_references, read_side

logger = logging.getLogger(__name__)

Pair = tuple[str, str]


def read_aligned(source: Path, target: Path, encoding: str = "utf-8") -> Iterator[Pair]:
    """Pairs from two plain files, streamed, or from test-set markup with its first reference."""
    if holds_markup(source, encoding) or holds_markup(target, encoding):
        lead = read_side(source, "source", encoding)
        references = read_references([target], lead, encoding)[0]
        return ((text, reference or "") for text, reference in zip(lead.texts, references, strict=True))
    sides = (map(squeeze, read_lines(path, encoding)) for path in (source, target))
    return zip_counted(next(sides), next(sides), f"lines in {source}", f"in {target}")


def read_tsv(path: Path, source_column: int, target_column: int, encoding: str = "utf-8") -> Iterator[Pair]:
    """Columns count from 1. Quotation marks are text, as in every MT corpus."""
    width, warned = None, False
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            yield "", ""
            continue
        columns = line.split("\t")
        needed = max(source_column, target_column)
        if len(columns) < needed:
            raise InputError.at(
                path, number, f"expected {needed} tab-separated columns, found {len(columns)}"
            )
        width = width or len(columns)
        if any(column.strip() for column in columns[width:]):
            # A tab inside a sentence would pair half of it with the other half.
            raise InputError.at(path, number, f"{len(columns)} columns, where the first line has {width}")
        if not warned and (warned := _looks_quoted(columns, number == 1)):
            cause = "a spreadsheet seems to have added quotation marks, which are read as text"
            logger.warning("%s: %s; save the file without them", place(path, number), cause)
        yield squeeze(columns[source_column - 1]), squeeze(columns[target_column - 1])


def _looks_quoted(columns: list[str], first: bool) -> bool:
    """Speech is quoted too, but seldom in every column of the first line, or with a doubled opening mark."""
    wrapped = [column for column in columns if column.startswith('"') and column.endswith('"')]
    return (first and wrapped == columns) or any('"""' in column or ' ""' in column for column in wrapped)


def read_jsonl(path: Path, source_key: str, target_key: str, encoding: str = "utf-8") -> Iterator[Pair]:
    """A key with dots, such as `translation.zh`, reaches into nested objects. `null` is an empty side."""
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            yield "", ""
            continue
        try:
            record = json.loads(line, strict=False)
            pair = _text_at(record, source_key), _text_at(record, target_key)
        except json.JSONDecodeError as error:
            raise InputError.at(path, number, f"not valid JSON: {error.msg}, column {error.colno}") from None
        except (ValueError, RecursionError) as error:
            raise InputError.at(path, number, str(error)) from None
        yield pair


def _text_at(record: Any, key: str) -> str:
    for part in key.split("."):
        if not isinstance(record, dict) or part not in record:
            raise ValueError(f"no key {key!r}")
        record = record[part]
    if not isinstance(record, str | None):
        raise ValueError(f"the value of {key!r} is not text")
    # JSON can spell half a surrogate pair, which no output file could hold.
    return squeeze((record or "").encode().decode())
