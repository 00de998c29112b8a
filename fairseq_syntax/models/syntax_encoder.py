"""fairseq's Transformer encoder, with the hooks of `--methods` and a place for the parser head to read."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fairseq.models.transformer import TransformerEncoder
from torch import Tensor, nn

from fairseq_syntax.data.input_trees import InputTree
from fairseq_syntax.models.method import Method, Source, methods_in
from fairseq_syntax.speedups.attention import LeanAttention


class SyntaxEncoder(TransformerEncoder):
    """With no method it is the stock encoder. A subclass may yield states for the head, `parser_dim` wide."""

    parser_dim = 0

    def add_methods(self, args: Namespace) -> None:
        """After the translator is built, so that a seed gives it the same weights with any method."""
        chosen = methods_in(args.methods).items()
        built = {name: method(args, self.dictionary) for name, method in chosen}
        self.methods: Any = nn.ModuleDict(built)
        self.steered: list[tuple[Any, list[Method]]] = [
            (layer.self_attn, methods)
            for number, layer in enumerate(self.layers.children(), 1)
            if (methods := [method for method in built.values() if number in method.attends_in])
        ]
        for layer in self.layers.children() if self.steered or args.rotary_positions else ():
            layer.self_attn.__class__ = LeanAttention
            layer.self_attn.rotary = args.rotary_positions

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor | None = None,
        return_all_hiddens: bool = False,
        src_tree: InputTree | None = None,
    ) -> dict[str, list[Tensor]]:
        return self._encode(self.source(src_tokens, src_tree), return_all_hiddens).encoder_out

    def encode(self, src_tokens: Tensor, src_tree: InputTree | None = None) -> Source:
        """A training pass: the decoder's input, with the head's states and what the methods' losses need."""
        return self._encode(self.source(src_tokens, src_tree), return_all_hiddens=False)

    def parser_states(self, src_tokens: Tensor) -> Tensor:
        """Map tokens (batch, length) to states (batch, length, parser_dim), with no other work."""
        raise NotImplementedError

    def source(self, src_tokens: Tensor, src_tree: InputTree | None = None) -> Source:
        return Source(src_tokens, src_tokens != self.padding_idx, src_tree)

    def embed(self, source: Source) -> Tensor:
        """The scaled embedding (batch, length, width) as the methods leave it."""
        embedded = self.embed_scale * self.embed_tokens(source.tokens)
        for method in self.methods.values():
            embedded = method.embed(embedded, source)
        return embedded

    def token_embeddings(self, source: Source) -> Tensor | None:
        """What the stock encoder takes in place of its own embedding, and scales again."""
        return self.embed(source) / self.embed_scale if self.methods else None

    @contextmanager
    def steering(self, source: Source) -> Iterator[None]:
        """fairseq's layers pass nothing of ours to their attention, so it holds `source` for one pass."""
        for attention, methods in self.steered:
            attention.steers = [partial(method.attend, source=source) for method in methods]
        try:
            yield
        finally:
            for attention, _ in self.steered:
                attention.steers = ()

    def _encode(self, source: Source, return_all_hiddens: bool) -> Source:
        with self.steering(source):
            out = super().forward(source.tokens, None, return_all_hiddens, self.token_embeddings(source))
        for method in self.methods.values():
            out["encoder_out"] = [
                method.finish(out["encoder_out"][0].transpose(0, 1), source).transpose(0, 1)
            ]
        source.encoder_out = out
        return source
