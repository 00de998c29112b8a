"""The faulty trees of a file, so that one message lists them all."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.errors import InputError

logger = logging.getLogger(__name__)

MAX_LISTED = 200
NO_KNOWN_FORMAT = (
    "no known format of trees is here: CoNLL-U, CoNLL-U Plus, CoNLL-X, CoNLL-2009, CoreNLP's or brackets"
)

_REMEDY = (
    "A treebank can do without them: give binarize-trees --gold the option --skip-bad-trees,"
    " or a recipe's treebank the key skip_bad_trees: true."
)
_SINICA_TREE = re.compile(r"#[0-9]+:\S*\[[0-9]+\] ")


def refuse_sinica(path: Path, number: int, line: str) -> None:
    """Refuse a line of the Sinica Treebank, which would otherwise pass for a comment."""
    if _SINICA_TREE.match(line):
        raise InputError.at(path, number, f"this is Sinica's notation, and {NO_KNOWN_FORMAT}")


def list_lines(numbers: Sequence[int], most: int = 10) -> str:
    """For a message: `line 3`, or `lines 3, 8 and 20 more`."""
    shown = ", ".join(map(str, numbers[:most]))
    if len(numbers) > most:
        return f"lines {shown} and {len(numbers) - most} more"
    return f"line {shown}" if len(numbers) == 1 else f"lines {shown}"


class Faults:
    """Collects a file's faulty trees. With `skip` they give a warning at its end, and otherwise an error."""

    def __init__(self, path: Path, skip: bool = False) -> None:
        self.path = path
        self.skip = skip
        self.messages: list[str] = []
        self.sound_trees = 0

    def add(self, message: str) -> None:
        self.messages.append(message)
        if len(self.messages) > MAX_LISTED and not self.skip:
            self._refuse(f"{self.path} has more than {MAX_LISTED} faulty trees. The first are:")

    @property
    def is_fatal(self) -> bool:
        """Whether reading will end in an error.

        Later trees are then only checked. If they were passed on, they would meet the wrong lines of text.
        """
        return bool(self.messages) and not self.skip

    def report(self) -> None:
        if not self.messages:
            return
        summary = f"{len(self.messages)} of {len(self.messages) + self.sound_trees} trees in {self.path}"
        if not (self.skip and self.sound_trees):
            self._refuse(f"{summary} cannot be read:")
        logger.warning("skipped %s:\n%s", summary, self._listed())

    def _refuse(self, heading: str) -> None:
        if self.sound_trees:
            raise InputError(f"{heading}\n{self._listed()}\n{_REMEDY}")
        raise InputError(self.messages[0] if len(self.messages) == 1 else f"{heading}\n{self._listed()}")

    def _listed(self) -> str:
        return "\n".join(f"  {message}" for message in dict.fromkeys(self.messages[:MAX_LISTED]))
