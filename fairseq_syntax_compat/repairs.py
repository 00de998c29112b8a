"""Every repair to fairseq and its helpers, each with its reason. No installed file is changed."""

import functools
import importlib
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

PLUGIN = "fairseq_syntax"

# Python 3.11 refuses a dataclass default that is not hashable, and these modules nest their configs so.
_HASHABLE = {"@dataclass\n": "@dataclass(unsafe_hash=True)\n"}
# Python 3.13 has no typing.io.
_TYPING_IO = {"from typing.io import": "from typing import"}

SOURCE_EDITS: dict[str, dict[str, str]] = {
    "fairseq.dataclass.configs": _HASHABLE,
    "fairseq.models.transformer.transformer_config": _HASHABLE,
    "hydra.conf": _HASHABLE,
    # On resuming, the first process reads the checkpoint as weights only, and sends it on with its config
    # as objects. What the others load is that process's message, never a file.
    "fairseq.distributed.utils": {"torch.load(buffer, ": "torch.load(buffer, weights_only=False, "},
    # Python 3.12 has no FileFinder.find_module.
    "hydra.core.plugins": {"importer.find_module(modname)": "importer.find_spec(modname).loader"},
    "antlr4.Lexer": _TYPING_IO,
    "antlr4.Parser": _TYPING_IO,
}


def allow_checkpoint_types(_: ModuleType) -> None:
    """torch loads weights only, which stays on because users swap checkpoints.

    A checkpoint also holds its flags as a Namespace and, after `--eval-bleu`, n-gram counts as arrays.
    """
    import numpy as np
    import torch

    rebuild_array, rebuild_scalar = np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0]
    arrays = [rebuild_array, rebuild_scalar, np.ndarray, np.dtype]
    allowed: list[Any] = [Namespace, *arrays, np.dtypes.Int64DType, np.dtypes.Float64DType]
    torch.serialization.add_safe_globals(allowed)


def close_fast_path(module: ModuleType) -> None:
    """A loaded post-norm encoder calls a private torch kernel that dies: "Mask Type should be defined"."""
    module.TransformerEncoderLayerBase.can_use_fastpath = property(lambda _: False, lambda *_: None)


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


AFTER_IMPORT: dict[str, Callable[[ModuleType], None]] = {
    "fairseq.checkpoint_utils": allow_checkpoint_types,
    "fairseq.modules.transformer_layer": close_fast_path,
    "fairseq.utils": always_register_plugin,
}


class RepairLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        if fullname not in SOURCE_EDITS:
            return super().get_code(fullname)
        source = self.get_source(fullname) or ""
        for old, new in SOURCE_EDITS[fullname].items():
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
