"""Going on with BERT's masked-word training, on the user's text."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fairseq.tasks import register_task
from omegaconf import MISSING

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.bert.dataset import PieceDataset
from fairseq_syntax.parsers.bert.pretrained import BertPieces, find_bert
from fairseq_syntax.parsers.task import PlainTask
from fairseq_syntax.speedups.precision import PrecisionConfig
from fairseq_syntax.text.lines import read_lines


@dataclass
class BertTuningConfig(PrecisionConfig):
    data: str = field(default=MISSING, metadata={"help": "folder with train.txt and valid.txt"})
    bert: str = field(default="", metadata={"help": "a model's name on the hub, or a folder"})


@register_task("bert_tuning", dataclass=BertTuningConfig)
class BertTuningTask(PlainTask):
    cfg: BertTuningConfig

    @cached_property
    def bert(self) -> Path:
        if not self.cfg.bert:
            raise InputError("name the model to tune with --bert")
        return find_bert(self.cfg.bert)

    @cached_property
    def pieces(self) -> BertPieces:
        return BertPieces(self.bert)

    def load_dataset(self, split: str, combine: bool = False, **_: Any) -> None:
        path = Path(self.cfg.data) / f"{split}.txt"
        self.datasets[split] = PieceDataset(read_lines(path), self.pieces)
        if not len(self.datasets[split]):
            raise InputError(f"{path} holds no text")
