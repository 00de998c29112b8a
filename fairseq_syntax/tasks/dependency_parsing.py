"""The stand-alone parser's task."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fairseq.tasks import FairseqTask, register_task
from omegaconf import II, MISSING

from fairseq_syntax.data.treebank_dataset import ParserVocabulary, TreebankDataset
from fairseq_syntax.errors import InputError
from fairseq_syntax.tasks.fused_adam import optimizer_step
from fairseq_syntax.tasks.memory import keep_freed_memory
from fairseq_syntax.tasks.precision import PrecisionConfig, in_precision
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import Tree


@dataclass
class DependencyParsingConfig(PrecisionConfig):
    data: str = field(default=MISSING, metadata={"help": "folder with train.conllu and valid.conllu"})
    min_count: int = field(
        default=2, metadata={"help": "words and characters seen less often than this are unknown"}
    )
    train_subset: str = II("dataset.train_subset")


@register_task("dependency_parsing", dataclass=DependencyParsingConfig)
class DependencyParsingTask(FairseqTask):
    """Reads CoNLL files as they are. The vocabulary travels in the checkpoint."""

    cfg: DependencyParsingConfig
    source_dictionary = target_dictionary = None

    def __init__(self, cfg: DependencyParsingConfig) -> None:
        super().__init__(cfg)
        keep_freed_memory()
        self.state.add_factory(
            "symbols", lambda: ParserVocabulary.collect(self._read(cfg.train_subset), cfg.min_count)
        )

    @cached_property
    def vocabulary(self) -> ParserVocabulary:
        return ParserVocabulary(self.state.symbols)

    def _read(self, split: str) -> list[Tree]:
        path = Path(self.cfg.data) / f"{split}.conllu"
        trees = list(read_trees(path))
        if not any(head is not None for tree in trees for head in tree.heads):
            raise InputError(f"{path} holds no annotated arc")
        return trees

    def load_dataset(self, split: str, combine: bool = False, **_: Any) -> None:
        self.datasets[split] = TreebankDataset(self._read(split), self.vocabulary)

    def optimizer_step(self, optimizer: Any, model: Any, update_num: int) -> None:
        optimizer_step(optimizer)

    def train_step(
        self, sample: dict[str, Any], model: Any, criterion: Any, *args: Any, **kwargs: Any
    ) -> Any:
        return super().train_step(sample, model, in_precision(self.cfg, model, criterion), *args, **kwargs)
