"""fairseq's Transformer encoder, with the hooks of `--methods` and a place for the parser head to read."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import torch
from fairseq.models.transformer import TransformerEncoder
from torch import Tensor, nn

from fairseq_syntax.data.batches import InputTree
from fairseq_syntax.models.encoder.embedding import EncoderEmbedding
from fairseq_syntax.models.method import Interleaved, Method, Source, methods_in
from fairseq_syntax.models.target_syntax import TargetSyntax
from fairseq_syntax.modules.positions import rotate
from fairseq_syntax.speedups.attention import FusedAttention

TransformerOut = dict[str, list[Tensor]]


class HookedAttention(FusedAttention):
    """Self-attention with rotary positions, or with scores that methods change."""

    rotary = False
    score_hooks: Sequence[Callable[[Tensor], Tensor]] = ()  # Each maps scores (batch, heads, query, key).

    def replaces_stock(self) -> bool:
        return self.training or self.rotary or bool(self.score_hooks)

    def changes_scores(self) -> bool:
        return bool(self.score_hooks)

    def with_positions(self, states: Tensor) -> Tensor:
        return rotate(states) if self.rotary else states

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        if not self.score_hooks:
            return super().attend(queries, keys, values, bias)
        scores = self.scores(queries, keys) * self.scaling
        for hook in self.score_hooks:
            scores = hook(scores)
        return self.mix(bias + scores, values)


class SyntaxEncoder(TransformerEncoder):
    """With no method it is the stock encoder. A subclass may give states for the head, `parser_dim` wide."""

    parser_dim = 0
    tag: int | None = None  # A language tag. Its state is the first that the decoder gets; no head gets it.
    is_tag_last = False  # Its position is the one after the end of sentence.

    @property
    def tags(self) -> int:
        return int(self.tag is not None)

    def max_positions(self) -> int:
        return super().max_positions() - self.tags

    def add_methods(self, args: Namespace) -> None:
        """After the translator is built, so that a seed gives it the same weights with any method."""
        kinds: list[type[Method]] = [EncoderEmbedding] if vars(args).get("pretrained_encoder") else []
        kinds += methods_in(args.methods).values()
        if vars(args).get("target_syntax"):
            kinds.append(TargetSyntax)
        built = {method.name: method(args, self.dictionary) for method in kinds}
        self.methods = cast(Mapping[str, Method], nn.ModuleDict(built))
        self.hooked: list[tuple[HookedAttention, list[Method]]] = []
        for number, layer in enumerate(self.layers.children(), 1):
            methods = [method for method in built.values() if number in method.attends_in]
            if methods or args.rotary_positions:
                layer.self_attn.__class__ = HookedAttention
                layer.self_attn.rotary = args.rotary_positions
                self.hooked.append((layer.self_attn, methods))

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor | None = None,
        return_all_hiddens: bool = False,
        src_tree: InputTree | None = None,
        src_states: dict[str, Any] | None = None,
    ) -> TransformerOut:
        """The pass for translating, which does no work for the head."""
        source = Source.of(src_tokens, self.padding_idx, src_tree, encoder_states=src_states)
        return self.run_layers(source, self.token_embeddings(source), return_all_hiddens)

    def encode(self, source: Source) -> tuple[TransformerOut, Tensor | None]:
        """The pass for training: the decoder's input, and the head's states (batch, length, parser_dim)."""
        return self.run_layers(source, self.token_embeddings(source)), None

    def parser_states(self, source: Source) -> Tensor:
        """The head's states, with no other work."""
        raise NotImplementedError

    def embed(self, source: Source) -> Tensor:
        """The scaled embedding (batch, length, width) as the methods leave it."""
        embedded = self.embed_scale * self.embed_tokens(source.tokens)
        for method in self.methods.values():
            embedded = method.embed(embedded, source)
        return embedded

    def token_embeddings(self, source: Source) -> Tensor | None:
        """What the stock encoder takes in place of its own embedding, and scales again."""
        return self.embed(source) / self.embed_scale if self.methods else None

    def run_layers(
        self, source: Source, token_embeddings: Tensor | None, return_all_hiddens: bool = False
    ) -> TransformerOut:
        if longer := self._interleaved(source, token_embeddings):
            out = self._run_longer(source, longer, return_all_hiddens)
        else:
            tokens, token_embeddings = self.with_tag(source.tokens, token_embeddings)
            with self.score_hooks(source):
                out = super().forward(tokens, None, return_all_hiddens, token_embeddings)
            if self.tags:
                out["encoder_states"] = [states[1:] for states in out["encoder_states"]]
        for method in self.methods.values():
            (states,) = out["encoder_out"]
            finished = method.finish(states[self.tags :].transpose(0, 1), source).transpose(0, 1)
            out["encoder_out"] = [torch.cat([states[:1], finished]) if self.tags else finished]
        return out

    def with_tag(self, tokens: Tensor, token_embeddings: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The tag takes the first column with padding on either side, as positions pass over padding."""
        if self.tag is None:
            return tokens, token_embeddings
        tags = tokens.new_full((len(tokens), 1), self.tag)
        if token_embeddings is not None:
            token_embeddings = torch.cat([self.embed_tokens(tags), token_embeddings], dim=1)
        return torch.cat([tags, tokens], dim=1), token_embeddings

    def forward_embedding(
        self, tokens: Tensor, token_embeddings: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if not (self.tags and self.is_tag_last):
            return super().forward_embedding(tokens, token_embeddings)
        moved = None if token_embeddings is None else token_embeddings.roll(-1, dims=1)
        with_positions, embedded = super().forward_embedding(tokens.roll(-1, dims=1), moved)
        return with_positions.roll(1, dims=1), embedded.roll(1, dims=1)

    def _interleaved(self, source: Source, token_embeddings: Tensor | None) -> Interleaved | None:
        methods = [one for one in self.methods.values() if type(one).interleave is not Method.interleave]
        if not methods or token_embeddings is None:
            return None
        return methods[0].interleave(token_embeddings * self.embed_scale, source)

    def _run_longer(self, source: Source, longer: Interleaved, return_all_hiddens: bool) -> TransformerOut:
        # Given the embeddings, fairseq reads only the padding from the tokens.
        tokens = torch.where(longer.mask, self.dictionary.unk(), self.padding_idx)
        out = super().forward(tokens, None, return_all_hiddens, longer.embedded / self.embed_scale)
        for key in ("encoder_out", "encoder_states"):
            out[key] = [states.take_along_dim(longer.places.T[:, :, None], dim=0) for states in out[key]]
        out["encoder_padding_mask"] = [~source.mask]
        return out

    @contextmanager
    def score_hooks(self, source: Source) -> Iterator[None]:
        """fairseq's layers pass nothing of ours to their attention, so it holds `source` for one pass."""
        for attention, methods in self.hooked:
            attention.score_hooks = [partial(self._attend, method, source) for method in methods]
        try:
            yield
        finally:
            for attention, _ in self.hooked:
                attention.score_hooks = ()

    def _attend(self, method: Method, source: Source, scores: Tensor) -> Tensor:
        if not self.tags:
            return method.attend(scores, source)
        changed = scores.clone()
        changed[:, :, 1:, 1:] = method.attend(scores[:, :, 1:, 1:], source)
        return changed
