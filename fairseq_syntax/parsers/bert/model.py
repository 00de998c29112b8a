"""A pretrained BERT with its masked-word output layer, as a fairseq model."""

from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel, register_model
from torch import Tensor, nn

from fairseq_syntax.parsers.bert.pretrained import load_pretrained


@register_model("masked_bert", dataclass=FairseqDataclass)
class MaskedBert(BaseFairseqModel):
    def __init__(self, bert: nn.Module) -> None:
        super().__init__()
        self.bert = bert

    @classmethod
    def build_model(cls, cfg: FairseqDataclass, task: Any) -> "MaskedBert":
        return cls(load_pretrained("AutoModelForMaskedLM", task.bert).float())

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Map two (batch, length) to scores (batch, length, pieces)."""
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).logits
