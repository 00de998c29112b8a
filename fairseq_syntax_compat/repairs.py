"""Every repair to fairseq and its helpers, each with its reason. No installed file is changed."""

import functools
import importlib
import sys
import warnings
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from omegaconf import DictConfig
    from torch import nn

PLUGIN = "fairseq_syntax"


class Edit(NamedTuple):
    """A replacement of plain text. It adds no line, so tracebacks stay true."""

    old: str
    new: str
    places: int  # How often the released module holds `old`. A short text may match more than was meant.


def _hashable_dataclasses(places: int) -> Edit:
    """Python 3.11 refuses a dataclass default that is not hashable, and these modules nest their configs."""
    return Edit("@dataclass\n", "@dataclass(unsafe_hash=True)\n", places)


# Python 3.13 has no typing.io.
_TYPING_IO = Edit("from typing.io import", "from typing import", 1)
# Python 3.15 has no dataclasses._MISSING_TYPE.
_MISSING = [
    Edit("import _MISSING_TYPE,", "import MISSING as _MISSING,", 1),
    Edit("not isinstance(f.default_factory, _MISSING_TYPE)", "f.default_factory is not _MISSING", 1),
]
_BACKEND = "cfg.distributed_training.distributed_backend"
_ON_CPU = "(cfg.common.cpu or not torch.cuda.is_available())"

SOURCE_EDITS: dict[str, list[Edit]] = {
    "fairseq.dataclass.configs": [_hashable_dataclasses(13), *_MISSING],
    "fairseq.models.transformer.transformer_config": [_hashable_dataclasses(4)],
    "hydra.conf": [_hashable_dataclasses(10)],
    "antlr4.Lexer": [_TYPING_IO],
    "antlr4.Parser": [_TYPING_IO],
    "hydra.grammar.gen.OverrideLexer": [_TYPING_IO],
    # Python 3.12 has no FileFinder.find_module, and 3.15 no Loader.load_module.
    "hydra.core.plugins": [
        Edit("importer.find_module(modname)", "None", 1),
        Edit("m.load_module(modname)", "importlib.import_module(modname)", 1),
    ],
    # Python 3.10 has no `etype`, so this would hide every error of fairseq-hydra-train behind its own.
    "hydra._internal.utils": [
        Edit("print_exception(etype=None, value=ex, tb=final_tb)", "sys.excepthook(type(ex), ex, tb)", 1)
    ],
    "fairseq.dataclass.utils": [
        *_MISSING,
        # Python 3.14 prints Optional[int] as `int | None`, and fairseq tells optional flags by that text.
        Edit(
            '.startswith("typing.Optional")',
            '.startswith("typing.Optional") or typestring.endswith(" | None")',
            1,
        ),
    ],
    # torch 2.16 has no TorchScript compiler. The functions give the same results without it.
    "fairseq.models.model_utils": [Edit("@torch.jit.script", "", 5)],
    # These read torch's patch number, for a path that is closed below, and die on one such as 2.8.0a0,
    # which builds from source and NVIDIA's containers have.
    "fairseq.modules.transformer_layer": [Edit("int(self.torch_version[2])", "0", 1)],
    "fairseq.models.transformer.transformer_encoder": [Edit("int(torch_version[2])", "0", 1)],
    # numpy has dropped these names. --num-batch-buckets needs the first and the third.
    "fairseq.data.data_utils": [
        Edit('interpolation="lower"', 'method="lower"', 1),
        Edit("np.int,", "int,", 1),
    ],
    "fairseq.data.language_pair_dataset": [Edit("np.compat.long", "int", 1)],
    "fairseq.data.token_block_dataset": [Edit("np.compat.long", "int", 1)],
    "fairseq.modules.dynamic_crf_layer": [Edit("np.float(", "float(", 1)],
    # Python 3.14 no longer forks by default, so for each epoch and validation a data worker would import
    # torch and fairseq anew and be sent the whole dataset. The module builds three kinds of loader.
    "fairseq.data.iterators": [
        Edit(
            "num_workers=self.num_workers,",
            'num_workers=self.num_workers, multiprocessing_context="fork"'
            ' if self.num_workers and torch.multiprocessing.get_start_method() == "forkserver" else None,',
            3,
        )
    ],
    # Python 3.12 warns of this escape whenever it compiles the module, which `import fairseq` loads.
    "fairseq.models.wav2vec.wav2vec2_asr": [Edit('compile("encoder.layers.', 'compile(r"encoder.layers.', 1)],
    # torch notes by identity which optimizer it has unscaled, and --amp names another one when it steps.
    # So the gradients would be divided by the loss scale twice, and Adam's epsilon grow with that scale.
    "fairseq.optim.amp_optimizer": [Edit("unscale_(self.optimizer)", "unscale_(self.fp32_optimizer)", 1)],
    # --fp16 would hand Muon all weights as one vector, in which it can see no matrix.
    "fairseq.optim.fp16_optimizer": [
        Edit(
            'if getattr(cfg.common, "bf16", False):',
            'if getattr(cfg.common, "bf16", False) or getattr(cfg.optimizer, "_name", None) == "muon":',
            1,
        )
    ],
    "fairseq.utils": [
        # Under --cpu on a host with a GPU, --clip-norm would scale the gradients by a number on that GPU.
        # The leading space keeps `cur_device = ...` in CudaEnvironment from matching.
        Edit(" device = torch.cuda.current_device()", " device = grads[0].device", 1),
        # Marian's activation is not among the flag's choices, and is a class where a function is needed.
        Edit('"tanh",', '"tanh", "swish",', 1),
        Edit("return torch.nn.SiLU", "return F.silu", 1),
    ],
    "fairseq.distributed.utils": [
        # On resuming, the first process reads the checkpoint as weights only, and sends it on with its
        # config as objects. What the others load is that process's message, never a file.
        Edit("torch.load(buffer, ", "torch.load(buffer, weights_only=False, ", 1),
        # NCCL, the default, needs GPUs. Only a worker knows if it has one: the launching host may differ.
        Edit(
            f"backend={_BACKEND},",
            f'backend="gloo" if {_BACKEND} == "nccl" and {_ON_CPU} else {_BACKEND},',
            1,
        ),
    ],
    # The default backend passes device numbers, which torch refuses for a model on the CPU.
    "fairseq.models.distributed_fairseq_model": [
        Edit(
            "device_ids=[args.device_id]", 'device_ids=[args.device_id] if device.type != "cpu" else None', 1
        ),
        Edit(
            "output_device=args.device_id",
            'output_device=args.device_id if device.type != "cpu" else None',
            1,
        ),
    ],
}

