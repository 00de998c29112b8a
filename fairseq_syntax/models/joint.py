"""What the joint models share: a stock Transformer, and one parser head for each annotation scheme."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from fairseq.models.transformer import TransformerEncoder, TransformerModel, base_architecture
from torch import Tensor, nn

from fairseq_syntax.data.syntax_dataset import TreeBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.modules.biaffine import BiaffineHead
from fairseq_syntax.storage import check_version

CHECKPOINT_VERSION = 1
_BASE_WIDTH = 512


class SyntaxEncoder(TransformerEncoder):
    """A Transformer encoder that also yields states for the parser head, `parser_dim` wide."""

    parser_dim: int

    def parser_states(self, src_tokens: Tensor) -> Tensor:
        """Map tokens (batch, length) to states (batch, length, parser_dim), with no other work."""
        raise NotImplementedError

    def encode_both(self, src_tokens: Tensor, src_lengths: Tensor) -> tuple[dict[str, list[Tensor]], Tensor]:
        """The encoder's usual output and `parser_states`, from one pass."""
        raise NotImplementedError


class JointTransformer(TransformerModel):
    """A subclass supplies a SyntaxEncoder from `build_encoder`."""

    labels: dict[str, list[str]]  # Each scheme's relations, in the order of `parser_heads`.

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        scaled = "at width 512, in proportion at others"
        parser.add_argument("--parser-arc-dim", type=int, help=f"width of the arc MLPs (500 {scaled})")
        parser.add_argument("--parser-label-dim", type=int, help=f"width of the label MLPs (100 {scaled})")
        parser.add_argument("--parser-dropout", type=float, help="dropout in the parser (0.33)")

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> "JointTransformer":
        # fairseq saves `args`, so a checkpoint knows its labels and generates from a data-bin with no trees.
        if not hasattr(args, "parser_labels"):
            if not hasattr(task, "training_labels"):
                raise InputError(f"--arch {args.arch} needs --task syntax_translation")
            args.parser_labels = task.training_labels()
            args.syntax_format_version = CHECKPOINT_VERSION
        check_version("the checkpoint", args.syntax_format_version, CHECKPOINT_VERSION)
        model = super().build_model(args, task)
        model.labels = args.parser_labels
        widths = model.encoder.parser_dim, args.parser_arc_dim, args.parser_label_dim
        model.parser_heads = nn.ModuleList(
            BiaffineHead(*widths, len(labels), args.parser_dropout) for labels in model.labels.values()
        )
        return model

    def head(self, scheme: str) -> BiaffineHead:
        return self.parser_heads[list(self.labels).index(scheme)]

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        trees: Sequence[TreeBatch] = (),
        **decoder_options: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """The decoder's output, with the ArcScores of each of `trees` under `parses` in its extras.

        The heads run here, not in the criterion, since distributed wrappers watch only this call.
        """
        encoder_out, source_states = self.encoder.encode_both(src_tokens, src_lengths)
        logits, extra = self.decoder(
            prev_output_tokens, encoder_out, src_lengths=src_lengths, **decoder_options
        )
        extra["parses"] = []
        for batch in trees:
            tokens = batch.get("src_tokens", src_tokens)
            states = source_states if tokens is src_tokens else self.encoder.parser_states(tokens)
            mask = tokens != self.encoder.padding_idx
            extra["parses"].append(self.head(batch["scheme"])(states, mask, batch["arcs"]["heads"]))
        return logits, extra


def scaled_width(args: Namespace, base: int) -> int:
    """A parser width in proportion to the Transformer's, or a small model would be mostly parser."""
    return max(8, base * args.encoder_embed_dim // _BASE_WIDTH)


def set_default(args: Namespace, name: str, value: Any) -> None:
    setattr(args, name, getattr(args, name, value))


def joint_architecture(args: Namespace) -> None:
    base_architecture(args)
    set_default(args, "parser_arc_dim", scaled_width(args, 500))
    set_default(args, "parser_label_dim", scaled_width(args, 100))
    set_default(args, "parser_dropout", 0.33)
