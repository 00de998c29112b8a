"""The stand-alone parsers' criterion: arcs, labels and tags."""

from typing import Any

from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.parsers.arc_loss import arc_loss, log_attachment, log_bits, log_mean, sum_logs
from fairseq_syntax.parsers.criterion import PlainCriterion
from fairseq_syntax.parsers.dependency.transition_loss import greedy_counts, transition_loss


@register_criterion("dependency_parsing_loss", dataclass=FairseqDataclass)
class DependencyParsingLoss(PlainCriterion):
    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict]:
        # Distributed training wraps the model, and passes its attributes on.
        if hasattr(model, "decode"):
            tables, tag_scores = model(**sample["net_input"])
            gold = sample["trees"], self.task.vocabulary.label_ids
            loss = transition_loss(model, tables, *gold)
            counts = {} if model.training else greedy_counts(model, tables, *gold)
        else:
            scores, tag_scores = model(**sample["net_input"], heads=sample["arcs"]["heads"])
            loss, counts = arc_loss(scores, sample["arcs"])
        tag_scores, tags = tag_scores.flatten(0, 1), sample["tags"].flatten()
        loss = loss + cross_entropy(tag_scores, tags, ignore_index=IGNORED, reduction="sum")
        log = {
            "loss": loss.detach(),
            "ntokens": sample["ntokens"],
            "nsentences": sample["nsentences"],
            "sample_size": sample["ntokens"],
            "tags": (tags != IGNORED).sum(),
            "tagged": (tag_scores.argmax(dim=1) == tags).sum(),
            **counts,
        }
        return loss, sample["ntokens"], log

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        totals = sum_logs(logging_outputs)
        log_bits("loss", totals["loss"], totals["sample_size"])
        log_mean("tag_accuracy", 100 * totals["tagged"], totals["tags"], digits=2)
        log_attachment(totals)
