"""Phrase trees as flat arrays over their subwords, with one entry a token as `layers` has them.

A binarised tree has one node for each token, and one for each gap between two. So a token holds its own chain
in `leaf_labels`, and the node that divides after it in `span_starts`, `span_ends` and `labels`.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fairseq_syntax.text.parallel import CHUNK_SIZE, chunked
from fairseq_syntax.trees.binarization import binarize
from fairseq_syntax.trees.layers import Layers, numbered
from fairseq_syntax.trees.phrases import PhraseTree, project_phrases

PhraseSentence = tuple[PhraseTree, Sequence[Sequence[str]]]  # A `plain` tree, and the pieces of each word.


def phrase_layers(sentences: Iterable[PhraseSentence]) -> Iterator[Layers]:
    return map(_to_layers, chunked(sentences, CHUNK_SIZE))


def _to_layers(sentences: Sequence[PhraseSentence]) -> Layers:
    trees = [project_phrases(*sentence) for sentence in sentences]
    sizes = np.array([len(tree) + 1 for tree in trees])
    total = int(sizes.sum())
    arrays = {"sizes": sizes, "span_starts": np.zeros(total, int), "span_ends": np.zeros(total, int)}
    columns: dict[str, list[str | None]] = {"labels": [None] * total, "leaf_labels": [None] * total}
    columns["tokens"] = [token for tree in trees for token in (*tree.words, None)]
    for tree, first in zip(trees, (sizes.cumsum() - sizes).tolist(), strict=True):
        for start, split, end, chain in binarize(tree):
            if split == start:
                columns["leaf_labels"][first + start] = chain or None
            elif chain:
                slot = first + split - 1
                arrays["span_starts"][slot], arrays["span_ends"][slot], columns["labels"][slot] = (
                    start,
                    end,
                    chain,
                )
    names = {}
    for layer, values in columns.items():
        names[layer], arrays[layer] = numbered(values)
    return Layers(arrays, names)
