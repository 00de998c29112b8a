"""Which steps are done in a run's folder, and which of its files are ours.

This is the only place that deletes or moves anything there. A file is deleted only if a record says that a
step wrote it, and it is unchanged. Any other file that is in the way goes to `superseded/`, and an input of
the run is never touched.
"""

import fcntl
import logging
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import NamedTuple

import filelock
from pydantic import BaseModel, ValidationError

from fairseq_syntax.errors import InputError
from fairseq_syntax.runner.steps import Step, digest, log_path
from fairseq_syntax.storage import DRAFT_PREFIX, check_version, file_digest, files_in, write_versioned

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2  # Version 1 lists no files, so none of its steps' outputs is ever deleted.
_VERSION = version("fairseq-syntax")
RECORDS, LOCK, SUPERSEDED = Path("steps"), Path("steps/lock"), Path("superseded")
CORRECTED = "its stage was corrected"


class FileState(NamedTuple):
    size: int
    modified: int
    digest: str

    @classmethod
    def of(cls, path: Path) -> "FileState":
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, file_digest(path))

    def matches(self, path: Path) -> bool:
        """Whether the file is unchanged.

        Its content is read only if its time differs, as in a copied folder.
        """
        if not path.is_file() or (status := path.stat()).st_size != self.size:
            return False
        return status.st_mtime_ns == self.modified or file_digest(path) == self.digest


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    key: str
    done: bool
    version: str = "0.1.0"  # Of the package that did the step.
    files: dict[Path, FileState] = {}
    unlimited_key: str | None = None
    limits: dict[str, int] = {}
    revision: int = 1  # Of the stage that did the step.
    result_revision: int = 1  # The earliest revision that is known to give this same result.
    made_from: dict[str, int] = {}  # The `result_revision` that each earlier step had then. 1 if absent.
    earlier_result: str | None = None  # While a corrected stage runs: a digest of what it replaces.


