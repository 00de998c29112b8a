"""Sentences with their references, matched across files of any test-set format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat, zip_longest
from pathlib import Path

from fairseq_syntax.errors import InputError, reword_settings, setting
from fairseq_syntax.storage import staged
from fairseq_syntax.text import generate_log
from fairseq_syntax.text.aligned import without_id
from fairseq_syntax.text.corpus_files import Layout, read_corpus_file
from fairseq_syntax.text.forms import (
    has_ids,
    has_tab_columns,
    holds_both_sides,
    refuse_containers,
    refuse_other_forms,
    unpacked,
)
from fairseq_syntax.text.languages import script_mismatch
from fairseq_syntax.text.lines import (
    read_lines,
    read_opening,
    squeeze,
    trim_blank_end,
    write_lines,
)
from fairseq_syntax.text.markup import Role, check_length, is_markup, read_versions
from fairseq_syntax.text.matching import References, Side, as_reference, match_sides
from fairseq_syntax.text.tables import tab_rows
from fairseq_syntax.text.translation_memories import LANGUAGE_OPTION

MAX_FILE_CHARS = 50_000_000
_PER_SEGMENT_OPTION = setting("references_per_segment", "--refs-per-segment")


def holds_markup(path: Path, encoding: str = "utf-8") -> bool:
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
    """Every version in a file. A plain file holds `per_segment` of them, between tabs or line by line."""
    inner = unpacked(path)
    refuse_containers(inner)
    sides = _sides(inner, read_lines(inner, encoding, limit=MAX_FILE_CHARS), role, per_segment)
    return [replace(side, path=path) for side in sides]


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
    if not generate_log.is_log(lines):
        return _plain_sides(path, lines, role, per_segment)
    if role != "hypothesis":
        raise generate_log.refusal(path, lines)
    return [Side(path, list(map(squeeze, generate_log.logged_outputs(path, lines))))]


def _plain_sides(path: Path, lines: list[str], role: Role, per_segment: int) -> list[Side]:
    if per_segment > 1 and has_tab_columns(lines) and not has_ids(lines):
        return _columns(path, trim_blank_end(lines), per_segment)
    remedy = f"If they are references, say how many ({_PER_SEGMENT_OPTION})" if role == "reference" else ""
    refuse_other_forms(path, lines, remedy)
    lines = trim_blank_end(lines, len(lines) - len(lines) % per_segment)
    if len(lines) % per_segment:
        raise InputError(f"{path} has {len(lines)} lines, which is not {per_segment} for each segment")
    versions = [lines[start::per_segment] for start in range(per_segment)]
    if not has_ids(lines):
        return [Side(path, list(map(squeeze, texts))) for texts in versions]
    return [
        Side(
            path,
            [squeeze(without_id(line)) for line in texts],
            line_ids=[line.partition("\t")[0] for line in texts],
        )
        for texts in versions
    ]


def _columns(path: Path, lines: Sequence[str], count: int) -> list[Side]:
    """Read references between tabs, as sacrebleu takes them. A line may lack the last ones."""
    try:
        rows = list(tab_rows(path, [line.rstrip() for line in lines]))
    except InputError as error:
        remedy = "give each reference in a file of its own"
        raise InputError(reword_settings(str(error), lambda *_: remedy)) from None
    for number, cells in rows:
        if len(cells) > count:
            cause = f"{len(cells)} references between tabs, not {count} ({_PER_SEGMENT_OPTION})"
            raise InputError.at(path, number, cause)
    columns = zip_longest(*(row.cells for row in rows), fillvalue="")
    return [Side(path, list(column)) for column in columns]


def read_source(path: Path, references: Sequence[Path], encoding: str, langs: tuple[str, str] | None) -> Side:
    """Read a test set's source. With `langs`, it and each reference may be a corpus in one file."""
    if langs and holds_both_sides(path, encoding, path in references):
        return _both_sides(path, langs, encoding)[0]
    return read_side(path, "source", encoding)


