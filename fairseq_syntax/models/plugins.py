"""Methods, transforms and architectures from outside this package. Importing this needs no torch.

Only the user's environment names code to run. A recipe or a checkpoint names a method, never its file.
"""

import importlib
import inspect
import os
import sys
import traceback
import zlib
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib.machinery import ModuleSpec
from importlib.metadata import EntryPoints, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TypeVar

from fairseq_syntax.errors import InputError, place

VARIABLE = "FAIRSEQ_SYNTAX_PLUGINS"
ENTRY_POINT_GROUP = "fairseq_syntax.methods"
HOW_TO_SUPPLY = (
    f"If it comes from a plugin that you trust, name its file in {VARIABLE}, or install its package"
)

Registered = TypeVar("Registered", bound=type)

_LIBRARIES = {"fairseq_syntax", "fairseq", "torch", *sys.stdlib_module_names}
_outcomes: dict[str, InputError | None] = {}  # Each plugin runs once, and a broken one fails every time.


def listed_paths() -> list[Path]:
    """The variable's paths. It is rewritten with absolute ones, for workers that change directory."""
    names = os.environ.get(VARIABLE, "").split(os.pathsep)
    paths = [Path(name).expanduser().resolve() for name in names if name]
    if paths:
        os.environ[VARIABLE] = os.pathsep.join(map(str, paths))
    return paths


def load_plugins() -> None:
    """Import the listed files and folders, and the installed packages that declare an entry point."""
    for entry in _entry_points():
        _load_once(entry.value, entry.load, entry.module.partition(".")[0])
    for path in listed_paths():
        _load_once(str(path), partial(_import_path, path), path.name)


def has_plugins() -> bool:
    return bool(listed_paths() or _entry_points())


def register(known: dict[str, Registered], kind: str, name: str, new: Registered) -> None:
    if taken := known.get(name):
        raise InputError(
            f"two {kind} are named {name}: {taken.__module__}.{taken.__name__} and "
            f"{new.__module__}.{new.__name__}. Give yours another name"
        )
    known[name] = new


def sources_of(used: Iterable[type | Callable[..., object]]) -> list[Path]:
    """The files of the plugins that define these. A folder or a package counts whole."""
    packages = {part.__module__.partition(".")[0] for part in used} - _LIBRARIES
    return sorted({file for package in packages for file in _source_files(package)})


@cache
def _entry_points() -> EntryPoints:
    return entry_points(group=ENTRY_POINT_GROUP)


def _load_once(name: str, load: Callable[[], object], file_name: str) -> None:
    if name not in _outcomes:
        _outcomes[name] = None
        try:
            load()
        except (Exception, SystemExit) as error:
            _outcomes[name] = _explain(name, file_name, error)
    if failure := _outcomes[name]:
        raise failure


def _import_path(path: Path) -> None:
    """Under a name of its own, since the user's may be that of an installed module."""
    name = f"fairseq_syntax_plugin_{zlib.crc32(bytes(path)):08x}"
    if not (path.is_dir() or (path.is_file() and path.suffix == ".py")):
        raise InputError(f"{VARIABLE} names it, but it is no Python file or folder")
    files = sorted(path.glob("[!_.]*.py"))
    if path.is_dir():
        sys.path.append(str(path))  # Its files may import each other as scripts do.
    spec = spec_from_file_location(name, path / "__init__.py" if path.is_dir() else path)
    if spec is None or spec.origin is None or not Path(spec.origin).is_file():
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
    sys.modules[name] = module = module_from_spec(spec)
    if spec.loader:
        spec.loader.exec_module(module)
    for file in files:
        importlib.import_module(f"{name}.{file.stem}")


def _explain(name: str, file_name: str, error: BaseException) -> InputError:
    """It points at the last line of the plugin's own that ran. `file_name` is a part of that line's path."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return InputError(f"cannot load the plugin {place(error.filename, error.lineno)}: {error.msg}")
    for frame in traceback.extract_tb(error.__traceback__):
        path = Path(frame.filename)
        if frame.lineno and path != Path(__file__) and file_name in (*path.parts, path.stem):
            name = place(path, frame.lineno)
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError(f"cannot load the plugin {name}: {cause}")


def _source_files(package: str) -> list[Path]:
    module = sys.modules[package]
    folders = [Path(folder).resolve() for folder in vars(module).get("__path__", ())]
    if not folders:
        file = Path(inspect.getfile(module)).resolve()
        folders = [folder for folder in listed_paths() if folder == file.parent]
        if not folders:
            return [file]
    return [
        file
        for folder in folders
        for file in folder.rglob("*.py")
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]


listed_paths()  # Before a recipe's step can change directory.
