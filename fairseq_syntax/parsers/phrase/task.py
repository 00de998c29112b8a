"""Training a constituency parser on bracketed trees: the task, its batches and its criterion."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.tasks import register_task
from omegaconf import MISSING

from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.parsers.task import ParserCriterion, TreebankConfig, TreebankDataset, TreebankTask
from fairseq_syntax.trees.constituency import EMPTY, MAX_PHRASE_WORDS, PhraseTree, binarize
from fairseq_syntax.trees.files import BRACKETS, read_constituency_trees

logger = logging.getLogger(__name__)


class PhraseDataset(TreebankDataset[PhraseTree]):
    @cached_property
    def chain_ids(self) -> dict[str, int]:
        return {chain: number for number, chain in enumerate([EMPTY, *self.vocabulary.labels])}

    def tensors(self, items: Sequence[PhraseTree]) -> dict[str, Any]:
        nodes = [(row, node) for row, tree in enumerate(items) for node in binarize(tree)]
        return super().tensors(items) | {
            "nodes": torch.tensor([(row, *node[:3]) for row, node in nodes]),
            "labels": torch.tensor([self.chain_ids.get(node.chain, IGNORED) for _, node in nodes]),
        }


@dataclass
class PhraseParsingConfig(TreebankConfig):
    data: str = field(default=MISSING, metadata={"help": "folder with train.ptb and valid.ptb"})


@register_task("phrase_parsing", dataclass=PhraseParsingConfig)
class PhraseParsingTask(TreebankTask[PhraseTree]):
    dataset_class = PhraseDataset

    def read(self, split: str) -> list[PhraseTree]:
        path = Path(self.cfg.data) / f"{split}{BRACKETS}"
        every = list(read_constituency_trees(path))
        trees = [tree for tree in every if len(tree) <= MAX_PHRASE_WORDS]
        if skipped := len(every) - len(trees):
            logger.warning("%s: %d trees of more than %d words are left out", path, skipped, MAX_PHRASE_WORDS)
        if not any(tree.spans for tree in trees):
            raise InputError(f"{path} holds no phrase")
        return trees


@register_criterion("phrase_parsing_loss", dataclass=FairseqDataclass)
class PhraseParsingLoss(ParserCriterion):
    """The loss on the tree's structure, its labels and the tags."""
