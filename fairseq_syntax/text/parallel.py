"""Work on a stream in chunks, on all cores, in order, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice
from typing import TypeVar

import loky

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK_SIZE = 2000
# Starting workers, each with its own segmenter, costs about as much as this many chunks.
_INLINE_CHUNKS = 10


def chunked(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def map_chunks(
    work: Callable[[list[Item]], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """`work` on each chunk of `items`. It must be picklable; `workers` defaults to the usable cores."""
    workers = workers or loky.cpu_count()
    chunks = chunked(items, CHUNK_SIZE)
    opening = list(islice(chunks, _INLINE_CHUNKS + 1))
    if workers == 1 or len(opening) <= _INLINE_CHUNKS:
        yield from map(work, chain(opening, chunks))
        return
    pool = loky.get_reusable_executor(workers)
    pending: deque[Future[Result]] = deque()
    for chunk in chain(opening, chunks):
        pending.append(pool.submit(work, chunk))
        if len(pending) > 2 * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
