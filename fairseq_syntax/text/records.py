"""Parallel text as records with a key for each language: JSON Lines, a JSON array, or Parquet."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from fairseq_syntax.errors import InputError, how_to_install
from fairseq_syntax.text.lines import MAX_LINE_CHARS, read_lines, squeeze

Pair = tuple[str, str]

_MAX_ARRAY_CHARS = 1_000_000_000
_HUB_KEY = "translation"  # Hugging Face's datasets have both sides under it.


def read_jsonl(path: Path, source_key: str, target_key: str, encoding: str = "utf-8") -> Iterator[Pair]:
    """A key with dots, such as `text.zh`, reaches into nested objects. `null` is an empty side."""
    is_json = ".json" in map(str.lower, path.suffixes)
    lines = enumerate(read_lines(path, encoding, limit=_MAX_ARRAY_CHARS if is_json else MAX_LINE_CHARS), 1)
    for number, line in lines:
        if not line.strip():
            continue
        is_array = is_json and line.lstrip().startswith("[")
        try:
            record = json.loads(
                "\n".join(chain([line], (rest for _, rest in lines))) if is_array else line, strict=False
            )
            if not is_array:
                yield _text_at(record, source_key), _text_at(record, target_key)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON: {error.msg}, column {error.colno}"
            raise InputError.at(path, number + error.lineno - 1, cause) from None
        except (ValueError, RecursionError) as error:
            raise InputError.at(path, number, str(error)) from None
        if is_array:
            yield from _pairs(path, iter(record), source_key, target_key)


def read_parquet(path: Path, source_key: str, target_key: str) -> Iterator[Pair]:
    try:
        from pyarrow import ArrowException, parquet
    except ModuleNotFoundError:
        raise InputError(f"{path}: Parquet needs pyarrow: {how_to_install('pyarrow')}") from None
    try:
        records = (
            record for batch in parquet.ParquetFile(path).iter_batches() for record in batch.to_pylist()
        )
        yield from _pairs(path, records, source_key, target_key)
    except (ArrowException, OSError) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def _pairs(path: Path, records: Iterator[object], source_key: str, target_key: str) -> Iterator[Pair]:
    for number, record in enumerate(records, 1):
        try:
            pair = _text_at(record, source_key), _text_at(record, target_key)
        except ValueError as error:
            raise InputError(f"{path}, record {number}: {error}") from None
        yield pair


def _text_at(record: object, key: str) -> str:
    parts = key.split(".")
    if isinstance(record, dict) and parts[0] not in record and isinstance(record.get(_HUB_KEY), dict):
        record = record[_HUB_KEY]
    for part in parts:
        if not isinstance(record, dict) or part not in record:
            raise ValueError(f"no key {key!r}")
        record = record[part]
    if not isinstance(record, str | None):
        raise ValueError(f"the value of {key!r} is not text")
    if len(record or "") > MAX_LINE_CHARS:
        raise ValueError(f"the value of {key!r} is longer than the limit of {MAX_LINE_CHARS:,} characters")
    # JSON can spell half a surrogate pair, which no output file could hold.
    return squeeze((record or "").encode().decode())
