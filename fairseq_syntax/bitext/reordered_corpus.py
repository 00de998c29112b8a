"""Writing a corpus with its source reordered, on all cores."""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from fairseq_syntax.bitext.pairs import AlignedPair, BitextFiles, format_pair, write_texts
from fairseq_syntax.bitext.reordering import ReorderingRules, crossings, order_tree, reorder_pair
from fairseq_syntax.storage import text_writers
from fairseq_syntax.text.parallel import map_chunks

logger = logging.getLogger(__name__)


def write_reordered(
    pairs: Iterable[AlignedPair],
    rules: ReorderingRules,
    files: BitextFiles,
    orders: Path | None = None,
    as_signal: bool = False,
) -> None:
    """Write the pairs with their sources reordered, and each sentence's permutation to `orders`.

    With `as_signal` the words stay in place, and each tree is replaced by its `order_tree`.
    """
    counts: Counter[str] = Counter()
    with text_writers([*files, orders]) as streams:
        for texts, more in map_chunks(partial(_reordered, rules, as_signal), pairs):
            write_texts(texts, streams)
            counts.update(more)
    logger.info("reordered %d of %d sentences", counts["changed"], counts["sentences"])
    if files.forward:
        logger.info("crossing links: %d before, %d after", counts["before"], counts["after"])


def _reordered(
    rules: ReorderingRules, as_signal: bool, pairs: list[AlignedPair]
) -> tuple[list[str], Counter[str]]:
    """The text for each file, and the counts for the log."""
    counts = Counter(sentences=len(pairs))
    rows = []
    for pair in pairs:
        order = rules.order(pair.tree) if pair.tree else []
        result = reorder_pair(pair, order)
        counts["changed"] += order != sorted(order)
        counts["before"] += crossings(pair.agreed_links)
        counts["after"] += crossings(result.agreed_links)
        if as_signal and pair.tree:
            result = pair._replace(tree=order_tree(pair.tree, order))
        rows.append([*format_pair(result), " ".join(map(str, order)) + "\n"])
    return ["".join(column) for column in zip(*rows, strict=True)], counts
