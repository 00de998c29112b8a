"""stack-hidden: the parser's BiLSTM reads the shared embedding, and its layers feed the translator."""

from argparse import ArgumentParser, Namespace

import torch
from fairseq.data import Dictionary
from fairseq.models import register_model, register_model_architecture
from torch import Tensor, nn

from fairseq_syntax.models.abilities import Abilities
from fairseq_syntax.models.joint import (
    JointTransformer,
    joint_architecture,
    register_sizes,
    scaled_width,
    set_default,
)
from fairseq_syntax.models.method import Source
from fairseq_syntax.models.syntax_encoder import SyntaxEncoder, TransformerOut
from fairseq_syntax.modules.bilstm import BiLSTMStack, LayerMix
from fairseq_syntax.modules.dropout import Dropout

EXPORT_OBSTACLE = (
    "stack-hidden cannot be exported: its translation runs through the parser's BiLSTM, for which "
    "fairseq's Transformer, CTranslate2 and transformers have no place. Ship its model folder with this "
    "package, or train share-equal, whose parser can be left out"
)


class ParserStack:
    """Mixed into an encoder, whose weights these become."""

    @staticmethod
    def add_stack_args(parser: ArgumentParser) -> None:
        parser.add_argument(
            "--parser-lstm-dim",
            type=int,
            help="BiLSTM's width in each direction (400 at width 512, in proportion at others)",
        )
        parser.add_argument("--parser-lstm-layers", type=int, help="number of BiLSTM layers (3)")
        parser.add_argument(
            "--stack-fusion",
            choices=["add", "concat"],
            help="add the projected BiLSTM mix to the embedding (default), or project the two together",
        )

    @staticmethod
    def stack_defaults(args: Namespace) -> None:
        set_default(args, "parser_lstm_dim", scaled_width(args, 400))
        set_default(args, "parser_lstm_layers", 3)
        set_default(args, "stack_fusion", "add")

    def build_stack(self, args: Namespace) -> None:
        width = args.encoder_embed_dim
        self.parser_input_dropout = Dropout(args.dropout)
        self.bilstm = BiLSTMStack(width, args.parser_lstm_dim, args.parser_lstm_layers, args.parser_dropout)
        self.parser_dim = self.bilstm.output_dim
        self.mix = LayerMix(args.parser_lstm_layers)
        self.concatenate = args.stack_fusion == "concat"
        self.fuse = nn.Linear(self.parser_dim + width if self.concatenate else self.parser_dim, width)

    def start_neutral(self) -> None:
        """Pass the embedding on unchanged, as a model that is fine-tuned from a stock one starts."""
        nn.init.zeros_(self.fuse.bias)
        if self.concatenate:
            nn.init.eye_(self.fuse.weight)  # The embedding has the first columns.
        else:
            nn.init.zeros_(self.fuse.weight)

    def parser_layers(self, embedded: Tensor, mask: Tensor) -> list[Tensor]:
        return self.bilstm(self.parser_input_dropout(embedded), mask)

    def stack(self, embedded: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """`embedded` (batch, length, width) with the BiLSTM's layers, and the top one for the head."""
        layers = self.parser_layers(embedded, mask)
        mixed = self.mix(layers)
        if self.concatenate:
            return self.fuse(torch.cat([embedded, mixed], dim=-1)), layers[-1]
        return embedded + self.fuse(mixed), layers[-1]


class StackHiddenEncoder(SyntaxEncoder, ParserStack):
    def __init__(self, args: Namespace, dictionary: Dictionary, embed_tokens: nn.Embedding) -> None:
        super().__init__(args, dictionary, embed_tokens)
        self.build_stack(args)

    def encode(self, source: Source) -> tuple[TransformerOut, Tensor]:
        fused, parser_states = self.stack(self.embed(source), source.mask)
        return self.run_layers(source, fused / self.embed_scale), parser_states

    def token_embeddings(self, source: Source) -> Tensor:
        return self.stack(self.embed(source), source.mask)[0] / self.embed_scale

    def parser_states(self, source: Source) -> Tensor:
        return self.parser_layers(self.embed(source), source.mask)[-1]


@register_model("transformer_stack_hidden")
class StackHiddenTransformer(JointTransformer):
    abilities = Abilities(has_head=True, can_widen=True, training_cost=1.4, export_obstacle=EXPORT_OBSTACLE)

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        ParserStack.add_stack_args(parser)

    @classmethod
    def build_encoder(
        cls, args: Namespace, src_dict: Dictionary, embed_tokens: nn.Embedding
    ) -> StackHiddenEncoder:
        return StackHiddenEncoder(args, src_dict, embed_tokens)


@register_model_architecture("transformer_stack_hidden", "transformer_stack_hidden")
def stack_hidden_architecture(args: Namespace) -> None:
    joint_architecture(args)
    ParserStack.stack_defaults(args)


register_sizes("transformer_stack_hidden")
