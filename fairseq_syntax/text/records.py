"""Parallel text as records with a key for each language: JSON Lines, a JSON array, or Parquet."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path

from fairseq_syntax.errors import InputError, how_to_install, setting
from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.lines import MAX_LINE_CHARS, open_bytes, read_lines, squeeze

KEYS_OPTION = setting("keys")

_MAX_JSON_CHARS = 1_000_000_000  # An array may stand on one line.
_MAX_LISTED_KEYS = 12
_HUB_KEY = "translation"  # Hugging Face's datasets have both sides under it.


def read_jsonl(path: Path, source_key: str, target_key: str, encoding: str = "utf-8") -> Iterator[Pair]:
    """Read pairs from JSON.

    A key with dots, such as `text.zh`, reaches into nested objects. `null` is empty.
    """
    lines = enumerate(read_lines(path, encoding, limit=_MAX_JSON_CHARS), 1)
    is_first = True
    for number, line in lines:
        if not line.strip():
            continue
        is_whole_file = is_first and (line.lstrip().startswith("[") or line.strip() == "{")
        is_first = False
        try:
            record = json.loads(
                "\n".join(chain([line], (rest for _, rest in lines))) if is_whole_file else line, strict=False
            )
            is_array = is_whole_file and isinstance(record, list)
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
    with ExitStack() as stack:
        stream = stack.enter_context(open_bytes(path))
        try:
            # Parquet is read from its end, which is slow or impossible in compressed data.
            if not (path.suffix.lower() == ".parquet" and path.is_file()):
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                stream = copy
            table = parquet.ParquetFile(stream)
            held = [column.path for column in table.schema]
            columns = [_column_for(path, key, held) for key in (source_key, target_key)]
            records = (
                record for batch in table.iter_batches(columns=columns) for record in batch.to_pylist()
            )
            yield from _pairs(path, records, source_key, target_key)
        except (ArrowException, OSError, EOFError) as error:
            raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def _column_for(path: Path, key: str, held: list[str]) -> str:
    for column in (key, f"{_HUB_KEY}.{key}"):
        if column in held:
            return column
    raise InputError(f"{path}: {_missing(key, 'Parquet file', held)}")


def _pairs(path: Path, records: Iterator[object], source_key: str, target_key: str) -> Iterator[Pair]:
    for number, record in enumerate(records, 1):
        try:
            pair = _text_at(record, source_key), _text_at(record, target_key)
        except ValueError as error:
            raise InputError(f"{path}, record {number}: {error}") from None
        yield pair


def _text_at(record: object, key: str) -> str:
    parts = key.split(".")
    value = record
    if isinstance(value, dict) and parts[0] not in value and isinstance(value.get(_HUB_KEY), dict):
        value = value[_HUB_KEY]
    for part in parts:
        if not isinstance(value, dict) or part not in value:
            raise ValueError(_missing(key, "JSON", _keys_in(record)))
        value = value[part]
    if not isinstance(value, str | None):
        raise ValueError(f"the value of {key!r} is not text")
    if len(value or "") > MAX_LINE_CHARS:
        raise ValueError(f"the value of {key!r} is longer than the limit of {MAX_LINE_CHARS:,} characters")
    # JSON can spell half a surrogate pair, which no output file could hold.
    return squeeze((value or "").encode().decode())


def _keys_in(record: object) -> Iterator[str]:
    if not isinstance(record, dict):
        return
    for key, value in record.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _keys_in(value))
        else:
            yield key


def _missing(key: str, form: str, held: Iterable[str]) -> str:
    keys = list(islice(held, _MAX_LISTED_KEYS + 1))
    if not keys:
        return f"no key {key!r}: each {form} record must be an object with a key for each side"
    listed = ", ".join(keys[:_MAX_LISTED_KEYS]) + (" and more" if len(keys) > _MAX_LISTED_KEYS else "")
    return f"no key {key!r} in this {form}, which has {listed}; name each side's key ({KEYS_OPTION})"
