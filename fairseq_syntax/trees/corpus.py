"""A corpus with its trees: pairing each line with its tree, and dropping unusable pairs on every side."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, tee
from pathlib import Path
from typing import NamedTuple, TypeVar

from fairseq_syntax.errors import InputError, excerpt, place
from fairseq_syntax.storage import text_writers
from fairseq_syntax.text.aligned import Pair
from fairseq_syntax.text.corpus import read_aligned
from fairseq_syntax.text.lines import MAX_SEGMENTED_CHARS, different_counts, read_lines
from fairseq_syntax.trees.alignment import Alignment, align, unaligned, vanishes
from fairseq_syntax.trees.conll import format_tree, read_trees
from fairseq_syntax.trees.constituency import PhraseTree
from fairseq_syntax.trees.faults import list_lines
from fairseq_syntax.trees.files import read_any_trees
from fairseq_syntax.trees.tree import Tree, multiword_readings

logger = logging.getLogger(__name__)

DEFAULT_MAX_WORDS = 250
MAX_WORD_CHARS = 256
_CHARS_A_WORD = 2

SomeTree = TypeVar("SomeTree", bound=Tree | PhraseTree)
Match = TypeVar("Match")


class CorpusFiles(NamedTuple):
    source: Path
    target: Path
    trees: Path | None = None


def _match_trees(
    trees: Iterator[SomeTree],
    lines: Iterable[str],
    paths: tuple[Path, Path],
    match: Callable[[SomeTree, str], Match | None],
    vanished: list[int],
) -> Iterator[Match | None]:
    """For each line, what `match` makes of it and its tree. `paths` are the trees' and the lines'.

    A blank line gives None. It has no tree, since CoNLL cannot write an empty one, unless SentencePiece
    has dropped all its characters. Such a tree's line is added to `vanished`.
    """
    numbered = enumerate(lines, 1)
    paired = blanks = 0

    def differing_counts(more_trees: int, more_lines: int) -> str:
        tree_count = paired + more_trees + sum(1 for _ in trees)
        line_count = paired + more_lines + sum(1 for _, line in numbered if line.strip())
        if tree_count == line_count:
            return ""
        return str(
            different_counts(f"{tree_count} trees in {paths[0]}", f"{line_count} sentences in {paths[1]}")
        )

    for number, line in numbered:
        if not line.strip():
            blanks += 1
            yield None
            continue
        for tree in trees:
            if (matched := match(tree, line)) is not None:
                break
            if not (blanks and vanishes(tree)):
                message = (
                    f"the tree's words do not spell the sentence\n  {place(paths[0], tree.line)}: "
                    f"{excerpt(' '.join(tree.words))}\n  {place(paths[1], number)}: {excerpt(line)}"
                )
                counts = differing_counts(1, 1)
                raise InputError(f"{message}\n  and {counts}" if counts else message)
            vanished.append(tree.line)
            blanks -= 1
        else:
            raise InputError(differing_counts(0, 1))
        paired += 1
        blanks = 0
        yield matched
    for index, tree in enumerate(trees):
        if index >= blanks or not vanishes(tree):
            raise InputError(differing_counts(1, 0))
        vanished.append(tree.line)


def aligned_trees(trees: Path, subwords: Path, encoding: str = "utf-8") -> Iterator[Alignment]:
    """Align each line of `subwords` with its dependency or constituency tree.

    A blank line gets an empty tree.
    """
    word_trees = read_any_trees(trees, encoding)
    if (first := next(word_trees, None)) is None:
        raise InputError(f"{trees} holds no tree")
    unprojected_lines: list[int] = []

    def match(tree: Tree | PhraseTree, line: str) -> Alignment | None:
        return align(tree, line.split())

    sentences = by_offsets = 0
    lines = read_lines(subwords, encoding)
    for alignment in _match_trees(
        chain([first], word_trees), lines, (trees, subwords), match, unprojected_lines
    ):
        if alignment is None:
            yield unaligned(first, [])
            continue
        sentences += 1
        if alignment.by == "offsets":
            by_offsets += 1
        elif alignment.by == "none":
            unprojected_lines.append(alignment.tree.line)
        yield alignment
    if by_offsets:
        logger.info("%s: projected %d of %d sentences by character offsets", subwords, by_offsets, sentences)
    if unprojected_lines:
        cause = "could not be projected, so their sentences keep their place with no arc or phrase"
        logger.warning(
            "%s: %d of the trees %s: %s", trees, len(unprojected_lines), cause, list_lines(unprojected_lines)
        )


def with_trees(
    pairs: Iterator[Pair],
    text: Path,
    trees: Path | None,
    encoding: str = "utf-8",
    split: Callable[[str], list[str]] = str.split,
) -> Iterator[tuple[str, str, Tree | None]]:
    """Each pair from `text` with the tree of its source, if there are `trees` and the source is not empty.

    Multiword tokens are read as `split` finds them in the source.
    """
    if trees is None:
        return ((source, target, None) for source, target in pairs)
    pairs, ahead = tee(pairs)
    sources = (source for source, _ in ahead)
    matches = _match_trees(
        read_trees(trees, encoding), sources, (trees, text), partial(_reading_of, split), []
    )
    return ((source, target, tree) for (source, target), tree in zip(pairs, matches, strict=True))


def _reading_of(split: Callable[[str], list[str]], tree: Tree, line: str) -> Tree | None:
    """The reading of `tree` that spells `line`. Of several, the one with as many words as `split` finds."""
    spelling = _spelling(line)
    readings = [
        version for version in multiword_readings(tree) if _spelling("".join(version.words)) == spelling
    ]
    if len(readings) > 1:
        size = len(split(line))
        return min(readings, key=lambda reading: abs(len(reading) - size))
    return readings[0] if readings else None


def _spelling(text: str) -> str:
    return unicodedata.normalize("NFC", "".join(text.split()))


def clean_corpus(
    corpus: CorpusFiles,
    out: CorpusFiles,
    max_words: int = DEFAULT_MAX_WORDS,
    encoding: str = "utf-8",
    name: str = "",
    max_word_chars: int = MAX_WORD_CHARS,
) -> Counter[str]:
    """Copy the usable pairs to `out`, and count them as `kept`, `empty` and `too long`."""
    counts: Counter[str] = Counter()
    pairs = read_aligned(corpus.source, corpus.target, encoding, MAX_SEGMENTED_CHARS)
    with text_writers(out) as (sources, targets, trees):
        assert sources and targets
        for source, target, tree in with_trees(pairs, corpus.source, corpus.trees, encoding):
            fault = _fault(source, max_words, max_word_chars) or _fault(target, max_words, max_word_chars)
            counts[fault or "kept"] += 1
            if not fault:
                sources.write(f"{source}\n")
                targets.write(f"{target}\n")
                if tree and trees:
                    trees.write(format_tree(tree))
        dropped = f"{counts['empty']} with an empty side and {counts['too long']} too long"
        if not counts["kept"]:
            raise InputError(f"no usable pair is left for {name or out.source}: {dropped}")
    logger.info("%s: kept %d pairs; dropped %s", name or out.source, counts["kept"], dropped)
    return counts


def _fault(line: str, max_words: int, max_word_chars: int) -> str | None:
    if not line:
        return "empty"
    if line.count(" ") >= max_words:
        return "too long"
    has_long_word = len(line) > max_word_chars and max(map(len, line.split())) > max_word_chars
    return "too long" if has_long_word else None


def longest_word(max_words: int, is_raw: bool) -> int:
    """The longest word that is allowed, in characters.

    In raw Chinese, a whole sentence may stand between two spaces.
    """
    return max(MAX_WORD_CHARS, _CHARS_A_WORD * max_words) if is_raw else MAX_WORD_CHARS


def is_usable(line: str, max_words: int, is_raw: bool) -> bool:
    return not _fault(line, max_words, longest_word(max_words, is_raw))
