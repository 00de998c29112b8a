"""A file of raw lines, segmented lines or trees to CoNLL-U or brackets."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, tee
from pathlib import Path
from typing import Any, Literal

from fairseq_syntax.inference.parser import WINDOW, Parser
from fairseq_syntax.inference.phrase_parser import PhraseParser
from fairseq_syntax.text.lines import read_lines, squeeze
from fairseq_syntax.trees.brackets import format_phrases, parse_brackets
from fairseq_syntax.trees.conll import format_tree, parse_blocks
from fairseq_syntax.trees.phrases import plain, wrapped

InputFormat = Literal["raw", "segmented", "conllu", "brackets"]

_CONLL_ROW = re.compile(r"[0-9]+([-.][0-9]+)?(\t[^\t]*){7}")
# Raw text may open with a bracket too, but not with a label and a second one.
_TREE_START = re.compile(r"\s*\(\s*([A-Z][A-Z0-9=-]*)?\s*(\(|$)")


def parse_file(
    parser: Parser | PhraseParser,
    path: Path,
    input_format: InputFormat | None = None,
    encoding: str = "utf-8",
    projective: bool = False,
    window: int = WINDOW,
    workers: int | None = 1,
) -> Iterator[str]:
    """The text of each tree. Trees that are given in the same format keep their tags.

    Between brackets a blank line stays. CoNLL-U has no place for it, so `sent_id` is the number of the line.
    """
    lines: Iterator[str] = read_lines(path, encoding, cut=True)
    if input_format is None:
        lines, input_format = _recognize(lines)
    sentences, ahead = tee(_sentences(parser, lines, path, input_format))
    trees: Iterator[Any] = parser.parse(
        ((line, words) for line, words, _ in ahead), projective, window, workers
    )
    for (line, words, given), tree in zip(sentences, trees, strict=True):
        if input_format == "brackets":
            tree = replace(tree, tags=given.tags)
        if isinstance(parser, PhraseParser):
            yield format_phrases(wrapped(tree))
        elif input_format == "conllu":
            yield format_tree(tree, given)
        elif words:
            text = parser.segmenter.normalize(given) if input_format == "raw" else " ".join(words)
            yield f"# sent_id = {line}\n# text = {text}\n{format_tree(tree)}"


def _sentences(
    parser: Parser | PhraseParser, lines: Iterator[str], path: Path, input_format: InputFormat
) -> Iterator[tuple[int, list[str], Any]]:
    """Each one's line and words, and its block of CoNLL, its phrase tree or its text."""
    if input_format == "conllu":
        return ((tree.line, tree.words, block) for tree, block in parse_blocks(lines, path, limit=None))
    if input_format == "brackets":
        trees = (plain(tree) for tree, _ in parse_brackets(lines, path))
        return ((tree.line, tree.words, tree) for tree in trees)
    split = parser.segmenter.split if input_format == "raw" else str.split
    return ((number, split(line), line) for number, line in enumerate(map(squeeze, lines), 1))


def _recognize(lines: Iterator[str]) -> tuple[Iterator[str], InputFormat]:
    seen = []
    for line in lines:
        seen.append(line)
        if line.strip() and not line.startswith(("#", "<", "*x*")):
            break
    first = seen[-1] if seen else ""
    return chain(seen, lines), "conllu" if _CONLL_ROW.match(first) else "brackets" if _TREE_START.match(
        first
    ) else "raw"
