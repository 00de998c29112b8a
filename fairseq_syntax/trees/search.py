"""The best single-rooted tree under arc scores, and each arc's probability over all such trees.

`scores[d, h]` scores the arc from head `h` to dependent `d`. Index 0 is ROOT, whose row is ignored.
The maintained libraries do not fit: ufal.chu_liu_edmonds is GPL, and networkx takes milliseconds a sentence.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.trees.tree import ROOT, find_cycle

Scores = NDArray[np.floating]

_ROOT_LABELS = ("root", "hed")  # In lower case. LTP and DDParser write HED.


# The least weight of an arc, relative to its dependent's best arc. Without it, best heads that form a cycle
# with near certainty would make the matrix singular.
_FLOOR = 1e-10


def best_tree(scores: Scores, projective: bool = False) -> list[int]:
    """Find the head of each word in the best tree. `scores` (words + 1, words + 1) must be finite."""
    scores = scores.astype(np.float64)
    np.fill_diagonal(scores, -np.inf)
    heads = scores[1:].argmax(axis=1).tolist()
    # A trained parser's best heads mostly form a tree already, and then no search can beat them.
    if heads.count(ROOT) == 1 and not find_cycle(heads) and (not projective or is_projective(heads)):
        return heads
    return _eisner(scores) if projective else _spanning_tree(scores)


def best_trees(scores: Scores, lengths: NDArray, projective: bool = False) -> NDArray:
    """`best_tree` for (batch, words + 1, words + 1), as heads (batch, words).

    Padding and the diagonal must score too low to be a word's best head.
    """
    is_word = np.arange(1, scores.shape[1]) <= lengths[:, None]
    heads = np.where(is_word, scores[:, 1:].argmax(axis=2), ROOT)
    # After doubling each word's step upwards often enough, only one in or under a cycle is not at ROOT.
    ancestors = np.pad(heads, ((0, 0), (1, 0)))
    for _ in range(scores.shape[1].bit_length()):
        ancestors = np.take_along_axis(ancestors, ancestors, axis=1)
    broken = ancestors.any(axis=1) | ((is_word & (heads == ROOT)).sum(axis=1) != 1)
    for row in np.flatnonzero(broken | projective):
        size = lengths[row]
        heads[row, :size] = best_tree(scores[row, : size + 1, : size + 1], projective)
    return heads


def best_labels(scores: Scores, from_root: NDArray, labels: Sequence[str]) -> NDArray:
    """Choose each arc's label (arcs) by `scores` (arcs, labels).

    An arc gets the root's label if and only if `from_root` (arcs) is True for it.

    That rule is dropped for a scheme with no special label for the root, such as Prague's.
    """
    is_root_label = np.array([label.lower() in _ROOT_LABELS for label in labels])
    if is_root_label.any():
        scores = np.where(is_root_label == from_root[:, None], scores, -np.inf)
    return scores.argmax(axis=1)


def is_projective(heads: list[int]) -> bool:
    """Whether no two arcs cross, the arc from ROOT included."""
    left, right = np.sort([np.arange(1, len(heads) + 1), heads], axis=0)
    return not ((left[:, None] < left) & (left < right[:, None]) & (right[:, None] < right)).any()


def _spanning_tree(scores: Scores) -> list[int]:
    """Chu-Liu-Edmonds, contracting cycles in place.

    A penalty on every arc from ROOT does not change which single-rooted tree is best. So while several
    nodes hang from ROOT, the penalty rises just enough for one of them to take another head.
    """
    size = len(scores)
    # For each pair of live nodes, the original arc that `scores` stands for, as dependent * size + head.
    arcs = np.arange(size * size).reshape(size, size)
    everyone = np.arange(size)
    node_of = everyone  # The live node that holds each word.
    contractions = []
    best = dict(enumerate(scores[1:].argmax(axis=1).tolist(), 1))  # Each live node's head.
    while True:
        if not (cycle := find_cycle([best.get(node) for node in range(1, size)])):
            if len(roots := [node for node, head in best.items() if head == ROOT]) == 1:
                break
            margins = scores[roots, ROOT] - scores[roots, 1:].max(axis=1)
            scores[:, ROOT] -= margins.min()
            leaving = roots[margins.argmin()]
            best[leaving] = int(scores[leaving, 1:].argmax()) + 1
            continue
        nodes = np.array(cycle)
        heads = np.array([best.pop(node) for node in cycle])
        merged = cycle[0]
        contractions.append((cycle, arcs[nodes, heads], node_of))
        gains = scores[nodes] - scores[nodes, heads][:, None]
        entered_at = gains.argmax(axis=0)
        scores[merged] = gains[entered_at, everyone]
        arcs[merged] = arcs[nodes[entered_at], everyone]
        left_from = nodes[scores[:, nodes].argmax(axis=1)]
        scores[:, merged] = scores[everyone, left_from]
        arcs[:, merged] = arcs[everyone, left_from]
        scores[:, nodes[1:]] = scores[merged, merged] = -np.inf
        renamed = everyone.copy()
        renamed[nodes] = merged
        node_of = renamed[node_of]
        best = {node: merged if head in cycle else head for node, head in best.items()}
        best[merged] = int(scores[merged].argmax())

    entering = {node: arcs[node, head] for node, head in best.items()}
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


def arc_marginals(scores: NDArray, lengths: NDArray) -> NDArray:
    """Compute each arc's probability by the matrix-tree theorem (Koo et al., 2007).

    `scores` is (batch, words + 1, words + 1), and the result (batch, words, words + 1).

    Rows and columns past a sentence's length are padding, and come out as zero.
    """
    size = scores.shape[1] - 1
    words = np.arange(size)
    real = words < lengths[:, None]
    possible = real[:, :, None] & (np.arange(size + 1) <= lengths[:, None, None])
    possible[:, words, words + 1] = False
    logits = np.where(possible, scores[:, 1:], -1e30).astype(np.float64)
    weights = np.where(possible, np.maximum(np.exp(logits - logits.max(axis=2, keepdims=True)), _FLOOR), 0)
    from_root = weights[:, :, 0]
    from_word = weights[:, :, 1:]
    from_root /= from_root.max(axis=1, keepdims=True)

    # The Laplacian as (dependent, head), with the root weights in its first column.
    laplacian = -from_word
    laplacian[:, words, words] = np.where(real, from_word.sum(axis=2), 1)
    laplacian[:, :, 0] = from_root
    gradient = np.linalg.inv(laplacian).transpose(0, 2, 1)
    as_root = gradient[:, :, :1].copy()
    gradient[:, :, 0] = 0
    as_dependent = gradient[:, words, words, None] - gradient
    return (weights * np.concatenate([as_root, as_dependent], axis=2)).clip(0, 1)
