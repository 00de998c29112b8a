"""`--finetune-from-model` into a model with other syntax: which weights carry over, and which start fresh."""

import logging
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

import torch
from fairseq import checkpoint_utils
from fairseq.data import Dictionary
from fairseq.models import ARCH_CONFIG_REGISTRY, BaseFairseqModel
from fairseq.models.transformer import TransformerModel
from torch import Tensor, nn

from fairseq_syntax.data.checkpoint_files import State, model_flags, read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.models.abilities import IMPORTED_FLAGS, PORTABLE_FLAGS, model_class
from fairseq_syntax.models.encoder.embedding import EncoderEmbedding
from fairseq_syntax.models.joint import JointModel, schemes_of
from fairseq_syntax.models.method import all_methods, method_names
from fairseq_syntax.models.schemes import Schemes
from fairseq_syntax.models.stack_hidden import ParserStack
from fairseq_syntax.modules.flags import option
from fairseq_syntax_compat.repairs import DEAD_WEIGHTS

logger = logging.getLogger(__name__)

Weights = dict[str, Tensor]

_LAST = "checkpoint_last.pt"
# They change what the weights compute, and no weight's shape shows them.
_UNSEEN_FLAGS = """
    encoder_attention_heads decoder_attention_heads activation_fn no_scale_embedding
    no_token_positional_embeddings encoder_normalize_before decoder_normalize_before cross_self_attention
""".split()  # noqa: SIM905
_SHAPE_FLAGS = """
    encoder_embed_dim encoder_ffn_embed_dim encoder_layers encoder_attention_heads encoder_normalize_before
    decoder_embed_dim decoder_ffn_embed_dim decoder_layers decoder_attention_heads decoder_normalize_before
    decoder_output_dim no_decoder_final_norm layernorm_embedding activation_fn no_scale_embedding
    encoder_learned_pos decoder_learned_pos no_token_positional_embeddings
    max_source_positions max_target_positions share_decoder_input_output_embed share_all_embeddings
    no_cross_attention cross_self_attention
""".split()  # noqa: SIM905
_STOCK_ENCODER = "embed_tokens|embed_positions|layernorm_embedding|quant_noise|layers|layer_norm|lstm|version"
_ADDED_PART = re.compile(
    rf"parser_heads\.[^.]+|encoder\.methods\.[^.]+|encoder\.(?!({_STOCK_ENCODER})\b)[^.]+"
)
_DEAD_WEIGHT = re.compile(rf"encoder\.layers\.\d+\.({'|'.join(DEAD_WEIGHTS)})")


def shape_flags(state: State) -> dict[str, object]:
    """The flags with which our Transformers have this checkpoint's translator, less those that are off."""
    args = Namespace(**model_flags(state))
    arch = vars(args).get("arch") or args._name
    if not issubclass(model_class(arch), TransformerModel):
        raise InputError(f"the model is a {arch}, and only a Transformer translator can be started from")
    ARCH_CONFIG_REGISTRY[arch](args)  # An older release stored fewer flags.
    flags = {flag: value for flag in (*_SHAPE_FLAGS, *PORTABLE_FLAGS) if (value := vars(args).get(flag))}
    flags["activation_fn"] = str(args.activation_fn)
    # fairseq may have stored this one as text.
    flags["decoder_output_dim"] = int(args.decoder_output_dim)
    if flags["decoder_output_dim"] == args.decoder_embed_dim:
        del flags["decoder_output_dim"]
    return flags


def prepare_start(model: BaseFairseqModel, args: Namespace, dictionaries: Mapping[str, Dictionary]) -> None:
    """Go over the checkpoint that fairseq's trainer is about to load. `dictionaries` has each language's.

    The trainer loads strictly, and reports every mismatch in the same words.
    """
    suffix = args.checkpoint_suffix or ""
    if args.restore_file == _LAST:
        resumed = Path(args.save_dir) / f"checkpoint_last{suffix}.pt"
    else:
        resumed = Path(args.restore_file.replace(".pt", f"{suffix}.pt"))
    if resumed.is_file():
        _check_same_labels(schemes_of(model), resumed)
    elif args.finetune_from_model and not args.continue_once:
        path = Path(args.finetune_from_model)
        state = read_state(path)
        try:
            _check_dictionaries(path.parent, dictionaries)
            _take_weights(model, args, state)
        except InputError as error:
            raise InputError(f"cannot fine-tune from {path}: {error}") from None
        _skip_next_load(model)


def _check_same_labels(schemes: Schemes, path: Path) -> None:
    if schemes.labels and schemes != Schemes.stored_in(Namespace(**model_flags(read_state(path)))):
        raise InputError(
            f"cannot resume from {path}: it was trained with other schemes or labels than these trees have. "
            "Give it to --finetune-from-model, with a new --save-dir"
        )


def _check_dictionaries(folder: Path, dictionaries: Mapping[str, Dictionary]) -> None:
    """A checkpoint does not hold its dictionaries, but a model folder has them beside it."""
    for lang, dictionary in dictionaries.items():
        file = folder / f"dict.{lang}.txt"
        if file.is_file() and Dictionary.load(str(file)).symbols != dictionary.symbols:
            raise InputError(f"the data-bin's dictionary is not {file}. Binarise the text with that one")


