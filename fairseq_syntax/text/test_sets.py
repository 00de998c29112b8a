"""Sentences with their references, matched across files of any test-set format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import staged
from fairseq_syntax.text.lines import MAX_LINE_CHARS, STDIN, read_lines, read_opening, squeeze, write_lines
from fairseq_syntax.text.markup import Role, SegmentId, describe, is_markup, read_versions

MAX_FILE_CHARS = 50_000_000

References = list[list[str | None]]  # For each reference, one entry a sentence; None where it is absent.


@dataclass(frozen=True)
class Side:
    """One version of a test set: the source, one reference or one system's output."""

    path: Path
    texts: list[str]
    ids: list[SegmentId] | None = None


def holds_markup(path: Path, encoding: str = "utf-8") -> bool:
    # Peeking would use up a pipe.
    if path == STDIN or not path.is_file():
        return False
    return is_markup(read_opening(path, encoding))


def read_sides(path: Path, role: Role, encoding: str = "utf-8", per_segment: int = 1) -> list[Side]:
    """Every version in a file. A plain file holds `per_segment` of them, on consecutive lines."""
    lines, size = [], 0
    # XML may stand on one line, so the line limit waits until the format is known.
    for number, line in enumerate(read_lines(path, encoding, limit=MAX_FILE_CHARS), 1):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_FILE_CHARS:
            raise InputError.at(path, number, f"a test set is limited to {MAX_FILE_CHARS:,} characters")
    if is_markup(next((line for line in lines if line.strip()), "")):
        versions = read_versions(path, "\n".join(lines), role)
        return [Side(path, list(version.values()), list(version)) for version in versions]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARS:
            raise InputError.at(path, number, f"longer than the limit of {MAX_LINE_CHARS:,} characters")
    if len(lines) % per_segment:
        raise InputError(f"{path} has {len(lines)} lines, which is not {per_segment} for each segment")
    return [Side(path, [squeeze(line) for line in lines[start::per_segment]]) for start in range(per_segment)]


def read_side(path: Path, role: Role, encoding: str = "utf-8") -> Side:
    first, *others = read_sides(path, role, encoding)
    if others:
        raise InputError(f"{path} holds {1 + len(others)} versions of the {role}; it must hold one")
    return first


def read_references(
    paths: Sequence[Path], lead: Side, encoding: str = "utf-8", per_segment: int = 1
) -> References:
    """The references in `paths`, in the order of `lead`, a source or a system's output.

    Where `lead` has no ids, its lines follow the first reference that has all the segments.
    """
    sides = [side for path in paths for side in read_sides(path, "reference", encoding, per_segment)]
    marked = sorted((side for side in sides if side.ids), key=lambda side: -len(side.texts))
    known = dict.fromkeys(segment for side in marked for segment in side.ids or ())
    counts = [(side.path, len(known) if side.ids else len(side.texts)) for side in sides]
    for path, count in counts:
        if count != len(lead.texts) and not (lead.ids and count == len(known) and set(known) < set(lead.ids)):
            raise _different_counts(lead, path, count)
    order = lead.ids or list(known)
    if not lead.ids and marked and len(marked[0].texts) < len(known):
        raise InputError(
            f"no reference in {marked[0].path} has every segment, so --source must give their order"
        )
    for segment in known.keys() - set(order):
        raise InputError(f"{lead.path} lacks {describe(segment)}, which the references have")
    references: References = []
    for side in sides:
        by_id = dict(zip(side.ids or (), side.texts, strict=False))
        references.append([text or None for text in (map(by_id.get, order) if side.ids else side.texts)])
    return references


def read_source(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Text to translate: a markup file's segments, or lines, streamed, with an over-long one cut."""
    if holds_markup(path, encoding):
        return iter(read_side(path, "source", encoding).texts)
    return read_lines(path, encoding, cut=True)


def read_outputs(
    outputs: Sequence[Path],
    references: Sequence[Path],
    source: Path | None = None,
    encodings: tuple[str, str] = ("utf-8", "utf-8"),
    per_segment: int = 1,
) -> tuple[list[list[str]], References]:
    """Systems' outputs and their references, all in one order. `encodings` is (the outputs', the others')."""
    sides = [read_side(path, "hypothesis", encodings[0]) for path in outputs]
    lead = read_side(source, "source", encodings[1]) if source else sides[0]
    texts = []
    for side in sides:
        if len(side.texts) != len(lead.texts):
            raise _different_counts(lead, side.path, len(side.texts))
        by_id = dict(zip(side.ids or (), side.texts, strict=False))
        for segment in set(lead.ids or ()) - by_id.keys() if by_id else ():
            raise InputError(f"{side.path} lacks {describe(segment)}, which {lead.path} has")
        texts.append([by_id[segment] for segment in lead.ids] if lead.ids and by_id else side.texts)
    return texts, read_references(references, lead, encodings[1], per_segment)


def first_references(references: References) -> list[str]:
    return [next(filter(None, texts), "") for texts in zip(*references, strict=True)]


def save_test_set(folder: Path, sources: Sequence[str], references: Sequence[Sequence[str | None]]) -> None:
    """As plain UTF-8 files `source`, `ref0`, `ref1` and so on, with a blank line for an absent reference."""
    with staged(folder) as draft:
        write_lines(draft / "source", sources)
        for number, reference in enumerate(references):
            write_lines(draft / f"ref{number}", (text or "" for text in reference))


def load_test_set(folder: Path) -> tuple[list[str], References]:
    paths = (folder / f"ref{number}" for number in range(len(list(folder.glob("ref*")))))
    return list(read_lines(folder / "source")), [
        [text or None for text in read_lines(path)] for path in paths
    ]


def _different_counts(lead: Side, path: Path, count: int) -> InputError:
    return InputError(f"the counts differ: {len(lead.texts)} segments in {lead.path}, but {count} in {path}")
