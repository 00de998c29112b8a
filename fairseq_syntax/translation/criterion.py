"""The joint criterion: label-smoothed translation loss plus a weight times each loss on trees."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq import metrics, utils
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from fairseq.dataclass import FairseqDataclass
from fairseq.models import FairseqEncoderDecoderModel
from fairseq.models.transformer import TransformerDecoderBase
from omegaconf import II
from torch import Tensor

from fairseq_syntax.learning.guidance import watching
from fairseq_syntax.modules.flags import check_ranges
from fairseq_syntax.modules.loss import Log, Loss, decayed, logged_means, mean_log
from fairseq_syntax.speedups.projected_loss import can_project, projected_loss
from fairseq_syntax.translation.checks import CRITERION, parse_loss_weights
from fairseq_syntax.translation.task import SyntaxTranslationTask


@dataclass
class SyntaxTranslationLossConfig(FairseqDataclass):
    label_smoothing: float = field(default=0.0, metadata={"help": "epsilon for label smoothing"})
    parser_loss_weight: float = field(
        default=0.5, metadata={"help": "weight of the mean loss of an arc against that of a target token"}
    )
    loss_weights: str = field(
        default="", metadata={"help": "in place of that weight for some losses, as in parser=0.1,lisa=0.3"}
    )
    parser_loss_decay: int = field(
        default=0, metadata={"help": "the weight decays linearly to zero over this many updates"}
    )
    report_accuracy: bool = field(
        default=False, metadata={"help": "log the percentage of target tokens that the model predicts"}
    )
    sentence_avg: bool = II("optimization.sentence_avg")


def twin_divergence(log_probs: Tensor, real: Tensor, twin_rows: Tensor) -> Tensor:
    """R-Drop's loss (Liang et al., 2021): the mean of both KL divergences, summed over one copy's tokens.

    `log_probs` is (batch, length, vocabulary), `real` (batch, length) and `twin_rows` (2, batch / 2).
    """
    first, second = (log_probs.index_select(0, rows) for rows in twin_rows)
    both = ((first.exp() - second.exp()) * (first - second)).sum(dim=2)
    return both.masked_fill(~real.index_select(0, twin_rows[0]), 0).sum() / 2


@register_criterion(CRITERION, dataclass=SyntaxTranslationLossConfig)
class SyntaxTranslationLoss(FairseqCriterion):
    def __init__(
        self,
        task: SyntaxTranslationTask,
        label_smoothing: float,
        parser_loss_weight: float,
        sentence_avg: bool,
        parser_loss_decay: int = 0,
        report_accuracy: bool = False,
        loss_weights: str = "",
    ) -> None:
        super().__init__(task)
        flags = {"parser_loss_weight": parser_loss_weight, "parser_loss_decay": parser_loss_decay}
        check_ranges(Namespace(label_smoothing=label_smoothing, **flags))
        self.label_smoothing = label_smoothing
        self.parser_loss_weight = parser_loss_weight
        self.loss_weights = parse_loss_weights(loss_weights)
        self.parser_loss_decay = parser_loss_decay
        self.sentence_avg = sentence_avg
        self.report_accuracy = report_accuracy
        self.uses_trees = isinstance(task, SyntaxTranslationTask) and bool(task.schemes.labels)

    def forward(
        self, model: FairseqEncoderDecoderModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        guidance = sample.get("guidance", 0.0)
        with watching(model.decoder) if guidance else nullcontext() as heads:
            loss, scores, tree_losses = self._run(model, sample)
        tokens = sample["ntokens"]
        sample_size = sample["nsentences"] if self.sentence_avg else tokens
        log: Log = {"ntokens": tokens, "nsentences": sample["nsentences"], "sample_size": sample_size}
        log |= mean_log("translation_loss", loss, sample_size) | scores
        weighted = []
        for part in tree_losses:
            weight = self.loss_weights.get(part.name, self.parser_loss_weight)
            weighted.append((decayed(weight, self.parser_loss_decay, model.num_updates), part))
        if heads:
            padding = sample["net_input"]["src_tokens"] == self.padding_idx
            target_padding = sample["target"].eq(self.padding_idx)
            weighted.append(
                (guidance, Loss("alignment", *heads.loss(sample["links"], padding, target_padding)))
            )
        for weight, part in weighted:
            # Means are weighed against each other, so the weight holds however many arcs a batch has.
            count = torch.as_tensor(part.count).clamp(min=1)
            loss = loss + weight * tokens / count * part.total
            log |= mean_log(f"{part.name}_loss", part.total, part.count) | part.metrics_log()
        return loss, sample_size, mean_log("loss", loss, sample_size) | log

    def _run(
        self, model: FairseqEncoderDecoderModel, sample: dict[str, Any]
    ) -> tuple[Tensor, Log, Sequence[Loss]]:
        """The summed translation loss, what else to log of it, and the model's losses on trees."""
        inputs, target = sample["net_input"], sample["target"]
        has_losses = self.uses_trees or "target_classes" in sample
        if has_losses:
            inputs = inputs | {key: sample.get(key) for key in ("trees", "host_lengths", "target_classes")}
        # fairseq's last decoder layer works out its attention weights, unless another layer is named.
        if isinstance(model.decoder, TransformerDecoderBase) and not hasattr(model, "alignment_layer"):
            inputs = inputs | {"alignment_layer": -1}
        real = target != self.padding_idx
        scores: Log = {}
        if can_project(model) and not self.report_accuracy and "twin_rows" not in sample:
            states, extra = model(**inputs, features_only=True)
            layer = model.decoder.output_projection
            loss, nll = projected_loss(
                states[real], layer.weight, target[real], self.label_smoothing, layer.bias
            )
        else:
            logits, extra = model(**inputs)
            log_probs = logits.flatten(0, 1).log_softmax(dim=1, dtype=torch.float32)
            loss, nll = label_smoothed_nll_loss(
                log_probs, target.flatten(), self.label_smoothing, self.padding_idx
            )
            if "twin_rows" in sample:
                divergence = twin_divergence(log_probs.view_as(logits), real, sample["twin_rows"])
                loss = loss + self.task.cfg.rdrop_weight * divergence
                scores |= mean_log("rdrop_loss", divergence, sample["ntokens"])
            if self.report_accuracy:
                right = (logits.argmax(dim=2) == target) & real
                scores |= mean_log("accuracy", right.sum(), sample["ntokens"])
        scores |= mean_log("nll_loss", nll, sample["ntokens"])
        return loss, scores, extra["losses"] if has_losses else ()

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[Log]) -> None:
        for mean in logged_means(logging_outputs):
            metrics.log_scalar(mean.name, mean.value, mean.weight, round=mean.digits)
        metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["nll_loss"].avg))

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
