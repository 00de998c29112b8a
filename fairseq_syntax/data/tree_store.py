"""Subword trees beside the data-bin, as memory-mapped layers.

    DATA_BIN/trees/SCHEME/auto.SPLIT/    one tree for each source sentence of that split
    DATA_BIN/trees/SCHEME/gold.SPLIT/    a treebank of other sentences

Each folder holds `store.json` and one flat file for each layer. Every layer but `sizes` has one entry a
token, the end of sentence included. Trees are stored whole: the confidence threshold applies at load.
A scheme has dependency trees or phrase trees, and the layers tell which.
"""

import hashlib
import re
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from fairseq.data import Dictionary
from numpy.typing import NDArray

from fairseq_syntax.data.arcs import Arcs, pad_arcs
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.storage import read_versioned, write_versioned
from fairseq_syntax.trees.layers import Layers
from fairseq_syntax.trees.projection import SUBWORD_LABEL

FORMAT_VERSION = 1
MAX_LABELS = 5000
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


def dictionary_digest(dictionary: Dictionary) -> str:
    return hashlib.sha256("\n".join(dictionary.symbols).encode()).hexdigest()


def write_store(path: Path, chunks: Iterable[Layers], dictionary: Dictionary) -> None:
    rest = iter(chunks)
    opening = list(islice(rest, 1))
    layers = PHRASE_LAYERS if opening and "span_ends" in opening[0].arrays else LAYERS
    names: dict[str, dict[str, int]] = {"labels": {SUBWORD_LABEL: 0} if layers is LAYERS else {}, "tags": {}}

    def number(layer: str, name: str | None) -> int:
        if layer == "tokens":
            return dictionary.eos() if name is None else dictionary.index(name)
        table = names[layer.removeprefix("leaf_")]
        return IGNORED if name is None else table.setdefault(name, len(table))

    path.mkdir(parents=True)
    with ExitStack() as stack:
        files = {layer: stack.enter_context((path / f"{layer}.bin").open("wb")) for layer in layers}
        for chunk in chain(opening, rest):
            for layer, dtype in layers.items():
                values = chunk.arrays[layer]
                if layer in chunk.names:
                    values = np.array([number(layer, name) for name in chunk.names[layer]])[values]
                files[layer].write(values.astype(dtype).tobytes())
            if max(map(len, names.values())) > MAX_LABELS:
                raise InputError(
                    f"the trees have more than {MAX_LABELS} labels or tags: are their columns in order?"
                )
    content = {layer: list(ids) for layer, ids in names.items()}
    header = {"layers": layers, "dictionary": dictionary_digest(dictionary), **content}
    write_versioned(path / "store.json", FORMAT_VERSION, header)


def _equal(first: NDArray, second: NDArray, step: int = 2**22) -> bool:
    """In pieces, as the whole comparison would take a byte of memory for each token."""
    return all(
        np.array_equal(first[at : at + step], second[at : at + step]) for at in range(0, len(second), step)
    )


class TreeStore:
    def __init__(self, path: Path, dictionary: Dictionary) -> None:
        self.path = path
        self.header = read_versioned(path / "store.json", FORMAT_VERSION)
        if self.header["dictionary"] != dictionary_digest(dictionary):
            raise InputError(f"{path} was made with another source dictionary: binarise the trees again")
        self.labels: list[str] = self.header["labels"]
        self.has_phrases = "span_ends" in self.header["layers"]
        self.sizes = np.fromfile(path / "sizes.bin", self.header["layers"]["sizes"])
        self.starts = np.cumsum(self.sizes, dtype=np.int64) - self.sizes
        for layer, dtype in self.header["layers"].items():
            file, expected = path / f"{layer}.bin", int(self.sizes.sum()) * np.dtype(dtype).itemsize
            if layer != "sizes" and (not expected or file.stat().st_size != expected):
                raise InputError(f"{file} is empty or cut off: binarise the trees again")

    def __len__(self) -> int:
        return len(self.sizes)

    def __getstate__(self) -> dict[str, Any]:
        # Pickling a memory map would copy it into each data-loading worker.
        return {key: value for key, value in vars(self).items() if key != "layers"}

    @cached_property
    def layers(self) -> dict[str, NDArray]:
        layers = self.header["layers"].items()
        return {name: np.asarray(np.memmap(self.path / f"{name}.bin", dtype, "r")) for name, dtype in layers}

    def rows(self, layer: str, ids: NDArray, mask: NDArray) -> NDArray:
        """A layer of sentences `ids`, laid over the True places of `mask` (batch, length)."""
        return self.layers[layer][self.starts[ids][:, None] + np.maximum(mask.cumsum(axis=1) - 1, 0)]

    def arcs(self, ids: NDArray, mask: NDArray, label_ids: NDArray, min_confidence: float) -> Arcs:
        """The targets for sentences `ids`. `label_ids` maps this store's labels to the model's."""
        sure = self.rows("confidences", ids, mask) >= np.float32(min_confidence)
        labels = self.rows("labels", ids, mask)
        return pad_arcs(
            mask,
            np.where(sure, self.rows("heads", ids, mask), IGNORED),
            np.where(labels == IGNORED, IGNORED, label_ids[labels]),
            self.rows("word_ends", ids, mask),
        )

    def phrases(self, ids: NDArray, mask: NDArray, label_ids: NDArray) -> NDArray:
        """(count, 4): each phrase's row of `mask`, its start and end in that row, and the model's label."""
        first, end_of_sentence = mask.argmax(axis=1)[:, None], mask.cumsum(axis=1).argmax(axis=1)[:, None]
        row, place = np.indices(mask.shape)
        starts, ends = (first + self.rows(layer, ids, mask) for layer in ("span_starts", "span_ends"))
        found = np.concatenate(
            [
                np.stack([row, start, end, labels], axis=2)[
                    mask & (labels != IGNORED) & (end <= end_of_sentence)
                ]
                # A phrase that ends past the end of sentence was cut by --truncate-source.
                for start, end, labels in (
                    (starts, ends, self.rows("labels", ids, mask)),
                    (place, place + 1, self.rows("leaf_labels", ids, mask)),
                )
            ]
        )
        found[:, 3] = label_ids[found[:, 3]]
        return found

    def check_text(self, text: Any, dictionary: Dictionary, name: str) -> None:
        """Refuse trees that are not, token for token, those of the binarised `text`."""
        if len(text) != len(self):
            raise InputError(
                f"the counts differ: {len(self)} trees in {name}, but {len(text)} source sentences"
            )
        tokens = self.layers["tokens"]
        mapped = hasattr(text, "_bin_buffer")
        same_sizes = np.array_equal(text.sizes, self.sizes)
        if mapped and same_sizes and _equal(np.frombuffer(text._bin_buffer, text._index.dtype), tokens):
            return
        for index, (start, size) in enumerate(zip(self.starts, self.sizes, strict=True)):
            if not np.array_equal(ours := tokens[start : start + size], text[index].numpy()):
                raise InputError(
                    f"{name} does not match the source text at sentence {index + 1}"
                    f"\n  tree: {dictionary.string(ours)}\n  text: {dictionary.string(text[index])}"
                )
