"""The text stages from file to file. Each streams, on all cores, and writes line N for line N."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import map_chunks
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel, load_subwords

Encoder = Callable[[list[str]], list[str]]
# The lines' lengths, the distinct words, and each word's place among those.
NumberedChunk = tuple[list[int], list[str], NDArray]


def segment_lines(lines: Iterable[str], segmenter: Segmenter, workers: int | None = None) -> Iterator[str]:
    """Raw lines to words with a space between them."""
    for chunk in map_chunks(partial(_segment, segmenter), lines, workers):
        yield from chunk


def _segment(segmenter: Segmenter, lines: list[str]) -> list[str]:
    return [" ".join(segmenter.split(line)) for line in lines]


def count_words(paths: Iterable[Path], encoding: str = "utf-8", workers: int | None = None) -> Counter[str]:
    counts: Counter[str] = Counter()
    for part in map_chunks(_count, (line for path in paths for line in read_lines(path, encoding)), workers):
        counts.update(part)
    return counts


def _count(lines: list[str]) -> Counter[str]:
    return Counter(" ".join(lines).split())


def numbered_words(lines: Iterable[str], end: str, encode: Encoder = list) -> Iterator[NumberedChunk]:
    """The words of the lines that `encode` makes, with `end` after each line."""
    return map_chunks(partial(_number, end, encode), lines)


def _number(end: str, encode: Encoder, lines: list[str]) -> NumberedChunk:
    rows = [f"{line} {end}".split() for line in encode(lines)]
    places = {word: place for place, word in enumerate(set(chain.from_iterable(rows)))}
    return (
        list(map(len, rows)),
        list(places),
        np.fromiter(map(places.__getitem__, chain.from_iterable(rows)), np.int32),
    )


def subword_lines(
    lines: Iterable[str], model: Path, workers: int | None = None, raw: bool = False
) -> Iterator[str]:
    """Segmented lines, or with `raw` unsegmented ones, to subwords with a space between them."""
    for chunk in map_chunks(subword_encoder(model, raw), lines, workers):
        yield from chunk


def subword_encoder(model: Path, raw: bool) -> Encoder:
    return partial(_encode, load_subwords(model, raw), raw)


def _encode(model: SubwordModel, raw: bool, lines: list[str]) -> list[str]:
    return [" ".join(model.encode([line] if raw else line.split())) for line in lines]
