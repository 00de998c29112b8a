"""Sentences and their trees as padded tensors, alike from a data-bin and from a parser."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from fairseq import utils
from fairseq.data import FairseqDataset, data_utils
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.modules.loss import IGNORED, Arcs
from fairseq_syntax.trees.layers import Sentence, to_layers

Names = Mapping[str, Sequence[str | None]]  # The `labels` and the `tags`, in the order of their numbers.
Nested = TypeVar("Nested")


class InputTree(Arcs):
    """No arc is dropped for its confidence. Only a sentence that was too long to parse lacks heads."""

    tags: Tensor  # (batch, length): the tag of the subword's word, or IGNORED.


def batch_by_size(
    dataset: FairseqDataset,
    indices: NDArray,
    max_tokens: int | None = None,
    max_sentences: int | None = None,
    required_batch_size_multiple: int = 1,
) -> list[NDArray]:
    """As fairseq's method, but a sentence longer than `max_tokens` gets a batch to itself, not an error."""
    sizes = dataset.num_tokens_vec(indices).astype(np.int64)
    if max_tokens:
        sizes = np.minimum(sizes, max_tokens)
    return data_utils.batch_by_size(
        indices, dataset.num_tokens, sizes, max_tokens, max_sentences, required_batch_size_multiple
    )


def to_device(batch: Nested, device: torch.device) -> Nested:
    """`batch`, with each tensor in its lists and dicts on `device`."""
    return utils.apply_to_sample(lambda tensor: tensor.to(device, non_blocking=True), batch)


def pad_rows(rows: Sequence[Sequence[int]], filler: int) -> NDArray:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    padded = np.full((len(rows), lengths.max(initial=0)), filler, dtype=np.int64)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.fromiter(chain.from_iterable(rows), np.int64)
    return padded


def pad_arcs(mask: NDArray, heads: NDArray, labels: NDArray, word_ends: NDArray) -> Arcs:
    """Turn heads that count from 1 within the sentence (0 is ROOT) into positions in the padded rows.

    All are (batch, length). `mask` is True at tokens, the last of which in each row is the end of sentence.
    """
    first = mask.argmax(axis=1)[:, None]
    lengths = mask.sum(axis=1)[:, None]
    is_root = np.arange(mask.shape[1]) == first + lengths - 1
    # A head at or past the row's length was cut off by --truncate-source.
    supervised = mask & ~is_root & (heads != IGNORED) & (heads < lengths)
    positions = first + np.where(heads == 0, lengths, heads) - 1
    return Arcs(
        heads=torch.from_numpy(np.where(supervised, positions, IGNORED)).long(),
        labels=torch.from_numpy(np.where(supervised, labels, IGNORED)).long(),
        words=torch.from_numpy((mask & word_ends) | is_root),
    )


def renumbering(given: Sequence[str | None], known: Sequence[str | None]) -> NDArray:
    """For each name in `given`, its number in `known` or IGNORED. Looking up IGNORED gives IGNORED."""
    numbers = {name: number for number, name in enumerate(known)}
    return np.array([*(numbers.get(name, IGNORED) for name in given), IGNORED])


def input_tree(rows: Callable[[str], NDArray], mask: NDArray, given: Names, known: Names) -> InputTree:
    """`rows` lays a layer over `mask` (batch, length). Numbers among `given` become those among `known`."""
    labels, tags = (renumbering(given[layer], known[layer])[rows(layer)] for layer in ("labels", "tags"))
    word_ends = rows("word_ends")
    # A model must not depend on the --attach of its data-bin, which a parser knows nothing of.
    heads = np.where(word_ends, rows("heads"), mask.cumsum(axis=1) + 1).astype(int)
    is_subword = mask & (mask.cumsum(axis=1) < mask.sum(axis=1, keepdims=True))
    tags = np.where(is_subword, tags, IGNORED)
    return {**pad_arcs(mask, heads, labels, word_ends), "tags": torch.from_numpy(tags)}


def parsed_input(sentences: Sequence[Sentence], mask: NDArray, known: Names) -> InputTree:
    """The trees of `sentences`, whose subwords, or the first of them, stand where `mask` is True."""
    layers = to_layers(sentences)
    sizes = layers.arrays["sizes"]
    places = (sizes.cumsum() - sizes)[:, None] + np.maximum(mask.cumsum(axis=1) - 1, 0)
    return input_tree(lambda layer: layers.arrays[layer][places], mask, layers.names, known)