# Each encoder layer carries these copies of its weights for the fast path. They never get a gradient.
DEAD_WEIGHTS = [
    f"{part}_{kind}" for part in ("in_proj", "out_proj", "fc1", "fc2") for kind in ("weight", "bias")
]


def allow_checkpoint_types(_: ModuleType) -> None:
    """torch loads weights only, which stays on because users swap checkpoints.

    A checkpoint also holds its flags as a Namespace and, after `--eval-bleu`, n-gram counts as arrays.
    Up to 0.9 it holds meters, which are plain counters.
    """
    import numpy as np
    import torch
    from fairseq.logging.meters import AverageMeter, StopwatchMeter, TimeMeter

    rebuild_array, rebuild_scalar = np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0]
    arrays = [rebuild_array, rebuild_scalar, np.ndarray, np.dtype]
    allowed: list[Any] = [Namespace, *arrays, np.dtypes.Int64DType, np.dtypes.Float64DType]
    allowed += (
        (meter, f"fairseq.meters.{meter.__name__}") for meter in (AverageMeter, StopwatchMeter, TimeMeter)
    )
    torch.serialization.add_safe_globals(allowed)


def close_fast_path(module: ModuleType) -> None:
    """A loaded post-norm encoder calls a private torch kernel that dies: "Mask Type should be defined"."""
    module.TransformerEncoderLayerBase.can_use_fastpath = property(lambda _: False, lambda *_: None)


def hide_dead_weights_from_ddp(module: ModuleType) -> None:
    """The default backend waits for a gradient for every weight, and dies at the second update.

    The dead weights stay trainable parameters: checkpoints count them in the optimizer's state.
    """
    stock = module.DistributedFairseqModel

    @functools.wraps(stock)
    def distributed_model(args: Any, model: "nn.Module", process_group: Any, device: Any) -> "nn.Module":
        from fairseq.modules.transformer_layer import TransformerEncoderLayerBase

        ignored = [
            f"{prefix}.{name}"
            for prefix, layer in model.named_modules(remove_duplicate=False)
            if isinstance(layer, TransformerEncoderLayerBase)
            for name in DEAD_WEIGHTS
        ]
        module.DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, ignored)
        return stock(args, model, process_group, device)

    module.DistributedFairseqModel = distributed_model  # type: ignore[attr-defined]


