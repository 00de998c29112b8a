"""The lines of a file that a recipe chooses, and a test set's groups and compounds on those lines."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation import compounds
from fairseq_syntax.recipes.sections import TestSet
from fairseq_syntax.text.lines import different_counts, read_lines, trim_blank_end, write_lines
from fairseq_syntax.text.test_sets import read_source

Item = TypeVar("Item")

# In a test set's folder.
GROUPS = "groups"
COMPOUNDS = "compounds"
LEXICON = "lexicon"

MAX_GROUPS = 50


def within_lines(items: Iterable[Item], lines: tuple[int, int] | None, path: Path) -> Iterator[Item]:
    """All are read, so that files of unequal length still show."""
    if lines is None:
        yield from items
        return
    number = 0
    for number, item in enumerate(items, 1):
        if lines[0] <= number <= lines[1]:
            yield item
    if number < lines[1]:
        raise InputError(f"the recipe asks for lines {lines[0]} to {lines[1]} of {path}, which has {number}")


def chosen_lines(files: TestSet, size: int) -> list[int]:
    """Of the `size` segments, counted from 0."""
    lines = list(within_lines(range(size), files.lines, files.source))
    if files.compounds and files.lexicon:
        lexicon = compounds.read_lexicon(files.lexicon, str(files.encoding))
        found = compounds.read_compounds(files.compounds, lexicon, str(files.encoding))
        _check_count(found, files.compounds, size, files.source)
        if files.part:
            validation, test = compounds.split_lines(found)
            lines = sorted(set(validation if files.part == "valid" else test).intersection(lines))
    if not lines:
        raise InputError(f"lines and part leave no segment of {files.source}")
    return lines


def copy_annotations(files: TestSet, langs: tuple[str, str] | None, out: Path) -> None:
    encoding = str(files.encoding)
    if not (files.groups or files.compounds):
        return
    size = len(read_source(files.source, files.references, encoding, langs).texts)
    lines = chosen_lines(files, size)
    for name, path in ((GROUPS, files.groups), (COMPOUNDS, files.compounds)):
        if path:
            written = trim_blank_end([line.strip() for line in read_lines(path, encoding)], size)
            _check_count(written, path, size, files.source)
            if name == GROUPS and len(set(written)) > MAX_GROUPS:
                raise InputError(
                    f"{path} names more than {MAX_GROUPS} groups: each line holds its group's name"
                )
            write_lines(out / name, (written[line] for line in lines))
    if files.lexicon:
        write_lines(out / LEXICON, read_lines(files.lexicon, encoding))


def _check_count(lines: Sequence[object], path: Path, size: int, source: Path) -> None:
    if len(lines) != size:
        raise different_counts(f"{len(lines)} lines in {path}", f"{size} segments in {source}")
