"""Bracket files, as the Penn treebanks and their parsers write them.

NLTK's reader is not used: it reports no line numbers, and recurses.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.trees.constituency import WRAPPERS, PhraseTree, Span, under_top
from fairseq_syntax.trees.faults import Faults, refuse_sinica

MAX_DEPTH = 1000
MAX_BRACKETS = 20_000  # In one tree.
NO_TAG = "X"

# A word with its tag, an opening bracket with its label, a closing one, or anything else.
_TOKEN = re.compile(r"\(\s*([^\s()]+)\s+([^\s()]+)\s*\)|(\()\s*([^\s()]*)|(\))|([^\s()]+)")
_OPENING = re.compile(r"\s*\(\s*([^\s()]*)")
# Between trees: the Chinese Treebank's SGML, the Penn Treebank's copyright notice, and comments.
_BETWEEN = re.compile(r"\s*(<|\*x\*|#)")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_ESCAPED = re.compile("|".join(_ESCAPES))
_UNWRITABLE = str.maketrans({"(": "-LRB-", ")": "-RRB-", " ": "_"})

_Line = tuple[int, str]  # With its number.


def starts_brackets(lines: Iterable[str]) -> bool:
    """Whether the first line that could hold a tree opens a bracket."""
    first = next((line for line in lines if not _holds_no_tree(line)), "")
    return first.lstrip().startswith("(")


def parse_brackets(
    lines: Iterable[str], path: Path, skip_bad: bool = False
) -> Iterator[tuple[PhraseTree, int]]:
    """Read each tree as it is written, with the number of its last line. A tree with no word is skipped.

    An error lists all faulty trees; `skip_bad` leaves them out.
    """
    faults = Faults(path, skip_bad)
    source = _Lines(lines)
    while first := next(source, None):
        refuse_sinica(path, *first)
        if _holds_no_tree(first[1]):
            continue
        taken = [first]
        try:
            trees = _read_trees(taken, source, path)
        except _BadTree as fault:
            faults.add(str(fault))
            # After a missing ) the lines that were taken hold further trees.
            source.put_back(taken[1:])
            if following := next((line for line in source if not _continues(line[1], first[1])), None):
                source.put_back([following])
            continue
        faults.sound_trees += len(trees)
        if not faults.is_fatal:
            yield from trees
    faults.report()


class _BadTree(InputError):
    """A fault that leaves the rest of the file readable."""


class _Lines(Iterator[_Line]):
    def __init__(self, lines: Iterable[str]) -> None:
        self.unread = enumerate(lines, 1)
        self.returned: list[_Line] = []

    def __next__(self) -> _Line:
        return self.returned.pop() if self.returned else next(self.unread)

    def put_back(self, lines: Sequence[_Line]) -> None:
        self.returned += reversed(lines)


def _holds_no_tree(line: str) -> bool:
    return not line.strip() or bool(_BETWEEN.match(line))


def _continues(line: str, first: str) -> bool:
    """Whether `line` is laid out as a part of the tree that starts on the line `first`."""
    if _holds_no_tree(line):
        return False
    indentation = len(line) - len(line.lstrip())
    return line[indentation] == ")" or indentation > len(first) - len(first.lstrip())


def _belongs(line: str, first: str, is_open: bool) -> bool:
    """Whether `line` belongs to the tree that starts on the line `first`.

    A tree that is still open may go on without indentation, but not with a line that starts like `first`.
    """
    if _continues(line, first):
        return True
    if not is_open:
        return False
    opening, first_opening = _OPENING.match(line), _OPENING.match(first)
    if not (opening and first_opening and opening[1] == first_opening[1]):
        return True
    return first_opening[1] not in WRAPPERS and not first.rstrip().endswith(")")


def _read_trees(taken: list[_Line], source: _Lines, path: Path) -> list[tuple[PhraseTree, int]]:
    """The trees of the line in `taken` and of those that continue it, which are added to `taken`.

    They stand or fall together: one ) too many closes a tree early, and makes its rest look like trees.
    """
    trees = []
    builder = _Builder()
    while True:
        number, line = taken[-1]
        for token in _TOKEN.findall(line):
            if not builder.open:
                builder = _Builder(number)
            try:
                builder.add(*token)
            except ValueError as error:
                raise _BadTree.at(path, number, str(error)) from None
            if len(builder.open) > MAX_DEPTH or len(builder.spans) + len(builder.words) > MAX_BRACKETS:
                cause = f"is nested deeper than {MAX_DEPTH:,} or has more than {MAX_BRACKETS:,} brackets"
                raise _BadTree.at(path, builder.line, f"the tree that starts here {cause}: is a ) missing?")
            if not builder.open and builder.words:
                trees.append((builder.tree(), number))
        following = next(source, None)
        if following and _belongs(following[1], taken[0][1], bool(builder.open)):
            taken.append(following)
            continue
        if following:
            source.put_back([following])
        if builder.open:
            raise _BadTree.at(path, builder.line, f"the tree that starts here lacks {len(builder.open)} )")
        return trees


class _Builder:
    """Builds one tree from its tokens."""

    def __init__(self, line: int = 0) -> None:
        self.line = line
        self.words: list[str] = []
        self.tags: list[str | None] = []
        self.spans: list[Span] = []
        self.open: list[int] = []  # Positions in `spans`.
        self.waiting_word = ""  # A word that a line break parted from its tag or its closing bracket.

    def add(self, tag: str, word: str, opening: str, label: str, closing: str, bare: str) -> None:
        """Take the groups of one match of `_TOKEN`."""
        if bare or (self.waiting_word and not closing):
            self._add_bare(bare)
        elif opening:
            self.open.append(len(self.spans))
            self.spans.append(Span(len(self.words), 0, label))
        elif closing:
            self._close()
        else:
            self._add_word(tag, word)

    def _add_bare(self, text: str) -> None:
        just_opened = self.open[-1:] == [len(self.spans) - 1] and self.spans[-1].start == len(self.words)
        if self.waiting_word or not just_opened:
            cause = "a word stands alone with its tag, as in (NN cat), and ( is written -LRB-"
            raise ValueError(f"{excerpt(text or self.waiting_word, 40)} is out of place: {cause}")
        if self.spans[-1].label:
            self.waiting_word = text
        else:
            self.spans[-1] = self.spans[-1]._replace(label=text)

    def _close(self) -> None:
        if not self.open:
            raise ValueError("there is one ) too many; a word that is a bracket is written -RRB-")
        last = self.open.pop()
        if self.waiting_word:
            self._add_word(self.spans.pop().label, self.waiting_word)
            self.waiting_word = ""
            return
        span = self.spans[last] = self.spans[last]._replace(end=len(self.words))
        if span.start == span.end and (span.label or self.words):
            raise ValueError(f"the bracket {excerpt(span.label, 40)} holds no word; ( is written -LRB-")

    def _add_word(self, tag: str, word: str) -> None:
        self.tags.append(tag)
        self.words.append(_ESCAPED.sub(lambda match: _ESCAPES[match[0]], word) if "B-" in word else word)

    def tree(self) -> PhraseTree:
        return PhraseTree(self.words, self.tags, self.spans, self.line)


def format_brackets(tree: PhraseTree) -> str:
    """Format the tree as one line, with its line end. TOP is added if no bracket spans the whole sentence."""
    if not tree.words:
        return "\n"
    if len(tree) > 1 and not (tree.spans and tree.spans[0][:2] == (0, len(tree))):
        tree = under_top(tree)
    openings = [""] * len(tree)
    closings = [0] * len(tree)
    for start, end, label in tree.spans:
        openings[start] += f"({label} "
        closings[end - 1] += 1
    parts = zip(openings, tree.tags, tree.words, closings, strict=True)
    text = (
        f"{before}({tag or NO_TAG} {word.translate(_UNWRITABLE)}){')' * after}"
        for before, tag, word, after in parts
    )
    return " ".join(text) + "\n"
