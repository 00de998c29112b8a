"""Text to translate, in batches: full ones from a file, and from a pipe whatever has arrived."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from queue import Empty, Queue
from threading import Thread

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.lines import STDIN, decode_lines, read_lines
from fairseq_syntax.text.markup import is_markup
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.test_sets import MAX_FILE_CHARS, source_lines

_PAUSE_SECONDS = 0.02  # After this long with no new line, the writer is taken to wait for an answer.


def is_pipe(path: Path) -> bool:
    """Whether the lines come over time, as from a pipe, a terminal or a socket."""
    return not sys.stdin.seekable() if path == STDIN else path.is_fifo() or path.is_char_device()


def source_batches(path: Path, encoding: str, size: int) -> Iterator[list[str]]:
    """Read batches of the segments of an SGML or XML file, or else of its lines."""
    if not is_pipe(path):
        # XML may stand on one line, so a line has the limit of a file.
        yield from chunked(source_lines(read_lines(path, encoding, limit=MAX_FILE_CHARS), path), size)
        return
    batches = _as_they_arrive(_piped_lines(path, encoding), size)
    blanks = 0
    for batch in batches:
        first = next(filter(str.strip, batch), None)
        if first and is_markup(first):
            if blanks:
                raise InputError.at(path, blanks + 1, "SGML or XML follows blank lines that were answered")
            yield from chunked(source_lines(chain(batch, chain.from_iterable(batches)), path), size)
            return
        yield batch
        blanks += len(batch)
        if first:
            yield from batches


def _piped_lines(path: Path, encoding: str) -> Iterator[str]:
    if path != STDIN:
        return read_lines(path, encoding, limit=MAX_FILE_CHARS)
    # Python aborts at its exit if a thread is still reading sys.stdin.
    stream = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    return decode_lines(stream, path, encoding, limit=MAX_FILE_CHARS)


def _as_they_arrive(lines: Iterator[str], size: int) -> Iterator[list[str]]:
    queue: Queue[str | Exception | None] = Queue(size)

    def read() -> None:
        try:
            for line in lines:
                queue.put(line)
            queue.put(None)
        except Exception as error:
            queue.put(error)

    Thread(target=read, daemon=True).start()
    while True:
        items = [queue.get()]
        with suppress(Empty):
            while len(items) < size and isinstance(items[-1], str):
                items.append(queue.get(timeout=_PAUSE_SECONDS))
        if isinstance(items[-1], Exception):
            raise items[-1]
        if batch := [item for item in items if isinstance(item, str)]:
            yield batch
        if items[-1] is None:
            return
