"""Where the words and arcs of a drawn tree stand, in pixels."""

from dataclasses import dataclass
from itertools import accumulate
from unicodedata import east_asian_width

from fairseq_syntax.trees.tree import Tree

_LEVEL_HEIGHT = 22
_LETTER_WIDTH = 8
_WORD_GAP = 22
_MIN_WIDTH = 58
_ROOT_TOP = 12
_HEAD_OFFSET = 5  # Keeps the arcs that leave a word apart from the one that enters it.


@dataclass(frozen=True)
class Arc:
    start: float  # The head's x; for ROOT, the dependent's own.
    end: float
    top: float
    label: str
    is_root: bool = False


@dataclass(frozen=True)
class Drawing:
    width: float
    floor: float  # The y at which arcs meet the words.
    words: list[tuple[float, str]]
    arcs: list[Arc]


def lay_out(tree: Tree) -> Drawing:
    """Place the tree's words and arcs. Each arc passes above every shorter one that it overlaps."""
    letters = [sum(2 if east_asian_width(char) in "WF" else 1 for char in word) for word in tree.words]
    widths = [max(_MIN_WIDTH, _LETTER_WIDTH * count + _WORD_GAP) for count in letters]
    centres = [end - width / 2 for end, width in zip(accumulate(widths), widths, strict=True)]
    links = [(head - 1, word) for word, head in enumerate(tree.heads) if head]
    heights = [0] * len(tree)  # Of the highest arc over the gap after each word.
    levels = {}
    for head, word in sorted(links, key=lambda link: abs(link[0] - link[1])):
        left, right = sorted((head, word))
        levels[word] = max(heights[left:right]) + 1
        heights[left:right] = [levels[word]] * (right - left)
    floor = _LEVEL_HEIGHT * (max(heights) + 1) + _ROOT_TOP
    arcs = [
        Arc(
            start=centres[head] + (_HEAD_OFFSET if head < word else -_HEAD_OFFSET),
            end=centres[word],
            top=floor - _LEVEL_HEIGHT * levels[word],
            label=tree.labels[word] or "",
        )
        for head, word in links
    ]
    roots = [x for x, head in zip(centres, tree.heads, strict=True) if head == 0]
    arcs += [Arc(x, x, _ROOT_TOP, "root", is_root=True) for x in roots]
    return Drawing(sum(widths), floor, list(zip(centres, tree.words, strict=True)), arcs)
