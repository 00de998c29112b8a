"""CTranslate2's fairseq converter, with what plain fairseq lacks, and int8 that is safe on any CPU."""

import numpy as np
from ctranslate2.converters import FairseqConverter
from ctranslate2.specs.attention_spec import MultiHeadAttentionSpec
from ctranslate2.specs.common_spec import LayerNormSpec
from ctranslate2.specs.model_spec import LayerSpec, ModelSpec, visit_spec
from ctranslate2.specs.transformer_spec import TransformerEncoderLayerSpec, TransformerEncoderSpec

from fairseq_syntax.inference.ctranslate2_engine import PAD
from fairseq_syntax.modules.positions import POSITION_BASE

# Without VNNI, an x86 CPU adds two products of an unsigned and a signed byte in 16 bits, and clips the sum.
# 2 * 255 * 64 fits. With CTranslate2's own 127, a third of the translations change on such a CPU.
LARGEST_WEIGHT = 64


class Converter(FairseqConverter):
    """With `int8`, call `convert` with no quantization: the weights that it meets are int8 already."""

    int8 = False
    rotary = False
    output_bias: np.ndarray | None = None
    starts_from_pad = False
    adds_source_end = True

    def _load(self) -> ModelSpec:
        spec = super()._load()
        if self.output_bias is not None:
            spec.decoder.projection.bias = self.output_bias
        if self.starts_from_pad:
            spec.config.decoder_start_token = PAD
        spec.config.add_source_eos = self.adds_source_end
        if self.int8:
            visit_spec(spec, _quantize)
        # Afterwards: CTranslate2 stores equal arrays once, and cannot load weights that share their scales.
        if self.rotary:
            _add_rotary_positions(spec.encoder)
        return spec


def _add_rotary_positions(encoder: TransformerEncoderSpec) -> None:
    for layer in encoder.layer:
        # A rotary width of 0 is the whole head.
        attention = MultiHeadAttentionSpec(
            self_attention=True, rotary_dim=0, rotary_interleave=False, rotary_base=POSITION_BASE
        )
        attention.layer_norm = layer.self_attention.layer_norm
        attention.linear = layer.self_attention.linear
        layer.self_attention = attention
    # Our encoder has absolute positions too, which CTranslate2 leaves out if its first layer is rotary.
    encoder.layer = [_identity_layer(encoder.embeddings[0].weight.shape[1]), *encoder.layer]


def _identity_layer(width: int) -> TransformerEncoderLayerSpec:
    """All its weights are 0, and its norms lie within the residual branches, whatever the others do."""
    layer = TransformerEncoderLayerSpec(pre_post_layer_norm=True)
    for norm in (part for part in vars(layer).values() if isinstance(part, LayerNormSpec)):
        norm.gamma = np.zeros(width, np.float32)
        norm.beta = np.zeros(width, np.float32)
    shapes = (3 * width, width), (width, width), (16, width), (width, 16)
    linears = *layer.self_attention.linear, layer.ffn.linear_0, layer.ffn.linear_1
    for linear, shape in zip(linears, shapes, strict=True):
        linear.weight = np.zeros(shape, np.float32)
    return layer


def _quantize(layer: LayerSpec, name: str, value: object) -> None:
    if name.endswith("/weight") and hasattr(layer, "weight_scale"):
        layer.weight, layer.weight_scale = quantize_rows(np.asarray(value, dtype=np.float32))


def quantize_rows(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The int8 form of `weight` (outputs, inputs), and the factor (outputs) of each row."""
    scale = LARGEST_WEIGHT / np.abs(weight).max(axis=1).clip(min=1e-12)
    return np.rint(weight * scale[:, None]).astype(np.int8), scale