def always_register_plugin(module: ModuleType) -> None:
    """fairseq registers a `--user-dir` only if it finds the folder and is the first to import it.

    That fails outside a checkout, in a worker that met the package by unpickling, and where a checkout
    stands beside an installed wheel.
    """
    stock = module.import_user_module

    @functools.wraps(stock)
    def import_user_module(args: Any) -> None:
        folder = Path(getattr(args, "user_dir", None) or "").absolute()
        if getattr(args, "user_dir", None) is None or folder.name != PLUGIN:
            stock(args)
            return
        if PLUGIN not in sys.modules and args.user_dir != PLUGIN and not folder.is_dir():
            raise FileNotFoundError(folder)
        if PLUGIN not in sys.modules and (folder / "__init__.py").is_file():
            sys.path.insert(0, str(folder.parent))
        importlib.import_module(f"{PLUGIN}.plugin")

    module.import_user_module = import_user_module  # type: ignore[attr-defined]


def give_hydra_models_their_flags(module: ModuleType) -> None:
    """Under `fairseq-train`, a Transformer or LSTM gets every flag of the run. Under hydra it gets only its
    own section, without even its architecture's name. For the plugin's tasks, both now give the same.
    """
    stock = module.add_defaults

    @functools.wraps(stock)
    def add_defaults(cfg: "DictConfig") -> None:
        from fairseq.dataclass.utils import omegaconf_no_object_check
        from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_DATACLASS_REGISTRY
        from fairseq.tasks import TASK_REGISTRY
        from omegaconf import OmegaConf

        stock(cfg)
        task = TASK_REGISTRY.get(getattr(cfg.get("task"), "_name", None))
        if not task or not task.__module__.startswith(f"{PLUGIN}.") or not OmegaConf.is_dict(cfg.model):
            return
        if cfg.model._name in ARCH_MODEL_REGISTRY.keys() - MODEL_DATACLASS_REGISTRY.keys():
            with omegaconf_no_object_check():
                cfg.model = _flags_of_run(cfg)

    module.add_defaults = add_defaults  # type: ignore[attr-defined]


def _flags_of_run(cfg: "DictConfig") -> Namespace:
    from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY
    from omegaconf import OmegaConf

    def values(section: str) -> Any:
        return OmegaConf.to_container(cfg[section], resolve=True, enum_to_str=True)

    arch = cfg.model._name
    parser = ArgumentParser(argument_default=SUPPRESS, allow_abbrev=False)
    ARCH_MODEL_REGISTRY[arch].add_args(parser)
    if unknown := values("model").keys() - {"_name", *(action.dest for action in parser._actions)}:
        raise ValueError(f"the model {arch} has no setting {', '.join(sorted(unknown))}")

    chosen = [section for section in ("task", "criterion", "optimizer", "lr_scheduler") if cfg.get(section)]
    flags = vars(parser.parse_args([]))
    for section in (
        "common",
        "distributed_training",
        "dataset",
        "optimization",
        "checkpoint",
        *chosen,
        "model",
    ):
        flags |= values(section)
    args = Namespace(**flags | {section: cfg[section]._name for section in chosen} | {"arch": arch})
    ARCH_CONFIG_REGISTRY[arch](args)
    return args


AFTER_IMPORT: dict[str, Callable[[ModuleType], None]] = {
    "fairseq.checkpoint_utils": allow_checkpoint_types,
    "fairseq.dataclass.initialize": give_hydra_models_their_flags,
    "fairseq.modules.transformer_layer": close_fast_path,
    "fairseq.models.distributed_fairseq_model": hide_dead_weights_from_ddp,
    "fairseq.utils": always_register_plugin,
}


class UnmatchedRepairWarning(UserWarning):
    """The module is not from the release that the repair was written for. A fork may well not need it."""


class RepairLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        if fullname not in SOURCE_EDITS:
            return super().get_code(fullname)
        source = self.get_source(fullname) or ""
        for old, new, places in SOURCE_EDITS[fullname]:
            if (found := source.count(old)) != places:
                cause = f"it holds {old!r} in {found} places, and the released module in {places}"
                message = f"fairseq-syntax may not repair {self.path} rightly: {cause}"
                warnings.warn(message, UnmatchedRepairWarning, stacklevel=1)
            source = source.replace(old, new)
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if self.name in AFTER_IMPORT:
            AFTER_IMPORT[self.name](module)


def repaired_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    if name not in SOURCE_EDITS and name not in AFTER_IMPORT:
        return None
    spec = PathFinder.find_spec(name, path)
    if spec is not None and spec.origin is not None:
        spec.loader = RepairLoader(name, spec.origin)
    return spec
