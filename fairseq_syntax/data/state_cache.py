"""A frozen encoder's states, computed once and kept on disk."""

import hashlib
import logging
import random
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairseq_syntax.storage import staged
from fairseq_syntax.text.parallel import chunked

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SHARD_SENTENCES = 500
_SHARD_ROWS = 2**32


def sentence_key(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


class StateCache:
    """It has a folder for each `digest` of an encoder, so several models and processes may share it.

    A shard is `NAME.states` (rows, ...) and `NAME.index` (sentences, 2): each key and its number of rows.
    `places` has the place of each key's first row, and its other rows follow that.
    """

    def __init__(self, parent: Path, digest: str) -> None:
        self.folder = parent / f"v{FORMAT_VERSION}-{digest}"
        self.places: dict[int, int] = {}
        self.shards: list[Path] = []
        self._refresh()

    def _refresh(self) -> None:
        for path in sorted(set(self.folder.glob("*.index")) - set(self.shards)):
            keys, counts = np.load(path).T
            places = len(self.shards) * _SHARD_ROWS + counts.cumsum() - counts
            for key, place in zip(keys.tolist(), places.tolist(), strict=True):
                self.places.setdefault(key, place)
            self.shards.append(path)

    def store(self, sizes: Mapping[int, int], compute: Callable[[list[int]], NDArray]) -> None:
        """`compute` gives the rows of the keys that the cache lacks. `sizes` has each key's number of rows.

        A killed process loses one shard's work at most.
        """
        missing = sorted(sizes.keys() - self.places.keys(), key=lambda key: (sizes[key], key))
        shards = list(chunked(missing, _SHARD_SENTENCES))
        random.SystemRandom().shuffle(shards)  # Processes that need the same states then divide the work.
        known = len(self.places)
        for keys in shards:
            self._refresh()
            if keys := [key for key in keys if key not in self.places]:
                done = min(len(self.places) - known, len(missing))  # Other processes add theirs.
                logger.info("running the encoder: %d of %d sentences", done, len(missing))
                index = np.array([(key, sizes[key]) for key in keys], dtype=np.int64)
                name = hashlib.sha256(index.tobytes()).hexdigest()[:16]
                # The index goes last, since it tells readers that the shard is there.
                for suffix, array in (("states", compute(keys)), ("index", index)):
                    with staged(self.folder / f"{name}.{suffix}") as draft, draft.open("wb") as stream:
                        np.save(stream, array)
        self._refresh()

    def read(self, places: NDArray) -> NDArray:
        """The rows (count, ...) at `places` (count), of which there is at least one."""
        shards, rows = np.divmod(places, _SHARD_ROWS)
        states = None
        for shard in np.unique(shards):
            # Mapped anew each time: a large cache has more shards than a process may keep open.
            stored = np.load(self.shards[shard].with_suffix(".states"), mmap_mode="r")
            if states is None:
                states = np.empty((len(places), *stored.shape[1:]), stored.dtype)
            states[shards == shard] = stored[rows[shards == shard]]
        assert states is not None
        return states
