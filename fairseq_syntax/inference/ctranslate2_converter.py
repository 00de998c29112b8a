"""CTranslate2's fairseq converter, with int8 weights that are safe on any CPU."""

import numpy as np
from ctranslate2.converters import FairseqConverter
from ctranslate2.specs.model_spec import LayerSpec, ModelSpec, visit_spec

# Without VNNI, an x86 CPU adds two products of an unsigned and a signed byte in 16 bits, and clips the sum.
# 2 * 255 * 64 fits. With CTranslate2's own 127, a third of the translations change on such a CPU.
LARGEST_WEIGHT = 64


class Int8Converter(FairseqConverter):
    """Call `convert` with no quantization: the weights that it meets are int8 already."""

    def _load(self) -> ModelSpec:
        spec = super()._load()
        visit_spec(spec, _quantize)
        return spec


def _quantize(layer: LayerSpec, name: str, value: object) -> None:
    if name.endswith("/weight") and hasattr(layer, "weight_scale"):
        layer.weight, layer.weight_scale = quantize_rows(np.asarray(value, dtype=np.float32))


def quantize_rows(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The int8 form of `weight` (outputs, inputs), and the factor (outputs) of each row."""
    scale = LARGEST_WEIGHT / np.abs(weight).max(axis=1).clip(min=1e-12)
    return np.rint(weight * scale[:, None]).astype(np.int8), scale
