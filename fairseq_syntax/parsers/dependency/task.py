"""Training a dependency parser on CoNLL files: the task, its batches and its criterion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.tasks import register_task
from omegaconf import MISSING

from fairseq_syntax.data.batches import pad_arcs
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.parsers.task import (
    ParserCriterion,
    TreebankConfig,
    TreebankDataset,
    TreebankTask,
    pad_targets,
)
from fairseq_syntax.parsers.vocabulary import PAD
from fairseq_syntax.trees.conll import read_treebank
from fairseq_syntax.trees.tree import Tree


class DependencyDataset(TreebankDataset[Tree]):
    def tensors(self, items: Sequence[Tree]) -> dict[str, Any]:
        batch = super().tensors(items)
        mask = batch["net_input"]["src_tokens"].numpy() != PAD
        heads = [[IGNORED if head is None else head for head in tree.heads] for tree in items]
        labels = [[self.vocabulary.label_ids.get(name, IGNORED) for name in tree.labels] for tree in items]
        return batch | {"arcs": pad_arcs(mask, pad_targets(heads), pad_targets(labels), word_ends=mask)}


@dataclass
class DependencyParsingConfig(TreebankConfig):
    data: str = field(default=MISSING, metadata={"help": "folder with train.conllu and valid.conllu"})


@register_task("dependency_parsing", dataclass=DependencyParsingConfig)
class DependencyParsingTask(TreebankTask[Tree]):
    dataset_class = DependencyDataset

    def read(self, split: str) -> list[Tree]:
        path = Path(self.cfg.data) / f"{split}.conllu"
        trees = list(read_treebank(path))
        if not any(head is not None for tree in trees for head in tree.heads):
            raise InputError(f"{path} holds no annotated arc")
        return trees


@register_criterion("dependency_parsing_loss", dataclass=FairseqDataclass)
class DependencyParsingLoss(ParserCriterion):
    """The loss on heads, labels and tags."""
