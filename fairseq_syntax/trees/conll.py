"""Dependency trees in columns: CoNLL-U, CoNLL-U Plus, CoNLL-X, CoNLL-2009, CoreNLP's and DDParser's.

The `conllu` package is not used: it reports no line numbers and accepts columns split by spaces.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.storage import text_writer
from fairseq_syntax.text.lines import read_lines, squeeze
from fairseq_syntax.trees.faults import NO_KNOWN_FORMAT, Faults, refuse_sinica
from fairseq_syntax.trees.tree import Multiword, Tree, as_tokenized, find_cycle

MAX_BLOCK_LINES = 10_000
CONFIDENCE = "HeadProb="
REORDERED_COMMENT = "# reordered = yes"
COLUMNS_COMMENT = re.compile(r"#\s*global\.columns\s*=(.*)")

ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(10)
Row = list[str]  # CoNLL-U's ten columns.
Layout = tuple[str, ...]  # A format's columns, by the names that CoNLL-U has for them.

_CONLLU = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_CORENLP = ("ID", "FORM", "LEMMA", "XPOS", "", "HEAD", "DEPREL")
_CONLL_2009 = ("ID", "FORM", "LEMMA", "", "XPOS", "", "FEATS", "", "HEAD", "", "DEPREL", "")
_CONLL_2009_PREDICTED = ("ID", "FORM", "", "LEMMA", "", "XPOS", "", "FEATS", "", "HEAD", "", "DEPREL")

_NO_HEAD = ("_", "-1")
_NUMBER = re.compile("[0-9]{1,9}")
_RANGE_OR_EMPTY_NODE = re.compile("([0-9]{1,9})([-.])([0-9]{1,9})")
# DDParser's ninth column. A whole number there is CoNLL-X's PHEAD, unless DDParser's `-` follows.
_PROBABILITY = re.compile(r"[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?%?|[0-9]+([eE]-[0-9]+|%)")
_QUOTED_EMPTY_CELL = re.compile(r'\t"_"\t|\t"-"\t"-"')
_QUOTED_CELL = re.compile(r'(?<![^\t])"((?:[^"\t]|"")+)"(?![^\t])')


class Block(NamedTuple):
    """One sentence of a file."""

    lines: list[tuple[int, str]]  # With their numbers, and comments included.
    layout: Layout | None  # What a CoNLL-U Plus file declares.


def read_trees(path: Path, encoding: str = "utf-8", skip_bad: bool = False) -> Iterator[Tree]:
    """The trees over their syntactic words. An error lists all faulty trees; `skip_bad` leaves them out."""
    return (tree for tree, _ in parse_blocks(read_lines(path, encoding), path, skip_bad=skip_bad))


def read_treebank(path: Path, encoding: str = "utf-8", skip_bad: bool = False) -> Iterator[Tree]:
    """Read trees to train on. Their words are the tokens that the parser will meet in MT text."""
    return map(as_tokenized, read_trees(path, encoding, skip_bad))


def parse_blocks(
    lines: Iterable[str], path: Path, limit: int | None = MAX_BLOCK_LINES, skip_bad: bool = False
) -> Iterator[tuple[Tree, Block]]:
    """Each tree with the block that it was read from."""
    faults = Faults(path, skip_bad)
    for block in split_blocks(lines, path, limit):
        try:
            tree = parse_block(block, path)
        except InputError as fault:
            faults.add(str(fault))
            continue
        faults.sound_trees += 1
        if not faults.is_fatal:
            yield tree, block
    faults.report()


def split_blocks(lines: Iterable[str], path: Path, limit: int | None = MAX_BLOCK_LINES) -> Iterator[Block]:
    """Split the lines into sentences at blank lines. A block that holds only comments is skipped."""
    block: list[tuple[int, str]] = []
    layout = None
    from_spreadsheet = False
    for number, written in enumerate(chain(lines, [""]), 1):
        # A spreadsheet quotes some cells or all text. It shows by padded short lines, or quoted empty cells.
        if written.endswith("\t\t") or ('"' in written and _QUOTED_EMPTY_CELL.search(written)):
            from_spreadsheet = True
        if not (line := written.strip()):
            if from_spreadsheet:
                block = [(place, _QUOTED_CELL.sub(_unquoted, text)) for place, text in block]
            if not all(text.startswith("#") for _, text in block):
                yield Block(block, layout)
            block = []
            continue
        if len(block) == limit:
            raise InputError.at(path, block[0][0], f"this sentence runs past the limit of {limit:,} lines")
        if line.startswith("#"):
            refuse_sinica(path, number, line)
            if declared := COLUMNS_COMMENT.match(line):
                layout = tuple(declared[1].upper().split())
                if layout[:1] != ("ID",) or "FORM" not in layout:
                    raise InputError.at(path, number, "global.columns must start with ID, and name FORM")
        block.append((number, line))


def _unquoted(cell: re.Match[str]) -> str:
    return cell[1].replace('""', '"')


def block_rows(block: Block, path: Path) -> list[tuple[int, Row]]:
    """The numbered rows of words and multiword tokens, in CoNLL-U's columns whatever the file's are."""
    table = [(number, _cells(line)) for number, line in block.lines if not line.startswith("#")]
    layout = None
    rows = []
    for number, cells in table:
        if not cells[ID].isdecimal() and (other := _RANGE_OR_EMPTY_NODE.fullmatch(cells[ID])):
            if other[2] == "-":
                rows.append((number, _rearranged(cells, block.layout or _CONLLU)))
            continue
        try:
            row_layout = _layout_of(cells, block.layout)
        except ValueError as error:
            raise InputError.at(path, number, str(error)) from None
        layout = layout or row_layout
        if row_layout != layout:
            raise InputError.at(path, number, f"{len(cells)} columns, unlike the sentence's first word")
        rows.append((number, cells))
    if layout is None:
        raise InputError.at(path, table[0][0], "this sentence has no word")
    if layout == _CONLLU:
        return [(number, _completed(cells)) for number, cells in rows]
    # CoNLL-2009's parsers fill PHEAD, and leave HEAD empty.
    if layout == _CONLL_2009 and all(cells[layout.index("HEAD")] in _NO_HEAD for _, cells in rows):
        layout = _CONLL_2009_PREDICTED
    return [(number, cells if "-" in cells[ID] else _rearranged(cells, layout)) for number, cells in rows]


def _cells(line: str) -> list[str]:
    cells = line.split("\t")
    # Few rows have spaces, and the others need no cleaning.
    return cells if cells == line.split() else list(map(squeeze, cells))


def _layout_of(cells: list[str], declared: Layout | None) -> Layout:
    count = len(cells)
    if declared:
        if count != len(declared):
            raise ValueError(f"global.columns names {len(declared)} tab-separated columns, found {count}")
        return declared
    if count in (8, 10):
        return _CONLLU
    # A number in the seventh column is the HEAD of CoNLL-U that has lost or gained columns.
    if (count == len(_CORENLP) or count >= len(_CONLL_2009)) and not cells[HEAD].isdecimal():
        return _CORENLP if count == len(_CORENLP) else _CONLL_2009
    cause = f"expected 8 or 10 tab-separated columns, or CoreNLP's 7, or CoNLL-2009's, found {count}"
    if any(" " in cell for cell in cells) and cells[ID].partition(" ")[0].isdecimal():
        raise ValueError(f"{cause} (spaces do not separate columns)")
    if cells[0].startswith("("):
        raise ValueError("brackets, where dependency trees are expected (a pipe is read as CoNLL)")
    if count == 1:
        raise ValueError(f"{excerpt(cells[0], 40)} has no tab, and {NO_KNOWN_FORMAT}")
    raise ValueError(f"{cause}; a first line such as `# global.columns = ID FORM HEAD DEPREL` names others")


def _completed(cells: list[str]) -> Row:
    """Make a CoNLL-U row from CoNLL-X's eight columns, or from DDParser's ten, where `-` is an empty cell."""
    if len(cells) == 8:
        return [*cells, "_", "_"]
    if cells[FEATS] == cells[MISC] == "-":
        cells[UPOS:HEAD] = ["_" if cell == "-" else cell for cell in cells[UPOS:HEAD]]
    return cells


def _rearranged(cells: list[str], layout: Layout) -> Row:
    by_name = dict(zip(layout, cells, strict=False))
    return [by_name.get(name, "_") for name in _CONLLU]


def parse_block(block: Block, path: Path) -> Tree:
    rows = block_rows(block, path)
    word_lines = [number for number, row in rows if not _is_range(row)]
    comments = block.lines[: rows[0][0] - block.lines[0][0]]
    is_reordered = any(text == REORDERED_COMMENT for _, text in comments)
    tree = Tree([], [], [], [], [], line=word_lines[0], is_reordered=is_reordered)
    multiwords: list[Multiword] = []
    for number, row in rows:
        try:
            if _is_range(row):
                multiwords.append(_multiword(row, multiwords, len(word_lines)))
            else:
                _append_word(tree, row, len(word_lines))
        except ValueError as error:
            raise InputError.at(path, number, str(error)) from None
    if cycle := find_cycle(tree.heads):
        raise InputError.at(path, word_lines[cycle[0] - 1], f"the heads of words {cycle} form a cycle")
    return replace(tree, multiwords=tuple(multiwords)) if multiwords else tree


def _is_range(row: Row) -> bool:
    return "-" in row[ID] and bool(_RANGE_OR_EMPTY_NODE.fullmatch(row[ID]))


def _multiword(row: Row, earlier: Sequence[Multiword], size: int) -> Multiword:
    first, last = map(int, row[ID].split("-"))
    taken = earlier[-1].end if earlier else 0
    if not taken < first <= last <= size:
        raise ValueError(f"the range {row[ID]} overlaps another, or is not within the {size} words")
    if not row[FORM]:
        raise ValueError("FORM is empty")
    return Multiword(first - 1, last, row[FORM])


def _append_word(tree: Tree, row: Row, size: int) -> None:
    if row[ID] != str(len(tree.words) + 1):
        raise ValueError(f"IDs are out of order: expected {len(tree) + 1}, found {excerpt(row[ID])}")
    if not row[FORM]:
        raise ValueError("FORM is empty")
    head = label = confidence = None
    if row[HEAD] not in _NO_HEAD:
        if not _NUMBER.fullmatch(row[HEAD]):
            raise ValueError(f"HEAD must be a word's ID, 0, -1 or _, not {excerpt(row[HEAD])}")
        if (head := int(row[HEAD])) > size:
            raise ValueError(f"head {head} is out of range: there are {size} words")
        label = value_of(row[DEPREL])
        confidence = _confidence(row)
    tree.words.append(row[FORM])
    tree.heads.append(head)
    tree.labels.append(label)
    tree.confidences.append(confidence)
    tree.tags.append(_tag(row))


def value_of(cell: str) -> str | None:
    return None if cell in ("_", "") else cell


def _tag(row: Row) -> str | None:
    # `parse` writes a tag that UD lacks as XPOS.
    if row[UPOS] == "X" and CONFIDENCE in row[MISC]:
        return value_of(row[XPOS]) or "X"
    return value_of(row[UPOS]) or value_of(row[XPOS])


def _confidence(row: Row) -> float | None:
    for entry in row[MISC].split("|"):
        if entry.startswith(CONFIDENCE):
            return _probability(entry.removeprefix(CONFIDENCE), "HeadProb")
    if row[DEPS] not in ("_", "-") and (row[MISC] == "-" or _PROBABILITY.fullmatch(row[DEPS])):
        return _probability(row[DEPS], "an arc's probability in column 9")
    return None


def _probability(text: str, name: str) -> float:
    try:
        if 0 <= (value := float(text.replace(",", "."))) <= 1:
            return value
    except ValueError:
        pass
    raise ValueError(f"{name} must be a number from 0 to 1, not {excerpt(text)}")


def tree_rows(tree: Tree) -> list[Row]:
    """One row for each word, with its tag as UPOS."""
    columns = zip(tree.words, tree.tags, tree.heads, tree.labels, tree.confidences, strict=True)
    return [
        [
            *(str(number), word, "_", tag or "_", "_", "_"),
            *("_" if head is None else str(head), label or "_", "_"),
            "_" if confidence is None else f"{CONFIDENCE}{confidence:g}",
        ]
        for number, (word, tag, head, label, confidence) in enumerate(columns, 1)
    ]


def format_rows(rows: Iterable[Row]) -> str:
    """Format the rows, and the blank line that closes a sentence."""
    return "\n".join(map("\t".join, rows)) + "\n\n"


def format_tree(tree: Tree) -> str:
    rows = tree_rows(tree)
    for start, end, form in reversed(tree.multiwords):
        rows.insert(start, [f"{start + 1}-{end}", form, *["_"] * 8])
    return format_rows([[REORDERED_COMMENT], *rows] if tree.is_reordered else rows)


def write_trees(path: Path, trees: Iterable[Tree]) -> None:
    with text_writer(path) as stream:
        stream.writelines(map(format_tree, trees))
