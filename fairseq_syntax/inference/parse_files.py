"""A file of raw lines, segmented lines or CoNLL to CoNLL-U."""

import re
from collections.abc import Iterator
from itertools import chain, tee
from pathlib import Path
from typing import Literal

from fairseq_syntax.inference.parser import WINDOW, Parser
from fairseq_syntax.text.lines import read_lines, squeeze
from fairseq_syntax.trees.conll import format_tree, parse_blocks

InputFormat = Literal["raw", "segmented", "conllu"]

_CONLL_ROW = re.compile(r"[0-9]+([-.][0-9]+)?(\t[^\t]*){7}")


def parse_file(
    parser: Parser,
    path: Path,
    input_format: InputFormat | None = None,
    encoding: str = "utf-8",
    projective: bool = False,
    window: int = WINDOW,
    workers: int | None = 1,
) -> Iterator[str]:
    """The text of each tree. A blank line has none, so a tree's `sent_id` is the number of its line."""
    lines: Iterator[str] = read_lines(path, encoding, cut=True)
    if input_format is None:
        lines, input_format = _recognize(lines)
    if input_format == "conllu":
        blocks, ahead = tee(parse_blocks(lines, path, limit=None))
        trees = parser.parse(((tree.line, tree.words) for tree, _ in ahead), projective, window, workers)
        for (_, block), tree in zip(blocks, trees, strict=True):
            yield format_tree(tree, block)
        return
    split = parser.segmenter.split if input_format == "raw" else str.split
    filled, waiting = tee((number, squeeze(line)) for number, line in enumerate(lines, 1) if line.strip())
    trees = parser.parse(((number, split(line)) for number, line in waiting), projective, window, workers)
    for (number, line), tree in zip(filled, trees, strict=True):
        text = parser.segmenter.normalize(line) if input_format == "raw" else line
        yield f"# sent_id = {number}\n# text = {text}\n{format_tree(tree)}"


def _recognize(lines: Iterator[str]) -> tuple[Iterator[str], InputFormat]:
    seen = []
    for line in lines:
        seen.append(line)
        if line.strip() and not line.startswith("#"):
            break
    return chain(seen, lines), "conllu" if seen and _CONLL_ROW.match(seen[-1]) else "raw"
