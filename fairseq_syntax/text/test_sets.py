"""Sentences with their references, matched across files of any test-set format."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, repeat, zip_longest
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import staged
from fairseq_syntax.text.lines import (
    STDIN,
    read_lines,
    read_opening,
    squeeze,
    trim_blank_end,
    write_lines,
)
from fairseq_syntax.text.markup import Role, SegmentId, check_length, describe, is_markup, read_versions

logger = logging.getLogger(__name__)

MAX_FILE_CHARS = 50_000_000
NO_REFERENCE = "NO TRANSLATION AVAILABLE"  # What WMT's tools write where a segment has none.

References = list[list[str | None]]  # For each reference, one entry a sentence; None where it is absent.

# In fairseq-generate's log, S- is the source, T- the reference, H- the output and D- that detokenised.
_LOG_LINE = re.compile(r"[STHD]-[0-9]+\t")
_LOG_OUTPUT = re.compile(r"([HD])-([0-9]{1,9})\t(?:[-+0-9.e]+|-?inf|nan)(?:\t(.*))?")


@dataclass(frozen=True)
class Side:
    """One version of a test set: the source, one reference or one system's output."""

    path: Path
    texts: list[str]
    ids: list[SegmentId] | None = None
    name: str = ""
    in_test_suite: dict[SegmentId, bool] = field(default_factory=dict)  # For every segment of its file.

    @property
    def length(self) -> int:
        """Without a plain file's blank lines at the end."""
        return len(trim_blank_end(self.texts) if self.ids is None else self.texts)

    def take(self, positions: Sequence[int]) -> "Side":
        ids = self.ids and [self.ids[position] for position in positions]
        return replace(self, texts=[self.texts[position] for position in positions], ids=ids)


def holds_markup(path: Path, encoding: str = "utf-8") -> bool:
    # Peeking would use up a pipe.
    if path == STDIN or not path.is_file():
        return False
    return is_markup(read_opening(path, encoding))


def source_lines(lines: Iterator[str], path: Path) -> Iterator[str]:
    """The source segments if `lines`, read from `path`, are SGML or XML. Otherwise the lines, streamed."""
    blanks = 0
    for first in lines:
        if first.strip():
            whole = chain(repeat("", blanks), [first], lines)
            return (
                iter(_only_one(_sides(path, whole, "source"), "source").texts) if is_markup(first) else whole
            )
        blanks += 1
    return repeat("", blanks)


def read_sides(path: Path, role: Role, encoding: str = "utf-8", per_segment: int = 1) -> list[Side]:
    """Every version in a file. A plain file holds `per_segment` of them, on consecutive lines."""
    return _sides(path, read_lines(path, encoding, limit=MAX_FILE_CHARS), role, per_segment)


def read_side(path: Path, role: Role, encoding: str = "utf-8") -> Side:
    return _only_one(read_sides(path, role, encoding), role)


def _only_one(sides: Sequence[Side], role: Role) -> Side:
    if len(sides) > 1:
        raise InputError(f"{sides[0].path} holds {len(sides)} versions of the {role}; it must hold one")
    return sides[0]


def _sides(path: Path, stream: Iterable[str], role: Role, per_segment: int = 1) -> list[Side]:
    lines = []
    size = 0
    for number, line in enumerate(stream, 1):
        lines.append(line)
        size += len(line) + 1
        if size > MAX_FILE_CHARS:
            raise InputError.at(path, number, f"a test set is limited to {MAX_FILE_CHARS:,} characters")
    if is_markup(next((line for line in lines if line.strip()), "")):
        return [
            Side(path, list(texts.values()), list(texts), name, in_test_suite)
            for name, texts, in_test_suite in read_versions(path, "\n".join(lines), role)
        ]
    for number, line in enumerate(lines, 1):
        check_length(path, number, line)
    if any(map(_LOG_LINE.match, lines)):
        lines = _logged_outputs(path, lines, role)
    lines = trim_blank_end(lines, len(lines) - len(lines) % per_segment)
    if len(lines) % per_segment:
        raise InputError(f"{path} has {len(lines)} lines, which is not {per_segment} for each segment")
    return [Side(path, [squeeze(line) for line in lines[start::per_segment]]) for start in range(per_segment)]


