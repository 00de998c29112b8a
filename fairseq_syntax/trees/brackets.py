"""Bracket files, as the Penn treebanks and their parsers write them.

NLTK's reader is not used: it reports no line numbers, and recurses.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.trees.phrases import PhraseTree, Span, wrapped

MAX_DEPTH = 1000
MAX_BRACKETS = 20_000  # In one tree.
NO_TAG = "X"

# A word with its tag, an opening bracket with its label, a closing one, or anything else.
_TOKEN = re.compile(r"\(\s*([^\s()]+)\s+([^\s()]+)\s*\)|(\()\s*([^\s()]*)|(\))|([^\s()]+)")
# Between trees: the Chinese Treebank's SGML, the Penn Treebank's copyright notice, and comments.
_BETWEEN = re.compile(r"\s*(<|\*x\*|#)")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_ESCAPED = re.compile("|".join(_ESCAPES))
_UNWRITABLE = str.maketrans({"(": "-LRB-", ")": "-RRB-", " ": "_"})


def starts_brackets(lines: Iterable[str]) -> bool:
    """Whether the first line that could hold a tree opens a bracket."""
    first = next((line for line in lines if line.strip() and not _BETWEEN.match(line)), "")
    return first.lstrip().startswith("(")


def read_phrases(path: Path, encoding: str = "utf-8") -> Iterator[PhraseTree]:
    return (tree for tree, _ in parse_brackets(read_lines(path, encoding), path))


def parse_brackets(lines: Iterable[str], path: Path) -> Iterator[tuple[PhraseTree, int]]:
    """Each tree as it is written, with the number of its last line. One with no word is passed over."""
    builder = _Builder()
    for number, line in enumerate(lines, 1):
        if not builder.open and _BETWEEN.match(line):
            continue
        for tag, word, opening, label, closing, bare in _TOKEN.findall(line):
            if not builder.open:
                builder = _Builder(number)
            try:
                builder.add(tag, word, opening, label, closing, bare)
            except ValueError as error:
                raise InputError.at(path, number, str(error)) from None
            if len(builder.open) > MAX_DEPTH or len(builder.spans) + len(builder.words) > MAX_BRACKETS:
                cause = f"is nested deeper than {MAX_DEPTH:,} or has more than {MAX_BRACKETS:,} brackets"
                raise InputError.at(path, builder.line, f"the tree that starts here {cause}: is a ) missing?")
            if not builder.open and builder.words:
                yield builder.tree(), number
    if builder.open:
        raise InputError.at(path, builder.line, f"the tree that starts here lacks {len(builder.open)} )")


class _Builder:
    def __init__(self, line: int = 0) -> None:
        self.line = line
        self.words: list[str] = []
        self.tags: list[str | None] = []
        self.spans: list[Span] = []
        self.open: list[int] = []  # Positions in `spans`.
        self.loose: list[str] = []  # A label or a word that a line break parted from its bracket.

    def add(self, tag: str, word: str, opening: str, label: str, closing: str, bare: str) -> None:
        is_fresh = (
            bool(self.open)
            and self.open[-1] == len(self.spans) - 1
            and self.spans[-1].start == len(self.words)
        )
        if bare and is_fresh and not self.spans[-1].label:
            self.spans[-1] = self.spans[-1]._replace(label=bare)
        elif bare and is_fresh and not self.loose:
            self.loose.append(bare)
        elif bare or (self.loose and not closing):
            cause = "a word stands alone with its tag, as in (NN cat), and ( is written -LRB-"
            raise ValueError(f"{excerpt(bare or self.loose[0], 40)} is out of place: {cause}")
        elif opening:
            self.open.append(len(self.spans))
            self.spans.append(Span(len(self.words), 0, label))
        elif not closing:
            self._add_word(tag, word)
        elif not self.open:
            raise ValueError("there is one ) too many; a word that is a bracket is written -RRB-")
        elif self.loose:
            self.open.pop()
            self._add_word(self.spans.pop().label, self.loose.pop())
        else:
            last = self.open.pop()
            span = self.spans[last] = self.spans[last]._replace(end=len(self.words))
            if span.start == span.end and (span.label or self.words):
                raise ValueError(f"the bracket {excerpt(span.label, 40)} holds no word; ( is written -LRB-")

    def _add_word(self, tag: str, word: str) -> None:
        self.tags.append(tag)
        self.words.append(_ESCAPED.sub(lambda match: _ESCAPES[match[0]], word) if "B-" in word else word)

    def tree(self) -> PhraseTree:
        return PhraseTree(self.words, self.tags, self.spans, self.line)


def format_phrases(tree: PhraseTree) -> str:
    """One line, with its line end. Words or phrases that no bracket joins get TOP."""
    if not tree.words:
        return "\n"
    if len(tree) > 1 and not (tree.spans and tree.spans[0][:2] == (0, len(tree))):
        tree = wrapped(tree)
    openings, closings = [""] * len(tree), [0] * len(tree)
    for start, end, label in tree.spans:
        openings[start] += f"({label} "
        closings[end - 1] += 1
    parts = zip(openings, tree.tags, tree.words, closings, strict=True)
    text = (
        f"{before}({tag or NO_TAG} {word.translate(_UNWRITABLE)}){')' * after}"
        for before, tag, word, after in parts
    )
    return " ".join(text) + "\n"
