"""Attention without the work that only alignments need."""

from contextlib import nullcontext

import torch
from fairseq.modules import MultiheadAttention
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from fairseq_syntax.modules.devices import takes_cpu_shortcuts
from fairseq_syntax.modules.dropout import dropout

# Below this many keys, two small matrix products beat the CPU's fused kernel.
_FUSED_FROM = 128


class FusedAttention(MultiheadAttention):
    """It is the stock module wherever the attention weights are asked for."""

    @staticmethod
    def can_replace(module: nn.Module) -> bool:
        plain = type(module) is MultiheadAttention and module.bias_k is None
        return plain and not (module.add_zero_attn or module.use_xformers)

    def replaces_stock(self) -> bool:
        return self.training

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        incremental_state: dict[str, dict[str, Tensor | None]] | None = None,
        attn_mask: Tensor | None = None,
        **options: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """`query` is (targets, batch, width), `key` and `value` (sources, batch, width)."""
        wants_weights = options.get("need_weights", True) or options.get("need_head_weights")
        if (
            not self.replaces_stock()
            or incremental_state is not None
            or wants_weights
            or options.get("before_softmax")
        ):
            return super().forward(
                query, key, value, key_padding_mask, incremental_state, attn_mask=attn_mask, **options
            )
        batch = query.size(1)
        if query is key is value and torch.is_autocast_enabled(query.device.type):
            query = key = value = query.to(torch.get_autocast_dtype(query.device.type))
        queries, keys, values = (
            project(states).view(len(states), batch * self.num_heads, self.head_dim).transpose(0, 1)
            for project, states in ((self.q_proj, query), (self.k_proj, key), (self.v_proj, value))
        )
        dtype = values.dtype
        if takes_cpu_shortcuts(queries):
            # In bf16 oneDNN would compile a kernel for each length, and at these sizes be no faster.
            queries, keys, values = queries.float(), keys.float(), values.float()
        bias = (
            queries.new_zeros(1, 1, 1, len(key)) if attn_mask is None else attn_mask.to(queries)[None, None]
        )
        if key_padding_mask is not None:
            bias = bias.masked_fill(key_padding_mask.bool()[:, None, None, :], -torch.inf)
        with torch.autocast(query.device.type, enabled=False) if takes_cpu_shortcuts(keys) else nullcontext():
            mixed = self.attend(queries, keys, values, bias)
        mixed = mixed.transpose(0, 1).to(dtype, memory_format=torch.contiguous_format)
        return self.out_proj(mixed.reshape(len(query), batch, -1)), None

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """Each is (batch * heads, length, head width), and `bias` broadcasts over the scores."""
        if takes_cpu_shortcuts(queries) and (keys.size(1) < _FUSED_FROM or self.dropout_rate):
            return self.mix(torch.add(bias, self.scores(queries, keys), alpha=self.scaling), values)
        queries, keys, values = (part.unflatten(0, (-1, self.num_heads)) for part in (queries, keys, values))
        return scaled_dot_product_attention(queries, keys, values, bias, self.dropout_rate).flatten(0, 1)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Unscaled, (batch, heads, query, key)."""
        return torch.bmm(queries, keys.transpose(1, 2)).unflatten(0, (-1, self.num_heads))

    def mix(self, scores: Tensor, values: Tensor) -> Tensor:
        return torch.bmm(dropout(scores.softmax(dim=-1).flatten(0, 1), self.dropout_rate), values)

    @property
    def dropout_rate(self) -> float:
        return self.dropout_module.p if self.training else 0.0
