"""Each repair to fairseq, with the failure that it prevents."""

import json
import os
import shutil
import sys
from importlib.metadata import distribution

import pytest

from fairseq_syntax_compat.repairs import AFTER_IMPORT, SOURCE_EDITS
from tests.support import ROOT, command

EDITS = [(module, edit) for module, edits in SOURCE_EDITS.items() for edit in edits]
REPAIRS = [(module, edit.old) for module, edit in EDITS]
REPAIRS += [(module, repair.__name__) for module, repair in AFTER_IMPORT.items()]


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


def installed_source(module):
    path = distribution("fairseq").locate_file(module.replace(".", "/"))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")


@pytest.mark.parametrize(("module", "edit"), EDITS, ids=lambda value: getattr(value, "old", None))
def test_each_edit_matches_as_many_places_as_it_states_and_moves_no_line(module, edit):
    assert installed_source(module).count(edit.old) == edit.places > 0
    assert edit.new.count("\n") == edit.old.count("\n")


@pytest.mark.parametrize("module", SOURCE_EDITS)
def test_no_edit_brings_in_a_name_that_is_undefined_where_it_lands(module):
    """Most lines of fairseq never run in a test, so a linter reads them."""

    def undefined_names(source):
        options = "--isolated", "--select=F821", "--output-format=json", "--exit-zero"
        found = json.loads(command("ruff", "check", *options, "-", input=source).stdout)
        return {(fault["location"]["row"], fault["message"]) for fault in found}

    edited = source = installed_source(module)
    for edit in SOURCE_EDITS[module]:
        edited = edited.replace(edit.old, edit.new)
    assert undefined_names(edited) <= undefined_names(source)


@pytest.mark.parametrize("places", [0, 2])
def test_an_edit_that_matches_other_places_than_it_states_is_reported(write, places):
    write("other/antlr4/__init__.py", "")
    lexer = write("other/antlr4/Lexer.py", "from typing.io import IO\n" * places + "print('another release')")
    done = python("import antlr4.Lexer", env=os.environ | {"PYTHONPATH": f"{lexer.parents[1]}:{ROOT}"})
    assert done.stdout == "another release\n"
    assert f"{lexer} rightly: it holds 'from typing.io import' in {places} places" in done.stderr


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
