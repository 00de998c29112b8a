"""Reading fairseq's checkpoint files."""

import pickle
import zipfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch

from fairseq_syntax.errors import InputError

State = dict[str, Any]


def read_state(path: Path) -> State:
    """A checkpoint's content, with weights-only loading. Tensors are mapped, and read when used."""
    if not path.is_file():
        raise InputError(f"{path}: no such checkpoint")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is cut off, or is not a checkpoint")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path} holds more than weights and settings, so it is not loaded") from None
    except RuntimeError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if not isinstance(state, dict) or not state.get("cfg") or "model" not in state:
        raise InputError(f"{path} is not a checkpoint of fairseq 0.12")
    return state


def update_count(state: State) -> int:
    return state["optimizer_history"][-1]["num_updates"]


def model_flags(state: State) -> dict[str, Any]:
    """The model's settings, which fairseq keeps as a Namespace or a dict. Changes reach `state`."""
    flags = state["cfg"]["model"]
    return vars(flags) if isinstance(flags, Namespace) else flags
