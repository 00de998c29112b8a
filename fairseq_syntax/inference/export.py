"""A model folder without its parser head: for plain fairseq, CTranslate2 or transformers."""

import copy
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import torch
from fairseq.tasks.translation import TranslationConfig
from torch import Tensor

from fairseq_syntax.bitext.pairs import AlignedPair
from fairseq_syntax.data.checkpoint_files import State, model_flags, read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.checkpoints import check_supplied, restore
from fairseq_syntax.inference.ctranslate2_engine import import_ctranslate2
from fairseq_syntax.inference.engine import Resources, Search
from fairseq_syntax.inference.folder import (
    CHECKPOINT,
    CTRANSLATE2_FOLDER,
    PARSER_FOLDER,
    SHORTLIST,
    SIDES,
    ModelSettings,
    Tags,
    refuse_overwriting,
)
from fairseq_syntax.inference.huggingface.exporting import export_to_transformers
from fairseq_syntax.inference.huggingface.weights import BIAS
from fairseq_syntax.inference.integrity import seal, verify
from fairseq_syntax.inference.members import load_engine, load_members
from fairseq_syntax.inference.parts import files_in, parts_in
from fairseq_syntax.inference.shortlist import shortlist_lines
from fairseq_syntax.models.abilities import ENCODER_OBSTACLE, IMPORTED_FLAGS, PORTABLE_FLAGS, abilities_of
from fairseq_syntax.models.method import all_methods
from fairseq_syntax.modules.flags import option
from fairseq_syntax.storage import copy_folder, staged
from fairseq_syntax.text.lines import write_lines

Format = Literal["fairseq", "ctranslate2"]  # Those that are model folders too.
Quantization = Literal["float32", "int8"]

_OUR_FLAGS = "parser_", "pretrained_", "phrase_", "shared_layers", "syntax_", "methods", *PORTABLE_FLAGS
_COMMON_FLAGS = {"seed", "fp16", "amp"}  # fairseq's own, which our task reads too.
_STOCK_CRITERION = "label_smoothed_cross_entropy"
# CTranslate2's converter would pass over these in silence, and give another model.
_UNCONVERTED = ("no_cross_attention", "cross_self_attention", "adaptive_softmax_cutoff", "base_layers")


def export(
    folder: Path,
    to: Format | Literal["transformers"],
    out: Path,
    quantization: Quantization = "float32",
    shortlist: Iterable[AlignedPair] | None = None,
) -> None:
    """`out` translates as `folder` does but cannot parse. Except for transformers, it is a model folder.

    `shortlist` has the pairs to learn one from.
    """
    settings = ModelSettings.load(folder)
    translation = settings.translation
    if translation is None:
        raise InputError(f"{folder} holds a parser; only translation models can be exported")
    if translation.engine != "fairseq":
        raise InputError(f"{folder} is exported already; export from the folder that it was made from")
    if to != "ctranslate2" and (quantization != "float32" or shortlist):
        raise InputError("only --to ctranslate2 takes a --quantization or a --shortlist")
    if shortlist and (settings.source.is_raw or translation.target.is_raw):
        raise InputError("a shortlist is learnt from words, and this model's subwords cross their boundaries")
    if shortlist and any(part.target_growth > 1 for part in parts_in(translation)):
        raise InputError("a shortlist is learnt from words, and this model writes other symbols too")
    refuse_overwriting(out)
    verify(folder, settings)
    state = read_state(folder / CHECKPOINT)
    check_supplied(state, folder)
    if translation.carries_encoder:
        raise InputError(ENCODER_OBSTACLE)
    if to == "transformers":
        export_to_transformers(folder, settings, state, out)
        return
    portable, bias = {}, None
    if to == "ctranslate2":
        portable = {flag: model_flags(state).pop(flag, None) for flag in PORTABLE_FLAGS}
        bias = state["model"].pop(BIAS) if portable["output_bias"] else None
        translation.tags = _tags(portable) if any(map(portable.get, IMPORTED_FLAGS)) else None
    state = stock_state(state)
    if not settings.digests:
        restore(folder, settings, "cpu")  # Or the new digests would vouch for damage that only loading shows.
    dictionaries = [settings.dictionary_file(side) for side in SIDES]
    with staged(out) as draft:
        draft.mkdir()
        for name in (*dictionaries, *map(translation.subword_file, SIDES), *files_in(translation)):
            shutil.copyfile(folder / name, draft / name)
        if translation.carries_parser:
            copy_folder(folder / PARSER_FOLDER, draft / PARSER_FOLDER)
        torch.save(state, draft / CHECKPOINT)
        translation.engine = to
        exported = ModelSettings(
            arch=model_flags(state)["arch"], source=settings.source, translation=translation
        )
        if to == "ctranslate2":
            _convert(draft, state, dictionaries, quantization, portable, bias)
            for name in {CHECKPOINT, *dictionaries}:
                (draft / name).unlink()
        if shortlist:
            source, target = (settings.subwords(folder, side) for side in SIDES)
            write_lines(
                draft / SHORTLIST, shortlist_lines(shortlist, source, target, translation.placeholders)
            )
            translation.shortlist = True
        seal(draft, exported)
        _try_out(draft)


