"""The JSON files in which stages leave their findings."""

from pathlib import Path
from typing import Any

from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import read_versioned, write_versioned

FORMAT_VERSION = 1

MODEL = "model"
TRAINING, PARSER_SCORES = "training.json", "scores.json"  # Beside a parser's model folder.
CHOICE, SCORES = "validation.json", Path("test/scores.json")  # Beside a translator's.
LEFT_OUT_NUMBERS, LEFT_OUT_COUNTS = "numbers", "counts.json"  # In the folder of a part's check.

Findings = dict[str, Any]  # As JSON gives them.


def write_record(path: Path, content: Findings) -> None:
    write_versioned(path, FORMAT_VERSION, content)


def read_record(path: Path) -> Findings:
    try:
        return read_versioned(path, FORMAT_VERSION)
    except InputError as error:
        raise InputError(f"{error}\nIf it is damaged, delete it and run again to make it anew") from None
