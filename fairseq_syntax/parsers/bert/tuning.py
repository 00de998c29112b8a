"""Going on with BERT's masked-word training (Devlin et al., 2019), on the user's text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel, register_model
from fairseq.tasks import register_task
from omegaconf import MISSING
from torch import Tensor

from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.loss import IGNORED, Loss, classification_loss
from fairseq_syntax.parsers.bert.pretrained import BertSubwords, find_bert, load_pretrained
from fairseq_syntax.parsers.task import ParserCriterion, ParserTask, SizedDataset
from fairseq_syntax.speedups.precision import PrecisionConfig
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import chunked

_PREDICTED = 0.15  # Of the subwords.
_MASKED, _SWAPPED = 0.8, 0.1  # Of those.


class SubwordDataset(SizedDataset[list[int]]):
    """A line that is too long for the model becomes several items."""

    def __init__(self, lines: Iterable[str], subwords: BertSubwords) -> None:
        self.subwords = subwords
        runs = [run for line in lines for run in chunked(subwords.of_line(line), subwords.window)]
        super().__init__(runs, extra_tokens=2)

    def tensors(self, items: Sequence[list[int]]) -> dict[str, Any]:
        return {"net_input": self.subwords.pad(items)}


@dataclass
class BertTuningConfig(PrecisionConfig):
    data: str = field(default=MISSING, metadata={"help": "folder with train.txt and valid.txt"})
    bert: str = field(default="", metadata={"help": "a model's name on the hub, or a folder"})


@register_task("bert_tuning", dataclass=BertTuningConfig)
class BertTuningTask(ParserTask):
    cfg: BertTuningConfig

    @cached_property
    def bert(self) -> Path:
        if not self.cfg.bert:
            raise InputError("name the model to tune with --bert")
        return find_bert(self.cfg.bert)

    @cached_property
    def subwords(self) -> BertSubwords:
        return BertSubwords(self.bert)

    def load_dataset(self, split: str, combine: bool = False, **_: object) -> None:
        path = Path(self.cfg.data) / f"{split}.txt"
        self.datasets[split] = SubwordDataset(read_lines(path), self.subwords)
        if not len(self.datasets[split]):
            raise InputError(f"{path} holds no text")


@register_model("masked_bert", dataclass=FairseqDataclass)
class MaskedBert(BaseFairseqModel):
    """A pretrained BERT with its masked-word output layer."""

    def __init__(self, task: BertTuningTask) -> None:
        super().__init__()
        self.bert = load_pretrained("AutoModelForMaskedLM", task.bert).float()
        self.tokenizer = task.subwords.tokenizer

    @classmethod
    def build_model(cls, cfg: FairseqDataclass, task: BertTuningTask) -> "MaskedBert":
        return cls(task)

    def forward(self, batch: dict[str, Any]) -> list[Loss]:
        ids, mask = batch["net_input"]["input_ids"], batch["net_input"]["attention_mask"]
        inputs, predicted = self.corrupt(ids, mask)
        logits = self.bert(input_ids=inputs, attention_mask=mask).logits
        return [classification_loss("masked_word", logits, ids.masked_fill(~predicted, IGNORED))]

    def corrupt(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The model's input, and where it must predict the subword: at least once, never at [CLS] or [SEP].

        All are (batch, length); `mask` is 0 at padding.
        """
        # Validation hides the same subwords each time.
        generator = None if self.training else torch.Generator().manual_seed(1)
        positions = torch.arange(ids.size(1), device=ids.device)
        is_text = (positions > 0) & (positions < mask.sum(dim=1, keepdim=True) - 1)
        draws, treatments = torch.rand(2, *ids.shape, generator=generator).to(ids.device)
        predicted = is_text & (draws <= draws.masked_fill(~is_text, 1).min().clamp(min=_PREDICTED))
        others = torch.randint(len(self.tokenizer), ids.shape, generator=generator).to(ids.device)
        inputs = torch.where(predicted & (treatments < _MASKED + _SWAPPED), others, ids)
        return inputs.masked_fill(predicted & (treatments < _MASKED), self.tokenizer.mask_token_id), predicted


@register_criterion("masked_word_loss", dataclass=FairseqDataclass)
class MaskedWordLoss(ParserCriterion):
    def sample_size(self, sample: dict[str, Any], losses: list[Loss]) -> int:
        return int(losses[0].count)
