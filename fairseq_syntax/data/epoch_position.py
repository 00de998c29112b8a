"""An epoch that resumes with another number of processes, or ends early."""

from typing import Any

from fairseq.data.iterators import CountingIterator, EpochBatchIterator


class PortableIterator(EpochBatchIterator):
    """fairseq saves how many batches each process has had, which means another place for more or fewer."""

    batches_left: int | None = None  # For this process, if the epoch must end after them.

    def next_epoch_itr(self, *args: Any, **kwargs: Any) -> CountingIterator:
        batches = super().next_epoch_itr(*args, **kwargs)
        return batches if self.batches_left is None else batches.take(batches.n + self.batches_left)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"num_shards": self.num_shards}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        batches = state_dict.get("iterations_in_epoch", 0) * state_dict.get("num_shards", self.num_shards)
        super().load_state_dict(state_dict | {"iterations_in_epoch": batches // self.num_shards})
