"""Each repair to fairseq, with the failure that it prevents."""

import shutil
import sys

import pytest

from tests.support import ROOT, command


def python(script, without=None, **options):
    removal = f"from fairseq_syntax_compat.repairs import *\n{without}\n" if without else ""
    return command(sys.executable, "-c", removal + script, check=False, **options)


def test_other_programs_import_nothing_more():
    done = python(
        "import sys; print(sorted(name for name in sys.modules if 'fairseq' in name or name == 'torch'))"
    )
    assert done.stdout == "['fairseq_syntax_compat']\n"


@pytest.mark.parametrize(
    "module", ["hydra.conf", "fairseq.dataclass.configs", "fairseq.models.transformer.transformer_config"]
)
def test_nested_dataclass_defaults(module):
    assert "mutable default" in python(f"import {module}", without=f"del SOURCE_EDITS[{module!r}]").stderr


def test_hydra_and_antlr_use_nothing_that_later_pythons_dropped():
    script = """
import importlib.machinery, sys
importlib.machinery.FileFinder.find_module = None
sys.modules["typing.io"] = None
from hydra.core.plugins import Plugins
import antlr4.Lexer, antlr4.Parser
Plugins.instance()
"""
    assert python(script).returncode == 0
    for module in ("hydra.core.plugins", "antlr4.Lexer", "antlr4.Parser"):
        assert python(script, without=f"del SOURCE_EDITS[{module!r}]").returncode == 1


def test_checkpoints_the_fast_path_and_registration(tmp_path):
    script = """
import argparse, io, torch
import fairseq_syntax  # As a worker does when it unpickles a config.
from fairseq import tasks, utils
from fairseq.models.transformer import TransformerConfig
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase

def checkpoint():
    torch.save(argparse.Namespace(a=1), file := io.BytesIO())
    torch.load(io.BytesIO(file.getvalue()), weights_only=True)

def fast_path():
    layer = TransformerEncoderLayerBase(TransformerConfig()).eval()
    layer.load_state_dict(layer.state_dict())
    with torch.no_grad():
        layer(torch.ones(3, 2, 512), torch.tensor([[True, False, False], [False] * 3]))

def registration():
    utils.import_user_module(argparse.Namespace(user_dir="fairseq_syntax"))
    tasks.TASK_REGISTRY["syntax_translation"]

for check in (checkpoint, fast_path, registration):
    try:
        check()
    except Exception:
        print(check.__name__)
"""
    done = python(script, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert python(script, "AFTER_IMPORT.clear()", cwd=tmp_path).stdout.split() == [
        "checkpoint",
        "fast_path",
        "registration",
    ]


def test_a_checkout_beside_the_installed_package_is_the_one_that_runs(tmp_path):
    checkout = shutil.copytree(ROOT / "fairseq_syntax", tmp_path / "checkout/fairseq_syntax")
    script = f"""
import argparse, inspect
from fairseq import tasks, utils
utils.import_user_module(argparse.Namespace(user_dir={str(checkout)!r}))
print(inspect.getfile(tasks.TASK_REGISTRY["syntax_translation"]))
"""
    assert python(script, cwd=tmp_path).stdout.startswith(str(checkout))
