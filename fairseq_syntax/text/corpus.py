"""Parallel text in each form that it comes in."""

from collections.abc import Iterator, Sequence
from itertools import tee
from operator import itemgetter
from pathlib import Path

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.aligned import IWSLT_OPENING, Pair, pair_lines
from fairseq_syntax.text.corpus_files import Layout, checked_pairs, read_corpus_file
from fairseq_syntax.text.entities import without_entities
from fairseq_syntax.text.forms import CorpusFormat, unpacked
from fairseq_syntax.text.lines import MAX_LINE_CHARS, read_opening
from fairseq_syntax.text.test_sets import holds_markup, read_references, read_side


def read_corpus(
    files: Sequence[Path],
    langs: tuple[str, str],
    *,
    format: CorpusFormat | None = None,
    columns: tuple[int, int] | None = None,
    keys: tuple[str, str] | None = None,
    skip_rows: int | None = None,
    quoted: bool | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
    source_has_trees: bool = False,
) -> Iterator[Pair]:
    """The pairs of a source and a target file, or of one file in `format`, with HTML entities decoded.

    A source that has trees stays as it is written, since they spell it.
    """
    if len(files) > 2 or (len(files) == 2 and format):
        raise InputError("name a source and a target file, or one file that holds both")
    layout = Layout(columns, keys, skip_rows, quoted, delimiter)
    if len(files) == 1:
        pairs = read_corpus_file(files[0], langs, format, layout, encoding)
    else:
        layout.check(files[0], None)
        pairs = read_aligned(files[0], files[1], encoding)
        pairs = checked_pairs(files[0], pairs, langs, "name the source's file first")
    sources, targets = (map(itemgetter(side), copy) for side, copy in enumerate(tee(pairs)))
    return zip(
        sources if source_has_trees else without_entities(sources, f"{files[0]} ({langs[0]})"),
        without_entities(targets, f"{files[-1]} ({langs[1]})"),
        strict=True,
    )


def read_aligned(
    source: Path, target: Path, encoding: str = "utf-8", limit: int = MAX_LINE_CHARS
) -> Iterator[Pair]:
    """Pairs from two plain files, streamed, or from test-set markup with its first reference."""
    source, target = unpacked(source), unpacked(target)
    if _is_test_set(source, encoding) or _is_test_set(target, encoding):
        lead = read_side(source, "source", encoding)
        references = read_references([target], lead, encoding)[0]
        return ((text, reference or "") for text, reference in zip(lead.texts, references, strict=True))
    return pair_lines(source, target, encoding, limit)


def _is_test_set(path: Path, encoding: str) -> bool:
    if not holds_markup(path, encoding):
        return False
    opening = read_opening(path, encoding)
    return "<seg" in opening or not IWSLT_OPENING.match(opening)
