"""Putting the source into the target's word order, by rules learnt from trees and links.

A word and the subtrees of its dependents are its units. The rules give the log-odds that the target
swaps two units, as a sum over the contexts that the two are in.
"""

import math
import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path

from fairseq_syntax.bitext.pairs import AlignedPair, Link
from fairseq_syntax.bitext.subtrees import Subtree, subtrees
from fairseq_syntax.errors import InputError
from fairseq_syntax.storage import read_versioned, write_versioned
from fairseq_syntax.text.parallel import map_chunks
from fairseq_syntax.trees.tree import ROOT, Tree

FORMAT_VERSION = 1
ORDER_SCHEME = "order"
MAX_UNITS = 40  # A word with more keeps their order, as the search is quadratic.

_PRIOR = 0.1  # The chance of a swap where nothing is known.
_SMOOTHING = 5  # A wider context's chance counts as this many observations in a narrower one.
_MIN_COUNT = 3
_MIN_WEIGHT = 0.1
_MAX_CONTEXTS = 2_000_000  # Beyond it the rarest are forgotten, which bounds memory.
_HEAD = "HEAD"
_NARROWER = "\t"  # Joins a context to what narrows it. No word, tag or relation has a tab.


@dataclass(frozen=True)
class ReorderingRules:
    weights: dict[str, float]  # What each context adds to the log-odds.
    control: bool = False  # Whether trees are shuffled, in learning and in use.

    def order(self, tree: Tree) -> list[int]:
        """For each new position, the word that goes there, counted from 0."""
        if self.control:
            tree = shuffled(tree)
        order = list(range(len(tree)))
        for subtree, units in _units(tree):
            if not 1 < len(units) <= MAX_UNITS:
                continue
            log_odds = {
                (left, right): self._log_odds(_contexts(tree, subtree.head, units[left], units[right]))
                for left, right in combinations(range(len(units)), 2)
            }
            # Each unit has its inner order by now, and still fills its own positions.
            ordered = [units[index] for index in likeliest_order(len(units), log_odds)]
            order[subtree.start : subtree.end] = [
                word for unit in ordered for word in order[unit.start : unit.end]
            ]
        return order

    def _log_odds(self, contexts: Iterable[str]) -> float:
        return _logit(_PRIOR) + sum(self.weights.get(context, 0.0) for context in contexts)

    def save(self, path: Path) -> None:
        write_versioned(path, FORMAT_VERSION, {"control": self.control, "weights": self.weights})

    @classmethod
    def load(cls, path: Path) -> "ReorderingRules":
        match read_versioned(path, FORMAT_VERSION):
            case {"control": bool(control), "weights": dict(weights)} if all(
                isinstance(weight, int | float) and abs(weight) < 1e6 for weight in weights.values()
            ):
                return cls(weights, control)
        raise InputError(f"{path} does not hold the rules that learn-reordering writes")


def _units(tree: Tree) -> Iterator[tuple[Subtree, list[Subtree]]]:
    """Each subtree with its units from left to right, every dependent before its head."""
    subtree_of = {}
    for subtree in subtrees(tree.heads):
        word = subtree.head
        subtree_of[word] = Subtree(word, word, word + 1, [word], True)
        yield subtree, [subtree_of[unit] for unit in subtree.units]
        subtree_of[word] = subtree


def _contexts(tree: Tree, head: int, left: Subtree, right: Subtree) -> list[str]:
    """The contexts of two units, from the widest to the narrowest.

    They are the units' relations, then those with the tags, and then those with the first word of either
    unit.

    That word is the adposition or conjunction in many phrases, whichever word the scheme makes their head.
    """
    relations = " ".join(
        _HEAD if unit.head == head else tree.labels[unit.head] or "_" for unit in (left, right)
    )
    tags = " ".join(tree.tags[word] or "_" for word in (head, left.head, right.head))
    tagged = f"{relations}{_NARROWER}{tags}"
    return [
        relations,
        tagged,
        f"{tagged}{_NARROWER}left {tree.words[left.start].lower()}",
        f"{tagged}{_NARROWER}right {tree.words[right.start].lower()}",
    ]


def likeliest_order(size: int, log_odds: dict[tuple[int, int], float]) -> list[int]:
    """Order the units by making the best single move until no move gains.

    `log_odds` has those of a swap for each (left, right).
    """
    order = list(range(size))
    while True:
        best_gain = 1e-9  # Above 0, so that rounding cannot move units for ever.
        best_move = None
        for origin, unit in enumerate(order):
            for places in (range(origin + 1, size), range(origin - 1, -1, -1)):
                gain = 0.0
                for place in places:
                    first, second = (unit, order[place]) if origin < place else (order[place], unit)
                    gain += log_odds[first, second] if first < second else -log_odds[second, first]
                    if gain > best_gain:
                        best_gain = gain
                        best_move = origin, place
        if best_move is None:
            return order
        order.insert(best_move[1], order.pop(best_move[0]))


