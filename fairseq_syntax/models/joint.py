"""What the models with syntax share: a stock translator, and one parser head for each annotation scheme."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import (
    ARCH_CONFIG_REGISTRY,
    BaseFairseqModel,
    FairseqEncoderDecoderModel,
    register_model,
    register_model_architecture,
)
from fairseq.models.transformer import TransformerModel, base_architecture
from fairseq.tasks import FairseqTask
from numpy.typing import NDArray
from torch import Tensor, nn

from fairseq_syntax.data.batches import InputTree
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.abilities import IMPORTED_FLAGS, Abilities, HasAbilities
from fairseq_syntax.models.encoder.embedding import EncoderEmbedding
from fairseq_syntax.models.imported import add_imported_args, add_imported_parts
from fairseq_syntax.models.method import Method, Source, all_methods, methods_in
from fairseq_syntax.models.schemes import Schemes
from fairseq_syntax.models.syntax_decoder import SyntaxDecoder
from fairseq_syntax.models.syntax_encoder import SyntaxEncoder
from fairseq_syntax.models.target_syntax import TargetSyntax
from fairseq_syntax.modules.biaffine import BiaffineHead
from fairseq_syntax.modules.flags import FlagError, option
from fairseq_syntax.modules.loss import Loss, TreeBatch
from fairseq_syntax.modules.spans import SpanHead

Defaults = Callable[[Namespace], None]  # It sets an architecture's flags, where they are not given.

_BASE_WIDTH = 512
_STOCK_SIZES = {
    "transformer": [
        "tiny",
        "iwslt_de_en",
        "wmt_en_de",
        "wmt_en_de_big",
        "wmt_en_de_big_t2t",
        "vaswani_wmt_en_de_big",
        "vaswani_wmt_en_fr_big",
    ],
    "lstm": ["wiseman_iwslt_de_en", "luong_wmt_en_de"],
}


class JointModel(HasAbilities, FairseqEncoderDecoderModel):
    """It goes before one of fairseq's models among the bases. Its encoder has a SyntaxEncoder's interface."""

    schemes: Schemes
    num_updates = 0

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
    def build_model(cls, args: Namespace, task: FairseqTask) -> "JointModel":
        schemes = Schemes.stored_in(args)
        if schemes is None:
            raise InputError(f"--arch {args.arch} needs --task syntax_translation")
        model = cls.build_translator(args, task)
        if model.methods_with_loss and not schemes.dependency:
            raise InputError(f"--methods {args.methods} needs dependency trees, not constituency trees alone")
        model.schemes = schemes
        model.parser_heads = nn.ModuleList()
        if cls.abilities.has_head:
            width = model.encoder.parser_dim
            arc_widths = args.parser_arc_dim, args.parser_label_dim
            for labels in schemes.dependency.values():
                model.parser_heads.append(BiaffineHead(width, *arc_widths, len(labels), args.parser_dropout))
            for labels in schemes.constituency.values():
                model.parser_heads.append(
                    SpanHead(width, args.parser_span_dim, len(labels), args.parser_dropout)
                )
        return model

    @classmethod
    def build_translator(cls, args: Namespace, task: FairseqTask) -> "JointModel":
        return super().build_model(args, task)

    @property
    def heads(self) -> dict[str, BiaffineHead | SpanHead]:
        """Each scheme's, or none at all."""
        return dict(zip(self.schemes.labels, self.parser_heads, strict=False))

    @property
    def methods_with_loss(self) -> list[Method]:
        return [method for method in self.encoder.methods.values() if method.learns_trees]

    def set_num_updates(self, num_updates: int) -> None:
        super().set_num_updates(num_updates)
        self.num_updates = num_updates

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        trees: Sequence[TreeBatch] | None = None,
        src_tree: InputTree | None = None,
        host_lengths: NDArray | None = None,
        src_states: dict[str, Any] | None = None,
        target_classes: Tensor | None = None,
        **decoder_options: bool | int | None,
    ) -> tuple[Tensor, dict[str, list[Loss]]]:
        """The decoder's output. With `trees`, its extras are `losses`: one for each kind of head or method.

        The losses are computed here, not in the criterion, since distributed wrappers watch only this call.
        """
        source = self._encode(
            Source.of(src_tokens, self.encoder.padding_idx, src_tree, host_lengths, src_states)
        )
        output = self.decoder(
            prev_output_tokens, source.encoder_out, src_lengths=src_lengths, **decoder_options
        )
        if trees is None:
            return output
        if self.methods_with_loss or target_classes is not None:
            source = replace(source, decoder_states=output[1]["inner_states"][-1].transpose(0, 1))
        losses = self._empty_losses(src_tokens.device)
        if target_classes is not None:
            head = self.encoder.methods[TargetSyntax.name]
            losses[head.name] = head.class_loss(source.decoder_states, target_classes)
        for batch in trees:
            sentences = self._encode_treebank(batch) if "src_tokens" in batch else source
            for loss in self._losses(sentences, batch):
                losses[loss.name] += loss
        return output[0], {"losses": list(losses.values())}

    def _encode(self, source: Source) -> Source:
        encoder_out, parser_states = self.encoder.encode(source)
        return replace(source, encoder_out=encoder_out, parser_states=parser_states)

    def _encode_treebank(self, trees: TreeBatch) -> Source:
        source = Source.of(
            trees["src_tokens"],
            self.encoder.padding_idx,
            None,
            trees["host_lengths"],
            trees.get("src_states"),
        )
        if self.methods_with_loss:
            return self._encode(source)
        return replace(source, parser_states=self.encoder.parser_states(source))

    def _losses(self, source: Source, trees: TreeBatch) -> Iterator[Loss]:
        if source.parser_states is not None:
            loss = self.heads[trees["scheme"]].loss(source.parser_states, source.mask, trees)
            yield self._by_scheme(loss, trees["scheme"])
        if "arcs" in trees:
            for method in self.methods_with_loss:
                found = method.loss(self, source, trees)
                yield found if isinstance(found, Loss) else Loss(method.name, *found)

    def _empty_losses(self, device: torch.device) -> dict[str, Loss]:
        """Workers sum their logs key by key, so each must report everything, whatever trees it has."""
        losses: dict[str, Loss] = {}
        for scheme, head in self.heads.items():
            empty = self._by_scheme(Loss.empty(head.loss_name, head.metric_names, device), scheme)
            losses[empty.name] = losses[empty.name] + empty if empty.name in losses else empty
        for method in self.methods_with_loss:
            losses[method.name] = Loss.empty(method.name, method.metric_names, device)
        return losses

    def _by_scheme(self, loss: Loss, scheme: str) -> Loss:
        """With several schemes, the log has `uas_SCHEME` beside the `uas` over all."""
        if len(self.schemes.labels) == 1:
            return loss
        own = {f"{name}_{scheme}": score for name, score in loss.metrics.items()}
        return replace(loss, metrics={**loss.metrics, **own})


