"""Resuming in the middle of an epoch with another number of processes."""

from typing import Any

from fairseq.data.iterators import EpochBatchIterator


class PortableIterator(EpochBatchIterator):
    """fairseq saves how many batches each process has had, which means another place for more or fewer."""

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"num_shards": self.num_shards}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        batches = state_dict.get("iterations_in_epoch", 0) * state_dict.get("num_shards", self.num_shards)
        super().load_state_dict(state_dict | {"iterations_in_epoch": batches // self.num_shards})
