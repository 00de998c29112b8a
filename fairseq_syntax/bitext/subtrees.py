"""The run of words that each word of a dependency tree governs."""

from collections.abc import Sequence
from typing import NamedTuple


class Subtree(NamedTuple):
    """The unbroken run of words that `head` governs. Positions count from 0."""

    head: int
    start: int
    end: int  # The word after the last.
    units: list[int]  # From left to right: `head`, and the heads of the subtrees that fill the rest.
    is_whole: bool  # False if `head` also governs words that lie apart from this run.


def subtrees(heads: Sequence[int | None]) -> list[Subtree]:
    """The subtree of each word, every dependent before its head. `heads` count from 1, as a Tree's do.

    A subtree that a non-projective arc sets apart from its head is a unit of the lowest ancestor that
    reaches it. One that no ancestor reaches, like one without a head, is no unit of any.
    """
    dependents: list[list[int]] = [[] for _ in heads]
    top_down = []
    for word, head in enumerate(heads):
        if head:
            dependents[head - 1].append(word)
        else:
            top_down.append(word)
    for word in top_down:
        top_down.extend(dependents[word])

    finished = []
    waiting: list[list[Subtree]] = [[] for _ in heads]
    for word in reversed(top_down):
        ending_at = {below.end: below for below in waiting[word]}
        starting_at = {below.start: below for below in waiting[word]}
        units = [word]
        start, end = word, word + 1
        while start in ending_at:
            units.insert(0, ending_at[start].head)
            start = ending_at[start].start
        while end in starting_at:
            units.append(starting_at[end].head)
            end = starting_at[end].end
        apart = [below for below in waiting[word] if not start <= below.start < end]
        finished.append(Subtree(word, start, end, units, not apart))
        if head := heads[word]:
            waiting[head - 1] += [finished[-1], *apart]
    return finished
