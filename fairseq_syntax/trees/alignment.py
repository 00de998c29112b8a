"""Pairing trees with lines of text, and finding each word's pieces in a line of subwords."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.text.escapes import BPE_MARK, WORD_MARK, unescape
from fairseq_syntax.text.lines import read_lines, zip_counted
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.files import read_either
from fairseq_syntax.trees.tree import Tree

Match = TypeVar("Match")
Pieces = list[Sequence[str]]


def match_trees(
    trees: Path,
    lines: Iterable[tuple[int, str]],
    text: Path,
    match: Callable[[Tree, str], Match | None],
    encoding: str = "utf-8",
    read: Callable[[Path, str], Iterable[Any]] = read_trees,
) -> Iterator[tuple[int, Any, Match]]:
    """Each numbered line of `text` with its tree and what `match` makes of the two, None being an error.

    A blank line has no tree, since CoNLL cannot write an empty one.
    """
    filled = ((number, line) for number, line in lines if line.strip())
    pairs = zip_counted(read(trees, encoding), filled, f"trees in {trees}", f"sentences in {text}")
    for tree, (number, line) in pairs:
        if (matched := match(tree, line)) is not None:
            yield number, tree, matched
            continue
        message = (
            f"the tree's words do not spell the sentence\n  {place(trees, tree.line)}: "
            f"{excerpt(' '.join(tree.words))}\n  {place(text, number)}: {excerpt(line)}"
        )
        try:
            for _ in pairs:
                pass
        except InputError as also:
            message += f"\n  and {also}"
        raise InputError(message)


def trees_with_pieces(trees: Path, subwords: Path, encoding: str = "utf-8") -> Iterator[tuple[Any, Pieces]]:
    """Dependency trees, or `plain` phrase trees."""
    lines = enumerate(read_lines(subwords, encoding), 1)
    matches = match_trees(
        trees, lines, subwords, lambda tree, line: group_pieces(tree.words, line), encoding, read_either
    )
    return ((tree, pieces) for _, tree, pieces in matches)


def group_pieces(words: Sequence[str], line: str) -> Pieces | None:
    """The pieces of each word in a line of subword-nmt's or SentencePiece's output, if it spells them."""
    pieces = line.split()
    return _group(words, pieces, _bpe_ends) or _group(words, pieces, _sentencepiece_ends)


def _group(
    words: Sequence[str], pieces: list[str], ends_of: Callable[[str, list[str], int], Iterator[int]]
) -> Pieces | None:
    # Text from other tools can be ambiguous (`a@@` may be a whole word), so every reading is followed.
    starts_by_end: list[dict[int, int]] = []
    reached = {0: 0}
    for word in words:
        reached = {end: start for start in reached for end in ends_of(word, pieces, start)}
        starts_by_end.append(reached)
    if (end := len(pieces)) not in reached:
        return None
    groups: Pieces = []
    for starts in reversed(starts_by_end):
        groups.append(pieces[starts[end] : end])
        end = starts[end]
    return groups[::-1]


def _bpe_ends(word: str, pieces: list[str], start: int) -> Iterator[int]:
    spelt = ""
    for end in range(start, len(pieces)):
        piece = pieces[end]
        if word in (spelt + piece, unescape(spelt + piece)):
            yield end + 1
        spelt += piece.removesuffix(BPE_MARK) if piece.endswith(BPE_MARK) else f"{piece} "
        # An escape takes at most seven characters for one.
        if len(spelt) > 7 * len(word) or (spelt.endswith(" ") and not word.startswith(spelt)):
            return


def _sentencepiece_ends(word: str, pieces: list[str], start: int) -> Iterator[int]:
    if start == len(pieces) or not pieces[start].startswith(WORD_MARK):
        return
    goal = _as_normalized(word)
    # Other tools start a new word wherever the text, once normalised, has a space or a word mark.
    words_left = sum(not _as_normalized(char) for char in unicodedata.normalize("NFKC", word))
    for end in range(start + 1, len(pieces) + 1):
        if end == len(pieces) or pieces[end].startswith(WORD_MARK):
            if _as_normalized(unescape("".join(pieces[start:end]).replace(WORD_MARK, ""))) == goal:
                yield end
            if (words_left := words_left - 1) < 0:
                return


def _as_normalized(text: str) -> str:
    """What is left of `text` after SentencePiece's default normalisation, or any milder one."""
    return "".join(
        char
        for char in unicodedata.normalize("NFKC", text)
        if char not in f" {WORD_MARK}\ufffd" and unicodedata.category(char) != "Cf"
    )
