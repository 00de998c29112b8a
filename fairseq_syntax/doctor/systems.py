"""The tiny systems that the checks train, as fairseq's flags, and fairseq's objects from flags."""

import copy
from argparse import Namespace
from collections.abc import Mapping, MutableMapping
from functools import cache
from pathlib import Path

import torch
from fairseq import tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from omegaconf import DictConfig

from fairseq_syntax.doctor.checks import Place, Precision
from fairseq_syntax.recipes.flags import PARSING, TRANSLATION, parse_flags

Flags = Mapping[str, object]

_TRANSLATOR = TRANSLATION | {
    "source_lang": "zh",
    "target_lang": "en",
    "encoder_layers": 3,
    "decoder_layers": 1,
    "encoder_embed_dim": 64,
    "encoder_ffn_embed_dim": 64,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "label_smoothing": 0.1,
    "optimizer": "muon",
    "guided_alignment": 0.3,
}
# With both sources of trees, an update makes a second pass through the encoder.
_JOINT = _TRANSLATOR | {"tree_source": "both", "parser_arc_dim": 32, "parser_label_dim": 16}
_BILSTM = {"parser_lstm_dim": 32, "parser_lstm_layers": 2}
_PARSER = PARSING | {"word_embed_dim": 32, "char_embed_dim": 16, "char_lstm_dim": 16}
_SYSTEMS: dict[str, Flags] = {
    "baseline": _TRANSLATOR | {"arch": "transformer"},
    "share-equal": _JOINT | {"arch": "transformer_share_equal"},
    "stack-hidden": _JOINT | _BILSTM | {"arch": "transformer_stack_hidden"},
    "parser": _PARSER | _BILSTM | {"parser_arc_dim": 32, "parser_label_dim": 16},
}
_DROPOUT_FLAGS = {
    "baseline": ["dropout", "attention_dropout"],
    "share-equal": ["dropout", "attention_dropout", "parser_dropout"],
    "stack-hidden": ["dropout", "attention_dropout", "parser_dropout"],
    "parser": ["parser_dropout"],
}
# fairseq starts from a loss scale that overflows, and skips those updates.
LOW_LOSS_SCALE = {"fp16_init_scale": 4}


def data_of(place: Place, system: str) -> Path:
    return place.folder / "small" / ("" if system == "parser" else "data-bin")


def flags_of(system: str, on_gpu: bool) -> dict[str, object]:
    """The system's flags, without dropout and in the default precision."""
    return {**_SYSTEMS[system], "batch_size": 8, **mode_flags(system, on_gpu)}


def mode_flags(
    system: str, on_gpu: bool, precision: Precision = "auto", dropout: float = 0
) -> dict[str, object]:
    flags: dict[str, object] = dict.fromkeys(_DROPOUT_FLAGS[system], dropout)
    if precision in ("fp16", "amp"):
        flags |= {precision: True, **LOW_LOSS_SCALE}
    else:
        flags["precision"] = precision
    if not on_gpu:
        # fairseq's flat gradients and apex's Adam, which it takes if that is installed, both need a GPU.
        flags |= {"cpu": True, "fp16_no_flatten_grads": True}
        if _SYSTEMS[system]["optimizer"] == "adam":
            flags["use_old_adam"] = True
    return flags


def configure(data: Path, flags: Flags) -> DictConfig:
    """fairseq's config for one process. Its default would be one process for each GPU."""
    single = {"num_workers": 0, "distributed_world_size": 1}
    return convert_namespace_to_omegaconf(parse_flags({**flags, **single}, str(data)))


def tiny_config(place: Place, system: str, flags: Flags) -> DictConfig:
    """The system's config, with `flags` set in each section that has them.

    fairseq takes over a second to make a config, and the checks need dozens.
    """
    cfg = copy.deepcopy(_first_config(data_of(place, system), system))
    sections = [vars(part) if isinstance(part, Namespace) else part for part in cfg.values()]
    for flag, value in flags.items():
        holders = [part for part in sections if isinstance(part, MutableMapping) and flag in part]
        assert holders, f"{system} has no flag {flag}"
        for section in holders:
            section[flag] = value
    return cfg


@cache
def _first_config(data: Path, system: str) -> DictConfig:
    # A small rate keeps the weights close in all precisions. A crash leaves a checkpoint in save_dir.
    return configure(data, {**_SYSTEMS[system], "lr": 1e-4, "save_dir": data})


def build(cfg: DictConfig) -> tuple[FairseqTask, BaseFairseqModel]:
    """The task and a fresh model."""
    torch.manual_seed(cfg.common.seed)
    task = tasks.setup_task(cfg.task)
    return task, task.build_model(cfg.model)
