"""Sentences and their trees as the flat layers of a tree store, and ways to rearrange them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.trees.layers import NO_HEAD, NO_NAME
from fairseq_syntax.trees.projection import Attach

_SUBWORD_LABEL_ID = 0  # In every store of dependency trees.


@dataclass(frozen=True)
class Sentences:
    """Each layer has one entry a token, the end of sentence included. Text has `tokens`, and any features."""

    sizes: NDArray
    layers: Mapping[str, NDArray]

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> NDArray:
        return np.cumsum(self.sizes, dtype=np.int64) - self.sizes

    def positions(self) -> NDArray:
        """Each token's place in its sentence, from 0."""
        return np.arange(self.sizes.sum()) - np.repeat(self.starts, self.sizes)

    def padded(self, pad: int) -> NDArray:
        """The tokens (sentences, longest), padded on the right."""
        rows = np.full((len(self), self.sizes.max()), pad, dtype=np.int64)
        rows[np.arange(rows.shape[1]) < self.sizes[:, None]] = self.layers["tokens"]
        return rows

    def take(self, ids: NDArray) -> "Sentences":
        sizes = self.sizes[ids]
        entries = np.repeat(self.starts[ids], sizes) + Sentences(sizes, {}).positions()
        return Sentences(sizes, {name: values[entries] for name, values in self.layers.items()})

    def with_replacements(self, tokens: NDArray) -> "Sentences":
        """Text with other `tokens`. What its layers said of a token that has changed holds no longer."""
        is_same = tokens == self.layers["tokens"]
        # Stored tokens are unsigned, and numpy 2.5 refuses to put NO_NAME among them.
        others = {name: values for name, values in self.layers.items() if name != "tokens"}
        layers = {name: np.where(is_same, values, NO_NAME) for name, values in others.items()}
        return self._with(self.sizes, layers | {"tokens": tokens})

    def with_tokens(self, tokens: NDArray) -> "Sentences":
        return self._with(self.sizes, {**self.layers, "tokens": tokens})

    def with_last(self, token: int) -> "Sentences":
        """With `token` before each end of sentence, where it moves no arc or phrase. It has none itself."""
        ends = self.starts + self.sizes - 1
        layers = {name: np.insert(values, ends, values[ends]) for name, values in self.layers.items()}
        layers["tokens"][ends + np.arange(len(ends))] = token
        return self._with(self.sizes + 1, layers)

    def joined(self, continues: NDArray) -> "Sentences":
        """A sentence that `continues` goes on from the one before it. Each tree keeps its own root."""
        is_last = np.append(~continues[1:], True)
        kept = np.ones(self.sizes.sum(), dtype=bool)
        kept[(self.starts + self.sizes - 1)[~is_last]] = False
        sizes = self.sizes - ~is_last
        starts = np.cumsum(sizes) - sizes
        shifts = np.repeat(starts - np.maximum.accumulate(np.where(continues, 0, starts)), self.sizes)
        layers = dict(self.layers)
        if "heads" in layers:
            layers["heads"] = np.where(layers["heads"] > 0, layers["heads"] + shifts, layers["heads"])
        if "span_ends" in layers:
            layers["span_starts"] = layers["span_starts"] + shifts
            layers["span_ends"] = layers["span_ends"] + shifts
        return self._with(
            np.add.reduceat(sizes, np.flatnonzero(~continues)),
            {name: values[kept] for name, values in layers.items()},
        )

    def split(self, counts: NDArray, tokens: NDArray, attach: Attach = "next") -> "Sentences":
        """Each token becomes `counts` of the new `tokens`. Trees are as if projected onto those."""
        lasts = np.cumsum(counts) - 1
        firsts = lasts - counts + 1
        sizes = np.add.reduceat(counts, self.starts)
        # For each old token, where its sentence starts before and after.
        old_start = np.repeat(self.starts, self.sizes)
        new_start = firsts[old_start]

        def on_last(values: NDArray, others: object) -> NDArray:
            spread = np.full(len(tokens), others, values.dtype)
            spread[lasts] = values
            return spread

        old = self.layers
        layers = {name: np.repeat(values, counts) for name, values in old.items()} | {"tokens": tokens}
        if "heads" in old:
            moved = lasts[old_start + np.maximum(old["heads"] - 1, 0)] - new_start + 1
            heads = on_last(np.where(old["heads"] > 0, moved, old["heads"]), NO_HEAD)
            labels = on_last(old["labels"], _SUBWORD_LABEL_ID)
            word_ends = on_last(old["word_ends"], False)
            is_inner = ~word_ends
            is_inner[np.cumsum(sizes) - 1] = False
            inner = np.flatnonzero(is_inner)
            ends = np.flatnonzero(~is_inner)
            targets = inner + 1 if attach == "next" else ends[np.searchsorted(ends, inner)]
            heads[inner] = Sentences(sizes, {}).positions()[targets] + 1
            layers |= {"heads": heads, "labels": labels, "word_ends": word_ends}
            layers["confidences"] = on_last(old["confidences"], 1)
        if "span_ends" in old:
            for name in ("span_starts", "span_ends"):
                layers[name] = on_last(firsts[old_start + old[name]] - new_start, 0)
            layers["labels"] = on_last(old["labels"], NO_NAME)
            is_split = counts > 1
            layers["leaf_labels"] = on_last(np.where(is_split, NO_NAME, old["leaf_labels"]), NO_NAME)
            # A phrase over one token now spans its parts, and the first of them holds it.
            holders = firsts[is_split]
            layers["labels"][holders] = old["leaf_labels"][is_split]
            layers["span_starts"][holders] = (firsts - new_start)[is_split]
            layers["span_ends"][holders] = (lasts + 1 - new_start)[is_split]
        return self._with(sizes, layers)

    def attachment(self) -> Attach:
        """How the trees were projected, which a store does not record."""
        if "heads" not in self.layers:
            return "next"
        heads = self.layers["heads"]
        is_inner = ~self.layers["word_ends"] & (heads != NO_HEAD)
        return "next" if (heads == self.positions() + 2)[is_inner].all() else "last"

    def _with(self, sizes: NDArray, layers: Mapping[str, NDArray]) -> "Sentences":
        typed = {name: layers[name].astype(values.dtype) for name, values in self.layers.items()}
        return Sentences(sizes.astype(self.sizes.dtype), typed)


class Spool:
    """Gathers sentences in temporary files, which `files` closes. In memory they would be there twice."""

    def __init__(self, files: ExitStack) -> None:
        self.files = files
        self.sizes: list[NDArray] = []
        self.layers: dict[str, tuple[IO[bytes], np.dtype]] = {}

    def add(self, part: Sentences) -> None:
        """The first part sets each layer's type."""
        self.sizes.append(part.sizes)
        for name, values in part.layers.items():
            if name not in self.layers:
                self.layers[name] = self.files.enter_context(TemporaryFile()), values.dtype  # noqa: SIM115
            file, dtype = self.layers[name]
            file.write(values.astype(dtype).tobytes())

    def sentences(self) -> Sentences:
        """Memory-mapped, so they outlive the files' closing."""
        layers = {}
        for name, (file, dtype) in self.layers.items():
            file.flush()
            layers[name] = np.asarray(np.memmap(file, dtype, "r"))
        return Sentences(np.concatenate(self.sizes), layers)
