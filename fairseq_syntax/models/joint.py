"""What the models with syntax share: a stock translator, and one parser head for each annotation scheme."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from fairseq.models import FairseqEncoderDecoderModel, register_model, register_model_architecture
from fairseq.models.transformer import TransformerModel, base_architecture
from torch import Tensor, nn

from fairseq_syntax.data.input_trees import InputTree, Names
from fairseq_syntax.data.syntax_dataset import TreeBatch
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.abilities import Abilities
from fairseq_syntax.models.method import Method, all_methods, methods_in
from fairseq_syntax.models.syntax_encoder import SyntaxEncoder
from fairseq_syntax.modules.biaffine import BiaffineHead
from fairseq_syntax.modules.flags import FlagError, option
from fairseq_syntax.modules.span_head import SpanHead
from fairseq_syntax.storage import check_version

CHECKPOINT_VERSION = 1
SPAN_LOSS = "span"
_BASE_WIDTH = 512


class JointModel(FairseqEncoderDecoderModel):
    """It goes before one of fairseq's models among the bases. Its encoder has a SyntaxEncoder's interface."""

    abilities: ClassVar[Abilities]
    has_heads = True
    labels: dict[str, list[str]]  # Each scheme's, in the order of `parser_heads`.
    phrase_schemes: list[str]
    loss_names: list[str]  # Those that `method_losses` may hold.
    learners: Mapping[str, Method]  # The methods that have a loss.
    input_names: Names | None  # The labels and tags of the trees in its input, if it reads any.

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        scaled = "at width 512, in proportion at others"
        parser.add_argument("--parser-arc-dim", type=int, help=f"width of the arc MLPs (500 {scaled})")
        parser.add_argument("--parser-label-dim", type=int, help=f"width of the label MLPs (100 {scaled})")
        parser.add_argument("--parser-span-dim", type=int, help=f"width of the span MLP (250 {scaled})")
        parser.add_argument("--parser-dropout", type=float, help="dropout in the parser (0.33)")

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        """Refuse flags that do not go together, before anything is built."""

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> "JointModel":
        methods = methods_in(getattr(args, "methods", "")).values()
        reads_trees = any(method.reads_trees for method in methods)
        # fairseq saves `args`, so a checkpoint knows its labels and generates from a data-bin with no trees.
        if not hasattr(args, "parser_labels"):
            if not hasattr(task, "trees"):
                raise InputError(f"--arch {args.arch} needs --task syntax_translation")
            uses_trees = cls.has_heads or reads_trees or any(method.learns_trees for method in methods)
            if reads_trees:
                args.parser_tags = task.trees.input_tags()
            args.parser_labels = task.trees.training_labels() if uses_trees else {}
            args.phrase_labels = task.trees.training_labels(phrases=True) if cls.has_heads else {}
            if not args.parser_labels and any(method.learns_trees for method in methods):
                raise InputError(f"--methods {args.methods} needs dependency trees, not phrase trees alone")
            args.syntax_format_version = CHECKPOINT_VERSION
        check_version("the checkpoint", args.syntax_format_version, CHECKPOINT_VERSION)
        model = cls.build_translator(args, task)
        phrase_labels = getattr(args, "phrase_labels", {})
        model.labels, model.phrase_schemes = args.parser_labels | phrase_labels, list(phrase_labels)
        model.learners = {name: part for name, part in model.encoder.methods.items() if part.learns_trees}
        model.input_names = None
        if reads_trees:
            model.input_names = {"labels": next(iter(model.labels.values())), "tags": args.parser_tags}
        widths = model.encoder.parser_dim, args.parser_arc_dim, args.parser_label_dim
        model.parser_heads = nn.ModuleList(
            BiaffineHead(*widths, len(labels), args.parser_dropout)
            for labels in (args.parser_labels.values() if cls.has_heads else ())
        )
        model.parser_heads.extend(
            SpanHead(widths[0], args.parser_span_dim, len(labels), args.parser_dropout)
            for labels in phrase_labels.values()
        )
        model.loss_names = [*model.learners, *[SPAN_LOSS] * bool(phrase_labels)]
        return model

    @classmethod
    def build_translator(cls, args: Namespace, task: Any) -> "JointModel":
        return super().build_model(args, task)

    def head(self, scheme: str) -> Any:
        return self.parser_heads[list(self.labels).index(scheme)]

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        trees: Sequence[TreeBatch] = (),
        src_tree: InputTree | None = None,
        **decoder_options: Any,
    ) -> tuple[Tensor, Any]:
        """The decoder's output. With `trees`, its extras have `parses`, the ArcScores of those with arcs,
        and `method_losses`, the name, sum and count of each other loss on each.

        All this runs here, not in the criterion, since distributed wrappers watch only this call.
        """
        source = self.encoder.encode(src_tokens, src_tree)
        output = self.decoder(
            prev_output_tokens, source.encoder_out, src_lengths=src_lengths, **decoder_options
        )
        if not trees:
            return output
        parses, losses = [], []
        for batch in trees:
            own = source
            if "src_tokens" in batch and self.learners:
                own = self.encoder.encode(batch["src_tokens"])
            elif "src_tokens" in batch:
                own = self.encoder.source(batch["src_tokens"])
                own.parser_states = self.encoder.parser_states(own.tokens)
            if "phrases" in batch:
                head = self.head(batch["scheme"])
                losses.append((SPAN_LOSS, *head.loss(own.parser_states, own.mask, batch["phrases"])))
                continue
            if self.has_heads:
                parses.append(self.head(batch["scheme"])(own.parser_states, own.mask, batch["arcs"]["heads"]))
            losses += [(name, *method.loss(self, own, batch)) for name, method in self.learners.items()]
        return output[0], {"parses": parses, "method_losses": losses}


class JointTransformer(JointModel, TransformerModel):
    """A subclass supplies a SyntaxEncoder from `build_encoder`."""

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        parser.add_argument(
            "--methods",
            type=lambda names: ",".join(methods_in(names)),
            help=f"ways to use syntax, with commas: {', '.join(all_methods())}",
        )
        parser.add_argument(
            "--rotary-positions", action="store_true", help="relative positions in the encoder's attention"
        )
        for method in all_methods().values():
            method.add_args(parser)

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        for name, method in methods_in(args.methods).items():
            method.check_args(args)
            # These run a layer again after the pass that set its hooks, or not at all.
            flags = [flag for flag in ("checkpoint_activations", "encoder_layerdrop") if getattr(args, flag)]
            if flags and method.attend is not Method.attend:
                raise FlagError(flags[0], f"{name} works on attention, and takes no {option(flags[0])}")
        if args.rotary_positions and args.encoder_embed_dim // args.encoder_attention_heads % 2:
            raise FlagError("rotary_positions", "--rotary-positions needs attention heads of even width")

    @classmethod
    def build_translator(cls, args: Namespace, task: Any) -> JointModel:
        model = super().build_translator(args, task)
        model.encoder.add_methods(args)
        return model


@register_model("transformer_syntax")
class MethodTransformer(JointTransformer):
    """No parser head: `--methods` say how it uses syntax, if at all."""

    abilities = Abilities(can_widen=True, exports_as="transformer")
    has_heads = False

    @classmethod
    def build_encoder(cls, args: Namespace, src_dict: Any, embed_tokens: nn.Embedding) -> SyntaxEncoder:
        return SyntaxEncoder(args, src_dict, embed_tokens)


def scaled_width(args: Namespace, base: int) -> int:
    """A parser width in proportion to the translator's, or a small model would be mostly parser."""
    return max(8, base * args.encoder_embed_dim // _BASE_WIDTH)


def set_default(args: Namespace, name: str, value: Any) -> None:
    setattr(args, name, getattr(args, name, value))


def head_defaults(args: Namespace) -> None:
    set_default(args, "parser_arc_dim", scaled_width(args, 500))
    set_default(args, "parser_label_dim", scaled_width(args, 100))
    set_default(args, "parser_span_dim", scaled_width(args, 250))
    set_default(args, "parser_dropout", 0.33)


@register_model_architecture("transformer_syntax", "transformer_syntax")
def joint_architecture(args: Namespace) -> None:
    base_architecture(args)
    head_defaults(args)
    set_default(args, "methods", "")
    set_default(args, "rotary_positions", False)