def _logged_outputs(path: Path, lines: Sequence[str], role: Role) -> list[str]:
    """Each sentence's best translation in fairseq-generate's log, which is in the order of its batches."""
    found = [
        (number, match) for number, line in enumerate(lines, 1) if (match := _LOG_OUTPUT.fullmatch(line))
    ]
    if role != "hypothesis" or not found:
        first = next(number for number, line in enumerate(lines, 1) if _LOG_LINE.match(line))
        cause = (
            "this is fairseq-generate's log, and only its D- or H- lines can be read, as a system's output"
        )
        raise InputError.at(path, first, cause)
    kind = "D" if any(match[1] == "D" for _, match in found) else "H"
    found = [(number, match) for number, match in found if match[1] == kind]
    outputs: dict[int, str] = {}
    for index, nbest in groupby(found, key=lambda item: int(item[1][2])):
        number, best = next(nbest)
        if index in outputs:
            raise InputError.at(path, number, f"{kind}-{index} appears twice: give the log of one decoding")
        outputs[index] = best[3] or ""
    if missing := set(range(len(outputs))) - outputs.keys():
        raise InputError(f"{path} lacks {kind}-{min(missing)}: that sentence was not translated")
    return [outputs[index] for index in range(len(outputs))]


def read_references(
    paths: Sequence[Path], lead: Side, encoding: str = "utf-8", per_segment: int = 1
) -> References:
    """The references in `paths`, with one entry for each of `lead`'s texts."""
    sides = [side for path in paths for side in read_sides(path, "reference", encoding, per_segment)]
    positions, _, matched = _match(lead, [], sides)
    by_position = [dict(zip(positions, texts, strict=True)) for texts in matched]
    return [[texts.get(position) for position in range(len(lead.texts))] for texts in by_position]


def read_outputs(
    outputs: Sequence[Path],
    references: Sequence[Path],
    source: Path | None = None,
    encodings: tuple[str, str] = ("utf-8", "utf-8"),
    per_segment: int = 1,
    systems: Sequence[str] = (),
) -> tuple[list[Side], References]:
    """Systems' outputs and their references, all in one order.

    `encodings` is (the outputs', the others'). `systems` has a name for each output in SGML or XML, or none.
    """
    files = [read_sides(path, "hypothesis", encodings[0]) for path in outputs]
    marked = sum(bool(sides[0].ids) for sides in files)
    if systems and len(systems) != marked:
        raise InputError(f"give one --system for each output in SGML or XML: {marked}, not {len(systems)}")
    names = iter(systems)
    chosen = [_choose_system(sides, next(names, None) if sides[0].ids else None) for sides in files]
    lead = read_side(source, "source", encodings[1]) if source else chosen[0]
    sides = [side for path in references for side in read_sides(path, "reference", encodings[1], per_segment)]
    _, texts, matched = _match(lead, chosen, sides)
    return [
        Side(side.path, lines, name=side.name) for side, lines in zip(chosen, texts, strict=True)
    ], matched


def _choose_system(sides: Sequence[Side], name: str | None) -> Side:
    matching = [side for side in sides if name in (None, side.name)]
    if len(matching) != 1:
        known = ", ".join(repr(side.name) for side in sides)
        raise InputError(f"{sides[0].path} holds the output of {known}: choose one with --system")
    return matching[0]


