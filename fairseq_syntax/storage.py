"""Files and folders that appear whole or not at all, and the version that each stored format carries."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

from fairseq_syntax.errors import InputError

DRAFT_PREFIX = ".partial-fairseq-syntax-"
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path`, file or folder, if the block succeeds.

    A pipe or a device is written to, and stays. A folder is replaced only by one with all of its files.
    """
    if is_stream(path):
        with tempfile.TemporaryDirectory() as scratch:
            yield (draft := Path(scratch) / path.name)
            with draft.open("rb") as content, path.open("ab") as stream:
                shutil.copyfileobj(content, stream)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as scratch:
        try:
            yield (draft := Path(scratch) / path.name)
        except OSError as error:
            if error.errno in NO_ROOM:  # It comes with no name, or with the draft's.
                error.filename = str(path)
            raise
        if path.is_file() and draft.is_file():
            shutil.copymode(path, draft)
        elif path.is_dir() and draft.is_dir():
            if others := [file for file in files_in(path) if not (draft / file.relative_to(path)).exists()]:
                raise InputError(f"{path} is not replaced, as {others[0]} would be lost: move that away")
            shutil.rmtree(path)
        draft.replace(path)


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device, or a name for an open file, as `/dev/stdout` is."""
    if not path.exists():
        return False
    folder = path.parent.resolve()
    if folder.name == "fd" and folder.parts[1] in ("proc", "dev"):
        return True
    if path.is_symlink():
        return is_stream(folder / path.readlink())
    return not (path.is_file() or path.is_dir())


def files_in(path: Path) -> list[Path]:
    """Everything under `path`, or `path` itself, that is no folder. A link is not followed."""
    if path.is_symlink() or not path.is_dir():
        return [path] if os.path.lexists(path) else []
    return [file for entry in sorted(path.iterdir()) for file in files_in(entry)]


def file_digest(path: Path) -> str:
    status = path.stat()
    return _file_digest(path.absolute(), status.st_size, status.st_ctime_ns)


@lru_cache(100_000)
def _file_digest(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def refuse_overwriting_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Files are compared, not names, so a link to an input counts as that input, as does a file after `<`."""
    given = (Path("/dev/stdin") if str(path) == "-" else path for path in inputs)
    for output, source in product(outputs, given):
        if output.is_file() and source.is_file() and output.samefile(source):
            raise InputError(f"writing {output} would overwrite the input {source}: choose another name")


def refuse_leaving_stale(prefix: str, outputs: Iterable[Path | None]) -> None:
    """Trees or links of an earlier text would pass for the new one's. They may be the user's, and stay."""
    others = {Path(f"{prefix}.{suffix}") for suffix in ("conllu", "fwd", "rev")} - set(outputs)
    if stale := sorted(filter(Path.exists, others)):
        raise InputError(f"{stale[0]} would not match the new text: remove it, or choose another --out")


@contextmanager
def text_writer(path: Path) -> Iterator[TextIO]:
    """UTF-8 with Unix line ends, compressed if the name ends in `.gz`, `.xz`, `.bz2` or `.zst`."""
    with staged(path) as draft, _open_text(draft) as stream:
        yield stream


@contextmanager
def text_writers(paths: Sequence[Path | None]) -> Iterator[list[TextIO | None]]:
    """As `text_writer`, for files that belong together: none is replaced until all are written whole."""
    with ExitStack() as renaming:
        drafts = [renaming.enter_context(staged(path)) if path else None for path in paths]
        with ExitStack() as closing:
            yield [closing.enter_context(_open_text(draft)) if draft else None for draft in drafts]


def _open_text(path: Path) -> TextIO:
    return xopen(path, "wt", threads=0, encoding="utf-8", newline="\n")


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
