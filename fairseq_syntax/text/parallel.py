"""Work on a stream in chunks, on all cores, in order, in bounded memory."""

import logging
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import loky

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK_SIZE = 2000
# Starting workers, each with its own segmenter, costs about as much as this many chunks.
_INLINE_CHUNKS = 15

_pools: set[Executor] = set()


def chunked(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def load_in_worker(load: Callable[..., object], path: Path, *arguments: Hashable) -> tuple[object, ...]:
    """For `__reduce__`: each worker calls `load(path, *arguments)` once, and no chunk carries the object."""
    return _load_once, (load, path, path.stat().st_mtime_ns, *arguments)


@lru_cache(4)
def _load_once(load: Callable[..., Result], path: Path, modified: int, *arguments: Hashable) -> Result:
    """Load a file once in each worker.

    Workers outlive a call, so `modified` tells a file from an earlier one of the same name.
    """
    return load(path, *arguments)


def _start_worker() -> None:
    # With a handler in place, importing fairseq does not log to the user's terminal.
    logging.getLogger().addHandler(logging.NullHandler())


def stop_workers() -> None:
    while _pools:
        _pools.pop().shutdown()


def map_chunks(
    work: Callable[[list[Item]], Result],
    items: Iterable[Item],
    workers: int | None = None,
    size: int = CHUNK_SIZE,
    is_heavy: bool = False,
) -> Iterator[Result]:
    """Call `work` on each chunk of `items`. It must be picklable, and `workers` defaults to the usable cores.

    No worker is started for a few chunks, unless the work on each `is_heavy`.
    """
    workers = workers or loky.cpu_count()
    chunks = chunked(items, size)
    inline = 0 if is_heavy else _INLINE_CHUNKS
    opening = list(islice(chunks, inline + 1)) if workers > 1 else []
    if len(opening) <= inline:
        yield from map(work, chain(opening, chunks))
        return
    pool = loky.get_reusable_executor(
        workers, timeout=60, initializer=_start_worker, env={"OMP_NUM_THREADS": "1"}
    )
    _pools.add(pool)
    pending: deque[Future[Result]] = deque()
    for chunk in chain(opening, chunks):
        pending.append(pool.submit(work, chunk))
        if len(pending) > 2 * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def batch_slices(sizes: Sequence[int], max_tokens: int) -> Iterator[slice]:
    """Cut the ascending `sizes` into batches that fit `max_tokens` when padded.

    Each has at least one item.
    """
    start = 0
    for end, size in enumerate(sizes):
        if end > start and (end - start + 1) * size > max_tokens:
            yield slice(start, end)
            start = end
    if sizes:
        yield slice(start, len(sizes))
