"""`subtree_pairs: true` follows each training pair with one of its aligned subtrees, as a short pair.

It is a transform: name this file in FAIRSEQ_SYNTAX_PLUGINS. Its twin takes any aligned span of that length.
"""

import random
from collections.abc import Iterator

from fairseq_syntax.bitext.spans import Span, all_spans
from fairseq_syntax.bitext.subtrees import subtrees
from fairseq_syntax.study.transform import AlignedPair, Transform
from fairseq_syntax.trees.tree import Tree

_FEWEST_WORDS = 3


class SubtreePairs(Transform, key="subtree_pairs"):
    needs_links = needs_trees = True

    @staticmethod
    def pairs(pairs: Iterator[AlignedPair], value: object, is_twin: bool) -> Iterator[AlignedPair]:
        rng = random.Random(1)
        for pair in pairs:
            yield pair
            spans = [span for span in all_spans(pair) if span.end - span.start >= _FEWEST_WORDS]
            heads = pair.tree.heads if pair.tree else []
            whole = {(start, end) for _, start, end, _, is_whole in subtrees(heads) if is_whole}
            if not (phrases := [span for span in spans if (span.start, span.end) in whole]):
                continue
            span = rng.choice(phrases)
            if is_twin:
                size = span.end - span.start
                span = rng.choice([other for other in spans if other.end - other.start == size])
            yield short_pair(pair, span)


def short_pair(pair: AlignedPair, span: Span) -> AlignedPair:
    source = pair.source[span.start : span.end]
    return AlignedPair(
        source, pair.target[span.target_start : span.target_end], [], [], Tree.unparsed(source)
    )