def _match(
    lead: Side, outputs: Sequence[Side], references: Sequence[Side]
) -> tuple[list[int], list[list[str]], References]:
    """The positions in `lead` that are scored, and the outputs' and references' texts for those.

    `lead` is the source or the first output. Where it has no ids, it follows the first side that has all.
    """
    left_out = _left_out_by_wmt([lead, *references, *outputs], references)
    kept = _kept_positions(lead, left_out)
    lead = lead.take(kept)
    outputs = [side.take(_kept_positions(side, left_out)) for side in outputs]
    references = [side.take(_kept_positions(side, left_out)) for side in references]
    order = lead.ids or _order_of(references) or _order_of(outputs)
    size = len(order) or max(side.length for side in (lead, *outputs, *references))
    for side in (lead, *outputs, *(side for side in references if side.ids is None)):
        if not side.length <= size <= len(side.texts):
            raise _different_counts(side, size, [lead, *references, *outputs], sum(left_out.values()))
    scored = set(order)
    for side in (*outputs, *references):
        if extra := [segment for segment in side.ids or () if segment not in scored]:
            raise InputError(f"{lead.path} lacks {describe(extra[0])}, which {side.path} has")

    def arrange(side: Side) -> list[str]:
        if side.ids is None:
            return side.texts[:size]
        by_id = dict(zip(side.ids, side.texts, strict=True))
        return [by_id.get(segment, "") for segment in order]

    if any(left_out.values()):
        logger.info("left out %d segments that WMT does not score (test suites)", sum(left_out.values()))
    matched = [list(map(_reference, arrange(side))) for side in references]
    return kept[:size], list(map(arrange, outputs)), matched


def _left_out_by_wmt(sides: Sequence[Side], references: Sequence[Side]) -> dict[SegmentId, bool]:
    """For each segment of the whole test set, whether it is in a test suite or marked as untranslated."""
    for side in sides:
        # A file of nothing but test suites is given in order to score them.
        if any(side.in_test_suite.values()) and not all(side.in_test_suite.values()):
            return side.in_test_suite
    if any(side.ids for side in references):
        return {}
    rows = zip_longest(*(side.texts[: side.length] for side in references), fillvalue="")
    return {("", str(line)): set(texts) - {""} == {NO_REFERENCE} for line, texts in enumerate(rows, 1)}


def _kept_positions(side: Side, left_out: dict[SegmentId, bool]) -> list[int]:
    """A file may hold the segments that are left out, or may have been made without them."""
    if side.ids and not left_out.keys().isdisjoint(side.ids):
        return [position for position, segment in enumerate(side.ids) if not left_out.get(segment)]
    kept = [position for position, is_left_out in enumerate(left_out.values()) if not is_left_out]
    is_whole = side.length != len(kept) and side.length <= len(left_out) <= len(side.texts)
    return kept if is_whole and any(left_out.values()) else list(range(len(side.texts)))


def _order_of(sides: Sequence[Side]) -> list[SegmentId]:
    marked = [side for side in sides if side.ids]
    if not marked:
        return []
    fullest = max(marked, key=lambda side: side.length)
    if len({segment for side in marked for segment in side.ids or ()}) > fullest.length:
        raise InputError(f"no version in {fullest.path} has every segment, so --source must give their order")
    return fullest.ids or []


def _different_counts(side: Side, size: int, sides: Sequence[Side], left_out: int) -> InputError:
    other = next(other for other in sides if other.length == size)
    count = len(side.texts) if len(side.texts) < size else side.length
    aside = f", without the {left_out} that WMT does not score" if left_out else ""
    return InputError(
        f"the counts differ: {count} segments in {side.path}, but {size} in {other.path}{aside}"
    )


def _reference(text: str) -> str | None:
    return None if text in ("", NO_REFERENCE) else text


def first_references(references: References) -> list[str]:
    return [next(filter(None, texts), "") for texts in zip(*references, strict=True)]


def save_test_set(folder: Path, sources: Sequence[str], references: Sequence[Sequence[str | None]]) -> None:
    """As plain UTF-8 files `source`, `ref0`, `ref1` and so on, with a blank line for an absent reference."""
    with staged(folder) as draft:
        write_lines(draft / "source", sources)
        for number, reference in enumerate(references):
            write_lines(draft / f"ref{number}", (text or "" for text in reference))


def load_test_set(folder: Path) -> tuple[list[str], References]:
    references: References = []
    while (path := folder / f"ref{len(references)}").exists():
        references.append(list(map(_reference, read_lines(path))))
    return list(read_lines(folder / "source")), references