def learn_rules(pairs: Iterable[AlignedPair], control: bool = False) -> ReorderingRules:
    seen: Counter[str] = Counter()
    swapped: Counter[str] = Counter()
    for more_seen, more_swapped in map_chunks(partial(_count_swaps, control), pairs):
        seen.update(more_seen)
        swapped.update(more_swapped)
        if len(seen) > _MAX_CONTEXTS:
            # A context is never rarer than one that narrows it, so it outlives that one.
            median = sorted(seen.values())[len(seen) // 2]
            seen = Counter({context: count for context, count in seen.items() if count > median})
            swapped = Counter({context: count for context, count in swapped.items() if context in seen})
    if not seen:
        raise InputError("there is nothing to learn from: no tree has two words with links")

    chances = {"": _PRIOR}
    weights = {}
    # Sorted, a context comes before those that narrow it.
    for context in sorted(context for context, count in seen.items() if count >= _MIN_COUNT):
        wider = chances[context.rpartition(_NARROWER)[0]]
        chances[context] = (swapped[context] + _SMOOTHING * wider) / (seen[context] + _SMOOTHING)
        if abs(weight := _logit(chances[context]) - _logit(wider)) >= _MIN_WEIGHT:
            weights[context] = round(weight, 2)
    return ReorderingRules(weights, control)


def _count_swaps(control: bool, pairs: list[AlignedPair]) -> tuple[Counter[str], Counter[str]]:
    """How often each context is seen, and how often with a swap."""
    seen: Counter[str] = Counter()
    swapped: Counter[str] = Counter()
    for pair in pairs:
        if not pair.tree:
            continue
        tree = shuffled(pair.tree) if control else pair.tree
        for contexts, is_swapped in _observations(tree, pair.agreed_links):
            seen.update(contexts)
            if is_swapped:
                swapped.update(contexts)
    return seen, swapped


def _observations(tree: Tree, links: Sequence[Link]) -> Iterator[tuple[list[str], bool]]:
    """For every two units that have links, yield their contexts and whether the target swaps them.

    It does if the left unit's mean target position is the later one.
    """
    targets_of: list[list[int]] = [[] for _ in tree.words]
    for source, target in links:
        targets_of[source].append(target)
    for subtree, units in _units(tree):
        if not 1 < len(units) <= MAX_UNITS:
            continue
        placed = []
        for unit in units:
            if targets := [target for linked in targets_of[unit.start : unit.end] for target in linked]:
                placed.append((unit, sum(targets) / len(targets)))
        for (left, left_place), (right, right_place) in combinations(placed, 2):
            yield _contexts(tree, subtree.head, left, right), left_place > right_place


def _logit(chance: float) -> float:
    chance = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(chance / (1 - chance))


def shuffled(tree: Tree) -> Tree:
    """Deal the tree's nodes to its words at random. The same sentence is always dealt in the same way."""
    rng = random.Random(" ".join(tree.words))
    # Of the generator's methods, only `random` is promised to stay the same in later Pythons.
    order = sorted(range(len(tree)), key=lambda _: rng.random())
    return replace(reorder_tree(tree, order), words=tree.words)


def reorder_tree(tree: Tree, order: Sequence[int]) -> Tree:
    """Put the words in `order`. Each keeps its head, relation, confidence and tag."""
    number_of = {old + 1: new for new, old in enumerate(order, 1)}
    return Tree(
        [tree.words[old] for old in order],
        [(head := tree.heads[old]) and number_of[head] for old in order],
        [tree.labels[old] for old in order],
        [tree.confidences[old] for old in order],
        [tree.tags[old] for old in order],
        tree.line,
    )


def order_tree(tree: Tree, order: Sequence[int]) -> Tree:
    """Express `order` as a tree that a parser head can learn.

    The words stay in place, and each depends on the word that follows it in `order`.
    """
    heads: list[int | None] = [ROOT] * len(tree)
    for word, following in pairwise(order):
        heads[word] = following + 1
    return Tree(tree.words, heads, [ORDER_SCHEME] * len(tree), [None] * len(tree), tree.tags, tree.line)


def reorder_pair(pair: AlignedPair, order: Sequence[int]) -> AlignedPair:
    position_of = {old: new for new, old in enumerate(order)}
    result = AlignedPair(
        [pair.source[old] for old in order],
        pair.target,
        sorted((position_of[source], target) for source, target in pair.forward),
        sorted((position_of[source], target) for source, target in pair.reverse),
        pair.tree and reorder_tree(pair.tree, order),
    )
    return as_reordered(result)


def as_reordered(pair: AlignedPair) -> AlignedPair:
    return pair._replace(tree=pair.tree and replace(pair.tree, is_reordered=True))


def crossings(links: Iterable[Link]) -> int:
    """How many pairs of links cross."""
    earlier: list[int] = []
    count = 0
    for _, target in sorted(links):
        place = bisect_right(earlier, target)
        count += len(earlier) - place
        earlier.insert(place, target)
    return count
