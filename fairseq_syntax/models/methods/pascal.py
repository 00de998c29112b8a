"""Parent-scaled self-attention (Bugliarello and Okazaki, 2020). It adds no weight."""

import math
from argparse import ArgumentParser, Namespace

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_syntax.models.method import Method, Source, within
from fairseq_syntax.modules.loss import IGNORED
from fairseq_syntax.modules.positions import root_positions, word_spans


class Pascal(Method, name="pascal"):
    reads_trees = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        self.attends_in = [args.pascal_layer]
        self.heads = args.pascal_heads or max(1, args.encoder_attention_heads // 2)
        self.variance = args.pascal_variance
        self.ignoring = args.pascal_ignoring

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument("--pascal-layer", type=int, default=1, help="the encoder layer (1)")
        parser.add_argument("--pascal-heads", type=int, default=0, help="heads that are scaled (half)")
        parser.add_argument("--pascal-variance", type=float, default=1.0, help="of the Gaussian (1)")
        parser.add_argument(
            "--pascal-ignoring", type=float, default=0.3, help="chance in training to ignore a parent (0.3)"
        )

    @staticmethod
    def check_args(args: Namespace) -> None:
        within(args, "pascal_layer", 1, args.encoder_layers)
        within(args, "pascal_heads", 0, args.encoder_attention_heads)
        within(args, "pascal_variance", 0.01)
        within(args, "pascal_ignoring", 0, 1)

    def attend(self, scores: Tensor, source: Source) -> Tensor:
        # The last heads, since lisa takes the first.
        plain, scaled = scores.split([scores.size(1) - self.heads, self.heads], dim=1)
        return torch.cat([plain, scaled * self.scales(source)[:, None].to(scores.dtype)], dim=1)

    def scales(self, source: Source) -> Tensor:
        """(batch, query, key): a normal density around the middle of the parent of the query's word."""
        first, last = word_spans(source.tree["words"], source.mask)
        parents = source.tree["heads"].gather(1, last)
        ignored = parents == IGNORED
        if self.training:
            ignored = ignored | (torch.rand(parents.shape, device=parents.device) < self.ignoring)
        # The root word is its own parent.
        parents = torch.where(ignored | (parents == root_positions(source.mask)), last, parents)
        middles = ((first + last) / 2).gather(1, parents)
        distances = torch.arange(parents.size(1), device=parents.device) - middles[:, :, None]
        density = torch.exp(-(distances**2) / (2 * self.variance)) / math.sqrt(2 * math.pi * self.variance)
        return density.masked_fill(ignored[:, :, None], 1)
