"""The lower layers of a pretrained encoder, from the hub or from a folder."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.bert.pretrained import load_pretrained

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerFast

LAYERS_KEY = "translator_layers"  # In config.json, the number of layers to run.
_USED_SHARE = 2 / 3  # The top layers serve the pretraining's own task.


def load_config(name: str) -> "PreTrainedConfig":
    config = load_pretrained("AutoConfig", name)
    layers = getattr(config, LAYERS_KEY, max(1, round(_USED_SHARE * config.num_hidden_layers)))
    if layers not in range(1, config.num_hidden_layers + 1):
        raise InputError(f"{name}: {LAYERS_KEY} must be from 1 to {config.num_hidden_layers}, not {layers}")
    config.num_hidden_layers = layers
    setattr(config, LAYERS_KEY, layers)
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:layers]
    return config


def load_tokenizer(name: str) -> "PreTrainedTokenizerFast":
    tokenizer = load_pretrained("AutoTokenizer", name)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} holds no tokenizer: save that beside the model")
    if not tokenizer.is_fast:
        raise InputError(f"{name} has no fast tokenizer, which tells where in the text each token lies")
    return tokenizer


def load_layers(name: str) -> "PreTrainedModel":
    """In float16, as a model folder stores them."""
    config = load_config(name)
    from transformers import MODEL_FOR_TEXT_ENCODING_MAPPING

    is_listed = type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING
    if getattr(config, "is_encoder_decoder", False) and not is_listed:
        raise InputError(f"{name} is no encoder. To go on from a translator, use --from")
    # transformers draws any weights that the files lack, and a seed must give the same training either way.
    with torch.random.fork_rng(devices=[]):
        model = load_pretrained("AutoModelForTextEncoding" if is_listed else "AutoModel", name, config=config)
    if getattr(model, "pooler", None):
        model.pooler = None
    return model.half().requires_grad_(False).eval()


def encoder_digest(layers: "PreTrainedModel", tokenizer: "PreTrainedTokenizerFast") -> str:
    """It is the same for an encoder and for what `save_encoder` keeps of it."""
    digest = hashlib.sha256(json.dumps(tokenizer.get_vocab(), sort_keys=True).encode())
    for _, weight in sorted(layers.named_parameters()):
        digest.update(weight.contiguous().numpy().data)
    return digest.hexdigest()[:16]


def save_encoder(name: str, out: Path) -> str:
    """Write the layers that are used, with the tokenizer, and return their digest."""
    layers, tokenizer = load_layers(name), load_tokenizer(name)
    layers.save_pretrained(out)
    tokenizer.save_pretrained(out)
    # safetensors lets only its owner read the weights.
    for path in out.glob("*.safetensors"):
        path.chmod((out / "config.json").stat().st_mode)
    return encoder_digest(layers, tokenizer)
