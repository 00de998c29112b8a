"""Word vectors in word2vec's text format."""

import re
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.lines import read_lines, squeeze, write_lines

_HEADER = re.compile(r"([0-9]{1,12})[ \t]+([0-9]{1,12})")
_GUARD = "_"  # Put before a row, it keeps a word that is itself a space from being split away.


class Vectors(NamedTuple):
    words: list[str]
    values: NDArray  # (words, width), float32


def read_vectors(path: Path, encoding: str = "utf-8", normalize: Callable[[str], str] = str) -> Vectors:
    """Read word vectors.

    The line of counts may be missing, as in GloVe's files. A word's first vector counts.
    """
    rows: dict[str, NDArray] = {}
    announced = None
    width = 0
    count = 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        if not width and (header := _HEADER.fullmatch(line.rstrip())):
            announced, width = map(int, header.groups())
            continue
        width = width or max(1, len((_GUARD + line).split()) - 1)
        try:
            word, values = _split_row(line, width)
        except ValueError as error:
            raise InputError.at(path, number, str(error)) from None
        if word:
            rows.setdefault(normalize(word), values)
        count += 1
    if announced not in (None, count):
        raise InputError.at(path, 1, f"{announced} vectors are announced, but the file holds {count}")
    if not rows:
        raise InputError(f"{path} holds no word vector")
    return Vectors(list(rows), np.stack(list(rows.values())))


def _split_row(line: str, width: int) -> tuple[str, NDArray]:
    # From the right, since published files have words that hold a space.
    word, *numbers = (_GUARD + line).rsplit(maxsplit=width)
    if len(numbers) != width or (len(parts := word.split()) > 1 and _is_decimal(parts[-1])):
        raise ValueError(f"expected a word and {width} numbers, found {len(line.split())} fields")
    try:
        with np.errstate(over="ignore"):
            values = np.array(numbers, dtype=np.float32)
    except ValueError:
        raise ValueError(f"the last {width} fields must be numbers, as in word2vec's text format") from None
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    return squeeze(word.removeprefix(_GUARD)), values


def _is_decimal(text: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]*\.[0-9]+(e[-+]?[0-9]+)?", text))


def write_vectors(path: Path, vectors: Vectors) -> None:
    rows = (f"{word} {' '.join(map(str, row))}" for word, row in zip(*vectors, strict=True))
    write_lines(path, chain(["{} {}".format(*vectors.values.shape)], rows))
