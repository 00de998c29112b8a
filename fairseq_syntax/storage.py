"""Files and folders that appear whole or not at all, and the version that each stored format carries."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
    with staged_together([path]) as (draft,):
        yield draft


@contextmanager
def staged_together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """As `staged`, for outputs that belong together: all are replaced, or none is."""
    with ExitStack() as stack:
        drafts = [stack.enter_context(_draft_of(path)) for path in paths]
        yield drafts
        stored = {}
        for path, draft in zip(paths, drafts, strict=True):
            if is_stream(path):
                with draft.open("rb") as content, path.open("ab") as stream:
                    shutil.copyfileobj(content, stream)
            else:
                _check_replaceable(path, draft)
                stored[draft] = path.resolve()
        _replace_all(stored)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """It lies beside `path`, so that a rename puts it in place. Errors name `path`, never the draft."""
    shown = str(path.absolute())
    folder = None
    if not is_stream(path):
        path = path.resolve()
        folder = path.parent
        folder.mkdir(parents=True, exist_ok=True)
    try:
        scratch = tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder)
    except OSError as error:
        error.filename = shown
        raise
    draft = Path(scratch.name) / path.name

    def renamed(text: str) -> str:
        return text.replace(str(draft), shown).replace(scratch.name, shown)

    with scratch:
        try:
            yield draft
        except OSError as error:
            if error.filename or error.errno in NO_ROOM:  # A full disk often comes with no name.
                error.filename = renamed(str(error.filename or draft))
            raise
        except InputError as error:
            error.args = (renamed(str(error)),)
            raise


def _check_replaceable(path: Path, draft: Path) -> None:
    if path.exists() and path.is_dir() != draft.is_dir():
        kind = "a folder" if path.is_dir() else "a file"
        raise InputError(f"{path} cannot be written, as {kind} has that name: move that away")
    if path.is_dir():
        kept = files_in(path.resolve())
        if lost := [file for file in kept if not (draft / file.relative_to(path.resolve())).exists()]:
            raise InputError(f"{path} is not replaced, as {lost[0]} would be lost: move that away")


def _replace_all(places: Mapping[Path, Path]) -> None:
    """Rename each draft to its place. After a failure, what stood in every place is there again."""
    moves = []
    for draft, place in places.items():
        if place.is_file():
            shutil.copymode(place, draft)
        # One file is replaced in one step, so that a reader never finds it missing.
        if place.is_dir() or (place.exists() and len(places) > 1):
            moves.append((place, draft.with_name(f"{DRAFT_PREFIX}earlier")))
    with ExitStack() as undo:
        for source, destination in [*moves, *places.items()]:
            source.replace(destination)
            undo.callback(destination.replace, source)
        undo.pop_all()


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


def refuse_filled_folder(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} is not empty: remove it, or choose another folder")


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
    with staged_together([path for path in paths if path]) as drafts, ExitStack() as closing:
        streams = (closing.enter_context(_open_text(draft)) for draft in drafts)
        yield [next(streams) if path else None for path in paths]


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
