"""The files inside a zip or a tar. `corpus.zip/train.zh` is the path of one, which is read in place."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from fairseq_syntax.errors import InputError

_TAR = re.compile(r"\.(tar(\.(gz|xz|bz2))?|tgz|txz|tbz2?)$", re.I)
# macOS adds a hidden twin of each file, and ManyThings an `_about.txt`.
_NO_DATA = re.compile(r"\.|_about|(readme|licen[cs]e|copying)\b", re.I)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" or bool(_TAR.search(path.name))


def archive_of(path: Path) -> Path | None:
    """The archive that `path` lies in, if any."""
    holder = next(filter(Path.is_file, path.parents), None)
    return holder if holder and (is_archive(holder) or zipfile.is_zipfile(holder)) else None


def members(archive: Path) -> list[Path]:
    """The files in the archive that may hold data."""
    with _opened(archive) as opened:
        if isinstance(opened, zipfile.ZipFile):
            names = [entry.filename for entry in opened.infolist() if not entry.is_dir()]
        else:
            names = [entry.name for entry in opened if entry.isfile()]
    return [_path_of(archive, name) for name in names if not _NO_DATA.match(PurePosixPath(name).name)]


@contextmanager
def open_member(archive: Path, path: Path) -> Iterator[IO[bytes]]:
    streams: Iterator[IO[bytes] | None]
    with _opened(archive) as opened:
        if isinstance(opened, zipfile.ZipFile):
            streams = (opened.open(name) for name in opened.namelist() if _path_of(archive, name) == path)
        else:
            streams = (opened.extractfile(entry) for entry in opened if _path_of(archive, entry.name) == path)
        if (stream := next(streams, None)) is None:
            raise InputError(f"{archive} holds no {path.relative_to(archive)}")
        with stream:
            yield stream


def _path_of(archive: Path, name: str) -> Path:
    return archive / name.lstrip("/")


@contextmanager
def _opened(archive: Path) -> Iterator[zipfile.ZipFile | tarfile.TarFile]:
    kind = "tar" if _TAR.search(archive.name) else "zip"
    try:
        with tarfile.open(archive) if kind == "tar" else zipfile.ZipFile(archive) as opened:
            yield opened
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{archive}: {error.strerror}") from None
    except Exception as error:  # Each compression library has error types of its own.
        cause = str(error).partition(":\n")[0]
        raise InputError(f"{archive}: cannot be read as a {kind} archive: {cause}") from None
