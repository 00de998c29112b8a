"""Translation batches with trees: on their own source sentences, and from treebanks beside them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np
import torch
from fairseq.data import BaseWrapperDataset, FairseqDataset
from numpy.typing import NDArray
from torch import Tensor

from fairseq_syntax.bitext.subword_aligner import Batch, SubwordAligner
from fairseq_syntax.data.batches import InputTree, Names, batch_by_size, input_tree, pad_arcs, renumbering
from fairseq_syntax.data.sentences import Sentences
from fairseq_syntax.data.tree_store import TreeStore
from fairseq_syntax.modules.loss import IGNORED, Arcs, TreeBatch
from fairseq_syntax.modules.spans import all_spans
from fairseq_syntax.trees.control_trees import BALANCED, balanced_spans, control_heads

CONTROL_LABEL = "dep"

Layered = TypeVar("Layered", Arcs, InputTree)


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
        self.label_ids = renumbering(store.labels, labels)

    def on_source(self, ids: NDArray, mask: NDArray) -> TreeBatch:
        if not self.store.has_phrases:
            return TreeBatch(scheme=self.scheme, arcs=self._arcs(ids, mask))
        phrases = torch.from_numpy(self._phrases(ids, mask)).long()
        return TreeBatch(scheme=self.scheme, phrases=phrases, spans=all_spans(torch.from_numpy(mask)))

    def as_input(self, ids: NDArray, mask: NDArray, names: Names) -> InputTree:
        return input_tree(lambda layer: self.store.rows(layer, ids, mask), mask, self.store.header, names)

    def _arcs(self, ids: NDArray, mask: NDArray) -> Arcs:
        heads, labels, confidences, word_ends = (
            self.store.rows(layer, ids, mask) for layer in ("heads", "labels", "confidences", "word_ends")
        )
        heads = np.where(confidences >= np.float32(self.min_confidence), heads, IGNORED)
        return pad_arcs(mask, heads, self.label_ids[labels], word_ends)

    def _phrases(self, ids: NDArray, mask: NDArray) -> NDArray:
        """(count, 4): each phrase's row of `mask`, its start and end in that row, and the model's label."""
        starts, ends, labels, leaf_labels = (
            self.store.rows(layer, ids, mask)
            for layer in ("span_starts", "span_ends", "labels", "leaf_labels")
        )
        row, position = np.indices(mask.shape)
        first = mask.argmax(axis=1)[:, None]
        wide = np.stack([row, first + starts, first + ends, labels], axis=2)
        leaves = np.stack([row, position, position + 1, leaf_labels], axis=2)
        found = np.concatenate([wide[mask], leaves[mask]])
        # A phrase that ends past the end of sentence was cut by --truncate-source.
        end_of_sentence = mask.cumsum(axis=1).argmax(axis=1)
        found = found[(found[:, 3] != IGNORED) & (found[:, 2] <= end_of_sentence[found[:, 0]])]
        found[:, 3] = self.label_ids[found[:, 3]]
        return found


def first_part(trees: SourceTrees) -> SchemeTrees | None:
    """The stored trees of a split's first part, if it has any."""
    if isinstance(trees, PartedTrees):
        return trees.parts[0]
    return trees if isinstance(trees, SchemeTrees) else None


