"""Subword trees beside the data-bin, as memory-mapped layers.

    DATA_BIN/trees/SCHEME/auto.SPLIT/    one tree for each source sentence of that split
    DATA_BIN/trees/SCHEME/gold.SPLIT/    a treebank of other sentences

Each folder holds `store.json` and one flat file for each layer. Every layer but `sizes` has one entry a
token, the end of sentence included. Trees are stored whole: the confidence threshold applies at load.
A scheme has dependency trees or constituency trees, and the layers tell which. Reading needs no torch.
"""

import hashlib
import re
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.data.sentences import Sentences
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import read_versioned
from fairseq_syntax.trees.layers import NO_HEAD

if TYPE_CHECKING:
    from fairseq.data import Dictionary

FORMAT_VERSION = 1
HEADER = "store.json"
REORDERED = "reordered"  # A key of the header, and of a checkpoint's task state.
MIN_PASSING_SHARE = 0.1  # With fewer automatic arcs than this, training stops before it starts.
LAYERS = {
    "sizes": "<i4",
    "tokens": "<i4",
    "heads": "<i4",
    "labels": "<i2",
    "confidences": "<f4",
    "word_ends": "|b1",
    "tags": "<i2",
}
PHRASE_LAYERS = {
    "sizes": "<i4",
    "tokens": "<i4",
    "span_starts": "<i4",
    "span_ends": "<i4",
    "labels": "<i2",
    "leaf_labels": "<i2",
}

Kind = Literal["auto", "gold"]


def store_path(data_bin: Path, scheme: str, kind: Kind, split: str) -> Path:
    if not re.fullmatch(r"\w[\w-]*", scheme):
        raise InputError(f"a scheme's name takes letters, digits, '-' and '_', not {scheme!r}")
    return data_bin / "trees" / scheme / f"{kind}.{split}"


def stored_schemes(data_bin: Path, kind: Kind, split: str) -> list[str]:
    return sorted(path.parent.name for path in (data_bin / "trees").glob(f"*/{kind}.{split}"))


def is_reordered(data_bin: Path, split: str = "train") -> bool:
    """Whether the trees of its source came from `reorder`."""
    headers = (data_bin / "trees").glob(f"*/auto.{split}/{HEADER}")
    return any(read_versioned(header, FORMAT_VERSION).get(REORDERED) for header in headers)


def dictionary_digest(dictionary: "Dictionary") -> str:
    return hashlib.sha256("\n".join(dictionary.symbols).encode()).hexdigest()


class TreeStore:
    """With a `dictionary`, it refuses trees that were stored with another."""

    def __init__(self, path: Path, dictionary: "Dictionary | None" = None) -> None:
        self.path = path
        self._held: Mapping[str, NDArray] = {}
        if not (path / HEADER).is_file():
            raise InputError(f"{path / HEADER} is missing: remove its folder, and binarise the trees again")
        self.header = read_versioned(path / HEADER, FORMAT_VERSION)
        if dictionary is not None and self.header["dictionary"] != dictionary_digest(dictionary):
            raise InputError(f"{path} was made with another source dictionary: binarise the trees again")
        self.labels: list[str] = self.header["labels"]
        self.tags: list[str] = self.header["tags"]
        self.has_phrases = "span_ends" in self.header["layers"]
        files = {layer: path / f"{layer}.bin" for layer in self.header["layers"]}
        if missing := [file for file in files.values() if not file.is_file()]:
            raise InputError(f"{missing[0]} is missing: binarise the trees again")
        self.sizes = np.fromfile(files.pop("sizes"), self.header["layers"]["sizes"])
        self.starts = np.cumsum(self.sizes, dtype=np.int64) - self.sizes
        for layer, file in files.items():
            expected = int(self.sizes.sum()) * np.dtype(self.header["layers"][layer]).itemsize
            if not expected or file.stat().st_size != expected:
                raise InputError(f"{file} is empty or cut off: binarise the trees again")

    def __len__(self) -> int:
        return len(self.sizes)

    def __getstate__(self) -> dict[str, object]:
        # Pickling a memory map would copy it into each data-loading worker.
        return {key: value for key, value in vars(self).items() if key != "_mapped"}

    @property
    def layers(self) -> Mapping[str, NDArray]:
        return self._held or self._mapped

    def sentences(self) -> Sentences:
        return Sentences(self.sizes, {name: self.layers[name] for name in self.layers if name != "sizes"})

    def holding(self, sentences: Sentences) -> "TreeStore":
        """A store of other sentences, with the same labels and tags."""
        store = copy(self)
        store.sizes = sentences.sizes
        store.starts = sentences.starts
        store._held = sentences.layers
        return store

    @cached_property
    def _mapped(self) -> dict[str, NDArray]:
        layers = self.header["layers"].items()
        return {name: np.asarray(np.memmap(self.path / f"{name}.bin", dtype, "r")) for name, dtype in layers}

    def rows(self, layer: str, ids: NDArray, mask: NDArray) -> NDArray:
        """A layer of sentences `ids`, laid over the True places of `mask` (batch, length)."""
        return self.layers[layer][self.starts[ids][:, None] + np.maximum(mask.cumsum(axis=1) - 1, 0)]


def has_confidences(path: Path) -> bool:
    """An arc with none is stored as sure."""
    store = TreeStore(path)
    return not store.has_phrases and bool((store.layers["confidences"] < 1).any())


def passing_share(path: Path, min_confidence: float) -> float | None:
    """The share of a store's words, from 0 to 1, whose arc training keeps. None for constituency trees.

    Arcs inside words always pass, and are not counted.
    """
    store = TreeStore(path)
    if store.has_phrases:
        return None
    words = store.layers["word_ends"]
    passing = words & (store.layers["heads"] != NO_HEAD)
    passing &= store.layers["confidences"] >= np.float32(min_confidence)
    return int(passing.sum()) / max(1, int(words.sum()))
