"""Any command as a parser: it reads lines on standard input, and writes CoNLL-U on standard output.

The command runs once for each batch of lines, from a file to a file. So it may answer line by line or
at the end, no pipe can fill, and neither it nor we hold more than a batch.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from multiprocessing.util import Finalize
from pathlib import Path

import loky

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.parsers.outside.parser import Answers, OutsideParser, Request, spelling
from fairseq_syntax.text.lines import decode_lines
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.trees.conll import parse_block, split_blocks
from fairseq_syntax.trees.tree import Tree, multiword_readings

BATCH_LINES = 5_000
DEFAULT_TIMEOUT = 300.0
# Each copy of the command loads its model, often onto the one GPU.
_MAX_DEFAULT_WORKERS = 4
_POLL_SECONDS = 0.2
_MAX_OUTPUT_PER_BYTE = 1_000
_SHOWN_ERROR_BYTES = 1_000

_OUTPUT = Path("its output")
# CoNLL-U has no way to write a whitespace token, but tokenisers of Chinese return them.
_BLANK_FORM = re.compile(r"^([0-9]+\t)[^\S\t]*(?=\t)")
_BLANK = "\uffff"


class CommandParser(OutsideParser):
    """Runs `command`, which is split as a shell would split it, though no shell runs.

    It is stopped if it writes nothing for `timeout` seconds.

    It runs in `folder`, where its relative paths start.
    """

    name = "the parser command"

    def __init__(
        self, command: str | Sequence[str], timeout: float = DEFAULT_TIMEOUT, folder: Path = Path()
    ) -> None:
        try:
            self.arguments = shlex.split(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise InputError(f"--parser-command: {error}") from None
        if not self.arguments:
            raise InputError("--parser-command is empty")
        program = self.arguments[0]
        if not shutil.which(folder.absolute() / program if "/" in program else program):
            raise InputError(f"--parser-command: there is no program {excerpt(program)} to run")
        self.timeout = timeout
        self.folder = folder.absolute()

    def identity(self) -> list[str | Path]:
        program, *others = self.arguments
        # A script counts by its content. An interpreter counts by its name, wherever it is installed.
        is_script = "/" in program and not Path(program).name.startswith("python")
        files = {part for part in others if os.path.isfile(self.folder / part)}  # noqa: PTH113
        return [
            self.folder / program if is_script else Path(program).name,
            *(self.folder / part if part in files else part for part in others),
        ]

    def _sentences(self, lines: Iterable[Request], segmented: bool, workers: int | None) -> Answers:
        batches = chunked(lines, BATCH_LINES)
        opening = list(islice(batches, workers or min(loky.cpu_count(), _MAX_DEFAULT_WORKERS)))
        environment = {
            **os.environ,
            "PYTHONIOENCODING": "utf-8",
            "PYTHONUNBUFFERED": "1",  # So that a failure is reported at its own line.
            "FAIRSEQ_SYNTAX_INPUT": "segmented" if segmented else "raw",
        }
        if len(opening) > 1:
            environment.setdefault("OMP_NUM_THREADS", str(max(1, loky.cpu_count() // len(opening))))
        runs: deque[_Run] = deque()
        try:
            runs.extend(_Run(self, batch, environment) for batch in opening)
            while runs:
                failure = runs[0].wait(self.timeout)
                if not failure:
                    runs.extend(_Run(self, batch, environment) for batch in islice(batches, 1))
                # All of a batch is checked first, since a caller may stop reading at its last line.
                yield from list(self._match(runs[0], failure))
                runs.popleft().close()
        finally:
            for run in runs:
                run.close()

    def _match(self, run: "_Run", failure: str | None) -> Iterator[list[Tree]]:
        """For each line, yield the command's sentences that spell it."""
        trees = run.trees()
        for line in run.lines:
            sentences: list[Tree] = []
            rest = spelling(line.text)
            while rest:
                try:
                    tree = next(trees, None)
                except InputError as error:
                    raise run.error(line, failure or f"did not write CoNLL-U ({error})") from None
                if tree is None:
                    raise run.error(line, failure or "ended without an error")
                readings = multiword_readings(tree)
                fitting = next((each for each in readings if rest.startswith("".join(each.words))), None)
                if fitting is None:
                    raise self.other_words(line, [*chain(*(each.words for each in sentences)), *tree.words])
                sentences.append(fitting)
                rest = rest.removeprefix("".join(fitting.words))
            yield sentences
        number = run.lines[-1].number
        if failure:
            raise InputError(f"after line {number}, {self.name} {failure}{run.last_messages()}")
        try:
            has_more = next(trees, None) is not None
        except InputError:
            has_more = True
        if has_more:
            raise InputError(f"after line {number}, {self.name} wrote more than the trees of its input")


class _Run:
    """The command at work on one batch."""

    def __init__(self, parser: CommandParser, lines: list[Request], environment: dict[str, str]) -> None:
        self.lines = lines
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        with tempfile.TemporaryFile() as text:
            text.writelines(f"{line.text}\n".encode() for line in lines)
            self.max_bytes = 2**24 + _MAX_OUTPUT_PER_BYTE * text.tell()
            text.seek(0)
            try:
                # In a process group of its own, it can be stopped with all that it started.
                self.process = subprocess.Popen(
                    parser.arguments,
                    cwd=parser.folder,
                    stdin=text,
                    stdout=self.output,
                    stderr=self.errors,
                    env=environment,
                    process_group=0,
                )
            except OSError as error:
                cause = f"cannot run {parser.arguments[0]}: {error.strerror}"
                raise InputError(f"--parser-command: {cause}") from None
        # A step's process ends without closing the generator that holds this, and without `atexit`.
        self.at_exit = Finalize(None, self.stop, exitpriority=0)

    def wait(self, timeout: float) -> str | None:
        """Wait for the command to end, and return what went wrong, if anything did."""
        written = 0
        deadline = time.monotonic() + timeout
        while self.process.poll() is None:
            size, error_size = (os.fstat(file.fileno()).st_size for file in (self.output, self.errors))
            if size + error_size > self.max_bytes:
                self.stop()
                return "wrote far more than trees could take, and was stopped"
            if size > written:
                written = size
                deadline = time.monotonic() + timeout
            elif time.monotonic() > deadline:
                self.stop()
                return f"wrote nothing for {timeout:g} seconds and was stopped (--parser-timeout)"
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_POLL_SECONDS)
        if (status := self.process.returncode) < 0:
            return f"was killed by a signal ({signal.strsignal(-status)})"
        return f"failed with exit status {status}" if status else None

    def trees(self) -> Iterator[Tree]:
        """Read the command's trees. A whitespace token becomes an empty word."""
        self.output.seek(0)
        lines = (_BLANK_FORM.sub(rf"\1{_BLANK}", line) for line in decode_lines(self.output, _OUTPUT))
        for block in split_blocks(lines, _OUTPUT, limit=None):
            tree = parse_block(block, _OUTPUT)
            tree.words[:] = ["" if word == _BLANK else spelling(word) for word in tree.words]
            yield tree

    def error(self, line: Request, cause: str) -> InputError:
        place = f"line {line.number} ({excerpt(line.text, 60)})"
        return InputError(f"{place} has no tree: the parser command {cause}{self.last_messages()}")

    def last_messages(self) -> str:
        self.errors.seek(max(0, self.errors.seek(0, os.SEEK_END) - _SHOWN_ERROR_BYTES))
        text = self.errors.read().decode(errors="replace").strip()
        return f". Its last messages:\n{text}" if text else ""

    def stop(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def close(self) -> None:
        self.at_exit()
        self.output.close()
        self.errors.close()
