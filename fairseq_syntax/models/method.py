"""The places where a way to use syntax may take hold of a Transformer. Each file in `methods/` has one."""

from argparse import ArgumentParser, Namespace
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from fairseq.data import Dictionary
from fairseq.models import FairseqEncoderDecoderModel
from numpy.typing import NDArray
from torch import Tensor, nn

from fairseq_syntax.data.batches import InputTree
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.plugins import HOW_TO_SUPPLY, load_plugins, register
from fairseq_syntax.modules.flags import FlagError, within
from fairseq_syntax.modules.loss import Loss, TreeBatch

__all__ = ["Interleaved", "Method", "Source", "Target", "within"]  # What a method's file takes from here.

EncoderOut = dict[str, list[Tensor]] | tuple[Tensor, ...]  # A Transformer's, or an LSTM's.

_METHODS: dict[str, type["Method"]] = {}


@dataclass(frozen=True)
class Source:
    """One pass of the encoder over a batch."""

    tokens: Tensor  # (batch, length), padded on either side.
    mask: Tensor  # (batch, length), True at tokens. The last in each row is the end of sentence, or ROOT.
    given_tree: InputTree | None = None
    host_lengths: NDArray | None = None  # (batch), in training: reading them waits for no GPU.
    encoder_states: dict[str, Any] | None = None  # What the batch brings for a pretrained encoder.
    encoder_out: EncoderOut | None = None  # What the decoder reads. It is there when `loss` is called.
    parser_states: Tensor | None = None  # (batch, length, width), for the parser head. Likewise.
    # (batch, target length, width): the last decoder layer's, for `loss`. A treebank's sentences have none.
    decoder_states: Tensor | None = None
    kept: dict[str, Tensor] = field(default_factory=dict)  # What a method sets aside for its loss.

    @classmethod
    def of(
        cls,
        tokens: Tensor,
        pad: int,
        tree: InputTree | None = None,
        host_lengths: NDArray | None = None,
        encoder_states: dict[str, Any] | None = None,
    ) -> "Source":
        return cls(tokens, tokens != pad, tree, host_lengths, encoder_states)

    @property
    def tree(self) -> InputTree:
        if self.given_tree is None:
            raise InputError(
                "this model reads the source's trees, and was given none. Use `fairseq-syntax translate`, "
                "or fairseq-generate with --task syntax_translation on a data-bin with trees"
            )
        return self.given_tree


class Target(NamedTuple):
    """One pass of the decoder. In a search it has the last position alone, and a row for each hypothesis."""

    tokens: Tensor  # (batch, length): its input, which starts with the end of sentence.
    encoder_out: EncoderOut | None


class Interleaved(NamedTuple):
    """The encoder's input with further symbols among the tokens."""

    embedded: Tensor  # (batch, longer, width)
    mask: Tensor  # (batch, longer), True but at the padding.
    places: Tensor  # (batch, length): where each token went.


class Method(nn.Module):
    """`class Mine(Method, name="mine")` makes `--methods mine`. It overrides the hooks that it needs.

    `args` has the flags, each scheme's relations in `parser_labels`, and with `reads_trees`, `parser_tags`.
    """

    name: ClassVar[str]
    reads_trees: ClassVar[bool] = False  # It uses `source.tree`, so translating needs a parser.
    learns_trees: ClassVar[bool] = False  # It has a `loss`.
    needs_parser: ClassVar[bool] = False  # Training starts from --pretrained-parser.
    training_only: ClassVar[bool] = False  # Translating is a stock Transformer's, so `export` takes it.
    metric_names: ClassVar[tuple[str, ...]] = ()  # The keys of its loss's `metrics`.
    attends_in: Container[int] = ()  # The encoder layers, counted from 1, that call `attend`.

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            cls.name = name
            register(_METHODS, "methods", name, cls)

    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__()

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        """Its flags, which start with its name."""

    @staticmethod
    def check_args(args: Namespace) -> None:
        """Refuse bad values of its flags, with `within`. A recipe calls this before any work."""

    @classmethod
    def vocabulary(cls, args: Namespace) -> object:
        """What the rows of its weights stand for. Fine-tuning keeps the weights only where this is equal."""
        if cls.reads_trees:
            return list(args.parser_labels.values()), args.parser_tags
        return args.parser_labels if cls.learns_trees else None

    def start_neutral(self) -> None:
        """Set its weights so that it changes no translation. Fine-tuning calls this if the method is new."""

    def embed(self, embedded: Tensor, source: Source) -> Tensor:
        """The scaled embedding (batch, length, width), before positions are added."""
        return embedded

    def interleave(self, embedded: Tensor, source: Source) -> Interleaved | None:
        """A longer input for the layers. The decoder, `finish` and a parser head get the tokens' states."""
        return None

    def attend(self, scores: Tensor, source: Source) -> Tensor:
        """Self-attention scores (batch, heads, query, key), scaled, before the mask and the softmax."""
        return scores

    def finish(self, states: Tensor, source: Source) -> Tensor:
        """The encoder's output (batch, length, width)."""
        return states

    def embed_target(self, embedded: Tensor, target: Target) -> Tensor:
        """The decoder's scaled embedding (batch, length, width), before positions are added."""
        return embedded

    def finish_target(self, states: Tensor, target: Target) -> Tensor:
        """The decoder's output (batch, length, width), before the output layer."""
        return states

    def loss(
        self, model: FairseqEncoderDecoderModel, source: Source, trees: TreeBatch
    ) -> Loss | tuple[Tensor, int]:
        """A Loss named `self.name`, over what `trees` supervise. With no metrics, its sum and count do."""
        raise NotImplementedError


def all_methods() -> dict[str, type[Method]]:
    """Ours, which importing `fairseq_syntax.plugin` registers, and those of the user's plugins."""
    load_plugins()
    return _METHODS


def method_names(value: object) -> list[str]:
    """The names in a `--methods` value. A recipe may give a list."""
    return value if isinstance(value, list) else str(value).replace(",", " ").split()


def methods_in(value: str) -> dict[str, type[Method]]:
    """The methods of a `--methods` value, in its order."""
    known, wanted = all_methods(), method_names(value)
    if unknown := [name for name in wanted if name not in known]:
        cause = f"there is no method {unknown[0]}, only {', '.join(sorted(known))}"
        raise FlagError("methods", f"{cause}. {HOW_TO_SUPPLY}")
    return {name: known[name] for name in wanted}
