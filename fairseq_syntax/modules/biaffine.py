"""The biaffine parser head (Dozat and Manning, 2017) that every model here shares."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fairseq_syntax.modules.dropout import Dropout

IGNORED = -1  # A head or label that takes no part in the loss.


class ArcScores(NamedTuple):
    arcs: Tensor  # (batch, dependent, head)
    labels: Tensor  # (arcs in use, labels), in the row-major order of the dependents


class BiaffineHead(nn.Module):
    def __init__(self, input_dim: int, arc_dim: int, label_dim: int, labels: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(input_dim)
        # Separate MLPs for dependent and head, each pair stored as one matrix to make one product.
        self.arc_mlps = nn.Linear(input_dim, 2 * arc_dim)
        self.label_mlps = nn.Linear(input_dim, 2 * label_dim)
        self.dropout = Dropout(dropout, shared_dim=1)
        # These layers' biases are the biaffine form's terms in the head alone.
        self.arc_form = nn.Linear(arc_dim, arc_dim)
        self.label_form = nn.Linear(label_dim, labels * label_dim)
        self.label_prior = nn.Linear(label_dim, labels)
        for form in (self.arc_form, self.label_form):
            nn.init.normal_(form.weight, std=0.1 / form.in_features)
            nn.init.zeros_(form.bias)

    def forward(self, states: Tensor, mask: Tensor, heads: Tensor) -> ArcScores:
        """Score every arc, and the labels of the arcs in `heads` (batch, length) that are not IGNORED."""
        features = self.features(states)
        return ArcScores(self.score_arcs(features, mask), self.score_labels(features, heads))

    def features(self, states: Tensor) -> Tensor:
        """Normalise encoder `states` (batch, length, input_dim) for the two scorers."""
        return self.dropout(self.norm(states))

    def score_arcs(self, features: Tensor, mask: Tensor) -> Tensor:
        """Float32 scores (batch, dependent, head). `mask` (batch, length) is True at possible heads."""
        dependents, heads = self._project(self.arc_mlps, features)
        scores = torch.bmm(self.arc_form(dependents), heads.transpose(1, 2)).float()
        itself = torch.eye(mask.size(1), dtype=torch.bool, device=mask.device)
        return scores.masked_fill(itself | ~mask[:, None, :], -1e9)

    def score_labels(self, features: Tensor, heads: Tensor) -> Tensor:
        """Float32 scores (arcs, labels) for the positions in `heads` (batch, length) that are not IGNORED."""
        dependents, candidates = self._project(self.label_mlps, features)
        sentence, position = (heads != IGNORED).nonzero(as_tuple=True)
        dependent, head = dependents[sentence, position], candidates[sentence, heads[sentence, position]]
        forms = self.label_form(dependent).unflatten(1, (self.label_prior.out_features, head.size(1)))
        return ((forms * head[:, None, :]).sum(dim=2) + self.label_prior(dependent)).float()

    def _project(self, mlps: nn.Linear, features: Tensor) -> tuple[Tensor, ...]:
        return self.dropout(nn.functional.leaky_relu(mlps(features), 0.1)).chunk(2, dim=-1)
