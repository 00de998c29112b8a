"""Trees into a data-bin, and the check that they are those of its text."""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain, count, islice, takewhile
from pathlib import Path

import numpy as np
from fairseq.data import Dictionary, FairseqDataset, data_utils
from numpy.typing import NDArray

from fairseq_syntax.data.flat_text import as_sentences
from fairseq_syntax.data.tree_store import (
    FORMAT_VERSION,
    HEADER,
    LAYERS,
    PHRASE_LAYERS,
    REORDERED,
    Kind,
    TreeStore,
    dictionary_digest,
    store_path,
)
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import files_in, read_versioned, staged, write_versioned
from fairseq_syntax.trees.layers import NO_NAME, Layers
from fairseq_syntax.trees.projection import SUBWORD_LABEL

MAX_LABELS = 5000


def binarize_trees(
    data_bin: Path,
    langs: tuple[str, str],
    scheme: str,
    kind: Kind,
    split: str,
    chunks: Iterable[Layers],
) -> None:
    """Add trees, in place of those stored before. `auto` trees must match the split's source."""
    dictionary_file = data_bin / f"dict.{langs[0]}.txt"
    if not dictionary_file.is_file():
        raise InputError(f"{dictionary_file} is missing: binarise the text first")
    dictionary = Dictionary.load(str(dictionary_file))
    path = store_path(data_bin, scheme, kind, split)
    old_files = _own_files(path)
    if old_files and is_of_target(data_bin, path, langs):
        raise InputError(f"{path} holds trees of {langs[1]}: give those of {langs[0]} another --scheme")
    with staged(path) as draft:
        _write_store(draft, chunks, dictionary, langs[0])
        if not (draft / "sizes.bin").stat().st_size:
            raise InputError(f"there is no tree for {scheme} {kind}.{split}")
        if kind == "auto":
            text = load_source(data_bin, langs, split, dictionary)
            check_text(TreeStore(draft, dictionary), text, dictionary, f"{scheme} auto.{split}")
        # The layers of the other kind of tree, which `staged` would take for the user's.
        for file in old_files:
            if not (draft / file.name).exists():
                file.unlink()


def _own_files(path: Path) -> list[Path]:
    """The files of the store at `path`, if there is one. Any that its header does not name is the user's."""
    recorded = []
    if (path / HEADER).is_file():
        layers = read_versioned(path / HEADER, FORMAT_VERSION).get("layers", ())
        recorded = [path / HEADER, *(path / f"{layer}.bin" for layer in layers)]
    files = files_in(path)
    if others := [file for file in files if file not in recorded]:
        raise InputError(f"{path} is not replaced, as {others[0]} would be lost: move that away")
    return files


def is_of_target(data_bin: Path, store: Path, langs: tuple[str, str]) -> bool:
    """Whether the trees at `store` were added for translating in the other direction."""
    header = read_versioned(store / HEADER, FORMAT_VERSION)
    if "lang" in header:
        return header["lang"] == langs[1]
    files = [data_bin / f"dict.{lang}.txt" for lang in langs]
    source, target = (file.is_file() and dictionary_digest(Dictionary.load(str(file))) for file in files)
    return source != header["dictionary"] == target


def _write_store(path: Path, chunks: Iterable[Layers], dictionary: Dictionary, lang: str) -> None:
    chunks = iter(chunks)
    first = list(islice(chunks, 1))
    layers = PHRASE_LAYERS if first and "span_ends" in first[0].arrays else LAYERS
    names: dict[str, dict[str, int]] = {"labels": {SUBWORD_LABEL: 0} if layers is LAYERS else {}, "tags": {}}

    def number(layer: str, name: str | None) -> int:
        if layer == "tokens":
            return dictionary.eos() if name is None else dictionary.index(name)
        table = names[layer.removeprefix("leaf_")]
        return NO_NAME if name is None else table.setdefault(name, len(table))

    path.mkdir(parents=True)
    marks = {}
    with ExitStack() as stack:
        files = {layer: stack.enter_context((path / f"{layer}.bin").open("wb")) for layer in layers}
        for chunk in chain(first, chunks):
            if chunk.is_reordered:
                marks[REORDERED] = True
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
    header = {"layers": layers, "lang": lang, "dictionary": dictionary_digest(dictionary), **content, **marks}
    write_versioned(path / HEADER, FORMAT_VERSION, header)


def load_source(data_bin: Path, langs: tuple[str, str], split: str, dictionary: Dictionary) -> FairseqDataset:
    """A split's binarised source side, from a data-bin made for either direction."""
    if prefix := _source_prefix(data_bin, langs, split):
        return data_utils.load_indexed_dataset(str(prefix), dictionary)
    raise InputError(f"{data_bin} has no {split} split for {'-'.join(langs)}")


def split_parts(data_bin: Path, langs: tuple[str, str], split: str) -> list[str]:
    """`split` and the further parts that fairseq joins to it: train, train1, train2 and so on."""
    further = (f"{split}{number}" for number in count(1))
    return [split, *takewhile(lambda part: _source_prefix(data_bin, langs, part), further)]


def _source_prefix(data_bin: Path, langs: tuple[str, str], split: str) -> Path | None:
    prefixes = (data_bin / f"{split}.{'-'.join(pair)}.{langs[0]}" for pair in (langs, langs[::-1]))
    return next((prefix for prefix in prefixes if Path(f"{prefix}.idx").is_file()), None)


def check_text(store: TreeStore, text: FairseqDataset, dictionary: Dictionary, name: str) -> None:
    """Refuse trees that are not, token for token, those of `text`."""
    if len(text) != len(store):
        raise InputError(f"the counts differ: {len(store)} trees in {name}, but {len(text)} source sentences")
    tokens = store.layers["tokens"]
    if np.array_equal(text.sizes, store.sizes) and _equal(as_sentences(text).layers["tokens"], tokens):
        return
    for index, (start, size) in enumerate(zip(store.starts, store.sizes, strict=True)):
        if not np.array_equal(in_tree := tokens[start : start + size], text[index].numpy()):
            raise InputError(
                f"{name} does not match the source text at sentence {index + 1}"
                f"\n  tree: {dictionary.string(in_tree)}\n  text: {dictionary.string(text[index])}"
            )


def _equal(first: NDArray, second: NDArray, step: int = 2**22) -> bool:
    """In parts, as the whole comparison would take a byte of memory for each token."""
    return all(
        np.array_equal(first[at : at + step], second[at : at + step]) for at in range(0, len(second), step)
    )
