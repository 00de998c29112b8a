"""Subword text into a data-bin, with the bytes that `fairseq-preprocess` would write.

fairseq's own classes are not used: importing them, and torch, takes longer than binarising a small corpus.
"""

import shutil
import struct
from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import staged
from fairseq_syntax.text.files import count_words, numbered_words
from fairseq_syntax.text.lines import read_lines, write_lines

_END, _UNKNOWN = "</s>", "<unk>"
_RESERVED = "<s>", "<pad>", _END, _UNKNOWN  # In the order of their numbers.
_SIZE_STEP = 8
_UINT16_BELOW = 65500


def binarize_text(
    data_bin: Path,
    langs: tuple[str, str],
    splits: Mapping[str, tuple[Path, Path]],
    joined: bool = False,
    dictionaries: tuple[Path, Path] | None = None,
    required: Sequence[Collection[str]] = ((), ()),
) -> None:
    """A new data-bin. `splits` gives the source and target file of each.

    Unless `dictionaries` are given, `train` makes one for each side, or one `joined` for both.
    It has that side's `required` subwords too.
    """
    if data_bin.exists() and (not data_bin.is_dir() or any(data_bin.iterdir())):
        raise InputError(f"{data_bin} is not empty: remove it, or choose another folder")
    with staged(data_bin) as draft:
        draft.mkdir()
        for side, lang in enumerate(langs):
            if dictionaries:
                shutil.copyfile(dictionaries[side], draft / f"dict.{lang}.txt")
            elif joined:
                _write_dictionary(splits["train"], chain(*required), draft / f"dict.{lang}.txt")
            else:
                _write_dictionary([splits["train"][side]], required[side], draft / f"dict.{lang}.txt")
        for split, files in splits.items():
            sources, targets = binarize_split(draft, langs, split, files)
            pairs = min(sources, targets)
            if sources != targets and any(_has_text_after(pairs, path) for path in files):
                raise InputError(
                    f"the counts differ: {sources} lines in {files[0]}, but {targets} in {files[1]}"
                )
            if not pairs:
                raise InputError(f"{files[0]} is empty")
            if sources != targets:
                # Again, without the blank lines at one side's end.
                binarize_split(draft, langs, split, files, pairs)


def binarize_split(
    data_bin: Path, langs: tuple[str, str], split: str, files: tuple[Path, Path], limit: int | None = None
) -> list[int]:
    """Add a split, with the dictionaries that the data-bin has, and return each side's line count."""
    counts = []
    for lang, path in zip(langs, files, strict=True):
        prefix = data_bin / f"{split}.{'-'.join(langs)}.{lang}"
        with staged(Path(f"{prefix}.idx")) as index:
            counts.append(_write_dataset(path, data_bin / f"dict.{lang}.txt", index, limit))
            index.with_suffix(".bin").replace(f"{prefix}.bin")
    return counts


def _has_text_after(lines: int, path: Path) -> bool:
    return any(line.strip() for line in islice(read_lines(path), lines, None))


def _write_dictionary(texts: Sequence[Path], required: Iterable[str], out: Path) -> None:
    counts = count_words(texts)
    if symbol := next((symbol for symbol in _RESERVED if symbol in counts), None):
        lines = ((text, number, line) for text in texts for number, line in enumerate(read_lines(text), 1))
        text, number = next((text, number) for text, number, line in lines if symbol in line.split())
        cause = f"fairseq would read {symbol} as a control symbol; apply-subwords escapes it"
        raise InputError.at(text, number, cause)
    counts.update(dict.fromkeys(required, 0))
    subwords = sorted(counts, key=lambda subword: (-counts[subword], subword))
    fillers = (name for number in count() if (name := f"madeupword{number:04d}") not in counts)
    subwords += (next(fillers) for _ in range(-(len(_RESERVED) + len(subwords)) % _SIZE_STEP))
    write_lines(out, (f"{subword} {counts[subword]}" for subword in subwords))


def dictionary_subwords(dictionary: Path) -> list[str]:
    """In the order of their numbers, which start after the control symbols'."""
    return [line.partition(" ")[0] for line in dictionary.read_text(encoding="utf-8").split("\n") if line]


def _write_dataset(text: Path, dictionary: Path, index: Path, limit: int | None) -> int:
    """fairseq's memory-mapped format: the tokens in `.bin`, and each line's size and offset in `index`."""
    subwords = dictionary_subwords(dictionary)
    numbers = {subword: number for number, subword in enumerate(chain(_RESERVED, subwords))}
    dtype, type_code = (np.dtype("<u2"), 8) if len(numbers) < _UINT16_BELOW else (np.dtype("<u4"), 9)
    sizes = array("i")
    unknown = numbers[_UNKNOWN]
    with index.with_suffix(".bin").open("wb") as stream:
        for lengths, names, positions in numbered_words(islice(read_lines(text), limit), _END):
            sizes.extend(lengths)
            stream.write(np.array([numbers.get(name, unknown) for name in names], dtype)[positions].tobytes())
    offsets = (np.cumsum(sizes, dtype="<i8") - sizes) * dtype.itemsize
    header = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, type_code, len(sizes))
    index.write_bytes(header + sizes.tobytes() + offsets.tobytes())
    return len(sizes)
