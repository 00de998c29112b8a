"""The best single-rooted tree under arc scores.

`scores[d, h]` scores the arc from head `h` to dependent `d`. Index 0 is ROOT, whose row is ignored.
The kept libraries do not fit: ufal.chu_liu_edmonds is GPL, and networkx takes milliseconds a sentence.
"""

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.trees.tree import ROOT, find_cycle

Scores = NDArray[np.floating]


def best_tree(scores: Scores, projective: bool = False) -> list[int]:
    """The head of each word, for finite `scores` of shape (words + 1, words + 1)."""
    scores = scores.astype(np.float64)
    np.fill_diagonal(scores, -np.inf)
    heads = scores[1:].argmax(axis=1).tolist()
    # A trained parser's best heads mostly form a tree already, and then no search can beat them.
    if heads.count(ROOT) == 1 and not find_cycle(heads) and (not projective or is_projective(heads)):
        return heads
    return _eisner(scores) if projective else _spanning_tree(scores)


def is_projective(heads: list[int]) -> bool:
    """Whether no two arcs cross, the arc from ROOT included."""
    ends = np.sort([np.arange(1, len(heads) + 1), heads], axis=0)
    left, right = ends[0], ends[1]
    return not ((left[:, None] < left) & (left < right[:, None]) & (right[:, None] < right)).any()


def _spanning_tree(scores: Scores) -> list[int]:
    """Chu-Liu-Edmonds, contracting cycles in place.

    Arcs from ROOT are taken only once a single node is left, which gives the best tree with one root
    (the same as a penalty on each such arc that outweighs all other scores).
    """
    size = len(scores)
    # For each pair of live nodes, the original arc that `scores` stands for, as dependent * size + head.
    arcs = np.arange(size * size).reshape(size, size)
    node_of = np.arange(size)
    contractions = []
    live = list(range(1, size))
    while len(live) > 1:
        best = scores[:, 1:].argmax(axis=1) + 1
        path = [live[0]]
        while best[path[-1]] not in path:
            path.append(int(best[path[-1]]))
        cycle = np.array(path[path.index(best[path[-1]]) :])
        contractions.append((cycle, arcs[cycle, best[cycle]], node_of.copy()))

        merged, everyone = cycle[0], np.arange(size)
        gains = scores[cycle] - scores[cycle, best[cycle]][:, None]
        entered_at = gains.argmax(axis=0)
        scores[merged], arcs[merged] = gains[entered_at, everyone], arcs[cycle[entered_at], everyone]
        left_from = cycle[scores[:, cycle].argmax(axis=1)]
        scores[:, merged], arcs[:, merged] = scores[everyone, left_from], arcs[everyone, left_from]
        scores[:, cycle[1:]] = scores[merged, merged] = -np.inf
        node_of[np.isin(node_of, cycle)] = merged
        live = [node for node in live if node not in cycle[1:]]

    entering = {live[0]: arcs[live[0], ROOT]}
    for cycle, cycle_arcs, node_of in reversed(contractions):
        arc = entering[cycle[0]]
        entering.update(zip(cycle, cycle_arcs, strict=True))
        entering[node_of[arc // size]] = arc
    return [int(entering[word] % size) for word in range(1, size)]


def _eisner(scores: Scores) -> list[int]:
    """Eisner's algorithm over the words, then the best word to hang from ROOT.

    Chart cell [h, e] holds the span between its head `h` and its other end `e`.
    """
    size = len(scores) - 1
    arc = scores[1:, 1:]
    complete, incomplete = np.zeros((size, size)), np.zeros((size, size))
    complete_split, incomplete_split = np.zeros((2, size, size), dtype=int)

    def choose(chart: Scores, splits: NDArray, cell: tuple, options: Scores, places: NDArray) -> None:
        chart[cell] = options.max(axis=1)
        splits[cell] = np.take_along_axis(places, options.argmax(axis=1)[:, None], axis=1)[:, 0]

    for width in range(1, size):
        left = np.arange(size - width)
        right = left + width
        lefts, rights = left[:, None], right[:, None]
        middle = lefts + np.arange(width)
        facing = complete[lefts, middle] + complete[rights, middle + 1]
        choose(incomplete, incomplete_split, (left, right), facing + arc[rights, lefts], middle)
        choose(incomplete, incomplete_split, (right, left), facing + arc[lefts, rights], middle)
        rightwards = incomplete[lefts, middle + 1] + complete[middle + 1, rights]
        choose(complete, complete_split, (left, right), rightwards, middle + 1)
        leftwards = incomplete[rights, middle] + complete[middle, lefts]
        choose(complete, complete_split, (right, left), leftwards, middle)

    root = int((complete[:, 0] + complete[:, -1] + scores[1:, ROOT]).argmax())
    heads = [ROOT] * size
    spans = [(root, 0), (root, size - 1)]
    while spans:
        head, end = spans.pop()
        if head != end:
            dependent = int(complete_split[head, end])
            heads[dependent] = head + 1
            split = int(incomplete_split[head, dependent])
            spans += [(dependent, end), (min(head, dependent), split), (max(head, dependent), split + 1)]
    return heads
