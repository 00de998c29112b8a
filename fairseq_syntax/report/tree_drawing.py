"""Where the words and arcs of a drawn tree stand, in pixels."""

from dataclasses import dataclass
from itertools import accumulate
from unicodedata import east_asian_width

from fairseq_syntax.trees.tree import Tree

_LEVEL, _LETTER, _GAP, _MIN_WIDTH = 22, 8, 22, 58


@dataclass(frozen=True)
class Arc:
    start: float  # The head's x; for ROOT, the dependent's own.
    end: float
    top: float
    label: str
    is_root: bool


@dataclass(frozen=True)
class Drawing:
    width: float
    floor: float  # The y at which arcs meet the words.
    words: list[tuple[float, str]]
    arcs: list[Arc]


def lay_out(tree: Tree) -> Drawing:
    """Each arc passes above every shorter one that it overlaps."""
    letters = [sum(2 if east_asian_width(char) in "WF" else 1 for char in word) for word in tree.words]
    widths = [max(_MIN_WIDTH, _LETTER * count + _GAP) for count in letters]
    centres = [end - width / 2 for end, width in zip(accumulate(widths), widths, strict=True)]
    links = [(head - 1, word) for word, head in enumerate(tree.heads) if head]
    heights, levels = [0] * len(tree), {}
    for head, word in sorted(links, key=lambda link: abs(link[0] - link[1])):
        left, right = sorted((head, word))
        levels[word] = max(heights[left:right]) + 1
        heights[left:right] = [levels[word]] * (right - left)
    floor = _LEVEL * (max(heights) + 1) + 12
    arcs = [
        Arc(
            centres[head] + (5 if head < word else -5),
            centres[word],
            floor - _LEVEL * levels[word],
            tree.labels[word] or "",
            False,
        )
        for head, word in links
    ]
    arcs += [Arc(x, x, 12, "root", True) for x, head in zip(centres, tree.heads, strict=True) if head == 0]
    return Drawing(sum(widths), floor, list(zip(centres, tree.words, strict=True)), arcs)
