"""stack-hidden: the parser's BiLSTM reads the shared embedding, and its layers feed the Transformer."""

from argparse import ArgumentParser, Namespace
from typing import Any

import torch
from fairseq.models import register_model, register_model_architecture
from torch import Tensor, nn

from fairseq_syntax.models.joint import (
    JointTransformer,
    SyntaxEncoder,
    joint_architecture,
    scaled_width,
    set_default,
)
from fairseq_syntax.modules.bilstm import BiLSTMStack
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.modules.layer_mix import LayerMix


class StackHiddenEncoder(SyntaxEncoder):
    def __init__(self, args: Namespace, dictionary: Any, embed_tokens: nn.Embedding) -> None:
        super().__init__(args, dictionary, embed_tokens)
        width = embed_tokens.embedding_dim
        self.parser_input_dropout = Dropout(args.dropout)
        self.bilstm = BiLSTMStack(width, args.parser_lstm_dim, args.parser_lstm_layers, args.parser_dropout)
        self.parser_dim = self.bilstm.output_dim
        self.mix = LayerMix(args.parser_lstm_layers)
        self.concatenate = args.stack_fusion == "concat"
        self.fuse = nn.Linear(self.parser_dim + self.concatenate * width, width)

    def _parser_layers(self, src_tokens: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The scaled embedding (batch, length, width) and each BiLSTM layer (batch, length, parser_dim)."""
        embedded = self.embed_scale * self.embed_tokens(src_tokens)
        return embedded, self.bilstm(self.parser_input_dropout(embedded), src_tokens != self.padding_idx)

    def parser_states(self, src_tokens: Tensor) -> Tensor:
        return self._parser_layers(src_tokens)[1][-1]

    def encode_both(
        self, src_tokens: Tensor, src_lengths: Tensor | None, return_all_hiddens: bool = False
    ) -> tuple[dict[str, list[Tensor]], Tensor]:
        embedded, layers = self._parser_layers(src_tokens)
        mixed = self.mix(layers)
        fused = (
            self.fuse(torch.cat([embedded, mixed], dim=-1))
            if self.concatenate
            else embedded + self.fuse(mixed)
        )
        # The stock encoder scales whatever embedding it is given.
        encoder_out = super().forward(src_tokens, src_lengths, return_all_hiddens, fused / self.embed_scale)
        return encoder_out, layers[-1]

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor | None = None, return_all_hiddens: bool = False
    ) -> dict[str, list[Tensor]]:
        return self.encode_both(src_tokens, src_lengths, return_all_hiddens)[0]


@register_model("transformer_stack_hidden")
class StackHiddenTransformer(JointTransformer):
    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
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

    @classmethod
    def build_encoder(cls, args: Namespace, src_dict: Any, embed_tokens: nn.Embedding) -> StackHiddenEncoder:
        return StackHiddenEncoder(args, src_dict, embed_tokens)


@register_model_architecture("transformer_stack_hidden", "transformer_stack_hidden")
def stack_hidden_architecture(args: Namespace) -> None:
    joint_architecture(args)
    set_default(args, "parser_lstm_dim", scaled_width(args, 400))
    set_default(args, "parser_lstm_layers", 3)
    set_default(args, "stack_fusion", "add")
