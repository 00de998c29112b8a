"""`--target-syntax`: the decoder also predicts three classes of the word that it is about to write."""

from argparse import Namespace

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.method import Method
from fairseq_syntax.modules.loss import Loss, classification_loss

CLASS_COUNTS = 96, 48, 48


class TargetSyntax(Method):
    """Its own flag adds it, since that names the trees. `translation/target_classes.py` makes the classes."""

    name = "target-syntax"
    training_only = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        width = args.decoder_embed_dim
        self.classifier = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, sum(CLASS_COUNTS))
        )

    def class_loss(self, states: Tensor, classes: Tensor) -> Loss:
        """The sum of three losses. `states` is (batch, length, width), and `classes` (3, batch, length)."""
        scores = self.classifier(states).split(CLASS_COUNTS, dim=2)
        losses = [classification_loss(self.name, *pair) for pair in zip(scores, classes, strict=True)]
        return Loss(self.name, torch.stack([loss.total for loss in losses]).sum(), losses[-1].count)
