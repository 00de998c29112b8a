"""share-equal and stack-hidden on fairseq's LSTM model."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import torch
from fairseq.models import register_model, register_model_architecture
from fairseq.models.lstm import LSTM, LSTMEncoder, LSTMModel, base_architecture
from fairseq.tasks import FairseqTask
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from fairseq_syntax.models.abilities import Abilities, not_stock
from fairseq_syntax.models.joint import JointModel, head_defaults, register_sizes, set_default
from fairseq_syntax.models.method import Source, within
from fairseq_syntax.models.stack_hidden import EXPORT_OBSTACLE, ParserStack
from fairseq_syntax.modules.positions import padding_last

LSTMOut = tuple[Tensor, ...]


class Packing:
    """A batch's order by falling length, found on the host. torch's own sorting makes it wait for a GPU."""

    def __init__(self, lengths: Tensor | NDArray, device: torch.device) -> None:
        self.lengths, order = torch.as_tensor(lengths).long().sort(descending=True)
        self.order = order.to(device, non_blocking=True)
        self.restore = order.argsort().to(device, non_blocking=True)

    def pack(self, states: Tensor) -> PackedSequence:
        """`states` is (batch, length, width)."""
        return pack_padded_sequence(states.transpose(0, 1).index_select(1, self.order), self.lengths)

    def unpack(self, packed: PackedSequence, padding: float = 0) -> Tensor:
        """(length, batch, width), in the batch's own order."""
        return pad_packed_sequence(packed, padding_value=padding)[0].index_select(1, self.restore)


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

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None) -> LSTMOut:
        return self.encode(Source.of(src_tokens, self.padding_idx))[0]

    def encode(self, source: Source) -> tuple[LSTMOut, Tensor]:
        """The stock output, and the head's states (batch, length, parser_dim)."""
        order = padding_last(source.mask)
        lengths = source.mask.sum(dim=1).cpu() if source.host_lengths is None else source.host_lengths
        out, states = self.encode_right_padded(source.tokens.gather(1, order), Packing(lengths, order.device))
        return out, states.take_along_dim(order.argsort(dim=1)[:, :, None], dim=1)

    def parser_states(self, source: Source) -> Tensor:
        return self.encode(source)[1]

    def encode_right_padded(self, tokens: Tensor, packing: Packing) -> tuple[LSTMOut, Tensor]:
        raise NotImplementedError

    def stock_output(
        self, tokens: Tensor, packing: Packing, top: PackedSequence, ends: Sequence[Tensor]
    ) -> LSTMOut:
        """What the stock encoder makes of its LSTM's `top` layer, and its final states and cells."""
        states = self.dropout_out_module(packing.unpack(top, padding=self.padding_idx))
        ends = [end.index_select(1, packing.restore) for end in ends]
        if self.bidirectional:
            ends = [self.combine_bidir(end, len(tokens)) for end in ends]
        return states, *ends, (tokens == self.padding_idx).T


class ShareEqualLSTMEncoder(JointLSTMEncoder):
    """Each layer is a module of its own, so that the head can read between them."""

    def __init__(self, args: Namespace, stock: LSTMEncoder) -> None:
        super().__init__(args, stock)
        widths = [stock.lstm.input_size] + [self.output_units] * (self.num_layers - 1)
        self.lstm = nn.ModuleList(
            LSTM(width, self.hidden_size, bidirectional=self.bidirectional) for width in widths
        )
        self.layer_dropout = nn.Dropout(stock.lstm.dropout)
        self.shared_layers = args.shared_layers
        self.parser_dim = self.output_units

    def encode_right_padded(self, tokens: Tensor, packing: Packing) -> tuple[LSTMOut, Tensor]:
        states = packing.pack(self.dropout_in_module(self.embed_tokens(tokens)))
        layers: list[PackedSequence] = []
        ends = []
        for lstm in self.lstm:
            if layers:
                states = states._replace(data=self.layer_dropout(states.data))
            states, end = lstm(states)
            layers.append(states)
            ends.append(end)
        out = self.stock_output(
            tokens, packing, states, [torch.cat(part) for part in zip(*ends, strict=True)]
        )
        return out, packing.unpack(layers[self.shared_layers - 1]).transpose(0, 1)


class StackHiddenLSTMEncoder(JointLSTMEncoder, ParserStack):
    def __init__(self, args: Namespace, stock: LSTMEncoder) -> None:
        super().__init__(args, stock)
        self.build_stack(args)

    def encode_right_padded(self, tokens: Tensor, packing: Packing) -> tuple[LSTMOut, Tensor]:
        # The stack gets a Transformer's scale: on the LSTM's small embedding, translation learns more slowly.
        scale = self.embed_tokens.embedding_dim**0.5
        fused, parser_states = self.stack(scale * self.embed_tokens(tokens), tokens != self.padding_idx)
        top, ends = self.lstm(packing.pack(self.dropout_in_module(fused / scale)))
        return self.stock_output(tokens, packing, top, ends), parser_states


class JointLSTM(JointModel, LSTMModel):
    encoder_class: type[JointLSTMEncoder]

    @classmethod
    def build_translator(cls, args: Namespace, task: FairseqTask) -> JointModel:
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


register_sizes("lstm_share_equal")
register_sizes("lstm_stack_hidden")
