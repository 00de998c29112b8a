"""Translation batches with trees: on their own source sentences, and from treebanks beside them."""

from collections.abc import Sequence
from typing import Any, NotRequired, Protocol, TypedDict

import numpy as np
import torch
from fairseq.data import BaseWrapperDataset, FairseqDataset
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.data.arcs import Arcs
from fairseq_syntax.data.batching import batch_by_size
from fairseq_syntax.data.input_trees import InputTree, Names, input_tree
from fairseq_syntax.data.tree_store import TreeStore
from fairseq_syntax.modules.biaffine import IGNORED


class TreeBatch(TypedDict):
    scheme: str
    arcs: NotRequired[Arcs]
    phrases: NotRequired[Tensor]  # In place of `arcs`: (count, 4), as `TreeStore.phrases` has them.
    src_tokens: NotRequired[Tensor]  # (batch, length), for sentences other than the translation batch's.


class SourceTrees(Protocol):
    def on_source(self, ids: NDArray, mask: NDArray) -> TreeBatch:
        """The trees of source sentences `ids`, whose tokens stand where `mask` (batch, length) is True."""

    def as_input(self, ids: NDArray, mask: NDArray, names: Names) -> InputTree:
        """The same trees, whole, for a model that reads them and knows the labels and tags in `names`."""


class SchemeTrees:
    """A tree store as one model reads it: with that model's labels and threshold."""

    def __init__(self, scheme: str, store: TreeStore, labels: Sequence[str], min_confidence: float) -> None:
        self.scheme = scheme
        self.store = store
        self.min_confidence = min_confidence
        self.label_ids = np.array(
            [labels.index(name) if name in labels else IGNORED for name in store.labels], dtype=int
        )

    def on_source(self, ids: NDArray, mask: NDArray) -> TreeBatch:
        if self.store.has_phrases:
            phrases = torch.from_numpy(self.store.phrases(ids, mask, self.label_ids))
            return TreeBatch(scheme=self.scheme, phrases=phrases.long())
        return TreeBatch(
            scheme=self.scheme, arcs=self.store.arcs(ids, mask, self.label_ids, self.min_confidence)
        )

    def as_input(self, ids: NDArray, mask: NDArray, names: Names) -> InputTree:
        return input_tree(lambda layer: self.store.rows(layer, ids, mask), mask, self.store.header, names)


class Treebank(SchemeTrees):
    """Trees of other sentences. Those past the encoder's `max_length` are left out."""

    def __init__(
        self,
        scheme: str,
        store: TreeStore,
        labels: Sequence[str],
        min_confidence: float,
        max_length: int,
        pad: int,
    ) -> None:
        super().__init__(scheme, store, labels, min_confidence)
        self.pad = pad
        by_length = np.argsort(store.sizes, kind="stable")
        self.by_length = by_length[store.sizes[by_length] <= max_length]
        self.ends = np.cumsum(store.sizes[self.by_length], dtype=np.int64)

    def batch(self, ids: NDArray) -> TreeBatch:
        sizes = self.store.sizes[ids]
        mask = np.arange(sizes.max()) < sizes[:, None]
        tokens = np.where(mask, self.store.rows("tokens", ids, mask), self.pad)
        return {**self.on_source(ids, mask), "src_tokens": torch.from_numpy(tokens).long()}

    def draw(self, tokens: int, rng: np.random.Generator) -> TreeBatch:
        """About `tokens` tokens, from sentences of like length. Every sentence is as likely as any other."""
        total = int(self.ends[-1])
        parts = max(1, round(total / max(tokens, 1)))
        part = rng.integers(parts)
        first, last = np.searchsorted(
            self.ends, [total * part // parts, total * (part + 1) // parts], "right"
        )
        return self.batch(self.by_length[first : max(last, first + 1)])


class SyntaxDataset(BaseWrapperDataset):
    """Adds `trees`, a list of TreeBatch, to each batch of `pairs`.

    It stands outside `net_input`, all of which generation would pass to the encoder. Each sentence of the
    `held_out` treebanks rides with one pair, so that a validation pass scores it exactly once.
    For a model that reads trees, `input_names` puts those of `auto` in `net_input` too, as `src_tree`.
    """

    def __init__(
        self,
        pairs: FairseqDataset,
        pad: int,
        auto: Sequence[SourceTrees],
        held_out: Sequence[Treebank],
        input_names: Names | None = None,
    ) -> None:
        super().__init__(pairs)
        self.pad = pad
        self.auto = auto
        self.held_out = held_out
        self.input_names = input_names

    def num_tokens_vec(self, indices: NDArray) -> NDArray:
        return self.dataset.num_tokens_vec(indices)

    batch_by_size = batch_by_size

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.dataset.collater(samples)
        if not batch:
            return batch
        ids, mask = batch["id"].numpy(), batch["net_input"]["src_tokens"].numpy() != self.pad
        batch["trees"] = [trees.on_source(ids, mask) for trees in self.auto]
        if self.input_names:
            batch["net_input"]["src_tree"] = self.auto[0].as_input(ids, mask, self.input_names)
        for treebank in self.held_out:
            riders = np.concatenate([treebank.by_length[index :: len(self)] for index in ids])
            if len(riders):
                batch["trees"].append(treebank.batch(riders))
        return batch
