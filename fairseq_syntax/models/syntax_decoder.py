"""fairseq's Transformer decoder, with the hooks of `--methods`."""

from collections.abc import Sequence
from typing import Any

from fairseq.models.transformer import TransformerDecoder
from torch import Tensor

from fairseq_syntax.models.method import EncoderOut, Method, Target


class SyntaxDecoder(TransformerDecoder):
    """The encoder owns the methods and their weights."""

    methods: Sequence[Method] = ()

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: EncoderOut | None = None,
        incremental_state: dict[str, dict[str, Tensor | None]] | None = None,
        **options: bool | int | None,
    ) -> tuple[Tensor, dict[str, Any]]:
        tokens = prev_output_tokens if incremental_state is None else prev_output_tokens[:, -1:]
        target = Target(tokens, encoder_out)

        def embed(_: object, __: object, embedded: Tensor) -> Tensor:
            embedded = self.embed_scale * embedded
            for method in self.methods:
                embedded = method.embed_target(embedded, target)
            return embedded / self.embed_scale

        # For this pass alone, since the encoder may have the same embedding.
        with self.embed_tokens.register_forward_hook(embed):
            states, extra = super().extract_features(
                prev_output_tokens, encoder_out, incremental_state, **options
            )
        for method in self.methods:
            states = method.finish_target(states, target)
        return states, extra
