"""What the stand-alone parsers share in training: the bases of their tasks, datasets and criterions."""

import logging
import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from fairseq import metrics
from fairseq.criterions import FairseqCriterion
from fairseq.data import FairseqDataset
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from numpy.typing import NDArray
from omegaconf import II, DictConfig
from torch import Tensor

from fairseq_syntax.data.batches import batch_by_size, pad_rows
from fairseq_syntax.modules.devices import best_device
from fairseq_syntax.modules.flags import check_ranges
from fairseq_syntax.modules.loss import IGNORED, Log, Loss, logged_means, mean_log
from fairseq_syntax.parsers.bert.features import BertFeatures
from fairseq_syntax.parsers.bert.pretrained import bert_digest, find_bert
from fairseq_syntax.parsers.encoders import WordParser
from fairseq_syntax.parsers.vocabulary import ParserVocabulary, Pretrained
from fairseq_syntax.speedups.memory import keep_freed_memory
from fairseq_syntax.speedups.precision import PrecisionConfig
from fairseq_syntax.speedups.task import SpeedupTask
from fairseq_syntax.text.vectors import Vectors, read_vectors
from fairseq_syntax.trees.constituency import PhraseTree
from fairseq_syntax.trees.tree import Tree

logger = logging.getLogger(__name__)

_ALWAYS_TRAINED_TOKENS = 512  # Past this, a sentence's table of arcs or spans may not fit the memory.

Item = TypeVar("Item", bound=Sized)
AnyTree = TypeVar("AnyTree", bound=Tree | PhraseTree)


class SizedDataset(FairseqDataset, Generic[Item]):
    """Sentences in memory, batched by length. The model adds `extra_tokens` to each."""

    def __init__(self, items: Sequence[Item], extra_tokens: int) -> None:
        self.items = items
        self.sizes = np.array([len(item) + extra_tokens for item in items])

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Item:
        return self.items[index]

    def size(self, index: int) -> int:
        return self.sizes[index]

    num_tokens = size

    def num_tokens_vec(self, indices: NDArray) -> NDArray:
        return self.sizes[indices]

    def ordered_indices(self) -> NDArray:
        shuffled = np.random.permutation(len(self))
        return shuffled[np.argsort(self.sizes[shuffled], kind="stable")]

    batch_by_size = batch_by_size

    def collater(self, items: Sequence[Item]) -> dict[str, Any]:
        if not items:
            return {}
        return {"nsentences": len(items), "ntokens": sum(map(len, items)), **self.tensors(items)}

    def tensors(self, items: Sequence[Item]) -> dict[str, Any]:
        """The rest of fairseq's sample."""
        raise NotImplementedError


class TreebankDataset(SizedDataset[AnyTree]):
    """A treebank's words and tags. A subclass adds the targets of its kind of tree."""

    def __init__(
        self, trees: Sequence[AnyTree], vocabulary: ParserVocabulary, bert: BertFeatures | None
    ) -> None:
        super().__init__(trees, extra_tokens=1)
        self.vocabulary = vocabulary
        self.bert = bert

    def tensors(self, items: Sequence[AnyTree]) -> dict[str, Any]:
        tags = [[self.vocabulary.tag_ids.get(tag, IGNORED) for tag in tree.tags] for tree in items]
        return {
            "net_input": self.vocabulary.encode([tree.words for tree in items], self.bert),
            "tags": torch.from_numpy(pad_targets(tags)),
            "trees": items,
        }


def pad_targets(rows: Sequence[Sequence[int]]) -> NDArray:
    """Pad the rows to (batch, words + 1), with IGNORED at the end of sentence and the padding."""
    return pad_rows([[*row, IGNORED] for row in rows], IGNORED)