def _take_weights(model: BaseFairseqModel, args: Namespace, state: State) -> None:
    earlier = Namespace(**model_flags(state))
    _check_flags(earlier, args)
    model.upgrade_state_dict(state["model"])
    stored = checkpoint_utils.prune_state_dict(state["model"], args)
    stored = _by_common_name(stored, Schemes.stored_in(earlier) or Schemes())
    wanted = _by_common_name(model.state_dict(keep_vars=True), schemes_of(model))
    if unusable := _unusable_parts(model, args, earlier, _added_parts(stored)):
        logger.info("left out of the checkpoint: %s", ", ".join(sorted(unusable)))
    stored = {name: weight for name, weight in stored.items() if _part_of(name) not in unusable}
    fresh = _added_parts(wanted) - _added_parts(stored)
    wanted = {name: weight for name, weight in wanted.items() if _part_of(name) not in fresh}
    _check_weights(stored, wanted)
    with torch.no_grad():
        for name, weight in wanted.items():
            if not name.endswith("_float_tensor"):  # It only marks a device.
                weight.copy_(stored[name])
        if isinstance(model, JointModel):
            _start_neutral(model, fresh)
    logger.info("starting fresh: %s", ", ".join(sorted(fresh)) or "nothing")


def _check_flags(earlier: Namespace, args: Namespace) -> None:
    before, now = vars(earlier), vars(args)
    for flag in _UNSEEN_FLAGS:
        if flag in before and flag in now and str(before[flag] or False) != str(now[flag] or False):
            raise InputError(f"its {option(flag)} is {before[flag]}, and this model's is {now[flag]}")
    if before.get("rotary_positions") and not now.get("rotary_positions"):
        raise InputError("it translates with --rotary-positions, and this model does not")
    for flag in IMPORTED_FLAGS:
        if before.get(flag) and before[flag] != now.get(flag):
            setting = option(flag) if before[flag] is True else f"{option(flag)} {before[flag]}"
            raise InputError(f"it translates with {setting}, and this model does not")
    if before.get("pretrained_digest") not in (None, now.get("pretrained_digest")):
        raise InputError(
            f"it translates with --encoder {earlier.pretrained_encoder}, and this model does not"
        )
    known = all_methods()
    for name in _methods(earlier):
        if name not in _methods(args) and not (name in known and known[name].training_only):
            raise InputError(f"it translates with the method {name}, and this model does not")


def _methods(args: Namespace) -> list[str]:
    return method_names(vars(args).get("methods") or "")


def _by_common_name(weights: Mapping[str, Tensor], schemes: Schemes) -> Weights:
    """Under names that mean the same in every model: a head's scheme for its number, and a stock LSTM's."""
    names = list(schemes.labels)
    renamed = {}
    for name, weight in weights.items():
        common = re.sub(r"^encoder\.lstm\.(\d+)\.(\w+)_l0", r"encoder.lstm.\2_l\1", name)
        common = re.sub(r"(?<=^parser_heads\.)\d+", lambda number: names[int(number[0])], common)
        if not _DEAD_WEIGHT.fullmatch(name):
            renamed[common] = weight
    return renamed


def _part_of(name: str) -> str | None:
    """The head, method or other addition that a weight belongs to. None for a stock model's weights."""
    match = _ADDED_PART.match(name)
    return match[0] if match else None


def _added_parts(weights: Weights) -> set[str]:
    return {part for name in weights if (part := _part_of(name))}


def _unusable_parts(
    model: BaseFairseqModel, args: Namespace, earlier: Namespace, parts: set[str]
) -> set[str]:
    """Those of the checkpoint's `parts` that this model has no use for, or that learnt other labels."""
    usable = {f"encoder.methods.{EncoderEmbedding.name}"}  # With another encoder, the flags are refused.
    # In another architecture a head reads other states.
    if isinstance(model, JointModel) and model_class(vars(earlier).get("arch", "")) is type(model):
        before = Schemes.stored_in(earlier) or Schemes()
        same = [
            scheme for scheme, labels in model.schemes.labels.items() if before.labels.get(scheme) == labels
        ]
        usable |= {f"parser_heads.{scheme}" for scheme in same}
    for name in set(_methods(args)) & set(_methods(earlier)):
        method = all_methods()[name]
        if method.vocabulary(earlier) == method.vocabulary(args):
            usable.add(f"encoder.methods.{name}")
    return {part for part in parts if part.startswith(("parser_heads.", "encoder.methods."))} - usable


def _check_weights(stored: Weights, wanted: Weights) -> None:
    advice = "Give the architecture's flags that it was trained with"
    if missing := [name for name in wanted if name not in stored]:
        raise InputError(f"it has no {_some(missing)}. {advice}")
    if extra := [name for name in stored if name not in wanted]:
        raise InputError(f"this model has no place for its {_some(extra)}. {advice}")
    first_names: dict[int, str] = {}
    for name, weight in wanted.items():
        shape = stored[name].shape
        if shape != weight.shape:
            if name.endswith("embed_tokens.weight") and shape[0] != len(weight):
                advice = "Binarise the text with the dictionaries that it was trained with"
            raise InputError(f"its {name} is {list(shape)}, and this model's {list(weight.shape)}. {advice}")
        first = first_names.setdefault(id(weight), name)
        if first != name and not torch.equal(stored[first], stored[name]):
            raise InputError(f"its {first} and {name} differ, and this model shares them. {advice}")


def _some(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more weights"


def _start_neutral(model: JointModel, fresh: set[str]) -> None:
    if isinstance(model.encoder, ParserStack) and "encoder.fuse" in fresh:
        model.encoder.start_neutral()
    for name, method in model.encoder.methods.items():
        if f"encoder.methods.{name}" in fresh:
            method.start_neutral()


def _skip_next_load(model: nn.Module) -> None:
    """The trainer still loads the checkpoint, and is handed the model's own weights in its place."""
    is_pending = True

    def substitute(module: nn.Module, weights: Weights, *_: object) -> None:
        nonlocal is_pending
        if is_pending:
            is_pending = False
            weights.clear()
            weights.update(module.state_dict())

    model.register_load_state_dict_pre_hook(substitute)
