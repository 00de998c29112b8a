"""The stand-alone phrase parser's task."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairseq.tasks import register_task
from omegaconf import MISSING

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.dependency.task import DependencyParsingConfig, DependencyParsingTask
from fairseq_syntax.parsers.phrase.dataset import PhraseDataset
from fairseq_syntax.trees.files import BRACKETS, read_plain
from fairseq_syntax.trees.phrases import MAX_PHRASE_WORDS

logger = logging.getLogger(__name__)


@dataclass
class PhraseParsingConfig(DependencyParsingConfig):
    data: str = field(default=MISSING, metadata={"help": "folder with train.ptb and valid.ptb"})


@register_task("phrase_parsing", dataclass=PhraseParsingConfig)
class PhraseParsingTask(DependencyParsingTask):
    dataset_class = PhraseDataset

    def _read(self, split: str) -> list[Any]:
        path = Path(self.cfg.data) / f"{split}{BRACKETS}"
        every = list(read_plain(path))
        trees = [tree for tree in every if len(tree) <= MAX_PHRASE_WORDS]
        if skipped := len(every) - len(trees):
            logger.warning("%s: %d trees of more than %d words are left out", path, skipped, MAX_PHRASE_WORDS)
        if not any(tree.spans for tree in trees):
            raise InputError(f"{path} holds no phrase")
        return trees