class StepRecords:
    def __init__(self, out: Path, inputs: Collection[Path] = ()) -> None:
        self.out = out
        self.inputs = {place for path in inputs for place in (_place(path), path.resolve())}

    def log_of(self, step: Step) -> Path:
        return self.out / log_path(step.name)

    def read(self, name: str) -> Record | None:
        """Read a step's record.

        A damaged record counts as none: its step is done again, and none of its files is deleted.
        """
        path = self.out / _record_path(name)
        try:
            record = Record.model_validate_json(path.read_bytes())
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValidationError):
            return None
        check_version(path, record.format_version, FORMAT_VERSION)
        return record

    def _write(self, name: str, record: Record) -> None:
        content = record.model_dump(mode="json", exclude={"format_version"})
        write_versioned(self.out / _record_path(name), FORMAT_VERSION, content)

    def why_pending(self, step: Step) -> str | None:
        """The reason to do the step, or None if it is done."""
        record = self.read(step.name)
        if record is None:
            return "its record is damaged" if (self.out / _record_path(step.name)).exists() else "new"
        if record.key != step.key:
            return (
                "it goes on to another limit" if _extends(step, record) else "a setting or an input changed"
            )
        if self._has_outdated_inputs(step, record):
            return "a corrected step before it gave another result"
        if not record.done:
            return "unfinished"
        needed = [output for output in step.outputs if output not in step.deletable]
        files = {file: state for file, state in record.files.items() if _within(file, needed)}
        for path in [*needed, *files]:
            if not (self.out / path).exists():
                return f"{path} is missing"
        for file, state in files.items():
            if file not in step.editable and not state.matches(self.out / file):
                return f"{file} changed"
        if step.suffices and not step.suffices(self.out):
            return "it kept too little for these settings"
        if record.revision < step.call.revision:
            return CORRECTED
        if any(map(self._awaits_correction, step.revised_ancestors)):
            return "only if a corrected step before it gives another result"
        return None

    def _own_record(self, step: Step) -> Record | None:
        """The step's record, or None if that was written for other settings or inputs."""
        record = self.read(step.name)
        if record and record.key == step.key and not self._has_outdated_inputs(step, record):
            return record
        return None

    def _awaits_correction(self, step: Step) -> bool:
        record = self._own_record(step)
        return record is not None and (record.revision < step.call.revision or bool(record.earlier_result))

    def _result_revisions(self, steps: Iterable[Step]) -> dict[str, int]:
        """Each step's `result_revision`. A step without a valid record will be done by today's revision."""
        records = {step: self._own_record(step) for step in steps}
        return {
            step.name: record.result_revision if record else step.call.revision
            for step, record in records.items()
        }

    def _has_outdated_inputs(self, step: Step, record: Record) -> bool:
        revisions = self._result_revisions(step.revised_ancestors)
        return any(record.made_from.get(name, 1) != revision for name, revision in revisions.items())

    def resumes(self, step: Step) -> bool:
        record = self.read(step.name)
        if not (step.resumable and record):
            return False
        if record.revision < step.call.revision or self._has_outdated_inputs(step, record):
            return False
        return not record.done if record.key == step.key else _extends(step, record)

    def version_of(self, step: Step) -> str:
        record = self.read(step.name)
        return record.version if record else "unknown"

    def outdate(self, step: Step) -> None:
        """Have the step done afresh, by a later run too if this one is stopped."""
        if record := self.read(step.name):
            self._write(step.name, record.model_copy(update={"key": "", "unlimited_key": None}))

    def start(self, step: Step) -> None:
        """Record that the step has begun, and remove its earlier outputs unless it resumes from them."""
        record = self._new_record(step)
        if not self.resumes(step):
            log = log_path(step.name)
            if step.keep_outdated:
                self.set_aside([*step.outputs, log] if step.resumable else step.outputs)
            self._clear([*step.outputs, log], step.name)
        self.log_of(step).parent.mkdir(parents=True, exist_ok=True)
        self._write(step.name, record)

    def finish(self, step: Step, done: bool = True) -> None:
        # Checkpoints are never deleted, so their many gigabytes need no digests.
        written = [] if step.resumable else [*step.outputs, log_path(step.name)]
        record = self._new_record(step)
        record.done = done
        record.files = self._states([path for path in written if path not in step.deletable])
        if done and record.earlier_result:
            if self._result_digest(step, record) == record.earlier_result:
                logger.info("%s: this version has corrected the step, and its result is the same", step.title)
            else:
                logger.warning(
                    "%s: this version has corrected the step, and its result has changed. All that was made "
                    "from it is made again, and the earlier models are kept in %s",
                    step.title,
                    self.out / SUPERSEDED,
                )
                record.result_revision = step.call.revision
            record.earlier_result = None
        self._write(step.name, record)

    def _new_record(self, step: Step) -> Record:
        """An unfinished record, which keeps what the present one knows of the step's earlier result."""
        record = Record(
            key=step.key,
            done=False,
            version=_VERSION,
            revision=step.call.revision,
            result_revision=step.call.revision,
            made_from=self._result_revisions(step.revised_ancestors),
        )
        if step.extent:
            record.unlimited_key = step.key_for(step.extent.unlimited)
            record.limits = step.extent.limits
        if present := self._own_record(step):
            record.earlier_result = present.earlier_result
            if present.done and present.revision < step.call.revision:
                record.earlier_result = self._result_digest(step, present)
            if record.earlier_result or present.revision >= step.call.revision:
                record.result_revision = present.result_revision
        return record

    def _result_digest(self, step: Step, record: Record) -> str:
        """Hash the step's outputs.

        They are read from disk if the record lists none, as for a resumable step.
        """
        outputs = [output for output in step.outputs if output not in step.deletable]
        files = record.files or self._states(outputs)
        return digest({str(file): state.digest for file, state in files.items() if _within(file, outputs)})

    @contextmanager
    def publishing(self, name: str) -> Iterator[Path]:
        """Yield an empty folder.

        Its files then move into the run's folder, and replace the last ones of `name`.
        """
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=self.out / RECORDS) as scratch:
            yield (draft := Path(scratch).absolute())
            files = [file.relative_to(draft) for file in files_in(draft)]
            earlier = record.files if (record := self.read(name)) else {}
            unchanged = [file for file, state in earlier.items() if state.matches(self.out / file)]
            outdated = [file for file in unchanged if not self.holds_input(file)]
            self._clear([*files, *outdated], name)
            for file in files:
                (self.out / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(draft / file, self.out / file)
        self._write(name, Record(key="", done=True, version=_VERSION, files=self._states(files)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        (self.out / RECORDS).mkdir(parents=True, exist_ok=True)
        # Taking a lock empties its file.
        if (self.out / LOCK).is_file() and (self.out / LOCK).stat().st_size:
            self.set_aside([LOCK])
        try:
            # Wait a second, because `is_locked` holds the lock for an instant.
            lock = filelock.FileLock(self.out / LOCK).acquire(timeout=1)
        except filelock.Timeout:
            raise InputError(
                f"another run is using {self.out}: wait for it, or choose another --out"
            ) from None
        with lock:
            yield

    def is_locked(self) -> bool:
        """Whether a run is at work here. This needs no right to write."""
        try:
            with (self.out / LOCK).open("rb") as stream:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def holds_input(self, path: Path) -> bool:
        """Whether writing `path` would change an input, be that a file or a folder."""
        place = _place(self.out / path)
        return any(given.is_relative_to(place) or place.is_relative_to(given) for given in self.inputs)

    def protect_inputs(self, paths: Iterable[Path]) -> None:
        if taken := [path for path in paths if self.holds_input(path)]:
            raise InputError(
                f"the run would write {self.out / taken[0]}, which holds an input: choose another --out"
            )

    def sweep(self, steps: Iterable[Step]) -> None:
        """Remove the drafts that a killed run left. No step may be running."""
        folders = {folder for step in steps for output in step.outputs for folder in output.parents}
        for folder in folders | {RECORDS}:
            for draft in (self.out / folder).glob(f"{DRAFT_PREFIX}*"):
                shutil.rmtree(draft)

    def _states(self, paths: Iterable[Path]) -> dict[Path, FileState]:
        files = (file for path in paths for file in files_in(self.out / path) if file.is_file())
        return {file.relative_to(self.out): FileState.of(file) for file in files}

    def _clear(self, paths: Sequence[Path], name: str) -> None:
        """Make room at `paths`, and for the record `name`."""
        self.protect_inputs(paths)
        if present := list(dict.fromkeys(file for path in paths for file in files_in(self.out / path))):
            # A step's folder may hold what later steps added, as a data-bin holds trees.
            records = (self.read(path.stem) for path in (self.out / RECORDS).glob("*.json"))
            written = {
                file: state for record in filter(None, records) for file, state in record.files.items()
            }
            for file in present:
                state = written.get(file.relative_to(self.out))
                if state and not file.is_symlink() and state.matches(file):
                    file.unlink()
        for path in paths:
            _remove_empty_folders(self.out / path)
        self.set_aside([*paths] if self.read(name) else [*paths, _record_path(name)])

    def set_aside(self, paths: Sequence[Path]) -> None:
        self.protect_inputs(paths)
        present = [path for path in paths if os.path.lexists(self.out / path)]
        folders = (self.out / SUPERSEDED / str(number) for number in count(1))
        folder = next(free for free in folders if not any(os.path.lexists(free / path) for path in present))
        for path in present:
            # It may have moved already, inside an earlier one of `paths`.
            if os.path.lexists(self.out / path):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self.out / path, folder / path)
                logger.info("kept the earlier %s as %s", path, folder / path)


def _extends(step: Step, record: Record) -> bool:
    if not step.extent or record.unlimited_key != step.key_for(step.extent.unlimited):
        return False
    return step.extent.rewinds or all(
        name in record.limits and record.limits[name] <= limit for name, limit in step.extent.limits.items()
    )


def _record_path(name: str) -> Path:
    return RECORDS / f"{name}.json"


def _within(file: Path, folders: Iterable[Path]) -> bool:
    return any(file.is_relative_to(folder) for folder in folders)


def _place(path: Path) -> Path:
    """The path with its folders resolved. A link at its end is not followed."""
    return path.parent.resolve() / path.name


def _remove_empty_folders(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        for entry in path.iterdir():
            _remove_empty_folders(entry)
        with suppress(OSError):
            path.rmdir()
