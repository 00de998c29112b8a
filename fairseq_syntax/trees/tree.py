"""The dependency tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field

ROOT = 0


@dataclass(frozen=True)
class Tree:
    """One entry a token in each list. Heads count from 1; None marks what is not annotated."""

    words: list[str]
    heads: list[int | None]
    labels: list[str | None]
    confidences: list[float | None]
    tags: list[str | None]
    line: int = field(default=0, compare=False)  # Where it starts in its file, for messages.

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def unparsed(cls, words: Sequence[str], line: int = 0) -> "Tree":
        size = len(words)
        return cls(list(words), [None] * size, [None] * size, [None] * size, [None] * size, line)


def find_cycle(heads: Sequence[int | None]) -> list[int]:
    """The tokens (from 1) of one cycle in `heads`, or an empty list."""
    visited_from = [0] * (len(heads) + 1)
    for start in range(1, len(heads) + 1):
        path = []
        token: int | None = start
        while token and not visited_from[token]:
            visited_from[token] = start
            path.append(token)
            token = heads[token - 1]
        if token and visited_from[token] == start:
            return path[path.index(token) :]
    return []
