"""The stand-alone parsers' task."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from fairseq.tasks import register_task
from omegaconf import II, MISSING

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.parsers.bert.pretrained import bert_digest, find_bert
from fairseq_syntax.parsers.dependency.dataset import ParserVocabulary, TreebankDataset
from fairseq_syntax.parsers.dependency.transition import TransitionParser
from fairseq_syntax.parsers.task import PlainTask
from fairseq_syntax.speedups.precision import PrecisionConfig
from fairseq_syntax.text.vectors import Vectors, read_vectors
from fairseq_syntax.trees.arc_standard import projectivize
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)


@dataclass
class DependencyParsingConfig(PrecisionConfig):
    data: str = field(default=MISSING, metadata={"help": "folder with train.conllu and valid.conllu"})
    min_count: int = field(
        default=2, metadata={"help": "words and characters seen less often than this are unknown"}
    )
    word_vectors: str = field(default="", metadata={"help": "frozen vectors in word2vec's text format"})
    bert: str = field(default="", metadata={"help": "frozen BERT: a model's name on the hub, or a folder"})
    bert_cache: str = field(
        default="", metadata={"help": "folder for its states (default: DATA/bert-features)"}
    )
    train_subset: str = II("dataset.train_subset")
    cpu: bool = II("common.cpu")


@register_task("dependency_parsing", dataclass=DependencyParsingConfig)
class DependencyParsingTask(PlainTask):
    """Reads CoNLL files as they are. The vocabulary and the word vectors travel in the checkpoint."""

    cfg: DependencyParsingConfig
    dataset_class: Any = TreebankDataset

    def __init__(self, cfg: DependencyParsingConfig) -> None:
        super().__init__(cfg)
        self.state.add_factory("symbols", lambda: ParserVocabulary.collect(self._train, cfg.min_count))
        self.state.add_factory("pretrained", self._describe_pretrained)

    @cached_property
    def vocabulary(self) -> ParserVocabulary:
        return ParserVocabulary(self.state.symbols, self.state.pretrained)

    @cached_property
    def _train(self) -> list[Tree]:
        return self._read(self.cfg.train_subset)

    @cached_property
    def _vectors(self) -> Vectors:
        return read_vectors(Path(self.cfg.word_vectors))

    @cached_property
    def _bert(self) -> BertFeatures:
        folder, cache = find_bert(self.cfg.bert), self.cfg.bert_cache or Path(self.cfg.data) / "bert-features"
        device = "cuda" if torch.cuda.is_available() and not self.cfg.cpu else "cpu"
        return BertFeatures(folder, bert_digest(folder), Path(cache), device)

    def _describe_pretrained(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self.cfg.word_vectors:
            found |= {"vector_words": self._vectors.words, "vector_dim": self._vectors.values.shape[1]}
        if self.cfg.bert:
            self._bert.store(tree.words for tree in self._train)
            shape = self._bert([self._train[0].words]).shape[2:]
            found |= {"bert_digest": self._bert.digest, "bert_shape": list(shape)}
        return found

    def _read(self, split: str) -> list[Tree]:
        path = Path(self.cfg.data) / f"{split}.conllu"
        trees = list(read_trees(path))
        if not any(head is not None for tree in trees for head in tree.heads):
            raise InputError(f"{path} holds no annotated arc")
        return trees

    def load_dataset(self, split: str, combine: bool = False, **_: Any) -> None:
        trees = self._train if split == self.cfg.train_subset else self._read(split)
        if self.cfg.bert:
            self._bert.store(tree.words for tree in trees)
        self.datasets[split] = self.dataset_class(
            trees, self.vocabulary, self._bert if self.cfg.bert else None
        )

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        model = super().build_model(cfg, from_checkpoint)
        if self.cfg.word_vectors and not from_checkpoint:
            values = self._vectors.values
            model.vectors[1:] = torch.from_numpy(values / (values.std() or 1))
        if isinstance(model, TransitionParser) and not from_checkpoint:
            _report_unreachable(self._train)
        return model


def _report_unreachable(trees: list[Tree]) -> None:
    """What the transition parser cannot learn as it is annotated."""
    whole = [[head or 0 for head in tree.heads] for tree in trees if None not in tree.heads]
    if not whole:
        raise InputError("every training tree lacks a head: only biaffine_parser learns from partial trees")
    if partial := len(trees) - len(whole):
        logger.warning("%d of %d trees are partly annotated, and teach only their tags", partial, len(trees))
    lifted = sum(projectivize(heads) != heads for heads in whole)
    logger.info(
        "%d of %d trees have crossing arcs or several roots: those arcs are moved", lifted, len(trees)
    )
