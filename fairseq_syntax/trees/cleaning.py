"""Dropping unusable pairs from a segmented corpus, on every side at once."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import tee
from pathlib import Path
from typing import NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import text_writer
from fairseq_syntax.text.corpus import Pair, read_aligned
from fairseq_syntax.trees.alignment import match_trees
from fairseq_syntax.trees.conll import format_tree
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)

DEFAULT_MAX_WORDS = 250
MAX_WORD_CHARS = 256


class CorpusFiles(NamedTuple):
    source: Path
    target: Path
    trees: Path | None = None


def with_trees(
    pairs: Iterator[Pair], text: Path, trees: Path | None, encoding: str = "utf-8"
) -> Iterator[tuple[str, str, Tree | None]]:
    """Each pair from `text` with the tree of its source, if there are `trees` and the source is not empty."""
    if trees is None:
        yield from ((source, target, None) for source, target in pairs)
        return
    pairs, ahead = tee(pairs)
    sources = enumerate((source for source, _ in ahead), 1)
    matches = match_trees(trees, sources, text, lambda tree, line: _spells(tree, line) or None, encoding)
    for source, target in pairs:
        yield source, target, next(matches)[1] if source else None
    next(matches, None)  # Trees that are left over are an error.


def _spells(tree: Tree, line: str) -> bool:
    return "".join(tree.words).replace(" ", "") == line.replace(" ", "")


def clean_corpus(
    corpus: CorpusFiles,
    out: CorpusFiles,
    max_words: int = DEFAULT_MAX_WORDS,
    encoding: str = "utf-8",
    name: str = "",
) -> Counter[str]:
    """Copy the usable pairs to `out`, and count them as `kept`, `empty` and `too long`."""
    counts: Counter[str] = Counter()
    pairs = read_aligned(corpus.source, corpus.target, encoding)
    with ExitStack() as stack:
        sources, targets, *trees = (stack.enter_context(text_writer(path)) for path in out if path)
        for source, target, tree in with_trees(pairs, corpus.source, corpus.trees, encoding):
            fault = _fault(source, max_words) or _fault(target, max_words)
            counts[fault or "kept"] += 1
            if not fault:
                sources.write(f"{source}\n")
                targets.write(f"{target}\n")
                if tree:
                    trees[0].write(format_tree(tree))
        dropped = f"{counts['empty']} with an empty side and {counts['too long']} too long"
        if not counts["kept"]:
            raise InputError(f"no usable pair is left for {name or out.source}: {dropped}")
    logger.info("%s: kept %d pairs; dropped %s", name or out.source, counts["kept"], dropped)
    return counts


def _fault(line: str, max_words: int) -> str | None:
    if not line:
        return "empty"
    if line.count(" ") >= max_words:
        return "too long"
    has_long_word = len(line) > MAX_WORD_CHARS and max(map(len, line.split())) > MAX_WORD_CHARS
    return "too long" if has_long_word else None
