"""The parsing loss and its log, the same for the stand-alone parser and the joint models."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from fairseq import metrics
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairseq_syntax.data.arcs import Arcs
from fairseq_syntax.modules.biaffine import IGNORED, ArcScores


def arc_loss(scores: ArcScores, gold: Arcs) -> tuple[Tensor, dict[str, int]]:
    """Head and label cross-entropy summed over the supervised arcs, and counts for the log.

    With no such arc the loss is a zero that still depends on every weight, as distributed training needs.
    The counts take the best head of each word, with no tree search; arcs inside words are left out.
    """
    supervised = gold["heads"] != IGNORED
    arcs, heads, labels = scores.arcs[supervised], gold["heads"][supervised], gold["labels"][supervised]
    loss = cross_entropy(arcs, gold.get("soft_heads", gold["heads"])[supervised], reduction="sum")
    loss = loss + cross_entropy(scores.labels, labels, ignore_index=IGNORED, reduction="sum")
    with torch.no_grad():
        is_word = gold["words"][supervised]
        candidates = gold["words"][supervised.nonzero()[:, 0]]
        attached = is_word & (arcs.masked_fill(~candidates, -math.inf).argmax(dim=1) == heads)
        labelled = attached & (scores.labels.argmax(dim=1) == labels)
        words, right_heads, right_labels = torch.stack([is_word, attached, labelled]).sum(dim=1).tolist()
    return loss, {"arcs": len(heads), "words": words, "attached": right_heads, "labelled": right_labels}


def sum_logs(logging_outputs: Sequence[Mapping[str, Any]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for log in logging_outputs:
        totals.update({key: float(value) for key, value in log.items() if not key.startswith("_")})
    return totals


def log_mean(name: str, total: float, count: float, digits: int = 3) -> None:
    if count:
        metrics.log_scalar(name, total / count, count, round=digits)


def log_bits(name: str, total: float, count: float) -> None:
    """A loss in base 2, as fairseq logs its own."""
    log_mean(name, total / math.log(2), count)


def log_attachment(totals: Mapping[str, float], suffix: str = "") -> None:
    log_mean(f"uas{suffix}", 100 * totals[f"attached{suffix}"], totals[f"words{suffix}"], digits=2)
    log_mean(f"las{suffix}", 100 * totals[f"labelled{suffix}"], totals[f"words{suffix}"], digits=2)
