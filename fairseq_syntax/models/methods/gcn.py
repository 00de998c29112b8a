"""Gated graph convolution over the tree, on top of the encoder (Bastings et al., 2017)."""

from argparse import ArgumentParser, Namespace
from typing import cast

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.method import Method, Source, within
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.loss import IGNORED


class GraphLayer(nn.Module):
    """A matrix for each direction (self, from the head, from a dependent), and a bias for each label too."""

    def __init__(self, width: int, labels: int, edge_dropout: float) -> None:
        super().__init__()
        # A message's last column is its gate.
        self.messages = nn.Linear(width, 3 * (width + 1))
        self.label_biases = nn.Embedding(labels + 1, 2 * (width + 1))
        nn.init.zeros_(self.label_biases.weight)
        self.edge_dropout = Dropout(edge_dropout)

    def start_neutral(self) -> None:
        nn.init.zeros_(self.messages.weight)
        nn.init.constant_(self.messages.bias, 1e-6)  # At exactly 0, the ReLU would pass no gradient.

    def forward(self, states: Tensor, heads: Tensor, labels: Tensor) -> Tensor:
        """`states` is (batch, length, width). `heads` and `labels` are (batch, length), as in Arcs."""
        own, downward, upward = self.messages(states).chunk(3, dim=2)
        down_bias, up_bias = self.label_biases(labels - IGNORED).to(own.dtype).chunk(2, dim=2)
        no_head = (heads == IGNORED)[:, :, None]
        places = heads.clamp(min=0)[:, :, None]

        def along_arcs(messages: Tensor) -> Tensor:
            gates = self.edge_dropout(messages[:, :, -1:].sigmoid()).masked_fill(no_head, 0)
            return messages[:, :, :-1] * gates

        total = own[:, :, :-1] * own[:, :, -1:].sigmoid()
        total = total + along_arcs(downward.take_along_dim(places, dim=1) + down_bias)
        return torch.relu(total.scatter_add(1, places.expand_as(total), along_arcs(upward + up_bias)))


class Gcn(Method, name="gcn"):
    reads_trees = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        (labels,) = args.parser_labels.values()
        self.layers = nn.ModuleList(
            GraphLayer(args.encoder_embed_dim, len(labels), args.gcn_edge_dropout)
            for _ in range(args.gcn_layers)
        )
        self.dropout = Dropout(args.dropout)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument("--gcn-layers", type=int, default=2, help="graph layers (2)")
        parser.add_argument("--gcn-edge-dropout", type=float, default=0.2, help="share of arcs dropped (0.2)")

    @staticmethod
    def check_args(args: Namespace) -> None:
        within(args, "gcn_layers", 1)
        within(args, "gcn_edge_dropout", 0, 1)

    def start_neutral(self) -> None:
        for layer in self.layers:
            cast(GraphLayer, layer).start_neutral()

    def finish(self, states: Tensor, source: Source) -> Tensor:
        for layer in self.layers:
            states = states + self.dropout(layer(states, source.tree["heads"], source.tree["labels"]))
        return states
