"""The arc-standard transition system, for many sentences at once, with Chen and Manning's (2014) features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.trees.search import is_projective
from fairseq_syntax.trees.tree import ROOT

SHIFT, LEFT, RIGHT = MOVES = range(3)
WORD_SLOTS = 18  # Each gives a word and a tag: with the labels, 48 features in all.
LABEL_SLOTS = 12
NO_LABEL = -1

_DEPTHS = np.arange(3)


def projectivize(heads: Sequence[int]) -> list[int]:
    """Make a tree that the system can build: put further roots under the first, and lift crossing arcs.

    The shortest arc that spans a word outside its head's subtree moves to the grandparent, and so on.
    """
    root = list(heads).index(ROOT) + 1
    lifted = [head or (ROOT if word == root else root) for word, head in enumerate(heads, 1)]

    def is_under(word: int, head: int) -> bool:
        while word not in (head, ROOT):
            word = lifted[word - 1]
        return word == head

    while not is_projective(lifted):
        arcs = sorted(enumerate(lifted, 1), key=lambda arc: abs(arc[0] - arc[1]))
        word, head = next(
            arc for arc in arcs if not all(is_under(inner, arc[1]) for inner in range(min(arc) + 1, max(arc)))
        )
        lifted[word - 1] = lifted[head - 1]
    return lifted


def oracle(heads: Sequence[int]) -> list[tuple[int, int]]:
    """The moves that build a projective tree, each with the word that it shifts or attaches."""
    missing = np.bincount(heads, minlength=len(heads) + 1).tolist()
    stack = [ROOT]
    moves = []
    for word in range(1, len(heads) + 1):
        stack.append(word)
        moves.append((SHIFT, word))
        while len(stack) > 1:
            second, top = stack[-2:]
            if second != ROOT and heads[second - 1] == top:
                moves.append((LEFT, stack.pop(-2)))
            elif heads[top - 1] == second and not missing[top]:
                moves.append((RIGHT, stack.pop()))
            else:
                break
            missing[stack[-1]] -= 1
    return moves


class Configurations:
    """A stack, a buffer and the arcs so far for each sentence. A sentence of n words takes 2n moves.

    Tokens are numbered across the batch: `sentence * width + position`, with ROOT at position 0.
    The number after the last stands for no token. Arrays have one row for each unfinished sentence.
    """

    def __init__(self, lengths: NDArray, width: int) -> None:
        self.none = len(lengths) * width
        self.lengths = lengths
        self.step = 0
        self.rows = np.flatnonzero(lengths)
        self.roots = np.arange(len(lengths)) * width
        self.stacks = np.full((len(lengths), width + 2), self.none)
        self.stacks[:, 2] = self.roots  # Two places below ROOT spare the features a special case.
        self.tops = np.full(len(lengths), 2)
        self.fronts = self.roots + 1  # The buffer's first token.
        self.lasts = self.roots + lengths
        # Leftmost, rightmost, second leftmost and second rightmost child.
        self.children = np.full((self.none + 1, 4), self.none)
        self.heads = np.repeat(self.roots, width)
        self.labels = np.full(self.none + 1, NO_LABEL)

    def features(self) -> tuple[NDArray, NDArray]:
        """Tokens (rows, 18), of which the first two are the stack's top and second, and labels (rows, 12)."""
        rows = self.rows
        children = self.children
        stack = self.stacks[rows[:, None], self.tops[rows, None] - _DEPTHS]
        buffer = self.fronts[rows, None] + _DEPTHS
        buffer[buffer > self.lasts[rows, None]] = self.none
        near = children[stack[:, :2]]
        outermost = children[near[:, :, 0], 0], children[near[:, :, 1], 1]
        tokens = np.concatenate([stack, buffer, near.reshape(-1, 8), *outermost], axis=1)
        return tokens, self.labels[tokens[:, -LABEL_SLOTS:]]

    def allowed(self) -> NDArray:
        """Which moves are legal, as (rows, moves). ROOT takes a dependent only in the last move."""
        can_shift = (self.fronts <= self.lasts)[self.rows]
        two_words = self.tops[self.rows] > 3
        return np.stack([can_shift, two_words, two_words | ~can_shift], axis=1)

    def apply(self, moves: NDArray, labels: NDArray) -> None:
        """Make one move with one label in each row. The label of a shift is ignored."""
        shifts = moves == SHIFT
        rows = self.rows[shifts]
        self.tops[rows] += 1
        self.stacks[rows, self.tops[rows]] = self.fronts[rows]
        self.fronts[rows] += 1

        rows = self.rows[~shifts]
        side = moves[~shifts] - LEFT  # 0 for a left arc, 1 for a right one.
        places = self.tops[rows]
        head = self.stacks[rows, places - side]
        dependent = self.stacks[rows, places - 1 + side]
        self.heads[dependent] = head
        self.labels[dependent] = labels[~shifts]
        # Children are attached from the inside out, so the newest is the outermost.
        self.children[head, side + 2] = self.children[head, side]
        self.children[head, side] = dependent
        self.stacks[rows, places - 1] = head
        self.tops[rows] -= 1

        self.step += 1
        self.rows = self.rows[2 * self.lengths[self.rows] > self.step]

    def arcs(self) -> tuple[NDArray, NDArray]:
        """Heads, counted from 1, and labels, each (batch, width - 1)."""
        shape = len(self.roots), -1
        return self.heads.reshape(shape)[:, 1:] - self.roots[:, None], self.labels[:-1].reshape(shape)[:, 1:]
