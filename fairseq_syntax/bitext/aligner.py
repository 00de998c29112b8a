"""Word alignment with Thot's implementation of eflomal's model, which unlike eflomal can be seeded."""

import logging
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from thot.alignment import EflomalAlignmentModel

from fairseq_syntax.bitext.pairs import MAX_WORDS, AlignedPair, Link
from fairseq_syntax.errors import InputError
from fairseq_syntax.text.corpus import Pair

logger = logging.getLogger(__name__)

BLOCK_WORDS = 12_000_000  # Of both sides together. It bounds memory.


def align_pairs(
    pairs: Iterable[Pair], seed: int = 1, block_words: int = BLOCK_WORDS
) -> Iterator[AlignedPair]:
    """Each pair of segmented lines with its links. One with an empty side has none.

    A corpus of more than `block_words` is aligned in blocks of at least half that, each by its own model.
    """
    block: list[Pair] = []
    sizes: list[int] = []
    total = 0
    for number, (source, target) in enumerate(pairs, 1):
        lengths = len(source.split()), len(target.split())
        if max(lengths) > MAX_WORDS:
            raise InputError(
                f"pair {number} is past the limit of {MAX_WORDS:,} words a side: `clean` drops it"
            )
        block.append((source, target))
        sizes.append(sum(lengths))
        total += sizes[-1]
        if total > block_words:
            # The second half waits, so that the last block is never too small to learn from.
            half = next(count for count, size in enumerate(accumulate(sizes), 1) if 2 * size >= total)
            yield from _align_block(block[:half], seed)
            del block[:half], sizes[:half]
            total = sum(sizes)
    yield from _align_block(block, seed)


def _align_block(block: Sequence[Pair], seed: int) -> Iterator[AlignedPair]:
    usable = [(source, target) for source, target in block if source.strip() and target.strip()]
    logger.info("aligning %d pairs", len(usable))
    forward = iter(_best_links(usable, seed))
    reverse = iter(_best_links([(target, source) for source, target in usable], seed))
    for source, target in block:
        pair = AlignedPair(source.split(), target.split(), [], [])
        if pair.source and pair.target:
            pair.forward.extend(sorted(_links(next(forward))))
            pair.reverse.extend(sorted((second, first) for first, second in _links(next(reverse))))
        yield pair


def _best_links(pairs: Sequence[Pair], seed: int) -> list[Sequence[int]]:
    """For each word of each second side, the word of the first that it translates: from 1, or 0 for none."""
    if not pairs:
        return []
    model = EflomalAlignmentModel()
    model.seed = seed % 2**32
    model.deterministic = True
    model.emit_training_alignments = True
    for first, second in pairs:
        # Lower case pools the counts, and keeps words apart from Thot's own NULL and UNKNOWN_WORD.
        model.add_sentence_pair(first.lower().split(), second.lower().split())
    model.start_training()
    for _ in range(model.scheduled_iterations):
        model.train()
    model.end_training()
    return [array("H", model.get_training_alignment(index)[1].to_list()) for index in range(len(pairs))]


def _links(origins: Sequence[int]) -> Iterator[Link]:
    return ((origin - 1, word) for word, origin in enumerate(origins) if origin)
