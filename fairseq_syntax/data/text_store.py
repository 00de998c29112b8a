"""Subword text into a data-bin, with the bytes that `fairseq-preprocess` would write.

fairseq's own classes are not used: importing them, and torch, takes longer than binarising a small corpus.
"""

import pickle
import shutil
import struct
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import refuse_filled_folder, staged, staged_together
from fairseq_syntax.text.files import NumberedChunk, numbered_subwords
from fairseq_syntax.text.lines import MAX_SEGMENTED_CHARS, read_lines, write_lines
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.subwords import SubwordModel

SubwordModels = Sequence[SubwordModel | None]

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
    models: SubwordModels = (None, None),
) -> None:
    """A new data-bin. `splits` gives the source and target file of each.

    Unless `dictionaries` are given, `train` makes one for each side, or one `joined` for both.
    It has that side's `required` subwords too. `models` turn files of words into subwords as they are read.
    """
    refuse_filled_folder(data_bin)
    with staged(data_bin) as draft:
        draft.mkdir()
        chunks = {split: _numbered(files, models) for split, files in splits.items()}
        outs = [draft / f"dict.{lang}.txt" for lang in langs]
        if dictionaries:
            for dictionary, out in zip(dictionaries, outs, strict=True):
                shutil.copyfile(dictionary, out)
        else:
            # Reading and encoding take most of the time, so `train` is kept from this pass for the next.
            spools = [draft.with_name(f"{draft.name}.{side}") for side in range(2)]
            counts = list(map(_count_and_spool, chunks["train"], splits["train"], spools))
            chunks["train"] = list(map(_unspool, spools))
            for side, out in enumerate(outs):
                if joined:
                    _write_dictionary(counts[0] + counts[1], chain(*required), out)
                else:
                    _write_dictionary(counts[side], required[side], out)
        for split, files in splits.items():
            sources, targets = _write_split(draft, langs, split, chunks[split])
            pairs = min(sources, targets)
            if sources != targets and any(_has_text_after(pairs, path) for path in files):
                raise InputError(
                    f"the counts differ: {sources} lines in {files[0]}, but {targets} in {files[1]}"
                )
            if not pairs:
                raise InputError(f"{files[0]} is empty")
            if sources != targets:
                # Again, without the blank lines at one side's end.
                _write_split(draft, langs, split, _numbered(files, models, pairs))


def binarize_split(
    data_bin: Path,
    langs: tuple[str, str],
    split: str,
    files: tuple[Path, Path],
    models: SubwordModels = (None, None),
) -> None:
    """Add a split, with the dictionaries that the data-bin has."""
    _write_split(data_bin, langs, split, _numbered(files, models))


def _numbered(
    files: Sequence[Path], models: SubwordModels, limit: int | None = None
) -> list[Iterator[NumberedChunk]]:
    return [
        numbered_subwords(islice(read_lines(path, limit=MAX_SEGMENTED_CHARS), limit), _END, model)
        for path, model in zip(files, models, strict=True)
    ]


def _write_split(
    data_bin: Path, langs: tuple[str, str], split: str, sides: Sequence[Iterator[NumberedChunk]]
) -> list[int]:
    """Returns each side's line count."""
    prefix = f"{split}.{'-'.join(langs)}"
    files = [data_bin / f"{prefix}.{lang}.{kind}" for lang in langs for kind in ("bin", "idx")]
    with staged_together(files) as drafts:
        return [
            _write_dataset(chunks, data_bin / f"dict.{lang}.txt", tokens, index)
            for lang, chunks, (tokens, index) in zip(langs, sides, chunked(drafts, 2), strict=True)
        ]


def _has_text_after(lines: int, path: Path) -> bool:
    return any(line.strip() for line in islice(read_lines(path), lines, None))


def _count_and_spool(chunks: Iterator[NumberedChunk], text: Path, spool: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    with spool.open("wb") as stream:
        for lengths, names, positions in chunks:
            counts.update(dict(zip(names, np.bincount(positions).tolist(), strict=True)))
            counts[_END] -= len(lengths)
            pickle.dump((lengths, names, positions), stream)
    if symbol := next((symbol for symbol in _RESERVED if counts[symbol]), None):
        number = next(number for number, line in enumerate(read_lines(text), 1) if symbol in line.split())
        cause = f"fairseq would read {symbol} as a control symbol; apply-subwords escapes it"
        raise InputError.at(text, number, cause)
    del counts[_END]
    return counts


def _unspool(spool: Path) -> Iterator[NumberedChunk]:
    with spool.open("rb") as stream:
        while stream.peek(1):
            yield pickle.load(stream)


def _write_dictionary(counts: Counter[str], required: Iterable[str], out: Path) -> None:
    counts.update(dict.fromkeys(required, 0))
    subwords = sorted(counts, key=lambda subword: (-counts[subword], subword))
    fillers = (name for number in count() if (name := f"madeupword{number:04d}") not in counts)
    subwords += (next(fillers) for _ in range(-(len(_RESERVED) + len(subwords)) % _SIZE_STEP))
    write_lines(out, (f"{subword} {counts[subword]}" for subword in subwords))


def dictionary_subwords(dictionary: Path) -> list[str]:
    """In the order of their numbers, which start after the control symbols'."""
    return [line.partition(" ")[0] for line in dictionary.read_text(encoding="utf-8").split("\n") if line]


def _write_dataset(chunks: Iterator[NumberedChunk], dictionary: Path, tokens: Path, index: Path) -> int:
    """fairseq's memory-mapped format: the `tokens`, and each line's size and offset in `index`."""
    subwords = dictionary_subwords(dictionary)
    numbers = {subword: number for number, subword in enumerate(chain(_RESERVED, subwords))}
    dtype, type_code = (np.dtype("<u2"), 8) if len(numbers) < _UINT16_BELOW else (np.dtype("<u4"), 9)
    sizes = array("i")
    unknown = numbers[_UNKNOWN]
    with tokens.open("wb") as stream:
        for lengths, names, positions in chunks:
            sizes.extend(lengths)
            stream.write(np.array([numbers.get(name, unknown) for name in names], dtype)[positions].tobytes())
    offsets = (np.cumsum(sizes, dtype="<i8") - sizes) * dtype.itemsize
    header = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, type_code, len(sizes))
    index.write_bytes(header + sizes.tobytes() + offsets.tobytes())
    return len(sizes)