def _tags(flags: Mapping[str, Any]) -> Tags:
    source, target = ([flags[flag]] if flags[flag] else [] for flag in ("source_tag", "target_tag"))
    if flags["source_tag_last"]:
        return Tags(after_source=["</s>", *source], before_target=target)
    return Tags(before_source=source, before_target=target)


def _try_out(folder: Path) -> None:
    """An export that cannot translate is not written."""
    engine = load_engine(load_members([folder]), Resources("cpu"))
    list(engine.search([["<unk>"]], Search(beam=1, lenpen=1, nbest=1, min_length=1, max_lengths=[1]), ()))


def stock_state(state: State) -> State:
    """A checkpoint that names nothing of this plugin."""
    state = {**state, "cfg": copy.deepcopy(state["cfg"])}
    cfg, flags = state["cfg"], model_flags(state)
    abilities = abilities_of(flags)
    if abilities.export_obstacle:
        raise InputError(abilities.export_obstacle)
    state["model"] = {
        name: weight
        for name, weight in state["model"].items()
        if not name.startswith(("parser_heads.", "encoder.methods."))
    }
    stock_task = {field.name: cfg["task"][field.name] for field in fields(TranslationConfig)}
    our_task_flags = cfg["task"].keys() - stock_task.keys() - _COMMON_FLAGS
    prefixes = *_OUR_FLAGS, *(name.replace("-", "_") + "_" for name in all_methods())
    for flag in [flag for flag in flags if flag in our_task_flags or flag.startswith(prefixes)]:
        del flags[flag]
    arch = abilities.exports_as
    flags.update(arch=arch, _name=arch, task="translation", criterion=_STOCK_CRITERION, user_dir=None)
    cfg["task"] = stock_task | {"_name": "translation"}
    cfg["criterion"] = {"_name": _STOCK_CRITERION, "label_smoothing": flags.get("label_smoothing", 0.0)}
    cfg["common"]["user_dir"] = None
    # Only training reads these, but they too may name parts of this plugin.
    cfg["optimizer"], cfg["lr_scheduler"] = {"_name": "adam"}, {"_name": "fixed"}
    flags.update(optimizer="adam", lr_scheduler="fixed")
    state["optimizer_history"] = [
        state["optimizer_history"][-1] | {"criterion_name": "LabelSmoothedCrossEntropyCriterion"}
    ]
    return state


def _convert(
    folder: Path,
    state: State,
    dictionaries: list[str],
    quantization: Quantization,
    portable: Mapping[str, Any],
    bias: Tensor | None,
) -> None:
    """`state` is a stock model's. The `portable` flags and the output `bias` were taken from it."""
    import_ctranslate2()
    from fairseq_syntax.inference.ctranslate2_converter import Converter

    if flags := [flag for flag in _UNCONVERTED if model_flags(state).get(flag)]:
        raise InputError(f"CTranslate2 cannot run a model with {option(flags[0])}")
    if model_flags(state)["decoder_output_dim"] != model_flags(state)["decoder_embed_dim"]:
        raise InputError("CTranslate2 cannot run a model with a --decoder-output-dim of its own")
    task = state["cfg"]["task"]
    out = str(folder / CTRANSLATE2_FOLDER)
    # fairseq would split the path of the user's folder at any ":" in it.
    with tempfile.TemporaryDirectory() as data:
        for name in dictionaries:
            shutil.copy(folder / name, data)
        arguments = str(folder / CHECKPOINT), data, task["source_lang"], task["target_lang"]
        try:
            converter = Converter(*arguments)
            converter.int8 = quantization == "int8"
            converter.rotary = bool(portable["rotary_positions"])
            converter.output_bias = None if bias is None else bias.numpy()
            converter.starts_from_pad = bool(portable["start_from_pad"])
            converter.adds_source_end = not portable["source_tag_last"]
            converter.convert(out, quantization=None if converter.int8 else "float32")
        except ValueError as error:
            raise InputError(f"CTranslate2 cannot run this model. {error}") from None
