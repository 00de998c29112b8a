"""Attention that does not return its weights, which only alignments need."""

from contextlib import nullcontext

import torch
from fairseq.modules import MultiheadAttention
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from fairseq_syntax.modules.devices import takes_cpu_shortcuts
from fairseq_syntax.modules.dropout import dropout
from fairseq_syntax.modules.shapes import FewShapesLinear

# Below this many keys, two small matrix products beat the CPU's fused kernel.
_FUSED_FROM = 128


class FusedAttention(MultiheadAttention):
    """A faster MultiheadAttention. It falls back to the stock code when the weights are asked for."""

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
        if query is key is value and torch.is_autocast_enabled(query.device.type):
            query = key = value = query.to(torch.get_autocast_dtype(query.device.type))
        if takes_cpu_shortcuts(query) or self.changes_scores():
            mixed = self._by_head(query, key, value, attn_mask, key_padding_mask)
        else:
            mixed = self._in_few_operations(query, key, value, attn_mask, key_padding_mask)
        return self.out_proj(mixed), None

    def _by_head(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, padding: Tensor | None
    ) -> Tensor:
        """Compute the heads' joined output (targets, batch, width) with `attend`, which subclasses may
        change.
        """
        batch = query.size(1)
        queries, keys, values = (
            project(states).view(len(states), batch * self.num_heads, self.head_dim).transpose(0, 1)
            for project, states in ((self.q_proj, query), (self.k_proj, key), (self.v_proj, value))
        )
        dtype = values.dtype
        if takes_cpu_shortcuts(queries):
            # In bf16 oneDNN would compile a kernel for each length, and at these sizes be no faster.
            queries, keys, values = queries.float(), keys.float(), values.float()
        bias = _bias(queries, len(key), attn_mask, padding)
        with torch.autocast(query.device.type, enabled=False) if takes_cpu_shortcuts(keys) else nullcontext():
            mixed = self.attend(self.with_positions(queries), self.with_positions(keys), values, bias)
        mixed = mixed.transpose(0, 1).to(dtype, memory_format=torch.contiguous_format)
        return mixed.reshape(len(query), batch, -1)

    def _in_few_operations(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, padding: Tensor | None
    ) -> Tensor:
        """Compute the heads' joined output (targets, batch, width) in as few operations as possible.

        A large GPU waits for its host to issue them, so their number decides the speed.
        """
        projections = self.q_proj, self.k_proj, self.v_proj
        # Guided alignment and quantisation noise are hooks on a projection, which must then be called.
        are_plain = all(
            type(projection) is FewShapesLinear
            and not (projection._forward_hooks or projection._forward_pre_hooks)
            for projection in projections
        )
        if query is key is value and are_plain and self.q_proj.bias is not None:
            weight = torch.cat([projection.weight for projection in projections])
            joined = linear(query, weight, torch.cat([projection.bias for projection in projections]))
            # In the backward pass, the three gradients are stacked in the layout that the product needs.
            parts = joined.unflatten(2, (3, self.num_heads, -1)).unbind(2)
        else:
            inputs = zip(projections, (query, key, value), strict=True)
            parts = tuple(project(states).unflatten(2, (self.num_heads, -1)) for project, states in inputs)
        queries, keys, values = (part.permute(1, 2, 0, 3) for part in parts)
        bias = _bias(queries, len(key), attn_mask, padding)
        mixed = scaled_dot_product_attention(
            self.with_positions(queries), self.with_positions(keys), values, bias, self.dropout_rate
        )
        return mixed.permute(2, 0, 1, 3).flatten(2)

    def changes_scores(self) -> bool:
        """Whether a subclass's `attend` needs the scores, which a fused kernel does not show."""
        return False

    def with_positions(self, states: Tensor) -> Tensor:
        """A hook to add positions to the queries or keys (..., length, head width) before they are scored."""
        return states

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """Attend with `queries`, `keys` and `values`, each (batch * heads, length, head width).

        `bias` is added to the scores (batch, heads, query, key).
        """
        if keys.size(1) < _FUSED_FROM or self.dropout_rate:
            return self.mix(torch.add(bias, self.scores(queries, keys), alpha=self.scaling), values)
        queries, keys, values = (part.unflatten(0, (-1, self.num_heads)) for part in (queries, keys, values))
        return scaled_dot_product_attention(queries, keys, values, bias).flatten(0, 1)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The unscaled dot products, as (batch, heads, query, key)."""
        return torch.bmm(queries, keys.transpose(1, 2)).unflatten(0, (-1, self.num_heads))

    def mix(self, scores: Tensor, values: Tensor) -> Tensor:
        return torch.bmm(dropout(scores.softmax(dim=-1).flatten(0, 1), self.dropout_rate), values)

    @property
    def dropout_rate(self) -> float:
        return self.dropout_module.p if self.training else 0.0


def _bias(queries: Tensor, keys: int, attn_mask: Tensor | None, padding: Tensor | None) -> Tensor:
    """The masks as one term to add to the scores (batch, heads, query, key), in the type of `queries`."""
    bias = queries.new_zeros(1, 1, 1, keys) if attn_mask is None else attn_mask.to(queries)[None, None]
    return bias if padding is None else bias.masked_fill(padding.bool()[:, None, None, :], -torch.inf)
