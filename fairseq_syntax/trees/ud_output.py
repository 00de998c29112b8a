"""A parser's trees as CoNLL-U that is valid at level 2 of Universal Dependencies."""

import re
from collections.abc import Sequence
from pathlib import Path

from fairseq_syntax.trees.conll import (
    COLUMNS_COMMENT,
    CONFIDENCE,
    FORM,
    HEAD,
    ID,
    MISC,
    UPOS,
    XPOS,
    Block,
    Row,
    block_rows,
    format_rows,
    tree_rows,
    value_of,
)
from fairseq_syntax.trees.tree import Tree

UNIVERSAL_TAGS = {
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
}

_NO_SPACE = "SpaceAfter=No"
_SENT_ID = re.compile(r"#\s*sent_id\s*=")
_TEXT = re.compile(r"#\s*text\s*=\s*(.*)")


def format_parsed_text(tree: Tree, text: str) -> str:
    """Format the tree of the line `text`. The line's number becomes the `sent_id`."""
    return _format([f"# sent_id = {tree.line}"], tree_rows(tree), text)


def format_parsed_block(tree: Tree, block: Block, path: Path) -> str:
    """`block` with the arcs of `tree`. Its comments, multiword tokens, lemmas, features and tags are kept.

    Enhanced dependencies and empty nodes belong to the replaced tree, so they go.
    """
    rows = [[cell or "_" for cell in row] for _, row in block_rows(block, path)]
    for row, parsed in zip((row for row in rows if "-" not in row[ID]), tree_rows(tree), strict=True):
        row[UPOS] = value_of(row[UPOS]) or parsed[UPOS]
        row[HEAD:MISC] = parsed[HEAD:MISC]
        # What has no `=` is CoNLL-X's PDEPREL, or another format's column.
        kept = [entry for entry in row[MISC].split("|") if "=" in entry and not entry.startswith(CONFIDENCE)]
        row[MISC] = _misc([*kept, parsed[MISC]])
    comments = [line for _, line in block.lines if line.startswith("#") and not COLUMNS_COMMENT.match(line)]
    if not any(map(_SENT_ID.match, comments)):
        comments.append(f"# sent_id = {tree.line}")
    return _format(comments, rows, text_of(block))


def text_of(block: Block) -> str:
    """The sentence as its comment `# text` writes it, if it has one."""
    return next((match[1] for _, line in block.lines if (match := _TEXT.match(line))), "")


def _format(comments: list[str], rows: list[Row], text: str) -> str:
    """Format one sentence, with `SpaceAfter=No` as `text` has it.

    If the tokens do not spell `text`, a new one is made from them.
    """
    tokens = _token_rows(rows)
    spaces = _spaces_after([row[FORM] for row in tokens], text)
    if spaces is None:
        text = "".join(row[FORM] if _NO_SPACE in row[MISC] else f"{row[FORM]} " for row in tokens).rstrip()
    for row, has_space in zip(tokens, spaces or (), strict=False):
        entries = row[MISC].split("|")
        if has_space:
            row[MISC] = _misc([entry for entry in entries if entry != _NO_SPACE])
        elif _NO_SPACE not in entries:
            row[MISC] = _misc([_NO_SPACE, *entries])
    for row in rows:
        if "-" not in row[ID] and row[UPOS] not in UNIVERSAL_TAGS:
            row[XPOS] = value_of(row[XPOS]) or row[UPOS]
            row[UPOS] = "X"
    place = next((index for index, line in enumerate(comments) if _TEXT.match(line)), len(comments))
    comments = [*comments[:place], f"# text = {text}", *comments[place + 1 :]]
    return "".join(f"{line}\n" for line in comments) + format_rows(rows)


def _token_rows(rows: Sequence[Row]) -> list[Row]:
    """The rows of the text's tokens, which leave out the words inside multiword tokens."""
    tokens = []
    covered = 0
    for row in rows:
        last = int(row[ID].rpartition("-")[2])
        if last > covered:
            tokens.append(row)
            covered = last
    return tokens


def _spaces_after(forms: Sequence[str], text: str) -> list[bool] | None:
    """For each form but the last, whether a space follows it in `text`. None if they do not spell it."""
    spaces = []
    place = 0
    for form in forms:
        if not text.startswith(form, place):
            return None
        place = end = place + len(form)
        while text[place : place + 1].isspace():
            place += 1
        spaces.append(place > end)
    return spaces[:-1] if place == len(text) else None


def _misc(entries: Sequence[str]) -> str:
    return "|".join(entry for entry in entries if entry != "_") or "_"
