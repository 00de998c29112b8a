"""The one place where bytes become lines."""

import io
import logging
import re
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, TextIO, TypeVar

from xopen import xopen

from fairseq_syntax.errors import InputError, place, setting
from fairseq_syntax.storage import text_writer
from fairseq_syntax.text.archives import archive_of, open_member

logger = logging.getLogger(__name__)

STDIN = Path("-")
COMPRESSIONS = ("gz", "xz", "bz2", "zst")
MAX_LINE_CHARS = 100_000
MAX_SEGMENTED_CHARS = 10 * MAX_LINE_CHARS  # Spaces, joiners and escapes make a line longer.
_BLOCK_CHARS = 8192

# Other tools end a line at some of these, which would shift every later line. Tabs separate columns.
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_UNDECODED = re.compile("[\ud800-\udfff]")
# In UTF-16 a NUL stands beside each line feed and each ASCII character.
_UTF16_FIRST_LINE = re.compile("^\x00|\x00.\x00|\x00$")
_DOCUMENTS = {"%PDF-": "a PDF", "PK\x03\x04": "a Word document or another zip archive", "{\\rtf1": "in RTF"}

Left = TypeVar("Left")
Right = TypeVar("Right")


def squeeze(text: str) -> str:
    """`text` on one line, with each run of spaces or control characters made one space."""
    if not text.isprintable():
        return " ".join(_CONTROL.sub(" ", text).split())
    return " ".join(text.split()) if "  " in text else text.strip()


def read_lines(
    path: Path, encoding: str | None = None, *, limit: int = MAX_LINE_CHARS, cut: bool = False
) -> Generator[str, None, None]:
    """The lines of a plain or compressed file, or of standard input for `-`. Only `\\n` ends a line.

    A line of more than `limit` characters is an error or, with `cut`, is cut with a warning.
    A file that has no setting for its `encoding` is UTF-8.
    """
    with open_bytes(path) as binary:
        yield from decode_lines(binary, path, encoding, limit=limit, cut=cut)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The content of a file, in an archive or not, decompressed if it is gzip, xz, bzip2 or Zstandard."""
    if path == STDIN:
        yield sys.stdin.buffer
        return
    with ExitStack() as stack:
        try:
            if archive := archive_of(path):
                stream = stack.enter_context(open_member(archive, path))
                # A tar's member has the tar's name, by which xopen would choose.
                if (compression := path.suffix.removeprefix(".")) in COMPRESSIONS:
                    stream = stack.enter_context(xopen(stream, "rb", threads=0, format=compression))
            else:
                stream = stack.enter_context(xopen(path, "rb", threads=0))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        yield stream


def decode_lines(
    binary: IO[bytes],
    path: Path,
    encoding: str | None = None,
    *,
    limit: int = MAX_LINE_CHARS,
    cut: bool = False,
) -> Iterator[str]:
    """Like `read_lines`, but from an open stream. Messages call it `path`."""
    remedy = "save it as UTF-8"
    if encoding:
        remedy += f", or name its encoding ({setting('encoding')})"
    with _decoded(binary, path, encoding or "utf-8") as stream:
        yield from _checked_lines(stream, path, limit, cut, remedy)


def _checked_lines(stream: TextIO, path: Path, limit: int, cut: bool, remedy: str) -> Iterator[str]:
    undecodable = f"not {stream.encoding} text; {remedy}"
    longest = limit + 3  # Room for a BOM and CRLF.
    # A corpus is read a dozen times, and blocks are twice as quick as lines. But a pipe's lines must
    # not wait for a block, and UTF-16 can fail for a whole one, which would hide the line.
    in_blocks = path.is_file() and stream.seekable() and stream.encoding == "utf-8"
    number = 1

    def read(method: Callable[[int], str] = stream.readline, size: int = longest) -> str:
        try:
            return method(size)
        except UnicodeError:
            raise InputError.at(path, number, undecodable) from None
        except Exception as error:  # Each compression library has error types of its own.
            raise InputError.at(path, number, f"broken or unreadable data: {error}") from None

    def without_controls(line: str) -> str:
        if _UNDECODED.search(line):
            raise InputError.at(path, number, undecodable)
        return _CONTROL.sub(" ", line)

    raw = read()
    for opening, kind in _DOCUMENTS.items():
        if raw.startswith(opening):
            raise InputError(f"{path} is {kind}: save its text as plain text")
    while raw:
        line = _bare(raw)
        if (number == 1 and _UTF16_FIRST_LINE.search(line)) or (number == 2 and line.startswith("\x00")):
            cause = f"holds NUL bytes, so it is UTF-16 (such as utf-16-le) or not text; {remedy}"
            raise InputError.at(path, number, cause)
        following = ""
        # Carriage returns are spaces inside a line, but line ends where that line is the whole file.
        may_end_in_cr = number == 1 and raw.count("\r") > 1 and "\r" in line.rstrip()
        if may_end_in_cr and not (raw.endswith("\n") and (following := read())):
            raise InputError.at(path, 1, "the lines end in CR alone: save the file with LF or CRLF")
        if len(line) > limit:
            if not cut:
                raise InputError.at(path, number, f"longer than the limit of {limit:,} characters")
            logger.warning("%s: cut to %d characters", place(path, number), limit)
            line = line[:limit]
            while raw and not raw.endswith("\n"):
                raw = read()
        yield line if line.isprintable() else without_controls(line)  # Far quicker than either search.
        number += 1
        begun = ""
        if in_blocks and number > 2:
            *lines, begun = read(stream.read, min(limit, _BLOCK_CHARS)).split("\n")
            for line in lines:
                yield line if line.isprintable() else without_controls(_bare(line))
                number += 1
        raw = following or begun + read(size=longest - len(begun))


def _bare(raw: str) -> str:
    return raw.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")


def read_opening(path: Path, encoding: str = "utf-8", size: int = 1000) -> str:
    """A file's first characters, to tell its format. What is wrong with it is left to `read_lines`."""
    # Peeking would use up a pipe.
    if path == STDIN or not (path.is_file() or archive_of(path)):
        return ""
    with open_bytes(path) as binary, _decoded(binary, path, encoding) as stream, suppress(Exception):
        return stream.read(size).removeprefix("\ufeff")
    return ""


def _decoded(binary: IO[bytes], path: Path, encoding: str) -> TextIO:
    # Undecodable bytes arrive as surrogates, which tells the line that holds them.
    try:
        return io.TextIOWrapper(binary, encoding=encoding, errors="surrogateescape", newline="\n")
    except LookupError:
        raise InputError(f"{path}: unknown encoding {encoding!r}") from None


def trim_blank_end(lines: Sequence[str], size: int = 0) -> list[str]:
    """`lines` without the blank ones at the end. The first `size` stay, blank or not."""
    end = len(lines)
    while end > size and not lines[end - 1].strip():
        end -= 1
    return list(lines[:end])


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
            raise different_counts(f"{left_count} {left_name}", f"{right_count} {right_name}")
        yield first, second


def different_counts(left: str, right: str) -> InputError:
    return InputError(f"the counts differ: {left}, but {right}")
