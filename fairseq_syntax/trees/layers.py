"""Trees as flat arrays over their subwords. Workers make them, and a tree store holds them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import CHUNK_SIZE, chunked, map_chunks
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import SubwordModel
from fairseq_syntax.trees.conll import Block, parse_block, split_blocks
from fairseq_syntax.trees.constituency import PhraseTree, binarize, project_phrases
from fairseq_syntax.trees.faults import Faults
from fairseq_syntax.trees.projection import Attach, project
from fairseq_syntax.trees.tree import Tree, as_tokenized

NO_HEAD = -1
NO_NAME = -1  # In a store, for a label or a tag.

Subwords = Sequence[Sequence[str]]  # Those of each word.
Sentence = tuple[Tree, Subwords]


@dataclass(frozen=True)
class Layers:
    """A chunk of sentences.

    Every array but `sizes` has an entry for each subword and each end of sentence.

    `tokens`, `labels` and `tags` hold positions in their list of `names`, where the end is None.
    """

    arrays: Mapping[str, NDArray]
    names: Mapping[str, list[str | None]]
    is_reordered: bool = False


def sentence_layers(
    sentences: Iterable[tuple[Tree | PhraseTree, Subwords]], attach: Attach = "next"
) -> Iterator[Layers]:
    """Convert the sentences in chunks. Their trees must all be of one kind."""
    chunks: Iterator[list] = chunked(sentences, CHUNK_SIZE)
    for chunk in chunks:
        yield to_layers(chunk, attach) if isinstance(chunk[0][0], Tree) else _to_phrase_layers(chunk)


def to_layers(sentences: Sequence[Sentence], attach: Attach = "next") -> Layers:
    trees = [project(tree, subwords, attach) for tree, subwords in sentences]

    def column(field: str) -> list:
        return list(chain.from_iterable([*getattr(tree, field), None] for tree in trees))

    # The end of a sentence takes one entry, and ends no word.
    lengths = np.array([length for _, subwords in sentences for length in (*map(len, subwords), 0)], int)
    entries = np.maximum(lengths, 1)
    word_ends = np.zeros(entries.sum(), dtype=bool)
    word_ends[entries.cumsum() - 1] = lengths > 0
    arrays = {
        "sizes": np.array([len(tree) + 1 for tree in trees]),
        "heads": np.nan_to_num(np.array(column("heads"), dtype=float), nan=NO_HEAD),
        "confidences": np.nan_to_num(np.array(column("confidences"), dtype=float), nan=1),
        "word_ends": word_ends,
    }
    names = {"tokens": column("words"), "labels": column("labels"), "tags": column("tags")}
    return replace(_with_names(arrays, names), is_reordered=any(tree.is_reordered for tree in trees))


def text_layers(sentences: Sequence[Sequence[str]]) -> Layers:
    """The layers of sentences that have subwords and no trees."""
    sizes = np.array([len(subwords) + 1 for subwords in sentences])
    tokens = [token for subwords in sentences for token in (*subwords, None)]
    return _with_names({"sizes": sizes}, {"tokens": tokens})


def _to_phrase_layers(sentences: Sequence[tuple[PhraseTree, Subwords]]) -> Layers:
    """The layers of constituency trees.

    A binarised tree has one node for each subword, and one for each gap between two subwords.

    So a subword holds its own unary chain in `leaf_labels`, and the node that divides after it in
    `span_starts`, `span_ends` and `labels`.
    """
    trees = [project_phrases(*sentence) for sentence in sentences]
    sizes = np.array([len(tree) + 1 for tree in trees])
    total = int(sizes.sum())
    starts, ends = np.zeros((2, total), int)
    labels: list[str | None] = [None] * total
    leaf_labels: list[str | None] = [None] * total
    for tree, first in zip(trees, (sizes.cumsum() - sizes).tolist(), strict=True):
        for node in binarize(tree):
            if node.split == node.start:
                leaf_labels[first + node.start] = node.chain or None
            elif node.chain:
                entry = first + node.split - 1
                starts[entry] = node.start
                ends[entry] = node.end
                labels[entry] = node.chain
    tokens = [token for tree in trees for token in (*tree.words, None)]
    arrays = {"sizes": sizes, "span_starts": starts, "span_ends": ends}
    return _with_names(arrays, {"labels": labels, "leaf_labels": leaf_labels, "tokens": tokens})


def _with_names(arrays: dict[str, NDArray], columns: Mapping[str, Sequence[str | None]]) -> Layers:
    """Add each of `columns` to `arrays`, as positions in the list of its distinct values."""
    names = {}
    for layer, values in columns.items():
        positions = {name: position for position, name in enumerate(dict.fromkeys(values))}
        names[layer] = list(positions)
        arrays[layer] = np.fromiter(map(positions.__getitem__, values), np.int32, len(values))
    return Layers(arrays, names)


def file_layers(
    path: Path,
    model: SubwordModel,
    attach: Attach = "next",
    segmenter: Segmenter | None = None,
    encoding: str = "utf-8",
    skip_bad: bool = False,
    reading: Callable[[Tree], Tree] = as_tokenized,
    workers: int | None = None,
) -> Iterator[Layers]:
    """A CoNLL file's trees over the subwords that `model` makes of their words, on all cores.

    `reading` decides what becomes of multiword tokens.
    """
    faults = Faults(path, skip_bad)
    work = partial(_block_layers, path, model, attach, segmenter, reading)
    for layers, messages in map_chunks(work, split_blocks(read_lines(path, encoding), path), workers):
        sound_trees = len(layers.arrays["sizes"])
        faults.sound_trees += sound_trees
        for message in messages:
            faults.add(message)
        if sound_trees and not faults.is_fatal:
            yield layers
    faults.report()


def _block_layers(
    path: Path,
    model: SubwordModel,
    attach: Attach,
    segmenter: Segmenter | None,
    reading: Callable[[Tree], Tree],
    blocks: list[Block],
) -> tuple[Layers, list[str]]:
    """Return the layers of the valid trees, and a message for each faulty one."""
    trees = []
    messages = []
    for block in blocks:
        try:
            trees.append(reading(parse_block(block, path)))
        except InputError as fault:
            messages.append(str(fault))
    return to_layers([(tree, split_words(tree.words, model, segmenter)) for tree in trees], attach), messages


def split_words(words: Sequence[str], model: SubwordModel, segmenter: Segmenter | None) -> Subwords:
    return model.split(map(segmenter.normalize, words) if segmenter else words)
