"""Sentence pairs with their word links and source trees, and the files that hold them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TextIO
from unicodedata import normalize

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.storage import text_writers
from fairseq_syntax.text.corpus import read_aligned
from fairseq_syntax.text.lines import different_counts, read_lines, squeeze
from fairseq_syntax.trees.conll import format_tree
from fairseq_syntax.trees.corpus import with_trees
from fairseq_syntax.trees.tree import Tree

Link = tuple[int, int]  # A source word and a target word, counted from 0.

_LINK = re.compile("([0-9]{1,9})-([0-9]{1,9})")


class AlignedPair(NamedTuple):
    source: list[str]
    target: list[str]
    forward: list[Link]  # The links of each direction of alignment, sorted. Both name the source first.
    reverse: list[Link]
    tree: Tree | None = None  # Over the words of `source`.

    @property
    def agreed_links(self) -> list[Link]:
        return sorted(set(self.forward).intersection(self.reverse))


class BitextFiles(NamedTuple):
    """Segmented text, Pharaoh links and source trees. Without `reverse`, `forward` serves for both."""

    source: Path
    target: Path | None = None
    forward: Path | None = None
    reverse: Path | None = None
    trees: Path | None = None


def read_pairs(files: BitextFiles, encoding: str = "utf-8") -> Iterator[AlignedPair]:
    """One pair for each line, streamed. What has no file is empty."""
    if files.target:
        lines = read_aligned(files.source, files.target, encoding)
    else:
        lines = ((squeeze(line), "") for line in read_lines(files.source, encoding))
    return add_links(_with_trees(lines, files, encoding), files, encoding)


def add_links(pairs: Iterator[AlignedPair], files: BitextFiles, encoding: str) -> Iterator[AlignedPair]:
    if files.forward:
        linked = _with_links(pairs, files.forward, files.source, encoding)
        pairs = (pair._replace(forward=links, reverse=links) for pair, links in linked)
    if files.reverse:
        linked = _with_links(pairs, files.reverse, files.source, encoding)
        pairs = (pair._replace(reverse=links) for pair, links in linked)
    return pairs


def _with_trees(lines: Iterator[tuple[str, str]], files: BitextFiles, encoding: str) -> Iterator[AlignedPair]:
    for number, (source, target, tree) in enumerate(
        with_trees(lines, files.source, files.trees, encoding), 1
    ):
        words = source.split()
        if files.trees and tree and tree.words != words:
            _check_word_boundaries(tree, files.trees, words, place(files.source, number))
            tree = replace(tree, words=words)
        yield AlignedPair(words, target.split(), [], [], tree)


def _check_word_boundaries(tree: Tree, trees: Path, words: list[str], where: str) -> None:
    """The tree spells the sentence, though perhaps in another Unicode form."""
    if [normalize("NFC", word) for word in tree.words] != [normalize("NFC", word) for word in words]:
        raise InputError(
            "links count the words between spaces, but the tree has other words: parse the segmented text\n"
            f"  {place(trees, tree.line)}: {excerpt(' | '.join(tree.words))}\n"
            f"  {where}: {excerpt(' | '.join(words))}"
        )


def _with_links(
    pairs: Iterator[AlignedPair], path: Path, text: Path, encoding: str
) -> Iterator[tuple[AlignedPair, list[Link]]]:
    """Blank lines at the end of either file do not count."""
    lines = read_lines(path, encoding)
    line_count = 0

    def differing_counts(pair_count: int, line_count: int) -> InputError:
        return different_counts(f"{line_count} lines of links in {path}", f"{pair_count} pairs in {text}")

    number = 0
    for number, pair in enumerate(pairs, 1):
        if (line := next(lines, None)) is not None:
            line_count += 1
        elif pair.source or pair.target:
            raise differing_counts(number + sum(1 for _ in pairs), line_count)
        try:
            links = parse_links(line or "", len(pair.source), len(pair.target))
        except ValueError as error:
            raise InputError.at(path, number, str(error)) from None
        yield pair, links
    if surplus := [later for later, line in enumerate(lines, number + 1) if line.strip()]:
        raise differing_counts(number, surplus[-1])


def parse_links(line: str, source_size: int, target_size: int) -> list[Link]:
    links = set()
    for text in line.split():
        if not (match := _LINK.fullmatch(text)):
            raise ValueError(f"expected links such as 0-0 1-2, with spaces between them, not {excerpt(text)}")
        source, target = int(match[1]), int(match[2])
        if source >= source_size or target >= target_size:
            raise ValueError(
                f"the link {text} lies outside a pair of {source_size} and {target_size} words. Links count "
                "from 0, and name the source first in both directions"
            )
        links.add((source, target))
    return sorted(links)


def format_links(links: Sequence[Link]) -> str:
    return " ".join(f"{source}-{target}" for source, target in links)


def write_pairs(pairs: Iterable[AlignedPair], files: Sequence[Path | None]) -> None:
    """`files` are in the order of BitextFiles. All of them are written, or none."""
    with text_writers(files) as streams:
        for pair in pairs:
            write_pair(pair, streams)


def write_pair(pair: AlignedPair, streams: Sequence[TextIO | None]) -> None:
    sources, targets, forward, reverse, trees = streams
    if sources:
        print(" ".join(pair.source), file=sources)
    if targets:
        print(" ".join(pair.target), file=targets)
    if forward:
        print(format_links(pair.forward), file=forward)
    if reverse:
        print(format_links(pair.reverse), file=reverse)
    if trees and pair.tree:
        trees.write(format_tree(pair.tree))