class PartedTrees:
    """A scheme's trees over a split's parts (train, train1, ...), numbered as fairseq numbers their pairs.

    A part with no trees is None. Its sentences have no arc or phrase, and each subword counts as a word.
    """

    def __init__(
        self, parts: Sequence[SchemeTrees | None], sizes: Sequence[int], upsample_primary: int
    ) -> None:
        self.parts = parts
        self.first = next(part for part in parts if part)
        self.sizes = list(sizes)
        self.upsample_primary = upsample_primary

    def on_source(self, ids: NDArray, mask: NDArray) -> TreeBatch:
        found = [(rows, part.on_source(own, mask[rows])) for part, rows, own in self._by_part(ids)]
        if not self.first.store.has_phrases:
            arcs = _merged(_no_arcs(mask), [(rows, trees["arcs"]) for rows, trees in found])
            return TreeBatch(scheme=self.first.scheme, arcs=arcs)
        return TreeBatch(
            scheme=self.first.scheme,
            phrases=torch.cat([_in_rows(trees["phrases"], rows) for rows, trees in found]),
            spans=torch.cat([_in_rows(trees["spans"], rows) for rows, trees in found]),
        )

    def as_input(self, ids: NDArray, mask: NDArray, names: Names) -> InputTree:
        blank: InputTree = {**_no_arcs(mask), "tags": torch.full(mask.shape, IGNORED)}
        found = [(rows, part.as_input(own, mask[rows], names)) for part, rows, own in self._by_part(ids)]
        return _merged(blank, found)

    def _by_part(self, ids: NDArray) -> Iterator[tuple[SchemeTrees, NDArray, NDArray]]:
        """Each part with trees, its rows in the batch, and their sentences' numbers in the part."""
        starts = np.cumsum([0, self.sizes[0] * self.upsample_primary, *self.sizes[1:]])
        for number, part in enumerate(self.parts):
            if part:
                start, end = starts[number : number + 2]
                rows = np.flatnonzero((start <= ids) & (ids < end))
                yield part, rows, (ids[rows] - start) % self.sizes[number]


def _no_arcs(mask: NDArray) -> Arcs:
    nothing = np.full(mask.shape, IGNORED)
    return pad_arcs(mask, nothing, nothing, word_ends=mask)


def _merged(whole: Layered, parts: Sequence[tuple[NDArray, Layered]]) -> Layered:
    for rows, part in parts:
        for layer, values in part.items():
            cast(dict[str, Tensor], whole)[layer][rows] = cast(Tensor, values)
    return whole


def _in_rows(spans: Tensor, rows: NDArray) -> Tensor:
    """`spans` (count, columns), whose first column counts among `rows`, with the batch's rows there."""
    return torch.cat([torch.from_numpy(rows)[spans[:, :1]], spans[:, 1:]], dim=1)


class ControlTrees:
    """Trees over the source's subwords that hold no syntax. They need no parser and no treebank."""

    def __init__(self, control: str) -> None:
        self.control = control

    def on_source(self, ids: NDArray, mask: NDArray) -> TreeBatch:
        if self.control == BALANCED:
            return self._balanced_phrases(mask)
        # Chains of one length are alike, and are made once.
        numbers = [0] * len(ids) if self.control == "chain" else ids.tolist()
        sizes = (mask.sum(axis=1) - 1).tolist()
        heads = np.full(mask.shape, IGNORED)
        heads[mask] = [
            head
            for size, number in zip(sizes, numbers, strict=True)
            for head in (*control_heads(self.control, size, number), IGNORED)
        ]
        arcs = pad_arcs(mask, heads, np.zeros_like(heads), word_ends=mask)
        return TreeBatch(scheme=self.control, arcs=arcs)

    def _balanced_phrases(self, mask: NDArray) -> TreeBatch:
        rows = enumerate(zip(mask.argmax(axis=1).tolist(), mask.sum(axis=1).tolist(), strict=True))
        phrases = [
            (row, first + start, first + end, 0)
            for row, (first, size) in rows
            for start, end in balanced_spans(size - 1)
        ]
        found = torch.tensor(phrases, dtype=torch.long).view(-1, 4)
        return TreeBatch(scheme=self.control, phrases=found, spans=all_spans(torch.from_numpy(mask)))

    def as_input(self, ids: NDArray, mask: NDArray, names: Names) -> InputTree:
        # A sentence to translate has no number, so its random tree depends on its length alone.
        arcs = self.on_source(np.zeros_like(ids), mask)["arcs"]
        return {**arcs, "tags": torch.full_like(arcs["heads"], IGNORED)}


