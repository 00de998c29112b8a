"""Ensembles whose members read different trees, or none. fairseq gives every member the same input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from fairseq.data import FairseqDataset
from fairseq.models import BaseFairseqModel

from fairseq_syntax.data.batches import InputTree, Names
from fairseq_syntax.data.syntax_dataset import SourceTrees, SyntaxDataset

Reader = tuple[SourceTrees, Names]  # A model's trees, and the labels and tags that it knows.


class EnsembleDataset(SyntaxDataset):
    """Adds `member_trees` to each batch: the tree that each member reads, or None."""

    def __init__(self, pairs: FairseqDataset, pad: int, readers: Sequence[Reader | None]) -> None:
        super().__init__(pairs, pad, auto=[], held_out=[])
        self.readers = readers

    def collater(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = super().collater(samples)
        if batch:
            mask = batch["net_input"]["src_tokens"].numpy() != self.pad
            batch["member_trees"] = [
                reader and reader[0].as_input(batch["host_ids"], mask, reader[1]) for reader in self.readers
            ]
        return batch


@contextmanager
def reading_own_trees(
    models: Sequence[BaseFairseqModel], trees: Sequence[InputTree | None]
) -> Iterator[None]:
    """In the block, each model has its tree as `src_tree`. Beam search calls encoders, and scoring models."""
    bound = [
        (module, tree)
        for model, tree in zip(models, trees, strict=True)
        for module in (model, model.encoder)
        if tree is not None
    ]
    for module, tree in bound:
        module.forward = partial(module.forward, src_tree=tree)
    try:
        yield
    finally:
        for module, _ in bound:
            del module.forward