def schemes_of(model: BaseFairseqModel) -> Schemes:
    """A stock model has none."""
    return model.schemes if isinstance(model, JointModel) else Schemes()


class JointTransformer(JointModel, TransformerModel):
    """A subclass supplies a SyntaxEncoder from `build_encoder`."""

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        parser.add_argument(
            "--methods",
            type=_known_methods,
            help=f"ways to use syntax, with commas: {', '.join(all_methods())}",
        )
        parser.add_argument(
            "--rotary-positions", action="store_true", help="relative positions in the encoder's attention"
        )
        add_imported_args(parser)
        EncoderEmbedding.add_args(parser)
        for method in all_methods().values():
            method.add_args(parser)

    @classmethod
    def check_args(cls, args: Namespace) -> None:
        methods = methods_in(args.methods)
        longer = [name for name, method in methods.items() if method.interleave is not Method.interleave]
        attending = [name for name, method in methods.items() if method.attend is not Method.attend]
        if longer and (others := longer[1:] + attending):
            raise FlagError("methods", f"{longer[0]} moves the positions that {others[0]} works on")
        for name, method in methods.items():
            method.check_args(args)
            # These run a layer again after the pass that set its hooks, or not at all.
            flags = [flag for flag in ("checkpoint_activations", "encoder_layerdrop") if getattr(args, flag)]
            if flags and name in attending:
                raise FlagError(flags[0], f"{name} works on attention, and takes no {option(flags[0])}")
        if args.rotary_positions and args.encoder_embed_dim // args.encoder_attention_heads % 2:
            raise FlagError("rotary_positions", "--rotary-positions needs attention heads of even width")
        if args.source_tag and args.rotary_positions:
            raise FlagError("rotary_positions", "a model with a --source-tag takes no --rotary-positions")
        if args.source_tag and longer:
            raise FlagError("methods", f"{longer[0]} lengthens the source, and takes no --source-tag")
        if args.frozen_positions and not (args.encoder_learned_pos and args.decoder_learned_pos):
            cause = "--frozen-positions needs --encoder-learned-pos and --decoder-learned-pos"
            raise FlagError("frozen_positions", cause)

    @classmethod
    def build_translator(cls, args: Namespace, task: FairseqTask) -> JointModel:
        model = super().build_translator(args, task)
        model.encoder.add_methods(args)
        hooks = "embed_target", "finish_target"
        methods = list(model.encoder.methods.values())
        if any(getattr(type(one), hook) is not getattr(Method, hook) for one in methods for hook in hooks):
            model.decoder.__class__ = SyntaxDecoder
            model.decoder.methods = methods
        add_imported_parts(model, args)
        return model


