"""`projected_from: en_core_web_sm` gives the source the arcs of the target's tree (Hwa et al., 2005).

It is a transform for a joint model: name this file in FAIRSEQ_SYNTAX_PLUGINS.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import count, tee

from fairseq_syntax.parsers.outside.parser import Segmented
from fairseq_syntax.parsers.outside.spacy_pipeline import SpacyParser
from fairseq_syntax.study.transform import AlignedPair, Transform
from fairseq_syntax.text.joiners import without_joiners
from fairseq_syntax.trees.tree import ROOT, Tree


class ProjectedTrees(Transform, key="projected_from"):
    needs_links = needs_trees = True

    @staticmethod
    def pairs(pairs: Iterator[AlignedPair], value: object, is_twin: bool) -> Iterator[AlignedPair]:
        pairs, ahead = tee(pairs)
        targets = (list(map(without_joiners, pair.target)) for pair in ahead)
        trees = SpacyParser(str(value)).parse_words(map(Segmented, count(1), targets))
        return (pair._replace(tree=projected(pair, tree)) for pair, tree in zip(pairs, trees, strict=True))


def projected(pair: AlignedPair, target: Tree) -> Tree:
    """Across the one-to-one links on which both directions agree. A word with none gets no arc.

    A word's head is the source of its nearest linked ancestor, so an unlinked preposition is passed over.
    The source keeps its own tags.
    """
    links = pair.agreed_links
    sources, targets = (Counter(link[side] for link in links) for side in (0, 1))
    source_of = {other + 1: word + 1 for word, other in links if sources[word] == targets[other] == 1}
    tree = Tree.unparsed(pair.source)
    if pair.tree:
        tree.tags[:] = pair.tree.tags
    for other, word in source_of.items():
        above = target.heads[other - 1]
        while above and above not in source_of:
            above = target.heads[above - 1]
        if above or target.heads[other - 1] == ROOT:
            tree.heads[word - 1] = source_of[above] if above else ROOT
            tree.labels[word - 1] = target.labels[other - 1]
    return tree
