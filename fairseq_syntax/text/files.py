"""The text stages from file to file. Each streams, on all cores, and writes line N for line N."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import map_chunks
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import RawSentencePiece, SubwordModel, load_subwords

# The lines' lengths, the distinct subwords, and each subword's place among those.
NumberedChunk = tuple[list[int], list[str], NDArray]

_COUNTING_CHUNK = 20_000  # Much of the work is done once for each distinct word of a chunk.
_LINE_END = "\0"  # No line that was read holds a control character.


def segment_lines(lines: Iterable[str], segmenter: Segmenter, workers: int | None = None) -> Iterator[str]:
    """Split raw lines into words, with a space between them."""
    for chunk in map_chunks(partial(_segment, segmenter), lines, workers):
        yield from chunk


def _segment(segmenter: Segmenter, lines: list[str]) -> list[str]:
    return [" ".join(segmenter.split(line)) for line in lines]


def count_words(paths: Iterable[Path], encoding: str = "utf-8", workers: int | None = None) -> Counter[str]:
    counts: Counter[str] = Counter()
    lines = chain.from_iterable(read_lines(path, encoding) for path in paths)
    for part in map_chunks(_count, lines, workers, _COUNTING_CHUNK):
        counts.update(part)
    return counts


def _count(lines: list[str]) -> Counter[str]:
    return Counter(" ".join(lines).split())


def numbered_subwords(lines: Iterable[str], end: str, model: SubwordModel | None) -> Iterator[NumberedChunk]:
    """Number the lines' subwords, with `end` after each line. Without a `model`, the lines are subwords."""
    return map_chunks(partial(_number, end, model), lines, size=_COUNTING_CHUNK)


def _number(end: str, model: SubwordModel | None, lines: list[str]) -> NumberedChunk:
    """Number one chunk.

    Each distinct word is split once, and its subwords are repeated wherever it stands.
    """
    if isinstance(model, RawSentencePiece):
        return _number(end, None, _encode(model, True, lines))
    words, word_at = _distinct(f" {_LINE_END} ".join(["", *lines, ""]).split())
    splits = [(end,), *(model.split(words[1:]) if model else zip(words[1:]))]
    subwords, subword_at = _distinct(chain.from_iterable(splits))
    sizes = np.fromiter(map(len, splits), np.int64)
    word_at = word_at[1:]  # The opening mark is there to take the first place.
    ends = sizes[word_at].cumsum()
    shifts = np.repeat(sizes.cumsum()[word_at] - ends, sizes[word_at])
    lengths = np.diff(ends[word_at == 0], prepend=0)
    return lengths.tolist(), subwords, subword_at[shifts + np.arange(len(shifts))]


def _distinct(tokens: Iterable[str]) -> tuple[list[str], NDArray]:
    """The distinct tokens as they first occur, and each token's place among those."""
    places: dict[str, int] = defaultdict(count().__next__)
    token_places = np.fromiter(map(places.__getitem__, tokens), np.int32)
    return list(places), token_places


def subword_lines(
    lines: Iterable[str], model: Path, workers: int | None = None, raw: bool = False
) -> Iterator[str]:
    """Split segmented lines, or with `raw` unsegmented ones, into subwords with a space between them."""
    for chunk in map_chunks(partial(_encode, load_subwords(model, raw), raw), lines, workers):
        yield from chunk


def _encode(model: SubwordModel, raw: bool, lines: list[str]) -> list[str]:
    return [" ".join(model.encode([line] if raw else line.split())) for line in lines]
