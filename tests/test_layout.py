"""Imports point up the list of packages in docs/architecture.md, never down."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "fairseq_syntax"
LAYERS = [
    "errors",
    "storage",
    "text",
    "trees",
    "bitext",
    "runner",
    "modules",
    "speedups",
    "data",
    "learning",
    "parsers",
    "models",
    "translation",
    "plugin",
    "inference",
    "evaluation",
    "report",
    "recipes",
    "study",
    "doctor",
    "cli",
]
WITHOUT = {
    "text": {"torch", "fairseq"},
    "trees": {"torch", "fairseq"},
    "bitext": {"torch", "fairseq"},
    "runner": {"fairseq", "fairseq_syntax.trees"},
    "modules": {"fairseq"},
}


def imported_names(source):
    """Each module that `source` may import, in any form of the statement."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names


def forbidden_imports(layer, source):
    later = {f"fairseq_syntax.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]}
    banned = tuple(f"{name}." for name in later | WITHOUT.get(layer, set()))
    return {name for name in imported_names(source) if f"{name}.".startswith(banned)}


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if not layer_of(path).startswith("__")]


def test_every_package_has_a_place():
    assert {layer_of(path) for path in SOURCES} <= set(LAYERS)


def test_imports_point_one_way():
    found = {path: forbidden_imports(layer_of(path), path.read_text()) for path in SOURCES}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "statement",
    [
        "import fairseq_syntax.cli.main",
        "import os, fairseq_syntax.study as study",
        "from fairseq_syntax import models",
        "def f():\n    from fairseq_syntax.models.joint import x",
        "import torch.nn",
    ],
)
def test_each_form_of_import_is_seen(statement):
    assert forbidden_imports("text", statement)


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions and for type checking count too, and so does a module's name in a string."""
    modules = {module_name(path): path.read_text() for path in PACKAGE.rglob("*.py")}
    graph = {}
    for module, source in modules.items():
        names = {name if name in modules else name.rpartition(".")[0] for name in imported_names(source)}
        names |= set(re.findall(r'"(fairseq_syntax\.[\w.]+)"', source))
        graph[module] = names & modules.keys()
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)


def test_only_the_plugin_imports_a_whole_package_by_its_files():
    assert [path.name for path in SOURCES if "pkgutil" in path.read_text()] == ["plugin.py"]
