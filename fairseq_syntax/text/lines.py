"""The one place where bytes become lines."""

import gzip
import io
import logging
import re
import sys
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO, TextIO, TypeVar

from fairseq_syntax.errors import InputError, place
from fairseq_syntax.storage import text_writer

logger = logging.getLogger(__name__)

STDIN = Path("-")
MAX_LINE_CHARS = 100_000

# Other tools end a line at some of these, which would shift every later line. Tabs separate columns.
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_UNDECODED = re.compile("[\ud800-\udfff]")

Left = TypeVar("Left")
Right = TypeVar("Right")


def squeeze(text: str) -> str:
    """`text` on one line, with each run of spaces or control characters made one space."""
    return " ".join(_CONTROL.sub(" ", text).split())


def read_lines(
    path: Path, encoding: str = "utf-8", *, limit: int = MAX_LINE_CHARS, cut: bool = False
) -> Generator[str, None, None]:
    """The lines of a plain or `.gz` file, or of standard input for `-`. Only `\\n` ends a line.

    A line of more than `limit` characters is an error or, with `cut`, is cut with a warning.
    """
    with _open(path, encoding) as stream:
        for number in count(1):
            try:
                raw = stream.readline(limit + 3)  # Room for a BOM and CRLF.
                line = raw.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
                if number == 1 and raw.count("\r") > 1 and not raw.endswith("\n"):
                    raise InputError.at(path, 1, "the lines end in CR alone: save the file with LF or CRLF")
                if len(line) > limit:
                    if not cut:
                        raise InputError.at(path, number, f"longer than the limit of {limit:,} characters")
                    logger.warning("%s: cut to %d characters", place(path, number), limit)
                    line = line[:limit]
                    while raw and not raw.endswith("\n"):
                        raw = stream.readline(MAX_LINE_CHARS)
                elif not raw:
                    return
                # Undecodable bytes arrive as surrogates, which tells the line that holds them.
                if _UNDECODED.search(line):
                    raise UnicodeError
            except UnicodeError:
                cause = f"not {encoding} text; name the file's encoding (--encoding, or a recipe's encoding)"
                raise InputError.at(path, number, cause) from None
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise InputError.at(path, number, f"broken gzip data: {error}") from None
            yield _CONTROL.sub(" ", line)


def read_opening(path: Path, encoding: str = "utf-8") -> str:
    """A file's first characters, to tell its format. What is wrong with it is left to `read_lines`."""
    with _open(path, encoding) as stream, suppress(UnicodeError, EOFError, gzip.BadGzipFile, zlib.error):
        return stream.read(1000).removeprefix("\ufeff")
    return ""


def _open(path: Path, encoding: str) -> TextIO:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"{path}: unknown encoding {encoding!r}") from None
    binary: IO[bytes] | gzip.GzipFile
    try:
        if path == STDIN:
            binary = sys.stdin.buffer
        else:
            binary = gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return io.TextIOWrapper(binary, encoding=encoding, errors="surrogateescape", newline="\n")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with text_writer(path) as stream:
        stream.writelines(f"{line}\n" for line in lines)


def zip_counted(
    left: Iterable[Left], right: Iterable[Right], left_name: str, right_name: str
) -> Iterator[tuple[Left, Right]]:
    """`zip` that ends in an error with both counts if one side is longer. Items must not be None."""
    lefts, rights = iter(left), iter(right)
    for paired in count():
        first, second = next(lefts, None), next(rights, None)
        if first is None and second is None:
            return
        if first is None or second is None:
            left_count = paired + (first is not None) + sum(1 for _ in lefts)
            right_count = paired + (second is not None) + sum(1 for _ in rights)
            raise InputError(f"the counts differ: {left_count} {left_name}, but {right_count} {right_name}")
        yield first, second
