"""The biaffine parser head (Dozat and Manning, 2017) and its loss, for joint and stand-alone models."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.loss import IGNORED, Arcs, Loss, Score, TreeBatch, classification_loss
from fairseq_syntax.modules.shapes import compiles_each_shape


class BiaffineHead(nn.Module):
    loss_name = "parser"
    metric_names: tuple[str, ...] = ("uas", "las")

    def __init__(self, input_dim: int, arc_dim: int, label_dim: int, labels: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(input_dim)
        # Separate MLPs for dependent and head, each pair stored as one matrix to make one product.
        self.arc_mlps = nn.Linear(input_dim, 2 * arc_dim)
        self.label_mlps = nn.Linear(input_dim, 2 * label_dim)
        self.dropout = Dropout(dropout, shared_dim=1)
        # The biases of these layers are the terms of the biaffine form that depend only on the head.
        self.arc_form = nn.Linear(arc_dim, arc_dim)
        self.label_form = nn.Linear(label_dim, labels * label_dim)
        self.label_prior = nn.Linear(label_dim, labels)
        for form in (self.arc_form, self.label_form):
            nn.init.normal_(form.weight, std=0.1 / form.in_features)
            nn.init.zeros_(form.bias)

    def loss(self, states: Tensor, mask: Tensor, trees: TreeBatch) -> Loss:
        """Sum the cross-entropy of heads and labels over the supervised arcs.

        `states` is (batch, length, input_dim), and `mask` (batch, length) is True at real tokens. A batch
        with no supervised arc gives a zero that still depends on every weight, as distributed training needs.
        """
        gold, features = trees["arcs"], self.features(states)
        arc_scores = self.score_arcs(features, mask)
        label_scores = self.score_labels(features, gold["heads"])
        unsupervised = gold["heads"] == IGNORED
        targets = gold.get("soft_heads", gold["heads"].clamp(min=0))
        arcs = cross_entropy(arc_scores.flatten(0, 1), targets.flatten(0, 1), reduction="none")
        labels = classification_loss("label", label_scores, gold["labels"].masked_fill(unsupervised, IGNORED))
        total = arcs.masked_fill(unsupervised.flatten(), 0).sum() + labels.total
        return Loss(self.loss_name, total, (~unsupervised).sum(), _attachment(arc_scores, label_scores, gold))

    def features(self, states: Tensor) -> Tensor:
        """Normalise encoder `states` (batch, length, input_dim) for the two scorers."""
        return self.dropout(self.norm(states))

    def score_arcs(self, features: Tensor, mask: Tensor) -> Tensor:
        """Float32 scores (batch, dependent, head). `mask` (batch, length) is True at possible heads."""
        dependents, heads = self._project(self.arc_mlps, features)
        dependents, heads = self.arc_form(dependents), heads.transpose(1, 2)
        if compiles_each_shape(features):
            with torch.autocast("cpu", enabled=False):
                scores = torch.bmm(dependents.float(), heads.float())
        else:
            scores = torch.bmm(dependents, heads).float()
        itself = torch.eye(mask.size(1), dtype=torch.bool, device=mask.device)
        return scores.masked_fill(itself | ~mask[:, None, :], -1e9)

    def score_labels(self, features: Tensor, heads: Tensor) -> Tensor:
        """Score the labels of one arc for each token: the arc from its entry in `heads` (batch, length).

        The result is float32 (batch, length, labels). It means nothing where the head is IGNORED, but leaving
        those tokens out would make the host wait for a GPU.
        """
        dependents, candidates = self._project(self.label_mlps, features)
        chosen = candidates.gather(1, heads.clamp(min=0)[:, :, None].expand_as(candidates))
        forms = self.label_form(dependents).unflatten(2, (self.label_prior.out_features, -1))
        return ((forms * chosen[:, :, None, :]).sum(dim=3) + self.label_prior(dependents)).float()

    def _project(self, mlps: nn.Linear, features: Tensor) -> tuple[Tensor, ...]:
        return self.dropout(nn.functional.leaky_relu(mlps(features), 0.1)).chunk(2, dim=-1)


@torch.no_grad()
def _attachment(arc_scores: Tensor, label_scores: Tensor, gold: Arcs) -> dict[str, Score]:
    """UAS and LAS of each word's best head, with no tree search. Arcs inside words are left out."""
    scored = gold["words"] & (gold["heads"] != IGNORED)
    best_heads = arc_scores.masked_fill(~gold["words"][:, None, :], -torch.inf).argmax(dim=2)
    attached = scored & (best_heads == gold["heads"])
    labelled = attached & (label_scores.argmax(dim=2) == gold["labels"])
    words = scored.sum()
    return {"uas": Score(attached.sum(), words), "las": Score(labelled.sum(), words)}
