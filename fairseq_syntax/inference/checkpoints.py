"""fairseq checkpoints: averaging, and the model that one holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from fairseq import checkpoint_utils, tasks
from fairseq.data import Dictionary
from fairseq.dataclass.utils import merge_with_parent
from fairseq.models import BaseFairseqModel
from fairseq.models.fconv import FConvModel
from fairseq.models.lightconv import LightConvModel
from fairseq.models.lstm import LSTMModel
from fairseq.models.transformer import TransformerModelBase
from fairseq.tasks import FairseqTask
from torch import Tensor

import fairseq_syntax.plugin  # noqa: F401  (registers the models that a checkpoint may name)
from fairseq_syntax.data.checkpoint_files import State, model_flags, read_state
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import CHECKPOINT, ENCODER_FOLDER, SIDES, ModelSettings, reading_parts
from fairseq_syntax.models.abilities import model_class
from fairseq_syntax.models.method import methods_in
from fairseq_syntax.models.plugins import HOW_TO_SUPPLY
from fairseq_syntax.modules.devices import best_device
from fairseq_syntax.modules.flags import FlagError

# fairseq's other models and tasks evaluate further settings, or load files that their settings name.
_STOCK_MODELS = TransformerModelBase, LSTMModel, FConvModel, LightConvModel
_STOCK_TASK = "translation"
# The embeddings are in the weights, and their files are not in a model folder.
_EMBEDDING_FILES = {"encoder_embed_path", "decoder_embed_path"}


def check_supplied(state: State, owner: Path) -> None:
    """Refuse a checkpoint whose model, methods or task are not at hand. Its `user_dir` is never imported."""
    flags = model_flags(state)
    arch = str(flags.get("_name"))
    model = model_class(arch)
    task_name = state["cfg"]["task"]["_name"]
    task = tasks.TASK_REGISTRY.get(task_name)
    if model is object or task is None:
        missing = f"architecture {arch}" if model is object else f"task {task_name}"
        raise InputError(f"{owner} needs the {missing}, which is not known here. {HOW_TO_SUPPLY}")
    if model.__module__.startswith("fairseq.") and not issubclass(model, _STOCK_MODELS):
        raise InputError(f"{owner} holds a {arch}, which is none of the translation models that load here")
    if task.__module__.startswith("fairseq.") and task_name != _STOCK_TASK:
        raise InputError(f"{owner} was trained with --task {task_name}, which does not load here")
    if state.get("args"):
        raise InputError(f"{owner} has a second set of settings, which fairseq 0.12 does not write")
    try:
        methods_in(flags.get("methods") or "")
    except FlagError as error:
        raise InputError(f"{owner} needs a method that is not at hand: {error}") from None


def average(paths: Sequence[Path]) -> State:
    """The last checkpoint with the mean weights of all, and without what only training needs."""
    state = read_state(paths[-1])
    check_supplied(state, paths[-1])
    others = [read_state(path)["model"] for path in paths[:-1]]
    for path, weights in zip(paths, others, strict=False):
        if _shapes(weights) != _shapes(state["model"]):
            raise InputError(f"{path} and {paths[-1]} are checkpoints of different models")
    tables: list[Tensor] = []
    for name, weight in state["model"].items():
        mean = _mean([weight, *(weights[name] for weights in others)])
        if name.endswith(("embed_tokens.weight", "output_projection.weight")):
            # Tied ones are saved once: each is two fifths of a multilingual model.
            mean = next((table for table in tables if torch.equal(table, mean)), mean)
            tables.append(mean)
        state["model"][name] = mean
    state.pop("last_optimizer_state", None)
    state["extra_state"] = {"train_iterator": state["extra_state"]["train_iterator"]}
    for flag in _EMBEDDING_FILES & model_flags(state).keys():
        model_flags(state)[flag] = None
    return state


def _shapes(weights: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in weights.items()}


def _mean(weights: Sequence[Tensor]) -> Tensor:
    dtype = torch.promote_types(weights[0].dtype, torch.float32)
    if len(weights) == 1:
        return weights[0].to(dtype, copy=True)
    total = weights[0].to(torch.float64, copy=True)
    for weight in weights[1:]:
        total += weight
    return total.div_(len(weights)).to(dtype)


def restore(
    folder: Path, settings: ModelSettings, device: str | None = None
) -> tuple[FairseqTask, BaseFairseqModel]:
    """A model folder's task and its float32 model, ready for inference."""
    dictionaries = [folder / settings.dictionary_file(side) for side in SIDES] if settings.translation else []
    with reading_parts(folder):
        state = read_state(folder / CHECKPOINT)
        if (arch := model_flags(state)["_name"]) != settings.arch:
            raise InputError(f"{CHECKPOINT} holds a {arch}, but model.json describes a {settings.arch}")
    check_supplied(state, folder)
    with reading_parts(folder):
        task, model = load_checkpoint(folder / CHECKPOINT, dictionaries)
    return task, model.to(device or best_device()).eval()


def load_checkpoint(path: Path, dictionaries: Sequence[Path]) -> tuple[FairseqTask, BaseFairseqModel]:
    """A translator takes the source's and the target's dictionary, and a parser none."""
    state = checkpoint_utils.load_checkpoint_to_cpu(str(path))
    cfg = state["cfg"]
    # fairseq's `setup_task` would look for the dictionaries on a path that it splits at ":" and in which
    # it expands "${...}". So the task is built here, and is given no path.
    cfg.task.data = "."
    for flag in _EMBEDDING_FILES & vars(cfg.model).keys():
        setattr(cfg.model, flag, None)
    if vars(cfg.model).get("pretrained_encoder"):  # Whatever training read, nothing is downloaded here.
        cfg.model.pretrained_encoder = str(path.absolute().parent / ENCODER_FOLDER)
    if "eval_bleu" in cfg.task:
        cfg.task.eval_bleu = False
    task_cfg = merge_with_parent(tasks.TASK_DATACLASS_REGISTRY[cfg.task._name](), cfg.task)
    task = tasks.TASK_REGISTRY[cfg.task._name](task_cfg, *map(_load_dictionary, dictionaries))
    task.load_state_dict(state.get("task_state", {}))
    try:
        model = task.build_model(cfg.model, from_checkpoint=True)
        model.load_state_dict(state["model"], model_cfg=cfg.model)
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:
        cause = str(error).splitlines()[-1].strip()
        raise InputError(f"the weights do not fit the dictionaries ({cause})") from None
    return task, model


def _load_dictionary(path: Path) -> Dictionary:
    try:
        with path.open(encoding="utf-8") as stream:
            return Dictionary.load(stream)
    except (ValueError, RuntimeError):
        raise InputError(f"{path.name} is cut off, or is not a dictionary of fairseq's") from None
