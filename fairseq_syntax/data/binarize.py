"""Subword text and trees into a data-bin."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from fairseq.data import Dictionary, data_utils
from fairseq.data.indexed_dataset import MMapIndexedDataset, best_fitting_int_dtype

from fairseq_syntax.data.tree_store import Kind, TreeStore, store_path, write_store
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import staged
from fairseq_syntax.text.files import count_words, numbered_words
from fairseq_syntax.text.lines import read_lines, zip_counted
from fairseq_syntax.trees.layers import Layers


def binarize_text(data_bin: Path, langs: tuple[str, str], splits: Mapping[str, tuple[Path, Path]]) -> None:
    """A new data-bin with the bytes that `fairseq-preprocess` would write, in a fraction of its time.

    `splits` gives the source and target file of each; the dictionaries come from `train`.
    """
    if data_bin.exists() and any(data_bin.iterdir()):
        raise InputError(f"{data_bin} is not empty: remove it, or choose another folder")
    with staged(data_bin) as draft:
        draft.mkdir()
        counts: dict[str, list[int]] = {split: [] for split in splits}
        for side, lang in enumerate(langs):
            dictionary = _build_dictionary(splits["train"][side])
            dictionary.save(str(draft / f"dict.{lang}.txt"))
            for split, files in splits.items():
                prefix = draft / f"{split}.{'-'.join(langs)}.{lang}"
                counts[split].append(_write_dataset(files[side], dictionary, prefix))
        for split, (source, target) in splits.items():
            sources, targets = map(range, counts[split])
            if not sum(1 for _ in zip_counted(sources, targets, f"lines in {source}", f"in {target}")):
                raise InputError(f"{source} is empty")


def binarize_split(data_bin: Path, langs: tuple[str, str], split: str, files: tuple[Path, Path]) -> None:
    """Add a split, with the dictionaries that the data-bin has."""
    for lang, path in zip(langs, files, strict=True):
        prefix = data_bin / f"{split}.{'-'.join(langs)}.{lang}"
        with staged(Path(f"{prefix}.idx")) as index:
            _write_dataset(path, Dictionary.load(str(data_bin / f"dict.{lang}.txt")), index.with_suffix(""))
            index.with_suffix(".bin").replace(f"{prefix}.bin")


def _build_dictionary(path: Path) -> Dictionary:
    counts = count_words([path])
    dictionary = Dictionary()
    for symbol in dictionary.symbols:
        if symbol in counts:
            number = next(n for n, line in enumerate(read_lines(path), 1) if symbol in line.split())
            cause = f"fairseq would read {symbol} as a control symbol; apply-subwords escapes it"
            raise InputError.at(path, number, cause)
    for piece, count in counts.items():
        dictionary.add_symbol(piece, count)
    dictionary.finalize()
    return dictionary


def _write_dataset(path: Path, dictionary: Dictionary, prefix: Path) -> int:
    dtype = best_fitting_int_dtype(len(dictionary))
    sizes = array("i")
    with Path(f"{prefix}.bin").open("wb") as stream:
        for lengths, names, positions in numbered_words(read_lines(path), dictionary.eos_word):
            sizes.extend(lengths)
            stream.write(np.array([dictionary.index(name) for name in names], dtype)[positions].tobytes())
    with MMapIndexedDataset.Index.writer(f"{prefix}.idx", dtype) as writer:
        writer.write(sizes)
    return len(sizes)


def binarize_trees(
    data_bin: Path,
    langs: tuple[str, str],
    scheme: str,
    kind: Kind,
    split: str,
    chunks: Iterable[Layers],
) -> None:
    """Add trees. `auto` trees must match the split's source."""
    dictionary_file = data_bin / f"dict.{langs[0]}.txt"
    if not dictionary_file.is_file():
        raise InputError(f"{dictionary_file} is missing: binarise the text first")
    dictionary = Dictionary.load(str(dictionary_file))
    with staged(store_path(data_bin, scheme, kind, split)) as draft:
        write_store(draft, chunks, dictionary)
        if not (draft / "sizes.bin").stat().st_size:
            raise InputError(f"there is no tree for {scheme} {kind}.{split}")
        if kind == "auto":
            text = load_source(data_bin, langs, split, dictionary)
            TreeStore(draft, dictionary).check_text(text, dictionary, f"{scheme} auto.{split}")


def load_source(data_bin: Path, langs: tuple[str, str], split: str, dictionary: Dictionary) -> Sequence:
    """A split's binarised source side, from a data-bin made for either direction."""
    for pair in (langs, langs[::-1]):
        prefix = data_bin / f"{split}.{'-'.join(pair)}.{langs[0]}"
        if Path(f"{prefix}.idx").is_file():
            return data_utils.load_indexed_dataset(str(prefix), dictionary)
    raise InputError(f"{data_bin} has no {split} split for {'-'.join(langs)}")
