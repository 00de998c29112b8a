"""A decoder layer that does not multiply padding, in training on a CPU.

fairseq batches by the source's length, so a good part of a batch's target is padding. No loss reads it.
"""

from typing import Any, cast

from fairseq.modules.transformer_layer import TransformerDecoderLayer, TransformerDecoderLayerBase
from torch import Tensor, nn

from fairseq_syntax.modules.devices import takes_cpu_shortcuts

# Below these, moving the rows costs more than it saves.
_MIN_WIDTH = 256
_MIN_PADDING = 0.1


class UnpaddedDecoderLayer(TransformerDecoderLayerBase):
    @staticmethod
    def can_replace(module: nn.Module) -> bool:
        if type(module) not in (TransformerDecoderLayerBase, TransformerDecoderLayer):
            return False
        layer = cast(TransformerDecoderLayerBase, module)
        return layer.embed_dim >= _MIN_WIDTH and not layer.cross_self_attention

    def forward(
        self, x: Tensor, *args: Any, self_attn_padding_mask: Tensor | None = None, **kwargs: Any
    ) -> Any:
        """`x` is (length, batch, width), and the mask (batch, length)."""
        kwargs["self_attn_padding_mask"] = mask = self_attn_padding_mask
        if (
            not (self.training and takes_cpu_shortcuts(x))
            or mask is None
            or mask.float().mean() < _MIN_PADDING
        ):
            return super().forward(x, *args, **kwargs)
        rows = (~mask).T.flatten().nonzero()[:, 0]

        def gather(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            return inputs[0].flatten(0, 1).index_select(0, rows)

        def scatter(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            whole = output.new_zeros(mask.numel(), output.size(1)).index_copy_(0, rows, output)
            return whole.unflatten(0, x.shape[:2])

        own, other = self.self_attn, self.encoder_attn
        linears = [own.q_proj, own.k_proj, own.v_proj, own.out_proj]
        if other is not None:
            linears += [other.q_proj, other.out_proj]
        hooks = [first.register_forward_pre_hook(gather) for first in (*linears, self.fc1)]
        hooks += [last.register_forward_hook(scatter) for last in (*linears, self.fc2)]
        try:
            return super().forward(x, *args, **kwargs)
        finally:
            for hook in hooks:
                hook.remove()
