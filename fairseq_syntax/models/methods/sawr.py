"""Syntax-aware word representations: a pretrained parser's encoder states as input (Zhang et al., 2019)."""

from argparse import ArgumentParser, Namespace
from typing import Self

from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_syntax.models.method import Method, Source
from fairseq_syntax.models.pretrained_parser import PretrainedParser


class Sawr(Method, name="sawr"):
    """The parser's encoder becomes a part of the checkpoint, so translating needs neither it nor trees."""

    needs_parser = True

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(args, dictionary)
        if "sawr_parser" in vars(args):  # From a checkpoint.
            self.pretrained = PretrainedParser(args.sawr_parser, dictionary)
        else:
            self.pretrained = PretrainedParser.load(args.pretrained_parser, dictionary)
            args.sawr_parser = self.pretrained.description
        self.tuned = args.sawr_tuned
        parser = self.pretrained.parser
        del parser.head
        parser.requires_grad_(self.tuned)
        parser.tagger.requires_grad_(False)
        self.projection = nn.Linear(parser.bilstm.output_dim, args.encoder_embed_dim)
        self.train()

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument(
            "--sawr-tuned", action="store_true", default=False, help="let translation train the parser too"
        )

    @classmethod
    def vocabulary(cls, args: Namespace) -> object:
        return args.sawr_parser

    def start_neutral(self) -> None:
        nn.init.zeros_(self.projection.weight)
        nn.init.zeros_(self.projection.bias)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.pretrained.train(mode and self.tuned)
        return self

    def embed(self, embedded: Tensor, source: Source) -> Tensor:
        states, word_of = self.pretrained(source.tokens)
        return embedded + self.projection(states).take_along_dim(word_of[:, :, None], dim=1)
