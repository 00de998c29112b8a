"""Sentence pairs with their word links and source trees, and the files that hold them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO
from unicodedata import normalize

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.storage import text_writers
from fairseq_syntax.text.corpus import read_aligned
from fairseq_syntax.text.lines import different_counts, read_lines, squeeze, zip_counted
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.trees.conll import format_tree
from fairseq_syntax.trees.corpus import with_trees
from fairseq_syntax.trees.tree import Tree

Link = tuple[int, int]  # A source word and a target word, counted from 0.

MAX_WORDS = 1000  # Of a sentence. Thot leaves out those of more than 1,024, and reordering is quadratic.

_LINK = re.compile("([0-9]{1,9})([-p?])([0-9]{1,9})")  # Only `-` marks a sure link.
_GIZA_HEADER = "# Sentence pair"
_GIZA_WORD = re.compile(r"(\S+) \(\{([0-9 ]*)\}\)")
_SAMPLE_PAIRS = 1000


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
    """Stream one pair for each line. A field that has no file is empty."""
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
        if files.trees and len(words) > MAX_WORDS:
            raise InputError.at(
                files.source, number, f"past the limit of {MAX_WORDS:,} words: `clean` drops it"
            )
        if files.trees and tree and tree.words != words:
            _check_word_boundaries(tree, files.trees, words, place(files.source, number))
            tree = replace(tree, words=words)
        yield AlignedPair(words, target.split(), [], [], tree)


def _check_word_boundaries(tree: Tree, trees: Path, words: list[str], where: str) -> None:
    """Refuse a tree with other words than the line's. A different Unicode form is allowed."""
    if [normalize("NFC", word) for word in tree.words] != [normalize("NFC", word) for word in words]:
        raise InputError(
            "links count the words between spaces, but the tree has other words: parse the segmented text\n"
            f"  {place(trees, tree.line)}: {excerpt(' | '.join(tree.words))}\n"
            f"  {where}: {excerpt(' | '.join(words))}"
        )


def _with_links(
    pairs: Iterator[AlignedPair], path: Path, text: Path, encoding: str
) -> Iterator[tuple[AlignedPair, list[Link]]]:
    """Yield each pair with its links from `path`. Blank lines at the end of either file do not count."""
    lines: Iterator[str] = read_lines(path, encoding)
    opening = list(islice(lines, _SAMPLE_PAIRS))
    lines = chain(opening, lines)
    if opening and opening[0].startswith(_GIZA_HEADER):
        yield from _with_giza_links(pairs, lines, path)
        return
    sample = list(islice(pairs, _SAMPLE_PAIRS))
    pairs = chain(sample, pairs)
    first = _first_word(opening, sample)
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
            links = parse_links(line or "", len(pair.source), len(pair.target), first)
        except ValueError as error:
            raise InputError.at(path, number, str(error)) from None
        yield pair, links
    if surplus := [later for later, line in enumerate(lines, number + 1) if line.strip()]:
        raise differing_counts(number, surplus[-1])


def _first_word(lines: Sequence[str], pairs: Sequence[AlignedPair]) -> int:
    """The number that the links give to a sentence's first word.

    It is 1 if they cannot count from 0: no link has a 0, and both sides have a link one past their last word.
    """
    links = [
        (int(source), int(target), pair)
        for line, pair in zip(lines, pairs, strict=False)
        for source, _, target in _LINK.findall(line)
    ]
    passes_source = any(source == len(pair.source) for source, _, pair in links)
    passes_target = any(target == len(pair.target) for _, target, pair in links)
    return int(passes_source and passes_target and all(source and target for source, target, _ in links))


def _with_giza_links(
    pairs: Iterator[AlignedPair], lines: Iterator[str], path: Path
) -> Iterator[tuple[AlignedPair, list[Link]]]:
    """Read the links from GIZA++'s `A3.final`, of either direction.

    A pair has three lines there: a header, one side, and the other side with its words' links.
    """
    blocks = chunked(filter(str.strip, lines), 3)
    for number, (pair, block) in enumerate(zip_counted(pairs, blocks, "pairs", f"in {path}"), 1):
        plain = "".join(block[1:2]).split()
        entries = _GIZA_WORD.findall("".join(block[2:]))[1:]  # The first is NULL's.
        words = [word for word, _ in entries]
        links = [
            (word, int(other) - 1) for word, (_, others) in enumerate(entries) for other in others.split()
        ]
        if (words, plain) not in ((pair.source, pair.target), (pair.target, pair.source)):
            raise InputError.at(path, 3 * number - 1, f"these are not the words of pair {number}")
        if not all(0 <= other < len(plain) for _, other in links):
            raise InputError.at(
                path, 3 * number, f"a link lies outside the {len(plain)} words of the line before"
            )
        yield pair, sorted(links if words == pair.source else [(other, word) for word, other in links])


def parse_links(line: str, source_size: int, target_size: int, first: int = 0) -> list[Link]:
    links = set()
    for text in line.split():
        if not (match := _LINK.fullmatch(text)):
            raise ValueError(f"expected links such as 0-0 1-2, with spaces between them, not {excerpt(text)}")
        source, target = int(match[1]) - first, int(match[3]) - first
        if not (0 <= source < source_size and 0 <= target < target_size):
            raise ValueError(
                f"the link {text} lies outside a pair of {source_size} and {target_size} words. Links count "
                f"from {first}, and name the source first in both directions"
            )
        if match[2] == "-":
            links.add((source, target))
    return sorted(links)


def format_links(links: Sequence[Link]) -> str:
    return " ".join(f"{source}-{target}" for source, target in links)


def write_pairs(pairs: Iterable[AlignedPair], files: Sequence[Path | None]) -> None:
    """Write all the `files`, or none. They are in the order of BitextFiles."""
    with text_writers(files) as streams:
        for pair in pairs:
            write_texts(format_pair(pair), streams)


def format_pair(pair: AlignedPair) -> list[str]:
    """The pair's text for each of BitextFiles."""
    lines = " ".join(pair.source), " ".join(pair.target), *map(format_links, (pair.forward, pair.reverse))
    return [*(f"{line}\n" for line in lines), format_tree(pair.tree) if pair.tree else ""]


def write_texts(texts: Sequence[str], streams: Sequence[TextIO | None]) -> None:
    for text, stream in zip(texts, streams, strict=True):
        if stream:
            stream.write(text)
