"""Trees into a data-bin."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fairseq.data import Dictionary, data_utils

from fairseq_syntax.data.tree_store import Kind, TreeStore, store_path, write_store
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import staged
from fairseq_syntax.trees.layers import Layers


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
