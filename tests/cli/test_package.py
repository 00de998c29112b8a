"""What an installed package offers."""

import os
import re
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from fairseq_syntax.cli.main import build_parser
from fairseq_syntax.recipes.loading import STARTING_RECIPES
from tests.support import ROOT, SMALL_RECIPE, command, conllu


def test_light_commands_start_without_torch_or_fairseq(write):
    text, trees = write("text", "a b c d\n"), write("trees", conllu("a/0/x b/1/x c/1/x d/1/x"))
    script = "import sys; sys.modules.update(torch=None, fairseq=None); import fairseq_syntax.__main__"
    for arguments in (
        ["--help"],
        ["recipes"],
        ["score", text, "--ref", text],
        ["compare", text, text, "--ref", text],
        ["project", "--trees", trees, "--subwords", text],
        ["score-trees", trees, "--gold", trees],
    ):
        assert command(sys.executable, "-c", script, *arguments).stdout


def test_the_help_lists_every_command_once_and_the_daily_ones_first():
    parser = build_parser()
    listed = re.findall(r"^  ([a-z-]+) ", parser.epilog, re.MULTILINE)
    assert sorted(listed) == sorted(parser._subparsers._group_actions[0].choices)
    assert listed[:2] == ["train", "translate"]


def test_a_data_bin_without_trees_is_made_without_torch(corpus, write, tmp_path):
    write("blocked/torch.py", "raise ImportError")
    recipe = write("r.yaml", SMALL_RECIPE)
    options = ["--data-dir", corpus, "--out", tmp_path, "--data-only", "--set", "systems.share-equal=null"]
    command("fairseq-syntax", "run", recipe, *options, env=os.environ | {"PYTHONPATH": tmp_path / "blocked"})
    assert (tmp_path / "data-bin/dict.zh.txt").read_text() == (corpus / "bin/dict.zh.txt").read_text()


def test_the_wheel_holds_the_recipes_the_template_and_the_import_hook(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert {"fairseq_syntax_compat.pth", "fairseq_syntax/report/report.html.j2"} <= set(
            archive.namelist()
        )
        archive.extractall(site := tmp_path / "site")
    where = command(
        sys.executable, "-c", "import fairseq_syntax; print(fairseq_syntax.__path__[0])", cwd=site
    )
    assert Path(where.stdout.strip()) == site / "fairseq_syntax"
    listed = command(sys.executable, "-m", "fairseq_syntax", "recipes", cwd=site).stdout
    assert [line.split()[0] for line in listed.splitlines()] == list(STARTING_RECIPES)


def test_a_missing_file_gives_one_line(cli, tmp_path):
    done = cli("score", tmp_path / "absent", "--ref", tmp_path / "absent")
    assert (done.code, done.err) == (1, f"error: {tmp_path / 'absent'}: No such file or directory\n")


def test_nothing_imports_transformers_until_bert_is_used():
    imports = "fairseq_syntax.plugin, fairseq_syntax.study.stages.pretrained, fairseq_syntax.study.preload"
    assert (
        command(sys.executable, "-c", f"import sys, {imports}; print('transformers' in sys.modules)").stdout
        == "False\n"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has another OpenMP")
@pytest.mark.parametrize(
    ("given", "spins"), [({}, 2000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_torchs_threads_spin_briefly_unless_the_user_chose(given, spins):
    script = "from fairseq_syntax.cli.main import main; main(['recipes']); import torch"
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    shown = command(sys.executable, "-c", script, env=plain | given | {"OMP_DISPLAY_ENV": "verbose"}).stderr
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown
