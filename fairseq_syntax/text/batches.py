"""Batches of sentences of similar length."""

from collections.abc import Iterator, Sequence


def batch_slices(sizes: Sequence[int], max_tokens: int) -> Iterator[slice]:
    """Runs of the ascending `sizes` that fit `max_tokens` when padded, of one item at least."""
    start = 0
    for end, size in enumerate(sizes):
        if end > start and (end - start + 1) * size > max_tokens:
            yield slice(start, end)
            start = end
    if sizes:
        yield slice(start, len(sizes))
