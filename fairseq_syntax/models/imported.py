"""What Hugging Face's translators have and fairseq's Transformer lacks.

Language tags are added inside the model, so data-bins, trees, searches and scores never hold one.
"""

from argparse import ArgumentParser, Namespace
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models.transformer import TransformerModel
from torch import Tensor, nn

from fairseq_syntax.models.method import EncoderOut
from fairseq_syntax.models.syntax_decoder import SyntaxDecoder
from fairseq_syntax.modules.flags import FlagError, option


def add_imported_args(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("A translator from Hugging Face, as `pack` sets it")
    group.add_argument("--source-tag", help="a symbol that the encoder reads before each source")
    group.add_argument("--source-tag-last", action="store_true", help="it reads it after the end of sentence")
    group.add_argument("--target-tag", help="a symbol that the decoder reads before each translation")
    group.add_argument("--start-from-pad", action="store_true", help="the decoder's first input is <pad>")
    group.add_argument("--output-bias", action="store_true", help="the output layer has a fixed bias")
    group.add_argument("--frozen-positions", action="store_true", help="learned positions are not trained")


class ImportedDecoder(SyntaxDecoder):
    """Callers give it fairseq's input, which starts with the end of sentence, and get a state for each."""

    tag: int | None
    starts_from_pad: bool
    source_tags: int
    has_hooks = False

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: EncoderOut | None = None,
        incremental_state: dict[str, dict[str, Tensor | None]] | None = None,
        **options: bool | int | None,
    ) -> tuple[Tensor, dict[str, Any]]:
        if self.starts_from_pad and self.training and not self.has_hooks:
            # Only now, as moving the model to its device may replace the weights.
            for weight in {self.embed_tokens.weight, self.output_projection.weight}:
                weight.register_post_accumulate_grad_hook(_keep_unwritten_rows)
            self.has_hooks = True
        tokens, eos = prev_output_tokens, self.dictionary.eos()
        with self.embed_tokens.register_forward_hook(self._with_start):
            if self.tag is not None:
                start = tokens.new_full((len(tokens), 1), eos)
                if incremental_state is not None and tokens.size(1) == 1:
                    # A search adds one position to its cache at each call.
                    super().extract_features(start, encoder_out, incremental_state, **options)
                tokens = torch.cat([start, tokens.masked_fill(tokens == eos, self.tag)], dim=1)
            states, extra = super().extract_features(tokens, encoder_out, incremental_state, **options)
        own = slice(-prev_output_tokens.size(1), None)
        (attention,) = extra["attn"]
        return states[:, own], {
            "attn": [None if attention is None else attention[:, own, self.source_tags :]],
            "inner_states": [inner[own] for inner in extra["inner_states"]],
        }

    def _with_start(self, table: nn.Embedding, inputs: tuple[Tensor], embedded: Tensor) -> Tensor:
        """The token itself cannot be <pad>, which attention would mask."""
        if not self.starts_from_pad:
            return embedded
        is_start = inputs[0] == self.dictionary.eos()
        return torch.where(is_start[:, :, None], table.weight.detach()[self.padding_idx], embedded)

    def max_positions(self) -> int:
        return super().max_positions() - (self.tag is not None)


def add_imported_parts(model: TransformerModel, args: Namespace) -> None:
    """`model` has a SyntaxEncoder."""
    encoder, decoder = model.encoder, model.decoder
    encoder.tag = _tag(args, "source_tag", encoder.dictionary)
    encoder.is_tag_last = args.source_tag_last
    if args.source_tag or args.target_tag or args.start_from_pad:
        decoder.__class__ = ImportedDecoder
        decoder.tag = _tag(args, "target_tag", decoder.dictionary)
        decoder.starts_from_pad = args.start_from_pad
        decoder.source_tags = encoder.tags
    if args.output_bias:
        bias = torch.zeros(len(decoder.dictionary))
        decoder.output_projection.bias = nn.Parameter(bias, requires_grad=False)
    if args.frozen_positions:
        encoder.embed_positions.requires_grad_(False)
        decoder.embed_positions.requires_grad_(False)


def _tag(args: Namespace, flag: str, dictionary: Dictionary) -> int | None:
    if not (symbol := getattr(args, flag)):
        return None
    if symbol not in dictionary:
        raise FlagError(flag, f"{option(flag)} {symbol} is not in the dictionary")
    return dictionary.index(symbol)


def _keep_unwritten_rows(weight: Tensor) -> None:
    """Those of <s> and <pad>, which label smoothing would move through the output layer.

    Marian has no <s>, so it must stay impossible, and other tools take its start vector to stay zero.
    """
    assert weight.grad is not None
    weight.grad[:2] = 0
