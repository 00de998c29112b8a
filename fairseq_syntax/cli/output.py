"""What commands print."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fairseq_syntax.storage import text_writer
from fairseq_syntax.text.lines import STDIN


def is_typed(source: Path) -> bool:
    """Whether a person is typing the input, and waits for an answer to each line."""
    return source == STDIN and sys.stdin.isatty()


def emit(texts: Iterable[str], path: Path | None = None, live: bool = False) -> None:
    """Write UTF-8 to `path` or standard output. Unless `live`, an error on the way leaves no half output."""
    if path and path != STDIN:
        with text_writer(path) as stream:
            stream.writelines(texts)
    elif live:
        for text in texts:
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()
    else:
        with tempfile.SpooledTemporaryFile(2**24) as spool:
            for text in texts:
                spool.write(text.encode())
            spool.seek(0)
            shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def emit_lines(lines: Iterable[str], path: Path | None = None, live: bool = False) -> None:
    emit((f"{line}\n" for line in lines), path, live)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left", overflow="fold")
    for row in rows:
        # As Text, a name such as `[bold]` is not read as markup.
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
