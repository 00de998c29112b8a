"""How the weights of transformers' Marian, M2M100 and mBART lie in a fairseq Transformer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.huggingface.library import SUPPORTED

_LEARNED = "encoder_learned_pos", "decoder_learned_pos"
_PRE_NORM = "encoder_normalize_before", "decoder_normalize_before"
_SWITCHES = {
    # Marian's sinusoids are not fairseq's, so they are loaded.
    "marian": (*_LEARNED, "frozen_positions"),
    "m2m_100": _PRE_NORM,
    "mbart": (*_LEARNED, *_PRE_NORM, "layernorm_embedding"),
}
_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_accurate",
    "swish": "swish",
    "silu": "swish",
}
_SOURCE, _TARGET = "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
_OUTPUT, BIAS = "decoder.output_projection.weight", "decoder.output_projection.bias"
_RENAMED = {"model.shared.weight": _SOURCE, "lm_head.weight": _OUTPUT, "final_logits_bias": BIAS}
_FIRST_POSITION = 2  # fairseq's row for it.
_IMPOSSIBLE = -1000.0  # The bias of a control symbol that only fairseq has.


class Vocabulary(NamedTuple):
    """One side's."""

    symbols: Sequence[str]  # In the order of transformers' numbers.
    dictionary: Dictionary

    def rows(self) -> Tensor:
        """fairseq's number for each of transformers'."""
        return torch.tensor([self.dictionary.index(symbol) for symbol in self.symbols])


def check_config(config: Any) -> None:
    if config.model_type not in _SWITCHES:
        raise InputError(f"it is a {config.model_type} model, and {SUPPORTED}")
    if config.activation_function not in _ACTIVATIONS:
        raise InputError(f"fairseq has no activation {config.activation_function}")
    if getattr(config, "quantization_config", None):
        raise InputError("its weights are quantised: take the model that it was made from")


def model_shape(model: Any, target: Vocabulary) -> dict[str, object]:
    """The flags of the Transformer that has `model`'s weights."""
    config = model.config
    weights = dict(_renamed(model))
    start = model.generation_config.decoder_start_token_id
    start = config.decoder_start_token_id if start is None else start
    if start is None or target.symbols[start : start + 1] not in (["</s>"], ["<pad>"]):
        raise InputError(f"its decoder starts from token {start}, which is neither </s> nor <pad>")
    source_place, target_place, output_place = (
        weights[one].data_ptr() for one in (_SOURCE, _TARGET, _OUTPUT)
    )
    flags: dict[str, object] = dict.fromkeys(_SWITCHES[config.model_type], True)
    for side in ("encoder", "decoder"):
        flags[f"{side}_embed_dim"] = config.d_model
        flags[f"{side}_ffn_embed_dim"] = getattr(config, f"{side}_ffn_dim")
        flags[f"{side}_layers"] = getattr(config, f"{side}_layers")
        flags[f"{side}_attention_heads"] = getattr(config, f"{side}_attention_heads")
    has_bias = BIAS in weights and bool(weights[BIAS].any())
    return flags | {
        "activation_fn": _ACTIVATIONS[config.activation_function],
        "no_scale_embedding": not config.scale_embedding,
        "max_source_positions": config.max_position_embeddings,
        "max_target_positions": config.max_position_embeddings,
        "share_decoder_input_output_embed": target_place == output_place,
        "share_all_embeddings": source_place == target_place == output_place,
        "start_from_pad": target.symbols[start] == "<pad>",
        "output_bias": has_bias or len(target.dictionary) > len(target.symbols),
    }


def to_fairseq(model: Any, source: Vocabulary, target: Vocabulary, output_bias: bool) -> dict[str, Tensor]:
    """A checkpoint's weights. Those that `model` ties are one tensor."""
    weights = {"encoder.version": torch.tensor([3.0]), "decoder.version": torch.tensor([3.0])}
    if output_bias:
        weights[BIAS] = torch.full((len(target.dictionary),), _IMPOSSIBLE)
        weights[BIAS][target.rows()] = getattr(model, "final_logits_bias", torch.zeros(1, 1))[0]
    tables: dict[int, Tensor] = {}
    for name, weight in _renamed(model):
        if name in (_SOURCE, _TARGET, _OUTPUT):
            side = source if name == _SOURCE else target
            if weight.data_ptr() not in tables:
                empty = weight.new_zeros(len(side.dictionary), weight.size(1))
                tables[weight.data_ptr()] = empty.index_copy_(0, side.rows(), weight)
            weights[name] = tables[weight.data_ptr()]
        elif _is_marian_positions(model, name):
            weights[name] = torch.nn.functional.pad(weight, (0, 0, _FIRST_POSITION, 0))
        elif name != BIAS:
            weights[name] = weight
    return weights


def from_fairseq(model: Any, weights: dict[str, Tensor], source: Vocabulary, target: Vocabulary) -> None:
    """Fill `model` with a checkpoint's `weights`, which have the shape that `model_shape` gave."""
    for name, weight in _renamed(model):
        if name == BIAS and name not in weights:
            weight.zero_()
        elif name in (_SOURCE, _TARGET, _OUTPUT, BIAS):
            weight.copy_(weights[name][(source if name == _SOURCE else target).rows()])
        elif _is_marian_positions(model, name):
            weight.copy_(weights[name][_FIRST_POSITION:])
        else:
            weight.copy_(weights[name])


def _renamed(model: Any) -> Iterator[tuple[str, Tensor]]:
    """Each weight under fairseq's name. `model.shared` comes first, so an untied encoder's own wins."""
    for name, weight in model.state_dict().items():
        yield _RENAMED.get(name, name.removeprefix("model.")), weight


def _is_marian_positions(model: Any, name: str) -> bool:
    return model.config.model_type == "marian" and name.endswith("embed_positions.weight")
