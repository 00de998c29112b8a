"""A user's own transform, and the trees that a teacher reads."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from fairseq_syntax.data.tree_store import TreeStore
from fairseq_syntax.inference.translator import Translator
from fairseq_syntax.trees.conll import read_trees
from tests.models.plugged import supply
from tests.support import QUICK_MAIN, ROOT, SMALL_RECIPE, command


@pytest.fixture
def folder(corpus, write, monkeypatch):
    monkeypatch.chdir(write("r.yaml", SMALL_RECIPE).parent)
    for path in corpus.glob("*.*"):
        shutil.copy(path, ".")


@pytest.mark.slow
def test_the_manuals_transform_runs_with_its_twin(cli, folder, write, monkeypatch):
    _, example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    supply(monkeypatch, file := write("my-methods/ratio.py", example))
    systems = """systems={baseline: , filtered: {arch: transformer_share_equal, max_ratio: 1.2},
        twin: {twin_of: filtered}}"""
    run = (
        "run",
        "r.yaml",
        "--out",
        "out",
        "--set",
        systems,
        "train.max_epoch=1",
        "train.max_target_positions=30",
    )
    assert "systems.filtered.max_ratio: give a number from 1" in cli(*run, "systems.filtered.max_ratio=x").err
    command(*QUICK_MAIN, *run)  # Its workers must be new, to see the variable.
    results = json.loads(Path("out/results.json").read_text())
    assert [system["role"] for system in results["systems"]] == ["baseline", "syntax", "control"]

    sides = [Path(f"out/text/words-without-tests/train.{lang}") for lang in ("zh", "en")]
    if not sides[0].exists():
        sides = [Path(f"out/text/words/train.{lang}") for lang in ("zh", "en")]
    pairs = list(zip(*(side.read_text().splitlines() for side in sides), strict=True))
    expected = [zh for zh, en in pairs if 1 / 1.2 <= len(zh.split()) / len(en.split()) <= 1.2]
    kept = [path.read_text().splitlines() for path in Path("out/text").glob("words+max_ratio-*/train.zh")]
    assert len(kept) == 2 and kept.count(expected) == 1 and 0 < len(kept[0]) == len(kept[1]) < len(pairs)
    (store,) = Path("out").glob("data-bin+max_ratio-*/trees/ud/auto.train")
    assert len(TreeStore(store)) == len(expected)

    file.write_text(example + "# An edit.\n")
    planned = cli(*run, "--dry-run").out
    assert "apply max_ratio" in planned


def test_planning_checking_and_packing_name_no_transform():
    package = ROOT / "fairseq_syntax"
    files = [path for name in ("study", "recipes", "inference") for path in (package / name).rglob("*.py")]
    names = re.compile(r"reorder|recombin|target_tree|distil", re.IGNORECASE)
    assert [
        path.name for path in files if path.parent.name != "transforms" and names.search(path.read_text())
    ] == []


@pytest.mark.slow
def test_a_reader_takes_given_trees_as_they_are(trained, corpus):
    reader = Translator(trained("transformer_share_equal")).reader
    reader.settings.reads_outside_trees = True
    trees = [replace(tree, labels=["given"] * len(tree)) for tree in read_trees(corpus / "valid.conllu")]
    assert [tree for tree, _ in reader.prepare_parsed(trees).trees] == trees
