"""Attention without the work that only alignments need, and open to the changes that methods make."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from fairseq.modules import MultiheadAttention
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from fairseq_syntax.modules.dropout import dropout
from fairseq_syntax.modules.rotary import rotate

# Below this many keys, two small matrix products beat the CPU's fused kernel.
_FUSED_FROM = 96


class LeanAttention(MultiheadAttention):
    """In training it returns no attention weights, so that the last decoder layer can be fused too."""

    rotary = False
    steers: Sequence[
        Callable[[Tensor], Tensor]
    ] = ()  # Each maps scores (batch, heads, query, key) to new ones.

    @staticmethod
    def suits(module: Any) -> bool:
        plain = type(module) is MultiheadAttention and module.bias_k is None
        return plain and not (module.add_zero_attn or module.use_xformers)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        incremental_state: Any = None,
        attn_mask: Tensor | None = None,
        **options: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """`query` is (targets, batch, width), `key` and `value` (sources, batch, width)."""
        ours = self.training or self.rotary or self.steers
        if not ours or incremental_state is not None or options.get("before_softmax"):
            return super().forward(
                query, key, value, key_padding_mask, incremental_state, attn_mask=attn_mask, **options
            )
        batch, rate = query.size(1), self.dropout_module.p * self.training
        queries, keys, values = (
            project(states).view(len(states), batch * self.num_heads, self.head_dim).transpose(0, 1)
            for project, states in ((self.q_proj, query), (self.k_proj, key), (self.v_proj, value))
        )
        if self.rotary:
            queries, keys = rotate(queries), rotate(keys)
        bias = (
            queries.new_zeros(1, 1, 1, len(key)) if attn_mask is None else attn_mask.to(queries)[None, None]
        )
        if key_padding_mask is not None:
            bias = bias.masked_fill(key_padding_mask.bool()[:, None, None, :], -torch.inf)
        if self.steers or (query.device.type == "cpu" and (len(key) < _FUSED_FROM or rate)):
            scores, scale = torch.bmm(queries, keys.transpose(1, 2)).unflatten(0, (batch, -1)), self.scaling
            for steer in self.steers:
                scores, scale = steer(scores * scale), 1
            weights = torch.add(bias, scores, alpha=scale).softmax(dim=-1).flatten(0, 1)
            mixed = torch.bmm(dropout(weights, rate), values)
        else:
            by_head = (part.unflatten(0, (batch, -1)) for part in (queries, keys, values))
            mixed = scaled_dot_product_attention(
                next(by_head), next(by_head), next(by_head), bias, rate
            ).flatten(0, 1)
        return self.out_proj(mixed.transpose(0, 1).reshape(len(query), batch, -1)), None
