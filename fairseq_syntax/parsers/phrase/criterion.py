"""The stand-alone phrase parser's criterion. Validation decodes, and logs EVALB's F1."""

from collections import Counter
from typing import Any

from fairseq import metrics
from fairseq.criterions import register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairseq_syntax.modules.biaffine import IGNORED
from fairseq_syntax.parsers.arc_loss import log_bits, sum_logs
from fairseq_syntax.parsers.criterion import PlainCriterion
from fairseq_syntax.trees.binarization import unbinarize
from fairseq_syntax.trees.evalb import sentence_counts


@register_criterion("phrase_parsing_loss", dataclass=FairseqDataclass)
class PhraseParsingLoss(PlainCriterion):
    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict]:
        loss, states, tags = model(sample["nodes"], sample["labels"], **sample["net_input"])
        loss = loss + cross_entropy(
            tags.flatten(0, 1), sample["tags"].flatten(), ignore_index=IGNORED, reduction="sum"
        )
        log = {key: sample[key] for key in ("ntokens", "nsentences")}
        log |= {"loss": loss.detach(), "sample_size": sample["ntokens"]}
        if not model.training:
            counts: Counter[str] = Counter()
            for gold, nodes in zip(
                sample["trees"], model.decode(states, list(map(len, sample["trees"]))), strict=True
            ):
                counts.update(sentence_counts(unbinarize(gold.words, gold.tags, nodes), gold))
            log |= {"matched": counts["matched"], "brackets": counts["predicted"] + counts["gold"]}
        return loss, sample["ntokens"], log

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        totals = sum_logs(logging_outputs)
        log_bits("loss", totals["loss"], totals["sample_size"])
        if totals["brackets"]:
            metrics.log_scalar(
                "f1", 200 * totals["matched"] / totals["brackets"], totals["brackets"], round=2
            )
