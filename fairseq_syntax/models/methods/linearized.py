"""Parsing as a second sequence task for the translation's decoder (Kiperwasser and Ballesteros, 2018)."""

from argparse import Namespace
from itertools import accumulate

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.joint import JointModel
from fairseq_syntax.models.method import Method, Source
from fairseq_syntax.modules.loss import IGNORED, Loss, TreeBatch, classification_loss
from fairseq_syntax.modules.positions import padding_last, root_positions

_REACH = 30  # Longer arcs share the symbol of this distance.
# Symbols up to _UNKNOWN keep clear of the decoder's padding. Distance 0 stands for ROOT.
_UNKNOWN = 3
_DISTANCE_ZERO = _UNKNOWN + 1 + _REACH
_FIRST_LABEL = _DISTANCE_ZERO + _REACH + 1


class Linearized(Method, name="linearized"):
    """For each token the decoder writes the distance to its head, or in half of the sentences its relation.

    A first symbol tells it which. The symbols have tables of their own, so no translation can hold one.
    """

    learns_trees = training_only = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        # Each scheme has its two first symbols, and then its labels.
        *starts, size = accumulate(
            (len(labels) + 2 for labels in args.parser_labels.values()), initial=_FIRST_LABEL
        )
        self.starts = dict(zip(args.parser_labels, starts, strict=True))
        self.symbols = nn.Parameter(torch.randn(size, args.decoder_input_dim) * args.decoder_input_dim**-0.5)
        self.output = nn.Linear(args.decoder_output_dim, size)

    def sequences(self, source: Source, trees: TreeBatch, as_labels: Tensor) -> Tensor:
        """Symbols (batch, length), padded on the right, with IGNORED where an arc is not supervised."""
        heads, labels = trees["arcs"]["heads"], trees["arcs"]["labels"]
        distances = (heads - torch.arange(heads.size(1), device=heads.device)).clamp(-_REACH, _REACH)
        distances = distances.masked_fill(heads == root_positions(source.mask), 0)
        symbols = torch.where(
            as_labels, labels + self.starts[trees["scheme"]] + 2, distances + _DISTANCE_ZERO
        )
        symbols = symbols.masked_fill(torch.where(as_labels, labels, heads) == IGNORED, IGNORED)
        return symbols.gather(1, padding_last(source.mask))

    def loss(self, model: JointModel, source: Source, trees: TreeBatch) -> Loss:
        rows = torch.arange(len(source.tokens), device=source.tokens.device)[:, None]
        as_labels = (torch.randint_like(rows, 2) if self.training else rows % 2) == 1
        target = self.sequences(source, trees, as_labels)[:, : model.decoder.max_positions()]
        written = target[:, :-1].masked_fill(target[:, :-1] == IGNORED, _UNKNOWN)
        previous = torch.cat([as_labels + self.starts[trees["scheme"]], written], dim=1)
        states, _ = torch.func.functional_call(
            model.decoder,
            {"embed_tokens.weight": self.symbols},
            (previous, source.encoder_out),
            {"features_only": True},
        )
        return classification_loss(self.name, self.output(states), target)
