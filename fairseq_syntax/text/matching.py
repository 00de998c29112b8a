"""Which segments of a source, its references and systems' outputs belong together."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from pathlib import Path

from fairseq_syntax.errors import InputError, setting
from fairseq_syntax.text.aligned import check_same_id
from fairseq_syntax.text.lines import trim_blank_end
from fairseq_syntax.text.markup import SegmentId, describe

logger = logging.getLogger(__name__)

NO_REFERENCE = "NO TRANSLATION AVAILABLE"  # What WMT's tools write where a segment has none.

References = list[list[str | None]]  # For each reference, one entry a sentence; None where it is absent.


@dataclass(frozen=True)
class Side:
    """One version of a test set: the source, one reference or one system's output."""

    path: Path
    texts: list[str]
    ids: list[SegmentId] | None = None
    name: str = ""
    in_test_suite: dict[SegmentId, bool] = field(default_factory=dict)  # For every segment of its file.
    line_ids: list[str] | None = None  # The ids of a plain file's `id<TAB>text` lines.
    lang: str = ""  # The language by which it was chosen from a file of both sides.

    @property
    def length(self) -> int:
        """The number of segments, without a plain file's blank lines at the end."""
        return len(trim_blank_end(self.texts) if self.ids is None else self.texts)

    def take(self, positions: Sequence[int]) -> "Side":
        ids = self.ids and [self.ids[position] for position in positions]
        return replace(self, texts=[self.texts[position] for position in positions], ids=ids)


def match_sides(
    lead: Side, outputs: Sequence[Side], references: Sequence[Side]
) -> tuple[list[int], list[list[str]], References]:
    """The positions in `lead` that are scored, and the outputs' and references' texts for those.

    `lead` is the source or the first output. Where it has no ids, it follows the first side that has all.
    """
    _check_line_ids([lead, *outputs, *references])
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
    matched = [list(map(as_reference, arrange(side))) for side in references]
    return kept[:size], list(map(arrange, outputs)), matched


def _check_line_ids(sides: Sequence[Side]) -> None:
    for side, other in pairwise(side for side in sides if side.line_ids):
        for number, ids in enumerate(zip(side.line_ids or (), other.line_ids or (), strict=False), 1):
            if all(ids):
                check_same_id(*ids, side.path, other.path, number)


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
    """The positions of the side's segments that are scored.

    A file may hold the segments that are left out, or may have been made without them.
    """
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
        raise InputError(
            f"no version in {fullest.path} has every segment, so a source in SGML or XML must give their "
            f"order ({setting('source')})"
        )
    return fullest.ids or []


def _different_counts(side: Side, size: int, sides: Sequence[Side], left_out: int) -> InputError:
    other = next(other for other in sides if other.length == size)
    count = len(side.texts) if len(side.texts) < size else side.length
    aside = f", without the {left_out} that WMT does not score" if left_out else ""
    return InputError(
        f"the counts differ: {count} segments in {side.path}, but {size} in {other.path}{aside}"
    )


def as_reference(text: str) -> str | None:
    return None if text in ("", NO_REFERENCE) else text
