"""The error for anything that the user can fix."""

import re
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from pathlib import Path

_SETTING = re.compile(r" \((--[a-z-]+(?: or --[a-z-]+)?|-s and -t), or a recipe's ([a-z_]+)\)")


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


def setting(key: str, flags: str | None = None) -> str:
    """What a reader's message names in brackets. It cannot know whether a command or a recipe called it."""
    return f"{flags or '--' + key.replace('_', '-')}, or a recipe's {key}"


def reword_settings(message: str, word: Callable[[str, str], str | None]) -> str:
    """`message` with what `word` makes of the flags and the key of each `setting`. None leaves one out."""

    def reworded(match: re.Match[str]) -> str:
        text = word(match[1], match[2])
        return f" ({text})" if text else ""

    return _SETTING.sub(reworded, message)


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