class ParserTask(SpeedupTask):
    """A task with no fairseq dictionaries."""

    source_dictionary = target_dictionary = None

    def __init__(self, cfg: PrecisionConfig) -> None:
        super().__init__(cfg)
        check_ranges(cfg)
        keep_freed_memory()

    def filter_indices_by_size(
        self, indices: NDArray, dataset: SizedDataset, max_tokens: int | None = None, *_: object
    ) -> NDArray:
        """Keep a sentence that is longer than a batch, up to a limit. fairseq would skip it."""
        limit = max(max_tokens or math.inf, _ALWAYS_TRAINED_TOKENS)
        kept = indices[dataset.sizes[indices] <= limit]
        if dropped := len(indices) - len(kept):
            logger.warning(
                "dropped %d of %d sentences, which have over %d tokens", dropped, len(indices), limit
            )
        return kept


@dataclass
class TreebankConfig(PrecisionConfig):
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


class TreebankTask(ParserTask, Generic[AnyTree]):
    """Reads treebank files as they are. The vocabulary and the word vectors travel in the checkpoint."""

    dataset_class: ClassVar[type[TreebankDataset]]

    def __init__(self, cfg: TreebankConfig) -> None:
        super().__init__(cfg)
        self.state.add_factory("symbols", lambda: ParserVocabulary.collect(self._train, cfg.min_count))
        self.state.add_factory("pretrained", self._describe_pretrained)

    def read(self, split: str) -> list[AnyTree]:
        raise NotImplementedError

    @cached_property
    def vocabulary(self) -> ParserVocabulary:
        return ParserVocabulary(self.state.symbols, self.state.pretrained)

    def load_dataset(self, split: str, combine: bool = False, **_: object) -> None:
        trees = self._train if split == self.cfg.train_subset else self.read(split)
        bert = self._bert if self.cfg.bert else None
        if bert:
            bert.store(tree.words for tree in trees)
        self.datasets[split] = self.dataset_class(trees, self.vocabulary, bert)

    def build_model(self, cfg: DictConfig, from_checkpoint: bool = False) -> WordParser:
        model = super().build_model(cfg, from_checkpoint)
        if from_checkpoint:
            return model
        if self.cfg.word_vectors:
            values = self._vectors.values
            model.vectors[1:] = torch.from_numpy(values / (values.std() or 1))
        model.check_treebank(self._train)
        return model

    @cached_property
    def _train(self) -> list[AnyTree]:
        return self.read(self.cfg.train_subset)

    @cached_property
    def _vectors(self) -> Vectors:
        return read_vectors(Path(self.cfg.word_vectors))

    @cached_property
    def _bert(self) -> BertFeatures:
        folder = find_bert(self.cfg.bert)
        cache = Path(self.cfg.bert_cache or Path(self.cfg.data) / "bert-features")
        device = "cpu" if self.cfg.cpu else best_device()
        return BertFeatures(folder, bert_digest(folder), cache, device)

    def _describe_pretrained(self) -> Pretrained:
        pretrained = Pretrained()
        if self.cfg.word_vectors:
            pretrained["vector_words"] = self._vectors.words
            pretrained["vector_dim"] = self._vectors.values.shape[1]
        if self.cfg.bert:
            self._bert.store(tree.words for tree in self._train)
            pretrained["bert_digest"] = self._bert.digest
            pretrained["bert_shape"] = list(self._bert([self._train[0].words]).shape[2:])
        return pretrained


class ParserCriterion(FairseqCriterion):
    """The sum of the losses that the model returns for a batch.

    They are computed in the model, since distributed wrappers watch only its `forward`.
    Each task has a subclass, whose name its checkpoints hold.
    """

    def __init__(self, task: FairseqTask) -> None:
        # fairseq's constructor asks the task for a target dictionary.
        super().__init__(None)
        self.task = task

    def forward(
        self, model: BaseFairseqModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        losses: list[Loss] = model(sample)
        total = torch.stack([loss.total for loss in losses]).sum()
        size = self.sample_size(sample, losses)
        log: Log = {"ntokens": sample["ntokens"], "nsentences": sample["nsentences"], "sample_size": size}
        log |= mean_log("loss", total, size)
        for loss in losses:
            log |= loss.metrics_log()
        return total, size, log

    def sample_size(self, sample: dict[str, Any], losses: list[Loss]) -> int:
        return sample["ntokens"]

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[Log]) -> None:
        for mean in logged_means(logging_outputs):
            metrics.log_scalar(mean.name, mean.value, mean.weight, round=mean.digits)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
