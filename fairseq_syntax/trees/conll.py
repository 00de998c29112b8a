"""CoNLL-U and CoNLL-X.

The `conllu` package is not used: it reports no line numbers and accepts columns split by spaces.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.storage import text_writer
from fairseq_syntax.text.lines import read_lines, squeeze
from fairseq_syntax.trees.tree import Tree, find_cycle

MAX_BLOCK_LINES = 10_000

Block = list[tuple[int, str]]  # The numbered lines of one sentence, comments included.

_NOT_A_WORD = re.compile(r"#|[0-9]+[-.][0-9]+\t")  # A comment, a multiword range or an empty node.
_HEAD = re.compile("[0-9]{1,9}")
_CONFIDENCE = "HeadProb="


def read_trees(path: Path, encoding: str = "utf-8") -> Iterator[Tree]:
    return (tree for tree, _ in read_blocks(path, encoding))


def read_blocks(path: Path, encoding: str = "utf-8") -> Iterator[tuple[Tree, Block]]:
    """Each tree with the lines that it was read from."""
    return parse_blocks(read_lines(path, encoding), path)


def parse_blocks(
    lines: Iterable[str], path: Path, limit: int | None = MAX_BLOCK_LINES
) -> Iterator[tuple[Tree, Block]]:
    return ((parse_block(block, path), block) for block in split_blocks(lines, path, limit))


def split_blocks(lines: Iterable[str], path: Path, limit: int | None = MAX_BLOCK_LINES) -> Iterator[Block]:
    """The blocks that hold a word."""
    block: Block = []
    for number, line in enumerate(chain(lines, [""]), 1):
        if not (line := line.strip()):
            if not all(_NOT_A_WORD.match(text) for _, text in block):
                yield block
            block = []
        elif len(block) == limit:
            raise InputError.at(path, block[0][0], f"this sentence runs past the limit of {limit:,} lines")
        else:
            block.append((number, line))


def parse_block(block: Block, path: Path) -> Tree:
    rows = [(number, line) for number, line in block if not _NOT_A_WORD.match(line)]
    tree = Tree([], [], [], [], [], line=rows[0][0])
    for number, line in rows:
        try:
            _append_word(tree, line)
        except ValueError as error:
            raise InputError.at(path, number, str(error)) from None
    for (number, _), head in zip(rows, tree.heads, strict=True):
        if head is not None and head > len(rows):
            raise InputError.at(path, number, f"head {head} is out of range: there are {len(tree)} words")
    if cycle := find_cycle(tree.heads):
        raise InputError.at(path, rows[cycle[0] - 1][0], f"the heads of words {cycle} form a cycle")
    return tree


def _append_word(tree: Tree, line: str) -> None:
    columns = line.split("\t")
    spaced = columns != line.split()  # Few rows are, and the others need no cleaning.
    if spaced:
        columns = [column.strip() for column in columns]
    if len(columns) not in (8, 10):
        hint = " (spaces do not separate columns)" if len(line.split()) > len(columns) else ""
        raise ValueError(f"expected 8 or 10 tab-separated columns, found {len(columns)}{hint}")
    index, form, _, coarse_tag, fine_tag, _, head, label = columns[:8]
    if index != str(len(tree.words) + 1):
        raise ValueError(f"IDs are out of order: expected {len(tree) + 1}, found {excerpt(index)}")
    if not form:
        raise ValueError("FORM is empty")
    annotated = head not in ("_", "-1")
    if annotated and not _HEAD.fullmatch(head):
        raise ValueError(f"HEAD must be a word's ID, 0, -1 or _, not {excerpt(head)}")
    tree.words.append(squeeze(form) if spaced else form)
    tree.heads.append(int(head) if annotated else None)
    tree.labels.append(_value(label) if annotated else None)
    tree.confidences.append(_confidence(columns[9]) if annotated and len(columns) == 10 else None)
    tree.tags.append(_value(coarse_tag) or _value(fine_tag))


def _value(column: str) -> str | None:
    return None if column in ("_", "") else column


def _confidence(misc: str) -> float | None:
    for entry in misc.split("|"):
        if entry.startswith(_CONFIDENCE):
            try:
                if 0 <= (value := float(entry.removeprefix(_CONFIDENCE))) <= 1:
                    return value
            except ValueError:
                pass
            raise ValueError(f"HeadProb must be a number from 0 to 1: {excerpt(entry)}")
    return None


def format_tree(tree: Tree, block: Block | None = None) -> str:
    """CoNLL-U for one tree, with its closing blank line.

    With `block`, the lines that the words came from, their comments, ranges, lemmas, features and tags
    are kept. Enhanced dependencies and empty nodes belong to the replaced tree, so they go.
    """
    lines = [line for _, line in block] if block else [f"{i}\t{w}" for i, w in enumerate(tree.words, 1)]
    output = []
    for line in lines:
        columns = line.split("\t")
        if _NOT_A_WORD.match(line):
            if line.startswith("#") or "-" in columns[0]:
                output.append(line)
            continue
        columns += ["_"] * (10 - len(columns))
        word = int(columns[0]) - 1
        head, confidence = tree.heads[word], tree.confidences[word]
        misc = [] if columns[9] == "_" else _other_entries(columns[9])
        if confidence is not None:
            misc.append(f"{_CONFIDENCE}{confidence:g}")
        columns[3] = _value(columns[3]) or tree.tags[word] or "_"
        columns[6:] = [
            "_" if head is None else str(head),
            tree.labels[word] or "_",
            "_",
            "|".join(misc) or "_",
        ]
        output.append("\t".join(columns))
    return "\n".join(output) + "\n\n"


def _other_entries(misc: str) -> list[str]:
    return [entry for entry in misc.split("|") if entry != "_" and not entry.startswith(_CONFIDENCE)]


def write_trees(path: Path, trees: Iterable[Tree]) -> None:
    with text_writer(path) as stream:
        stream.writelines(map(format_tree, trees))
