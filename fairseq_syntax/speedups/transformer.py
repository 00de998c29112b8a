"""Savings that apply to any fairseq Transformer, the baseline included."""

from fairseq.modules import FairseqDropout, SinusoidalPositionalEmbedding
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from torch import Tensor, nn
from torch.nn.modules.module import _IncompatibleKeys

from fairseq_syntax.modules.dropout import dropout
from fairseq_syntax.modules.shapes import FewShapesLinear
from fairseq_syntax.speedups.attention import FusedAttention
from fairseq_syntax_compat.repairs import DEAD_WEIGHTS


class CheapDropout(FairseqDropout):
    def forward(self, x: Tensor, inplace: bool = False) -> Tensor:
        return dropout(x, self.p) if self.training or self.apply_during_inference else x


def speed_up(model: nn.Module, cheap_dropout: bool = True) -> None:
    for module in list(model.modules()):
        if isinstance(module, TransformerEncoderLayerBase):
            # Stock fairseq rebuilds these unused weights on loading, so checkpoints pass both ways.
            for name in DEAD_WEIGHTS:
                delattr(module, name)
            module.register_load_state_dict_post_hook(_ignore_dead_weights)
        if isinstance(module, SinusoidalPositionalEmbedding):
            _zero_marker(module)
            module.register_load_state_dict_post_hook(_zero_marker)
        if FusedAttention.can_replace(module):
            module.__class__ = FusedAttention
        for name, child in list(module.named_children()):
            # The output layer's loss rounds its own rows.
            if type(child) is nn.Linear and name != "output_projection":
                child.__class__ = FewShapesLinear
            if cheap_dropout and type(child) is FairseqDropout:
                setattr(module, name, CheapDropout(child.p, child.module_name))


def _zero_marker(positions: SinusoidalPositionalEmbedding, *_: object) -> None:
    """Zero the buffer that marks the device.

    fairseq fills it from uninitialised memory, on loading too, so two equal trainings would differ in it.
    """
    positions._float_tensor.zero_()


def _ignore_dead_weights(_: nn.Module, keys: _IncompatibleKeys) -> None:
    keys.unexpected_keys[:] = [key for key in keys.unexpected_keys if key.split(".")[-1] not in DEAD_WEIGHTS]
