"""Two plain files whose lines belong together."""

import logging
import re
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.text.forms import OPENING_LINES, has_ids, refuse_containers, refuse_other_forms
from fairseq_syntax.text.lines import MAX_LINE_CHARS, different_counts, read_lines, squeeze

logger = logging.getLogger(__name__)

Pair = tuple[str, str]

_IWSLT_TAGS = "url|keywords|speaker|talkid|title|description|reviewer|translator|transcript"
IWSLT_OPENING = re.compile(r"\s*(<doc\b[^>\n]*>\s*)?<(url|keywords|speaker|talkid)>")
_IWSLT_TAG_LINE = re.compile(rf"\s*</?(doc|{_IWSLT_TAGS})(\s[^>]*)?/?>")


def pair_lines(source: Path, target: Path, encoding: str, limit: int = MAX_LINE_CHARS) -> Iterator[Pair]:
    """Pair the lines of two files. Their counts must agree, with or without the blank lines at their ends."""
    sources, source_has_ids = _side(source, encoding, limit)
    targets, target_has_ids = _side(target, encoding, limit)
    last_source = last_target = 0  # The last lines with text.
    is_uneven = False
    for number, (first, second) in enumerate(zip_longest(sources, targets), 1):
        if source_has_ids and target_has_ids and first and second:
            check_same_id(first.partition("\t")[0], second.partition("\t")[0], source, target, number)
        if first := first and squeeze(without_id(first) if source_has_ids else first):
            last_source = number
        if second := second and squeeze(without_id(second) if target_has_ids else second):
            last_target = number
        if first is None or second is None:
            is_uneven = True
        else:
            yield first, second
    if is_uneven and last_source != last_target:
        raise different_counts(f"{last_source} lines in {source}", f"{last_target} in {target}")


def read_sentences(path: Path, encoding: str) -> Iterator[str]:
    """Read one side of a corpus alone, line for line, without any ids."""
    opening, lines = _checked_lines(path, encoding, MAX_LINE_CHARS)
    yield from map(without_id, lines) if has_ids(opening) else lines


def _checked_lines(path: Path, encoding: str, limit: int) -> tuple[list[str], Iterator[str]]:
    """The first lines, and all lines."""
    refuse_containers(path)
    lines = read_lines(path, encoding, limit=limit)
    opening = list(islice(lines, OPENING_LINES))
    refuse_other_forms(path, opening)
    return opening, chain(opening, lines)


def _side(path: Path, encoding: str, limit: int) -> tuple[Iterator[str], bool]:
    """A side's lines, and whether they have ids.

    The lines that describe a talk in IWSLT's files are left out.
    """
    opening, lines = _checked_lines(path, encoding, limit)
    if IWSLT_OPENING.match("\n".join(opening[:3])):
        logger.info("%s: leaving out IWSLT's tag lines", path)
        lines = (line for line in lines if not _IWSLT_TAG_LINE.match(line))
    return lines, has_ids(opening)


def without_id(line: str) -> str:
    return line.split("\t", 1)[-1]


def check_same_id(this: str, other: str, path: Path, other_path: Path, number: int) -> None:
    if this.strip() != other.strip():
        raise InputError.at(
            path,
            number,
            f"the id before the tab is {excerpt(this, 40)}, but {excerpt(other, 40)} in {other_path}. "
            "Put both files in one order or, if their lines do belong together, drop the ids with `cut -f 2`",
        )
