"""The joint criterion: label-smoothed translation loss plus a weight times each loss on trees."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fairseq import metrics, utils
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.models.transformer import TransformerDecoderBase
from omegaconf import II
from torch import Tensor, nn

from fairseq_syntax.data.syntax_dataset import TreeBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.biaffine import ArcScores
from fairseq_syntax.modules.smoothed_loss import smoothed_loss
from fairseq_syntax.parsers.arc_loss import arc_loss, log_attachment, log_bits, sum_logs
from fairseq_syntax.speedups.projected_loss import projected_loss

_COUNTS = ("words", "attached", "labelled")


@dataclass
class SyntaxTranslationLossConfig(FairseqDataclass):
    label_smoothing: float = field(default=0.0, metadata={"help": "epsilon for label smoothing"})
    parser_loss_weight: float = field(
        default=0.5, metadata={"help": "weight of the mean loss of an arc against that of a target token"}
    )
    parser_loss_decay: int = field(
        default=0, metadata={"help": "the weight falls to zero, in a line, over this many updates"}
    )
    sentence_avg: bool = II("optimization.sentence_avg")


def _has_plain_output(decoder: Any) -> bool:
    layer = getattr(decoder, "output_projection", None)
    return isinstance(decoder, TransformerDecoderBase) and type(layer) is nn.Linear and layer.bias is None


@register_criterion("syntax_translation_loss", dataclass=SyntaxTranslationLossConfig)
class SyntaxTranslationLoss(FairseqCriterion):
    trains_parser = True

    def __init__(
        self,
        task: Any,
        label_smoothing: float,
        parser_loss_weight: float,
        sentence_avg: bool,
        parser_loss_decay: int = 0,
    ) -> None:
        super().__init__(task)
        for flag, value in (("weight", parser_loss_weight), ("decay", parser_loss_decay)):
            if value < 0:
                raise InputError(f"--parser-loss-{flag} must not be negative: {value}")
        self.label_smoothing = label_smoothing
        self.parser_loss_weight = parser_loss_weight
        self.parser_loss_decay = parser_loss_decay
        self.sentence_avg = sentence_avg

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict]:
        trees = sample.get("trees")
        loss, nll, extra = self._translation_loss(model, sample, {"trees": trees} if trees else {})
        sample_size = sample["nsentences"] if self.sentence_avg else sample["ntokens"]
        log = {
            "translation_loss": loss.detach(),
            "nll_loss": nll,
            "ntokens": sample["ntokens"],
            "nsentences": sample["nsentences"],
            "sample_size": sample_size,
        }
        weight = self.parser_loss_weight
        if self.parser_loss_decay:
            weight *= max(0, 1 - sample.get("update", 0) / self.parser_loss_decay)
        extra = extra if trees else {"parses": (), "method_losses": ()}
        parser_loss, counts = self._parser_loss(trees or (), extra["parses"], loss.new_zeros(()))
        terms = {"parser": (parser_loss, counts["arcs"])}
        for name in getattr(self.task, "loss_names", ()):
            own = [part for part in extra["method_losses"] if part[0] == name]
            terms[name] = sum((part[1] for part in own), loss.new_zeros(())), sum(part[2] for part in own)
            counts[f"terms_{name}"] = terms[name][1]
        for name, (total, count) in terms.items():
            # Means are weighed against each other, so the weight holds however many arcs a batch has.
            loss = loss + weight * sample["ntokens"] / max(count, 1) * total
            log[f"{name}_loss"] = total.detach()
        return loss, sample_size, {"loss": loss.detach(), **log, **counts}

    def _parser_loss(
        self, trees: Sequence[TreeBatch], parses: Sequence[ArcScores], total: Tensor
    ) -> tuple[Tensor, Counter[str]]:
        # Workers sum their logs key by key, so each must report every scheme, with trees or without.
        schemes = getattr(self.task, "labels", {})
        counts = Counter({"arcs": 0} | {f"{name}_{scheme}": 0 for scheme in schemes for name in _COUNTS})
        # A model with no head has no parses.
        for batch, scores in zip((batch for batch in trees if "arcs" in batch), parses, strict=False):
            batch_loss, batch_counts = arc_loss(scores, batch["arcs"])
            total = total + batch_loss
            counts.update({f"{name}_{batch['scheme']}": batch_counts[name] for name in _COUNTS})
            counts["arcs"] += batch_counts["arcs"]
        return total, counts

    def _translation_loss(
        self, model: Any, sample: dict[str, Any], inputs: dict[str, Any]
    ) -> tuple[Tensor, Tensor, Any]:
        """The summed loss, its unsmoothed part, and the model's extra outputs."""
        target, decoder = sample["target"], model.decoder
        # A GPU has the bandwidth, and its distributed wrappers must see the output layer run in the model.
        if target.device.type == "cpu" and _has_plain_output(decoder):
            states, extra = model(**sample["net_input"], **inputs, features_only=True)
            real, weight = target != self.padding_idx, decoder.output_projection.weight
            return *projected_loss(states[real], weight, target[real], self.label_smoothing), extra
        logits, extra = model(**sample["net_input"], **inputs)
        return *smoothed_loss(
            logits.flatten(0, 1), target.flatten(), self.label_smoothing, self.padding_idx
        ), extra

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        totals = sum_logs(logging_outputs)
        log_bits("loss", totals["loss"], totals["sample_size"])
        log_bits("translation_loss", totals["translation_loss"], totals["sample_size"])
        log_bits("nll_loss", totals["nll_loss"], totals["ntokens"])
        metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["nll_loss"].avg))
        log_bits("parser_loss", totals["parser_loss"], totals["arcs"])
        for name in [key.removeprefix("terms_") for key in totals if key.startswith("terms_")]:
            log_bits(f"{name}_loss", totals[f"{name}_loss"], totals[f"terms_{name}"])
        suffixes = [key.removeprefix("words") for key in totals if key.startswith("words_")]
        log_attachment({name: sum(totals[name + suffix] for suffix in suffixes) for name in _COUNTS})
        for suffix in suffixes if len(suffixes) > 1 else ():
            log_attachment(totals, suffix)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
