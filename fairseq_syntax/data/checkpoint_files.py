"""Reading fairseq's checkpoint files."""

import ast
import pickle
import struct
import zipfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from omegaconf import OmegaConf

from fairseq_syntax.errors import InputError, excerpt

State = dict[str, Any]

# Before 1.6, torch wrote no archive, but pickles that start with this number.
_OLD_MAGIC, _OLD_HEADER_BYTES = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little"), 32

# Building a translation model, fairseq passes the settings with these endings to `eval`.
_EVALUATED = "_cutoff", "xformers_att_config", "coder_attention", "coder_layers"
_PLAIN_SYNTAX = (
    ast.Expression,
    ast.Constant,
    ast.List,
    ast.Tuple,
    ast.Dict,
    ast.Load,
    ast.BinOp,
    ast.Add,
    ast.Mult,
)


def read_state(path: Path) -> State:
    """A checkpoint's content, with weights-only loading. Tensors are mapped, and read when used."""
    if path.is_dir():
        raise InputError(f"{path}: no such checkpoint. In a model folder, the checkpoint is model.pt")
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint")
    is_archive = zipfile.is_zipfile(path)
    with path.open("rb") as stream:
        if not is_archive and _OLD_MAGIC not in stream.read(_OLD_HEADER_BYTES):
            raise InputError(f"{path} is cut off, or is not a checkpoint")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=is_archive)
    except pickle.UnpicklingError:
        raise InputError(f"{path} holds more than weights and settings, so it is not loaded") from None
    except (RuntimeError, EOFError, IndexError, struct.error) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if not isinstance(state, dict) or not (state.get("cfg") or state.get("args")) or "model" not in state:
        raise InputError(f"{path} is not a checkpoint of fairseq's")
    refuse_code([state.get("cfg"), state.get("args")], str(path))
    return state if state.get("cfg") else _upgraded(state, path)


def _upgraded(state: State, path: Path) -> State:
    """Up to 0.10, fairseq kept all settings in one Namespace."""
    try:
        state = checkpoint_utils._upgrade_state_dict(state)
        cfg = OmegaConf.to_container(state["cfg"], resolve=False, enum_to_str=True)
    except Exception as error:  # It raises whatever a missing or foreign setting leads to.
        raise InputError(
            f"{path} is from an older fairseq, and 0.12 cannot read its settings: {error}"
        ) from None
    refuse_code(cfg, str(path))
    return state | {"cfg": cfg, "args": None}


def refuse_code(settings: object, owner: str) -> None:
    """A checkpoint may come from a stranger, so what fairseq evaluates in it must be plain values."""
    for name, text in _texts(settings):
        if name.endswith(_EVALUATED) and text and not _is_plain(text):
            raise InputError(f"{owner} is not loaded: fairseq would run its {name}, {excerpt(str(text))}")


def _texts(value: object, name: str = "") -> Iterator[tuple[str, str | bytes]]:
    """Every text in nested settings, with its key."""
    if isinstance(value, str | bytes | bytearray):
        yield name, value if isinstance(value, str) else bytes(value)
    elif isinstance(value, Namespace | Mapping):
        for key, part in (vars(value) if isinstance(value, Namespace) else value).items():
            yield from _texts(part, str(key))
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _texts(part, name)


def _is_plain(text: str | bytes) -> bool:
    """Such as `10000,50000` or `[(512, 3)] * 20`."""
    try:
        nodes = list(ast.walk(ast.parse(text.strip(), mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    # omegaconf would put other text in the place of ${...}.
    return all(isinstance(node, _PLAIN_SYNTAX) for node in nodes) and "$" not in str(text)


def update_count(state: State) -> int:
    return state["optimizer_history"][-1]["num_updates"]


def model_flags(state: State) -> dict[str, Any]:
    """The model's settings, which fairseq keeps as a Namespace or a dict. Changes reach `state`."""
    flags = state["cfg"]["model"]
    return vars(flags) if isinstance(flags, Namespace) else flags
