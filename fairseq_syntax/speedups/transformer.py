"""Savings that apply to any fairseq Transformer, the baseline included."""

from typing import Any

from fairseq.modules import FairseqDropout, SinusoidalPositionalEmbedding
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from torch import Tensor, nn

from fairseq_syntax.modules.dropout import dropout
from fairseq_syntax.speedups.attention import LeanAttention

# Each encoder layer carries these zero-filled copies for an inference path that today's torch breaks.
# Stock fairseq rebuilds them on loading, so checkpoints pass both ways.
DEAD_WEIGHTS = [
    f"{part}_{kind}" for part in ("in_proj", "out_proj", "fc1", "fc2") for kind in ("weight", "bias")
]


class CheapDropout(FairseqDropout):
    def forward(self, x: Tensor, inplace: bool = False) -> Tensor:
        return dropout(x, self.p) if self.training or self.apply_during_inference else x


def make_lean(model: nn.Module, cheap_dropout: bool = True) -> None:
    for module in list(model.modules()):
        if isinstance(module, TransformerEncoderLayerBase):
            for name in DEAD_WEIGHTS:
                delattr(module, name)
            module.register_load_state_dict_post_hook(_ignore_dead_weights)
        if isinstance(module, SinusoidalPositionalEmbedding):
            _zero_marker(module)
            module.register_load_state_dict_post_hook(_zero_marker)
        if LeanAttention.suits(module):
            module.__class__ = LeanAttention
        for name, child in list(module.named_children()):
            if cheap_dropout and type(child) is FairseqDropout:
                setattr(module, name, CheapDropout(child.p, child.module_name))


def _zero_marker(positions: Any, *_: Any) -> None:
    """fairseq fills it from uninitialised memory, on loading too, so equal trainings would differ in it."""
    positions._float_tensor.zero_()


def _ignore_dead_weights(_: nn.Module, keys: Any) -> None:
    keys.unexpected_keys[:] = [key for key in keys.unexpected_keys if key.split(".")[-1] not in DEAD_WEIGHTS]
