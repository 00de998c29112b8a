"""The dependency tree, and merging several of its words into one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

ROOT = 0

_APOSTROPHES = {"'", "’"}


class Multiword(NamedTuple):
    """One token of the text that stands for several words of the tree, as `du` does for `de le`."""

    start: int  # The first word, counted from 0.
    end: int  # The one after the last.
    form: str


@dataclass(frozen=True)
class Tree:
    """A dependency tree, with one entry for each word in each list.

    Heads count from 1, and None marks what is not annotated.
    """

    words: list[str]
    heads: list[int | None]
    labels: list[str | None]
    confidences: list[float | None]
    tags: list[str | None]
    line: int = field(default=0, compare=False)  # Where it starts in its file, for messages.
    multiwords: tuple[Multiword, ...] = ()
    # A model that learns from such sentences needs the same rules in translating.
    is_reordered: bool = field(default=False, compare=False)

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def unparsed(cls, words: Sequence[str], line: int = 0) -> "Tree":
        size = len(words)
        return cls(list(words), [None] * size, [None] * size, [None] * size, [None] * size, line)


def find_cycle(heads: Sequence[int | None]) -> list[int]:
    """The words (from 1) of one cycle in `heads`, or an empty list."""
    visited_from = [0] * (len(heads) + 1)
    for start in range(1, len(heads) + 1):
        path = []
        word: int | None = start
        while word and not visited_from[word]:
            visited_from[word] = start
            path.append(word)
            word = heads[word - 1]
        if word and visited_from[word] == start:
            return path[path.index(word) :]
    return []


def is_symbol(word: str) -> bool:
    """Whether the word has no letter or digit."""
    return not any(map(str.isalnum, word))


def tokens_of(words: Sequence[str], multiwords: Iterable[Multiword]) -> list[Multiword]:
    """All tokens of the text in order: the `multiwords`, and each other word by itself."""
    tokens = [Multiword(index, index + 1, word) for index, word in enumerate(words)]
    for token in sorted(multiwords, reverse=True):
        tokens[token.start : token.end] = [token]
    return tokens


def merge_words(tree: Tree, multiwords: Iterable[Multiword]) -> Tree:
    """Merge each of `multiwords` into one word, which takes the arc and the tag of its head word.

    The head word is the one nearest to the root, so that no cycle can arise. Among several, it is the first
    that is not punctuation. The merged word takes over the dependents of all its parts.
    """
    tokens = tokens_of(tree.words, multiwords)
    depths = _depths(tree.heads)
    head_words = [
        min(range(start, end), key=lambda word: (depths[word], is_symbol(tree.words[word])))
        for start, end, _ in tokens
    ]
    token_of = [ROOT]
    for number, token in enumerate(tokens, 1):
        token_of += [number] * (token.end - token.start)
    return Tree(
        [token.form for token in tokens],
        [None if (head := tree.heads[word]) is None else token_of[head] for word in head_words],
        [tree.labels[word] for word in head_words],
        [tree.confidences[word] for word in head_words],
        [tree.tags[word] for word in head_words],
        tree.line,
        is_reordered=tree.is_reordered,
    )


def _depths(heads: Sequence[int | None]) -> list[int]:
    """Each word's distance from ROOT. Words that a missing arc cuts off lie below all others."""
    depths: dict[int | None, int] = {ROOT: 0, None: len(heads)}
    for start in range(1, len(heads) + 1):
        path = []
        word: int | None = start
        while word and word not in depths:
            path.append(word)
            word = heads[word - 1]
        depths.update((below, depth) for depth, below in enumerate(reversed(path), depths[word] + 1))
    return [depths[word] for word in range(1, len(heads) + 1)]


def as_tokenized(tree: Tree) -> Tree:
    """`tree` over the tokens that a tokeniser makes of its text.

    A multiword token is one word (`du`), unless it has an apostrophe, where tokenisers cut (`John 's`).
    """
    if not tree.multiwords:
        return tree
    return merge_words(tree, [token for token in tree.multiwords if _APOSTROPHES.isdisjoint(token.form)])


def as_surface_tokens(tree: Tree) -> Tree:
    return merge_words(tree, tree.multiwords)


def as_syntactic_words(tree: Tree) -> Tree:
    return replace(tree, multiwords=())


def multiword_readings(tree: Tree) -> list[Tree]:
    """The versions of `tree` that may match a text, which can write a multiword token whole or in parts."""
    if not tree.multiwords:
        return [tree]
    return [as_tokenized(tree), as_surface_tokens(tree), as_syntactic_words(tree)]
