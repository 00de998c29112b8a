"""BERT's masked-word loss (Devlin et al., 2019)."""

from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairseq_syntax.parsers.arc_loss import log_bits, sum_logs
from fairseq_syntax.parsers.criterion import PlainCriterion

_ASKED, _MASKED, _SWAPPED = 0.15, 0.8, 0.1


def corrupt(
    ids: Tensor, mask: Tensor, tokenizer: Any, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """The model's input, and where it is asked for the piece: at least once, and never at [CLS] or [SEP].

    All are (batch, length); `mask` is 0 at padding.
    """
    places = torch.arange(ids.size(1), device=ids.device)
    is_text = (places > 0) & (places < mask.sum(dim=1, keepdim=True) - 1)
    draws, fates = torch.rand(2, *ids.shape, generator=generator).to(ids.device)
    asked = is_text & (draws <= draws[is_text].min().clamp(min=_ASKED))
    others = torch.randint(len(tokenizer), ids.shape, generator=generator).to(ids.device)
    inputs = torch.where(asked & (fates < _MASKED + _SWAPPED), others, ids)
    return inputs.masked_fill(asked & (fates < _MASKED), tokenizer.mask_token_id), asked


@register_criterion("masked_word_loss", dataclass=FairseqDataclass)
class MaskedWordLoss(PlainCriterion):
    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict]:
        ids, mask = sample["net_input"]["input_ids"], sample["net_input"]["attention_mask"]
        # Validation asks the same questions each time.
        generator = None if model.training else torch.Generator().manual_seed(1)
        inputs, asked = corrupt(ids, mask, self.task.pieces.tokenizer, generator)
        loss = cross_entropy(model(inputs, mask)[asked].float(), ids[asked], reduction="sum")
        size = int(asked.sum())
        counts = {key: sample[key] for key in ("ntokens", "nsentences")}
        return loss, size, {"loss": loss.detach(), "sample_size": size, **counts}

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        totals = sum_logs(logging_outputs)
        log_bits("loss", totals["loss"], totals["sample_size"])
