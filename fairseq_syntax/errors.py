"""The error for anything that the user can fix."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from pathlib import Path


class InputError(ValueError):
    """Bad input or a bad setting. Commands print the message without a traceback."""

    @classmethod
    def at(cls, path: Path | str, line: int, cause: str) -> "InputError":
        return cls(f"{place(path, line)}: {cause}")


def place(path: Path | str, line: int) -> str:
    return f"{'standard input' if str(path) == '-' else path}, line {line}"


def excerpt(text: str, width: int = 200) -> str:
    """The user's text, quoted and short enough for a message."""
    return repr(text if len(text) <= width else text[:width] + "...")


def how_to_install(package: str) -> str:
    return f"`uv pip install {package}`, or the same without uv"


def describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause


def nearest(name: object, known: Iterable[str]) -> str:
    """The end of a message about a misspelt `name`."""
    text = str(name)

    def likeness(other: str) -> float:
        """Abbreviations share little with their word but its start."""
        return SequenceMatcher(None, text, other).ratio() + (0.2 if other[:3] == text[:3] else 0)

    best = max(known, key=likeness, default=None)
    return "" if best is None else f"; the nearest is {best}"
