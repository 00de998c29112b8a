"""Files and folders that appear whole or not at all, and the version that each stored format carries."""

import gzip
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from fairseq_syntax.errors import InputError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path`, file or folder, if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        yield draft
        if draft.is_dir() and path.is_dir():
            shutil.rmtree(path)
        draft.replace(path)


@contextmanager
def text_writer(path: Path) -> Iterator[TextIO]:
    """UTF-8 with Unix line ends, compressed if the name ends in `.gz`."""
    opener: Any = gzip.open if path.suffix == ".gz" else open
    with staged(path) as draft, opener(draft, "wt", encoding="utf-8", newline="\n") as stream:
        yield stream


def write_versioned(path: Path, version: int, content: dict[str, Any]) -> None:
    with text_writer(path) as stream:
        json.dump({"format_version": version, **content}, stream, ensure_ascii=False, indent=2)
        stream.write("\n")


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """The content of a `write_versioned` file whose format is no newer than `version`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    check_version(path, content.pop("format_version", None) if isinstance(content, dict) else None, version)
    return content


def check_version(what: Path | str, found: object, known: int) -> None:
    if not isinstance(found, int):
        raise InputError(f"{what} has no format version, so fairseq-syntax did not write it")
    if found > known:
        raise InputError(
            f"{what} has format version {found}, and this release reads up to {known}: upgrade fairseq-syntax"
        )


def copy_folder(source: Path, destination: Path) -> None:
    """With hard links where the disk has them. They cost no space, and we write no file in place."""

    def link(file: str, copy: str) -> None:
        try:
            os.link(Path(file).resolve(), copy)
        except OSError:
            shutil.copyfile(file, copy)

    shutil.copytree(source, destination, copy_function=link)