class Treebank:
    """Trees of other sentences. Those past the encoder's `max_length` are left out."""

    def __init__(self, trees: SchemeTrees, max_length: int, pad: int) -> None:
        self.trees = trees
        self.pad = pad
        sizes = trees.store.sizes
        by_length = np.argsort(sizes, kind="stable")
        self.by_length = by_length[sizes[by_length] <= max_length]
        self.ends = np.cumsum(sizes[self.by_length], dtype=np.int64)

    def batch(self, ids: NDArray) -> TreeBatch:
        sizes = self.trees.store.sizes[ids]
        mask = np.arange(sizes.max()) < sizes[:, None]
        tokens = torch.from_numpy(np.where(mask, self.trees.store.rows("tokens", ids, mask), self.pad))
        return {**self.trees.on_source(ids, mask), "src_tokens": tokens.long(), "host_lengths": sizes}

    def draw(self, tokens: int, rng: np.random.Generator) -> TreeBatch:
        """About `tokens` tokens, from sentences of like length. Every sentence is as likely as any other."""
        total = int(self.ends[-1])
        parts = max(1, round(total / max(tokens, 1)))
        part = rng.integers(parts)
        first, last = np.searchsorted(
            self.ends, [total * part // parts, total * (part + 1) // parts], "right"
        )
        return self.batch(self.by_length[first : max(last, first + 1)])


class FirstPart(NamedTuple):
    """One side of the pairs that a split starts with. fairseq numbers them `repeats` times over."""

    text: Sentences
    repeats: int = 1

    def rows(self, layer: str, ids: NDArray, mask: NDArray, missing: int) -> NDArray:
        """A layer of the pairs `ids`, laid over `mask` (batch, length), and `missing` elsewhere."""
        places = self.text.starts[ids % len(self.text)][:, None] + mask.cumsum(axis=1) - 1
        is_known = mask & (ids < self.repeats * len(self.text))[:, None]
        rows = np.full(mask.shape, missing)
        rows[is_known] = self.text.layers[layer][places[is_known]]
        return rows


class SyntaxDataset(BaseWrapperDataset):
    """Adds `trees`, a list of TreeBatch, to each batch of `pairs`.

    It stands outside `net_input`, all of which generation would pass to the encoder. Each sentence of the
    `held_out` treebanks joins one pair's batch, so that a validation pass scores it exactly once.
    For a model that reads trees, `input_names` puts those of `auto` in `net_input` too, as `src_tree`.
    With `twice` a batch has each pair in two rows, which `twin_rows` (2, pairs) names.
    Each of `features` adds what else the model reads or learns.
    With an `aligner` it has `links` (batch, target length, source length).
    `host_ids` and `host_lengths` are arrays, which fairseq does not move: reading them waits for no GPU.
    """

    def __init__(
        self,
        pairs: FairseqDataset,
        pad: int,
        auto: Sequence[SourceTrees],
        held_out: Sequence[Treebank],
        input_names: Names | None = None,
        twice: bool = False,
        aligner: SubwordAligner | None = None,
        features: Sequence[Callable[[dict[str, Any]], None]] = (),
    ) -> None:
        super().__init__(pairs)
        self.pad = pad
        self.auto = auto
        self.held_out = held_out
        self.input_names = input_names
        self.twice = twice
        self.aligner = aligner
        self.features = features

    def num_tokens_vec(self, indices: NDArray) -> NDArray:
        return self.dataset.num_tokens_vec(indices)

    batch_by_size = batch_by_size

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = self.dataset.collater([*samples, *samples] if self.twice else samples)
        if not batch:
            return batch
        # A data worker moves each tensor to shared memory, and frees the memory that a view would read.
        ids = batch["host_ids"] = batch["id"].numpy().copy()
        if self.twice:
            batch["twin_rows"] = torch.from_numpy(ids.argsort().reshape(-1, 2).T.copy())
        mask = batch["net_input"]["src_tokens"].numpy() != self.pad
        batch["host_lengths"] = mask.sum(axis=1)
        batch["trees"] = [trees.on_source(ids, mask) for trees in self.auto]
        if self.aligner:
            pairs = Batch(batch["net_input"]["src_tokens"].numpy(), batch["target"].numpy())
            batch["links"] = torch.from_numpy(self.aligner.links(pairs))
        if self.input_names:
            batch["net_input"]["src_tree"] = self.auto[0].as_input(ids, mask, self.input_names)
        for treebank in self.held_out:
            held_out_ids = np.concatenate([treebank.by_length[index :: len(self)] for index in ids])
            if len(held_out_ids):
                batch["trees"].append(treebank.batch(held_out_ids))
        for add_feature in self.features:
            add_feature(batch)
        return batch
