"""Word trees as flat arrays over their subwords: what a tree store holds, and a worker can make."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import CHUNK_SIZE, chunked, map_chunks
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel
from fairseq_syntax.trees.conll import Block, parse_block, split_blocks
from fairseq_syntax.trees.projection import Attach, project
from fairseq_syntax.trees.tree import Tree

NO_HEAD = -1

Sentence = tuple[Tree, Sequence[Sequence[str]]]  # A word tree, and the pieces of each word.


@dataclass(frozen=True)
class Layers:
    """Some sentences. Every array but `sizes` has one entry a token, the end of sentence included.

    `tokens`, `labels` and `tags` hold positions in their list of `names`, where the end is None.
    """

    arrays: Mapping[str, NDArray]
    names: Mapping[str, list[str | None]]


def to_layers(sentences: Sequence[Sentence], attach: Attach = "next") -> Layers:
    trees = [project(tree, pieces, attach) for tree, pieces in sentences]

    def column(field: str) -> list[Any]:
        return list(chain.from_iterable([*getattr(tree, field), None] for tree in trees))

    lengths = np.array([length for _, pieces in sentences for length in (*map(len, pieces), 0)])
    word_ends = np.zeros(np.maximum(lengths, 1).sum(), dtype=bool)
    word_ends[np.maximum(lengths, 1).cumsum() - 1] = lengths > 0
    arrays = {
        "sizes": np.array([len(tree) + 1 for tree in trees]),
        "heads": np.nan_to_num(np.array(column("heads"), dtype=float), nan=NO_HEAD),
        "confidences": np.nan_to_num(np.array(column("confidences"), dtype=float), nan=1),
        "word_ends": word_ends,
    }
    names = {}
    for layer, field in (("tokens", "words"), ("labels", "labels"), ("tags", "tags")):
        names[layer], arrays[layer] = numbered(column(field))
    return Layers(arrays, names)


def numbered(values: Sequence[str | None]) -> tuple[list[str | None], NDArray]:
    """The distinct `values`, and each value's position among them."""
    positions = {name: position for position, name in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), np.int32, len(values))


def sentence_layers(sentences: Iterable[Sentence], attach: Attach = "next") -> Iterator[Layers]:
    return (to_layers(chunk, attach) for chunk in chunked(sentences, CHUNK_SIZE))


def file_layers(
    path: Path,
    subwords: SubwordModel,
    attach: Attach = "next",
    segmenter: Segmenter | None = None,
    encoding: str = "utf-8",
    workers: int | None = None,
) -> Iterator[Layers]:
    """A CoNLL file's trees over the pieces that `subwords` makes of their words, on all cores."""
    work = partial(_block_layers, path, subwords, attach, segmenter)
    return map_chunks(work, split_blocks(read_lines(path, encoding), path), workers)


def _block_layers(
    path: Path, subwords: SubwordModel, attach: Attach, segmenter: Segmenter | None, blocks: list[Block]
) -> Layers:
    trees = [parse_block(block, path) for block in blocks]
    words = (map(segmenter.normalize, tree.words) if segmenter else tree.words for tree in trees)
    return to_layers(list(zip(trees, map(subwords.split, words), strict=True)), attach)
