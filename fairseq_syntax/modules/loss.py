"""What a head or a method learns from, the loss that it returns, and how losses reach the log."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, TypedDict

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

IGNORED = -1  # A head or label that takes no part in the loss.
_COUNT = ":count"  # No scheme's name can end so.

Number = Tensor | float  # A tensor stays on its device until the update is over.
Log = dict[str, Number]  # What fairseq sums over the batches and workers of an update.


class Arcs(TypedDict):
    """Each is (batch, length), aligned with the padded tokens. fairseq moves only plain dicts to a GPU."""

    heads: Tensor  # The head's position in the padded row, or IGNORED.
    labels: Tensor  # IGNORED also where the label is missing or was never seen in training.
    words: Tensor  # True at each token that stands for a word, and at the end of sentence, which is ROOT.
    soft_heads: NotRequired[Tensor]  # (batch, length, length): a distribution to learn in place of `heads`.


class TreeBatch(TypedDict, total=False):
    """One scheme's trees: `arcs` for dependency trees, or `phrases` and `spans` for constituency trees."""

    scheme: str
    arcs: Arcs
    phrases: Tensor  # (count, 4): the sentence, the start and end in its padded row, and the label.
    spans: Tensor  # (count, 3): the sentence, start and end of every span, phrase or not.
    src_tokens: Tensor  # (batch, length), for sentences other than the translation batch's.
    host_lengths: NDArray  # (batch), of those sentences.
    src_states: dict[str, Any]  # Of those sentences, for a model with a pretrained encoder.


class Score(NamedTuple):
    """The log shows `right` as a percentage of `among`."""

    right: Number
    among: Number


@dataclass(frozen=True)
class Loss:
    """The log shows `total / count` as NAME_loss."""

    name: str
    total: Tensor
    count: Number
    metrics: Mapping[str, Score] = field(default_factory=dict)

    @classmethod
    def empty(cls, name: str, metrics: Iterable[str], device: torch.device) -> "Loss":
        zero = torch.zeros((), device=device)
        return cls(name, zero, zero, dict.fromkeys(metrics, Score(zero, zero)))

    def __add__(self, other: "Loss") -> "Loss":
        metrics = dict(self.metrics)
        for name, score in other.metrics.items():
            before = metrics.get(name, Score(0, 0))
            metrics[name] = Score(before.right + score.right, before.among + score.among)
        return Loss(self.name, self.total + other.total, self.count + other.count, metrics)

    def metrics_log(self) -> Log:
        log: Log = {}
        for name, score in self.metrics.items():
            log |= mean_log(name, score.right, score.among)
        return log


def classification_loss(name: str, scores: Tensor, gold: Tensor, accuracy: str | None = None) -> Loss:
    """Cross-entropy of `scores` (..., classes) wherever `gold` (...) is not IGNORED."""
    scores, gold = scores.flatten(0, -2), gold.flatten()
    total = cross_entropy(scores.float(), gold, ignore_index=IGNORED, reduction="sum")
    count = (gold != IGNORED).sum()
    metrics = {accuracy: Score((scores.argmax(dim=1) == gold).sum(), count)} if accuracy else {}
    return Loss(name, total, count, metrics)


def decayed(weight: float, over: int, updates: int) -> float:
    """A loss's `weight`, which falls linearly to zero `over` that many updates, or with 0 stays."""
    return weight * max(0, 1 - updates / over) if over else weight


def mean_log(name: str, total: Number, count: Number) -> Log:
    """The entries from which `logged_means` makes a mean."""
    return {name: total.detach() if isinstance(total, Tensor) else total, name + _COUNT: count}


class Mean(NamedTuple):
    name: str
    value: float
    weight: float
    digits: int


def logged_means(logs: Sequence[Log]) -> Iterator[Mean]:
    """Losses in bits, as fairseq logs its own, and scores as percentages."""
    totals = _sum_logs(logs)
    for name, total in totals.items():
        if not (count := totals.get(name + _COUNT)):
            continue
        if name.endswith("loss"):
            yield Mean(name, total / math.log(2) / count, count, 3)
        else:
            yield Mean(name, 100 * total / count, count, 2)


def _sum_logs(logs: Sequence[Log]) -> dict[str, float]:
    """All tensors come to the host together, as each transfer would stall it."""
    entries = [entry for log in logs for entry in log.items()]
    tensors = [value.reshape(()).double() for _, value in entries if isinstance(value, Tensor)]
    fetched = iter(torch.stack(tensors).tolist() if tensors else ())
    totals: dict[str, float] = {}
    for name, value in entries:
        totals[name] = totals.get(name, 0) + (next(fetched) if isinstance(value, Tensor) else value)
    return totals
