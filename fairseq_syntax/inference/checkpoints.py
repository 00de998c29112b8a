"""fairseq checkpoints: averaging, and the model that one holds."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, tasks

import fairseq_syntax.plugin  # noqa: F401  (registers the models that a checkpoint may name)
from fairseq_syntax.data.checkpoint_files import State, model_flags, read_state
from fairseq_syntax.errors import InputError


def average(paths: Sequence[Path]) -> State:
    """The last checkpoint with the mean weights of all, and without what only training needs."""
    state = read_state(paths[-1])
    sums = {name: weight.double().clone() for name, weight in state["model"].items()}
    for path in paths[:-1]:
        weights = read_state(path)["model"]
        if {name: w.shape for name, w in weights.items()} != {name: w.shape for name, w in sums.items()}:
            raise InputError(f"{path} and {paths[-1]} are checkpoints of different models")
        for name, weight in weights.items():
            sums[name] += weight
    for name, weight in state["model"].items():
        state["model"][name] = (sums[name] / len(paths)).to(torch.promote_types(weight.dtype, torch.float32))
    state.pop("last_optimizer_state", None)
    state["extra_state"] = {"train_iterator": state["extra_state"]["train_iterator"]}
    # The embeddings are in the weights, and their files are not in a model folder.
    for flag in {"encoder_embed_path", "decoder_embed_path"} & model_flags(state).keys():
        model_flags(state)[flag] = None
    return state


def restore(path: Path, data: Path, device: str | None = None) -> tuple[Any, Any]:
    """The task and the float32 model, ready for inference. `data` is a folder with the dictionaries."""
    read_state(path)  # For its messages: fairseq's loader has none.
    state = checkpoint_utils.load_checkpoint_to_cpu(str(path))
    cfg = state["cfg"]
    if "eval_bleu" in cfg.task:
        cfg.task.eval_bleu = False
    # fairseq splits a data path at ":" and expands "${...}" in it, so it gets no path to read.
    with contextlib.chdir(data):
        cfg.task.data = "."
        task = tasks.setup_task(cfg.task)
    task.load_state_dict(state.get("task_state", {}))
    model = task.build_model(cfg.model, from_checkpoint=True)
    try:
        model.load_state_dict(state["model"], model_cfg=cfg.model)
    except RuntimeError as error:
        raise InputError(f"{path} does not fit the dictionaries in {data}: {error}") from None
    return task, model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
