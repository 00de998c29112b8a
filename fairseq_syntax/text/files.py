"""The text stages from file to file. Each streams, on all cores, and writes line N for line N."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import map_chunks
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel, load_subwords


def segment_lines(lines: Iterable[str], segmenter: Segmenter, workers: int | None = None) -> Iterator[str]:
    """Raw lines to words with a space between them."""
    for chunk in map_chunks(partial(_segment, segmenter), lines, workers):
        yield from chunk


def _segment(segmenter: Segmenter, lines: list[str]) -> list[str]:
    return [" ".join(segmenter.split(line)) for line in lines]


def count_words(paths: Iterable[Path], encoding: str = "utf-8") -> Counter[str]:
    counts: Counter[str] = Counter()
    for path in paths:
        for line in read_lines(path, encoding):
            counts.update(line.split())
    return counts


def subword_lines(lines: Iterable[str], model: Path, workers: int | None = None) -> Iterator[str]:
    """Segmented lines to pieces with a space between them."""
    version = model.absolute(), model.stat().st_mtime_ns
    _loaded(*version)  # A bad model is refused even if there is no line.
    for chunk in map_chunks(partial(_encode, version), lines, workers):
        yield from chunk


def _encode(version: tuple[Path, int], lines: list[str]) -> list[str]:
    model = _loaded(*version)
    return [" ".join(model.encode(line.split())) for line in lines]


@lru_cache(1)
def _loaded(path: Path, modified: int) -> SubwordModel:
    """Workers outlive a call, so `modified` tells a model from an earlier one of the same name."""
    return load_subwords(path)
