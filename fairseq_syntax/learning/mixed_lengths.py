"""Updates that hold short and long sentences alike, from batches that each have little padding."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from fairseq.data.iterators import ShardedIterator
from numpy.typing import NDArray

from fairseq_syntax.data.epoch_position import PortableIterator


def mixed_order(batches: int, per_update: int, rng: np.random.Generator) -> list[int]:
    """Shuffle batches that are sorted by length, so that an update takes one from each range of lengths."""
    ranges = [rng.permutation(part).tolist() for part in np.array_split(np.arange(batches), per_update)]
    return [batch for update in zip_longest(*ranges) for batch in update if batch is not None]


class MixedLengthIterator(PortableIterator):
    update_freq: Sequence[int]

    def ordered_batches(self, epoch: int, fix_batches_to_gpus: bool, shuffle: bool) -> list[NDArray]:
        if not shuffle or self._supports_prefetch:
            return super().ordered_batches(epoch, fix_batches_to_gpus, shuffle)
        steps = self.update_freq[min(epoch, len(self.update_freq)) - 1]
        rng = np.random.default_rng([self.seed, epoch])
        order = mixed_order(len(self.frozen_batches), steps * self.num_shards, rng)
        batches = [self.frozen_batches[number] for number in order]
        return list(ShardedIterator(batches, self.num_shards, self.shard_id, fill_value=[]))
