"""The error for anything that the user can fix."""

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


def describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause
