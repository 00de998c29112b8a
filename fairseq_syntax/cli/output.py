"""What commands print."""

import json
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairseq_syntax.storage import refuse_overwriting_inputs, text_writer
from fairseq_syntax.text.lines import STDIN


def is_typed(source: Path) -> bool:
    """Whether a person is typing the input, and waits for an answer to each line."""
    return source == STDIN and sys.stdin.isatty()


def protect_inputs(args: Namespace) -> None:
    """Refuse an `--output` that is any other file of the command line, or a part of its model folder."""
    output = getattr(args, "output", None)
    if output is None or output == STDIN or not output.is_file():
        return
    values = (value for name, value in vars(args).items() if name != "output")
    paths = (path for value in values for path in (value if isinstance(value, list) else [value]))
    inputs = []
    for path in paths:
        if isinstance(path, Path):
            inputs += _model_files(path) if path.is_dir() else [path]
    refuse_overwriting_inputs([output], inputs)


def _model_files(folder: Path) -> list[Path]:
    """Users may keep translations in a model folder, beside its own files."""
    patterns = (
        "model.*",
        "dict.*.txt",
        "source.*",
        "target.*",
        "reordering.json",
        "ctranslate2/*",
        "bert/*",
        "parser/**/*",
    )
    return [path for pattern in patterns for path in folder.glob(pattern)]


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


def print_json(content: object) -> None:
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
