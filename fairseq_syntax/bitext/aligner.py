"""Word alignment with Thot's implementation of eflomal's model, which unlike eflomal can be seeded."""

import logging
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain

import loky
from thot.alignment import EflomalAlignmentModel

from fairseq_syntax.bitext.pairs import MAX_WORDS, AlignedPair, Link
from fairseq_syntax.errors import InputError
from fairseq_syntax.text.corpus import Pair
from fairseq_syntax.text.parallel import chunked, map_chunks

logger = logging.getLogger(__name__)

BLOCK_WORDS = 12_000_000  # Counted over both sides. This bounds a worker's memory.
_MOST_WORKERS = 8  # Each may take 1.6 GB.
_PAIRS_FOR_WORKERS = 5000  # Fewer are aligned before a worker would have started.


def align_pairs(
    pairs: Iterable[Pair], seed: int = 1, block_words: int = BLOCK_WORDS, workers: int | None = None
) -> Iterator[AlignedPair]:
    """Yield each pair of segmented lines with its links. A pair with an empty side has none.

    A corpus of more than `block_words` is aligned in blocks of at least half that, each by its own model.
    Blocks and directions run side by side, and the number of `workers` changes no link.
    """
    blocks = _blocks(pairs, block_words)
    first = next(blocks)
    if not workers:
        workers = min(loky.cpu_count(), _MOST_WORKERS) if len(first) >= _PAIRS_FOR_WORKERS else 1
    waiting: deque[list[Pair]] = deque()

    def directions() -> Iterator[list[Pair]]:
        for block in chain([first], blocks):
            waiting.append(block)
            usable = [(source, target) for source, target in block if source.strip() and target.strip()]
            logger.info("aligning %d pairs", len(usable))
            yield usable
            yield [(target, source) for source, target in usable]

    best_links = map_chunks(partial(_best_links, seed), directions(), workers, size=1, is_heavy=True)
    for forward, reverse in chunked(map(iter, best_links), 2):
        for source, target in waiting.popleft():
            pair = AlignedPair(source.split(), target.split(), [], [])
            if pair.source and pair.target:
                pair.forward.extend(sorted(_links(next(forward))))
                pair.reverse.extend(sorted((word, other) for other, word in _links(next(reverse))))
            yield pair


def _blocks(pairs: Iterable[Pair], block_words: int) -> Iterator[list[Pair]]:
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
            yield block[:half]
            del block[:half], sizes[:half]
            total = sum(sizes)
    yield block


def _best_links(seed: int, chunk: list[list[Pair]]) -> list[Sequence[int]]:
    """Align each pair's second side to its first.

    Each word gets the number of the word that it translates, counted from 1, or 0 for none.
    """
    (pairs,) = chunk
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
