"""Each repair to fairseq, with the failure that it prevents."""

import json
import os
import shutil
import sys
from importlib.metadata import distribution

import pytest

from fairseq_syntax_compat.repairs import AFTER_IMPORT, SOURCE_EDITS
from tests.support import ROOT, command

EDITS = [(module, old) for module, edits in SOURCE_EDITS.items() for old in edits]
REPAIRS = EDITS + [(module, repair.__name__) for module, repair in AFTER_IMPORT.items()]


def python(script, **options):
    return command(sys.executable, "-c", script, **options)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    done = command(sys.executable, ROOT / "tests/compat/probes.py", cwd=tmp_path_factory.mktemp("probes"))
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize(("module", "repair"), REPAIRS)
def test_the_module_works_with_the_repair_and_fails_without(outcomes, module, repair):
    assert outcomes[module][""] is None
    assert outcomes[module][repair] is not None


@pytest.mark.parametrize(("module", "old"), EDITS)
def test_each_edit_matches_the_installed_source_and_moves_no_line(module, old):
    path = distribution("fairseq").locate_file(module.replace(".", "/"))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
    assert old in source
    assert SOURCE_EDITS[module][old].count("\n") == old.count("\n")


def test_an_edit_that_no_longer_matches_is_reported(write):
    write("other/antlr4/__init__.py", "")
    lexer = write("other/antlr4/Lexer.py", "print('another release')")
    done = python("import antlr4.Lexer", env=os.environ | {"PYTHONPATH": f"{lexer.parents[1]}:{ROOT}"})
    assert done.stdout == "another release\n"
    assert f"cannot repair {lexer}: it does not hold 'from typing.io import'" in done.stderr


def test_other_programs_import_nothing_more():
    done = python(
        "import sys; print(sorted(name for name in sys.modules if 'fairseq' in name or name == 'torch'))"
    )
    assert done.stdout == "['fairseq_syntax_compat']\n"


@pytest.mark.slow
def test_flags_become_a_config_without_what_later_releases_dropped():
    """The whole way, since a module that nobody thought of has no probe."""
    script = """
import importlib.machinery, sys, torch
importlib.machinery.FileFinder.find_module = importlib.machinery.SourceFileLoader.load_module = None
sys.modules.update({"typing.io": None, "pkg_resources": None, "distutils": None, "numpy.compat": None})
vars(torch.jit).pop("script", None)
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
args = options.parse_args_and_arch(options.get_training_parser(), "bin -a transformer --max-tokens 7".split())
print(convert_namespace_to_omegaconf(args).dataset.max_tokens + 1)
"""
    assert python(script).stdout.splitlines()[-1] == "8"


@pytest.mark.slow
def test_a_checkout_beside_the_installed_package_is_the_one_that_runs(tmp_path):
    checkout = shutil.copytree(ROOT / "fairseq_syntax", tmp_path / "checkout/fairseq_syntax")
    script = f"""
import argparse, inspect
from fairseq import tasks, utils
utils.import_user_module(argparse.Namespace(user_dir={str(checkout)!r}))
print(inspect.getfile(tasks.TASK_REGISTRY["syntax_translation"]))
"""
    assert python(script, cwd=tmp_path).stdout.startswith(str(checkout))
