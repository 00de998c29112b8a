"""The training pairs that `binarize` left out of a data-bin, as they hold a validation or test sentence."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from fairseq_syntax.storage import read_versioned, write_versioned
from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.splits import fingerprint
from fairseq_syntax.trees.layers import Layers

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FILE = "left-out.json"


def leaked_lines(splits: Mapping[str, tuple[Path, Path]]) -> set[int]:
    """The lines of `train`, counted from 0, whose source or target is in another split.

    One that is `train` itself is there to see whether a model can learn at all, and does not count.
    """
    others = [files for files in splits.values() if files != splits["train"]]

    def marks(path: Path) -> Iterator[int | None]:
        texts = (line.replace(f"{BPE_MARK} ", "").replace(WORD_MARK, "") for line in read_lines(path))
        return (fingerprint(text) if text.strip() else None for text in texts)

    leaked: set[int] = set()
    for side, path in enumerate(splits["train"]):
        held_out = {mark for files in others for mark in marks(files[side])} - {None}
        leaked.update(number for number, mark in enumerate(marks(path)) if mark in held_out)
    return leaked


def save_left_out(data_bin: Path, lines: Collection[int]) -> None:
    logger.info("left %d pairs out of train, as their source or target is in valid or test", len(lines))
    write_versioned(data_bin / _FILE, FORMAT_VERSION, {"train": sorted(lines)})


def left_out_of(data_bin: Path, split: str) -> set[int]:
    path = data_bin / _FILE
    return set(read_versioned(path, FORMAT_VERSION).get(split, ())) if path.exists() else set()


def without_sentences(chunks: Iterable[Layers], left_out: Collection[int]) -> Iterator[Layers]:
    numbers = count()
    for chunk in chunks:
        sizes = chunk.arrays["sizes"]
        stays = np.array([next(numbers) not in left_out for _ in sizes])
        kept = {
            name: values[np.repeat(stays, sizes)] for name, values in chunk.arrays.items() if name != "sizes"
        }
        yield replace(chunk, arrays=kept | {"sizes": sizes[stays]})