def _known_methods(names: str) -> str:
    try:
        return ",".join(methods_in(names))
    except InputError as error:
        raise ArgumentTypeError(str(error)) from None  # argparse shows the message of no other error.


@register_model("transformer_syntax")
class MethodTransformer(JointTransformer):
    """No parser head: `--methods` say how it uses syntax, if at all."""

    abilities = Abilities(can_widen=True, exports_as="transformer")

    @classmethod
    def build_encoder(
        cls, args: Namespace, src_dict: Dictionary, embed_tokens: nn.Embedding
    ) -> SyntaxEncoder:
        return SyntaxEncoder(args, src_dict, embed_tokens)


def scaled_width(args: Namespace, base: int) -> int:
    """A parser width in proportion to the translator's, or a small model would be mostly parser."""
    return max(8, base * args.encoder_embed_dim // _BASE_WIDTH)


def set_default(args: Namespace, name: str, value: object) -> None:
    setattr(args, name, getattr(args, name, value))


def head_defaults(args: Namespace) -> None:
    set_default(args, "parser_arc_dim", scaled_width(args, 500))
    set_default(args, "parser_label_dim", scaled_width(args, 100))
    set_default(args, "parser_span_dim", scaled_width(args, 250))
    set_default(args, "parser_dropout", 0.33)


def register_sizes(name: str) -> None:
    """NAME_iwslt_de_en and so on: fairseq's named sizes, under the model's own defaults."""
    stock = name.partition("_")[0]
    sizes = {size: ARCH_CONFIG_REGISTRY[f"{stock}_{size}"] for size in _STOCK_SIZES[stock]}
    if stock == "transformer":
        sizes["big"] = sizes["vaswani_wmt_en_de_big"]
    for size, stock_defaults in sizes.items():
        register_model_architecture(name, f"{name}_{size}")(
            _in_turn(stock_defaults, ARCH_CONFIG_REGISTRY[name])
        )


def _in_turn(first: Defaults, second: Defaults) -> Defaults:
    def architecture(args: Namespace) -> None:
        first(args)
        second(args)

    return architecture


@register_model_architecture("transformer_syntax", "transformer_syntax")
def joint_architecture(args: Namespace) -> None:
    base_architecture(args)
    head_defaults(args)
    set_default(args, "methods", "")
    set_default(args, "rotary_positions", False)
    for flag in IMPORTED_FLAGS:
        set_default(args, flag, None)


register_sizes("transformer_syntax")
