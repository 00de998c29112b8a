"""A model folder without its parser: for plain fairseq, or for CTranslate2."""

import copy
import shutil
from contextlib import chdir
from dataclasses import fields
from pathlib import Path
from typing import Literal

import torch
from fairseq.tasks.translation import TranslationConfig

from fairseq_syntax.data.checkpoint_files import State, model_flags, read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.ctranslate2_engine import import_ctranslate2
from fairseq_syntax.inference.folder import (
    CHECKPOINT,
    CTRANSLATE2_FOLDER,
    ModelSettings,
    part_of,
    refuse_overwriting,
)
from fairseq_syntax.models.method import all_methods, methods_in
from fairseq_syntax.storage import staged

Format = Literal["fairseq", "ctranslate2"]
Quantization = Literal["float32", "int8"]

_OUR_FLAGS = "parser_", "phrase_", "shared_layers", "syntax_", "methods", "rotary_positions"
_STOCK_CRITERION = "label_smoothed_cross_entropy"
# CTranslate2's converter would pass over these in silence, and give another model.
_UNCONVERTED = ("no_cross_attention", "cross_self_attention", "adaptive_softmax_cutoff", "base_layers")


def export(folder: Path, to: Format, out: Path, quantization: Quantization = "float32") -> None:
    """`out` is a model folder too, which translates as `folder` does but cannot parse."""
    settings = ModelSettings.load(folder)
    translation = settings.translation
    if translation is None:
        raise InputError(f"{folder} holds a parser; only translation models can be exported")
    if translation.engine != "fairseq":
        raise InputError(f"{folder} is exported already; export from the folder that it was made from")
    if to == "fairseq" and quantization != "float32":
        raise InputError("only --to ctranslate2 takes a --quantization")
    refuse_overwriting(out)
    state = stock_state(read_state(part_of(folder, CHECKPOINT)))
    dictionaries = [f"dict.{side.lang}.txt" for side in (settings.source, translation.target)]
    with staged(out) as draft:
        draft.mkdir()
        for name in (*dictionaries, translation.subword_file("source"), translation.subword_file("target")):
            shutil.copyfile(part_of(folder, name), draft / name)
        torch.save(state, draft / CHECKPOINT)
        if to == "ctranslate2":
            _convert(draft, state, quantization)
            for name in (CHECKPOINT, *dictionaries):
                (draft / name).unlink()
        translation.engine = to
        ModelSettings(arch=model_flags(state)["arch"], source=settings.source, translation=translation).save(
            draft
        )


def stock_state(state: State) -> State:
    """A checkpoint that names nothing of this plugin."""
    state = {**state, "cfg": copy.deepcopy(state["cfg"])}
    cfg, flags = state["cfg"], model_flags(state)
    arch = flags.get("arch") or flags["_name"]
    if "stack_hidden" in arch:
        raise InputError(
            "stack-hidden cannot be exported: its translation runs through the parser's BiLSTM, for which "
            "neither fairseq's Transformer nor CTranslate2 has a place. Ship its model folder with this "
            "package, or train share-equal, whose parser can be left out"
        )
    in_the_way = [
        name for name, kind in methods_in(flags.get("methods", "")).items() if not kind.training_only
    ]
    in_the_way += ["--rotary-positions"] * flags.get("rotary_positions", False)
    for part in in_the_way + [arch] * (arch == "lstm_share_equal"):
        raise InputError(
            f"a model with {part} cannot be exported: it does not translate as a stock model does. "
            "Ship its model folder with this package"
        )
    arch = "transformer" if arch in ("transformer_share_equal", "transformer_syntax") else arch
    state["model"] = {
        name: weight
        for name, weight in state["model"].items()
        if not name.startswith(("parser_heads.", "encoder.methods."))
    }
    ours = (cfg["task"].keys() - {field.name for field in fields(TranslationConfig)}) - {
        "seed",
        "fp16",
        "amp",
    }
    prefixes = *_OUR_FLAGS, *(name.replace("-", "_") + "_" for name in all_methods())
    for flag in [flag for flag in flags if flag in ours or flag.startswith(prefixes)]:
        del flags[flag]
    flags.update(arch=arch, _name=arch, task="translation", criterion=_STOCK_CRITERION, user_dir=None)
    cfg["task"] = {field.name: cfg["task"][field.name] for field in fields(TranslationConfig)} | {
        "_name": "translation"
    }
    cfg["criterion"] = {"_name": _STOCK_CRITERION, "label_smoothing": flags.get("label_smoothing", 0.0)}
    cfg["common"]["user_dir"] = None
    state["optimizer_history"] = [
        state["optimizer_history"][-1] | {"criterion_name": "LabelSmoothedCrossEntropyCriterion"}
    ]
    return state


def _convert(folder: Path, state: State, quantization: Quantization) -> None:
    import_ctranslate2()
    from ctranslate2.converters import FairseqConverter

    from fairseq_syntax.inference.ctranslate2_converter import Int8Converter

    flags, task = model_flags(state), state["cfg"]["task"]
    for flag in filter(flags.get, _UNCONVERTED):
        raise InputError(f"CTranslate2 cannot run a model with --{flag.replace('_', '-')}")
    try:
        # fairseq would split an absolute path at any ":" in it.
        with chdir(folder):
            languages = task["source_lang"], task["target_lang"]
            if quantization == "int8":
                Int8Converter(CHECKPOINT, ".", *languages).convert(CTRANSLATE2_FOLDER)
            else:
                FairseqConverter(CHECKPOINT, ".", *languages).convert(
                    CTRANSLATE2_FOLDER, quantization="float32"
                )
    except ValueError as error:
        raise InputError(f"CTranslate2 cannot run this model. {error}") from None