def _reference_sides(
    paths: Sequence[Path], source: Path | None, encoding: str, per_segment: int, langs: tuple[str, str] | None
) -> list[Side]:
    sides = []
    for path in paths:
        if langs and holds_both_sides(path, encoding, path == source):
            sides.append(_both_sides(path, langs, encoding)[1])
        else:
            sides += read_sides(path, "reference", encoding, per_segment)
    return sides


def _both_sides(path: Path, langs: tuple[str, str], encoding: str) -> list[Side]:
    def by_extract(flags: str, key: str) -> str:
        if key in ("encoding", "lang"):
            return setting(key, flags)
        return f"a test set has no such setting: `fairseq-syntax extract` with {flags} writes two plain files"

    try:
        pairs = list(read_corpus_file(path, langs, None, Layout(), encoding))
    except InputError as error:
        raise InputError(reword_settings(str(error), by_extract)) from None
    sides = [Side(path, [pair[side] for pair in pairs], lang=lang) for side, lang in enumerate(langs)]
    for side in sides:
        if cause := script_mismatch(side.texts, side.lang):
            raise InputError(f"{path}: {cause}; name the languages of its two sides ({LANGUAGE_OPTION})")
    return sides


def read_references(
    paths: Sequence[Path],
    lead: Side,
    encoding: str = "utf-8",
    per_segment: int = 1,
    langs: tuple[str, str] | None = None,
) -> References:
    """The references in `paths`, with one entry for each of `lead`'s texts."""
    sides = _reference_sides(paths, lead.path, encoding, per_segment, langs)
    positions, _, matched = match_sides(lead, [], sides)
    by_position = [dict(zip(positions, texts, strict=True)) for texts in matched]
    return [[texts.get(position) for position in range(len(lead.texts))] for texts in by_position]


def read_outputs(
    outputs: Sequence[Path],
    references: Sequence[Path],
    source: Path | None = None,
    encodings: tuple[str, str] = ("utf-8", "utf-8"),
    per_segment: int = 1,
    systems: Sequence[str] = (),
    langs: tuple[str, str] | None = None,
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
    lead = read_source(source, references, encodings[1], langs) if source else chosen[0]
    sides = _reference_sides(references, source, encodings[1], per_segment, langs)
    for output in chosen:
        _check_output(output, [lead, *sides] if source else sides)
    _, texts, matched = match_sides(lead, chosen, sides)
    return [
        Side(side.path, lines, name=side.name) for side, lines in zip(chosen, texts, strict=True)
    ], matched


def _check_output(output: Side, test_set: Sequence[Side]) -> None:
    if output.line_ids and not any(side.line_ids for side in test_set):
        cause = "each line has an id before a tab, and the references have none to match it with"
        remedy = "If the lines are in their order, drop the ids with `cut -f 2`"
        raise InputError.at(output.path, 1, f"{cause}. {remedy}")
    if (lang := test_set[-1].lang) and (mismatch := script_mismatch(output.texts, lang)):
        remedy = f"say which side of {test_set[-1].path} is the reference ({LANGUAGE_OPTION})"
        raise InputError(f"{output.path}: {mismatch}; {remedy}")


def _choose_system(sides: Sequence[Side], name: str | None) -> Side:
    matching = [side for side in sides if name in (None, side.name)]
    if len(matching) != 1:
        known = ", ".join(repr(side.name) for side in sides)
        raise InputError(f"{sides[0].path} holds the output of {known}: choose one with --system")
    return matching[0]


def first_references(references: References) -> list[str]:
    return [next(filter(None, texts), "") for texts in zip(*references, strict=True)]


def save_test_set(folder: Path, sources: Sequence[str], references: Sequence[Sequence[str | None]]) -> None:
    """Write the UTF-8 files `source`, `ref0`, `ref1` and so on, with a blank line for an absent reference."""
    with staged(folder) as draft:
        write_lines(draft / "source", sources)
        for number, reference in enumerate(references):
            write_lines(draft / f"ref{number}", (text or "" for text in reference))


def load_test_set(folder: Path) -> tuple[list[str], References]:
    references: References = []
    while (path := folder / f"ref{len(references)}").exists():
        references.append(list(map(as_reference, read_lines(path))))
    return list(read_lines(folder / "source")), references
