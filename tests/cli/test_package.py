"""What an installed package offers."""

import ast
import os
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from fairseq_syntax.pipeline.loading import shipped_recipes
from tests.support import ROOT, SMALL_RECIPE, command, conllu

LAYERS = [
    "text",
    "trees",
    "modules",
    "data",
    "models",
    "tasks",
    "criterions",
    "inference",
    "evaluation",
    "pipeline",
    "cli",
]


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


def test_a_data_bin_without_trees_is_made_without_torch(corpus, write, tmp_path):
    write("blocked/torch.py", "raise ImportError")
    recipe = write("r.yaml", SMALL_RECIPE)
    options = ["--data-dir", corpus, "--out", tmp_path, "--data-only", "--set", "systems.share-equal=null"]
    command("fairseq-syntax", "run", recipe, *options, env=os.environ | {"PYTHONPATH": tmp_path / "blocked"})
    assert (tmp_path / "data-bin/dict.zh.txt").read_text() == (corpus / "bin/dict.zh.txt").read_text()


def test_the_wheel_holds_the_recipes_the_template_and_the_import_hook(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert {"fairseq_syntax_compat.pth", "fairseq_syntax/evaluation/report.html.j2"} <= set(
            archive.namelist()
        )
        archive.extractall(site := tmp_path / "site")
    assert (
        Path(command(sys.executable, "-m", "fairseq_syntax", "user-dir", cwd=site).stdout.strip())
        == site / "fairseq_syntax"
    )
    listed = command(sys.executable, "-m", "fairseq_syntax", "recipes", cwd=site).stdout
    assert [line.split()[0] for line in listed.splitlines()] == list(shipped_recipes())


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    nodes = [
        node
        for path in (ROOT / "fairseq_syntax" / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
    ]
    used = {
        node.module.split(".")[1]
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fairseq_syntax.")
    }
    assert not used & set(LAYERS[LAYERS.index(layer) + 1 :])


def test_a_missing_file_gives_one_line(cli, tmp_path):
    done = cli("score", tmp_path / "absent", "--ref", tmp_path / "absent")
    assert (done.code, done.err) == (1, f"error: {tmp_path / 'absent'}: No such file or directory\n")


def test_nothing_imports_transformers_until_bert_is_used():
    imports = (
        "fairseq_syntax.plugin, fairseq_syntax.pipeline.stages.pretrained, fairseq_syntax.pipeline.preload"
    )
    assert (
        command(sys.executable, "-c", f"import sys, {imports}; print('transformers' in sys.modules)").stdout
        == "False\n"
    )
