"""share-equal and stack-hidden on fairseq's LSTM model."""

from argparse import ArgumentParser, Namespace
from typing import Any

import torch
from fairseq.models import register_model, register_model_architecture
from fairseq.models.lstm import LSTM, LSTMEncoder, LSTMModel, base_architecture
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from fairseq_syntax.models.abilities import Abilities, not_stock
from fairseq_syntax.models.joint import JointModel, head_defaults, set_default
from fairseq_syntax.models.method import Source, within
from fairseq_syntax.models.stack_hidden import EXPORT_OBSTACLE, ParserStack
from fairseq_syntax.modules.subword_words import padding_last


class JointLSTMEncoder(LSTMEncoder):
    """Unlike the stock encoder, it takes padding on either side and sentences in any order."""

    def __init__(self, args: Namespace, stock: LSTMEncoder) -> None:
        super().__init__(
            stock.dictionary,
            args.encoder_embed_dim,
            args.encoder_hidden_size,
            args.encoder_layers,
            args.encoder_dropout_in,
            args.encoder_dropout_out,
            args.encoder_bidirectional,
            left_pad=False,
            pretrained_embed=stock.embed_tokens,
            max_source_positions=stock.max_source_positions,
        )
        self.methods = nn.ModuleDict()

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None) -> Any:
        return self.encode(src_tokens).encoder_out

    def source(self, src_tokens: Tensor) -> Source:
        return Source(src_tokens, src_tokens != self.padding_idx)

    def encode(self, src_tokens: Tensor, src_tree: None = None) -> Source:
        source = self.source(src_tokens)
        order = padding_last(source.mask)
        source.encoder_out, states = self.encode_both(src_tokens.gather(1, order))
        source.parser_states = states.take_along_dim(order.argsort(dim=1)[:, :, None], dim=1)
        return source

    def parser_states(self, src_tokens: Tensor) -> Any:
        return self.encode(src_tokens).parser_states

    def encode_both(self, tokens: Tensor) -> tuple[Any, Tensor]:
        """The stock output, and the head's states (batch, length, parser_dim), for right-padded `tokens`."""
        raise NotImplementedError

    def run_stock(self, tokens: Tensor) -> Any:
        return super().forward(tokens, (tokens != self.padding_idx).sum(dim=1), enforce_sorted=False)


class LayeredLSTM(nn.ModuleList):
    """An `nn.LSTM` of several layers as one module for each, so that a hook can read between them."""

    def __init__(self, whole: nn.LSTM) -> None:
        widths = [whole.input_size] + [whole.hidden_size * (1 + whole.bidirectional)] * (whole.num_layers - 1)
        super().__init__(
            LSTM(width, whole.hidden_size, bidirectional=whole.bidirectional) for width in widths
        )
        self.rate = whole.dropout

    def forward(self, states: PackedSequence, start: tuple[Tensor, Tensor]) -> tuple[PackedSequence, Any]:
        ends: list[tuple[Tensor, Tensor]] = []
        for layer in self:
            if ends:
                states = states._replace(data=nn.functional.dropout(states.data, self.rate, self.training))
            # The stock encoder starts from zeros, which is the default.
            states, end = layer(states)
            ends.append(end)
        return states, tuple(torch.cat(part) for part in zip(*ends, strict=True))


class ShareEqualLSTMEncoder(JointLSTMEncoder):
    def __init__(self, args: Namespace, stock: LSTMEncoder) -> None:
        super().__init__(args, stock)
        self.lstm = LayeredLSTM(stock.lstm)
        self.shared_layers = args.shared_layers
        self.parser_dim = self.output_units

    def encode_both(self, tokens: Tensor) -> tuple[Any, Tensor]:
        seen = []
        with self.lstm[self.shared_layers - 1].register_forward_hook(lambda _, __, out: seen.append(out[0])):
            encoder_out = self.run_stock(tokens)
        return encoder_out, pad_packed_sequence(seen[0], batch_first=True)[0]


class StackHiddenLSTMEncoder(JointLSTMEncoder, ParserStack):
    def __init__(self, args: Namespace, stock: LSTMEncoder) -> None:
        super().__init__(args, stock)
        self.build_stack(args)

    def encode_both(self, tokens: Tensor) -> tuple[Any, Tensor]:
        # The stack gets a Transformer's scale: on the LSTM's small embedding, translation learns more slowly.
        scale = self.embed_tokens.embedding_dim**0.5
        fused, states = self.stack(scale * self.embed_tokens(tokens), tokens != self.padding_idx)
        with self.embed_tokens.register_forward_hook(lambda *_: fused / scale):
            return self.run_stock(tokens), states


class JointLSTM(JointModel, LSTMModel):
    encoder_class: type[JointLSTMEncoder]

    @classmethod
    def build_translator(cls, args: Namespace, task: Any) -> JointModel:
        model = super().build_translator(args, task)
        model.encoder = cls.encoder_class(args, model.encoder)
        return model


@register_model("lstm_share_equal")
class ShareEqualLSTM(JointLSTM):
    abilities = Abilities(
        has_head=True, is_lstm=True, training_cost=1.05, export_obstacle=not_stock("lstm_share_equal")
    )
    encoder_class = ShareEqualLSTMEncoder

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        within(args, "shared_layers", 1, args.encoder_layers)

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        parser.add_argument("--shared-layers", type=int, help="encoder layers that the parser shares (2)")


@register_model("lstm_stack_hidden")
class StackHiddenLSTM(JointLSTM):
    abilities = Abilities(has_head=True, is_lstm=True, training_cost=1.4, export_obstacle=EXPORT_OBSTACLE)
    encoder_class = StackHiddenLSTMEncoder

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        ParserStack.add_stack_args(parser)


@register_model_architecture("lstm_share_equal", "lstm_share_equal")
def share_equal_architecture(args: Namespace) -> None:
    base_architecture(args)
    head_defaults(args)
    set_default(args, "shared_layers", min(2, args.encoder_layers))


@register_model_architecture("lstm_stack_hidden", "lstm_stack_hidden")
def stack_hidden_architecture(args: Namespace) -> None:
    base_architecture(args)
    head_defaults(args)
    ParserStack.stack_defaults(args)
