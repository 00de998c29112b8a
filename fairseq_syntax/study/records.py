"""The small JSON files in which steps leave their findings."""

from pathlib import Path
from typing import Any

from fairseq_syntax.storage import read_versioned, write_versioned

FORMAT_VERSION = 1


def write_record(path: Path, content: dict[str, Any]) -> None:
    write_versioned(path, FORMAT_VERSION, content)


def read_record(path: Path) -> dict[str, Any]:
    return read_versioned(path, FORMAT_VERSION)
