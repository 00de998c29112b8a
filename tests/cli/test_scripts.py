"""The shell scripts, from raw text to a score, run from a folder that is not the checkout."""

import json
import os
import subprocess

import pytest

from tests.support import BIN, ROOT


def script(name, *arguments, cwd, **environment):
    variables = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | environment
    return subprocess.run(
        [ROOT / name, *map(str, arguments)], cwd=cwd, env=variables, capture_output=True, text=True
    )


def test_from_raw_text_to_a_score(cli, corpus, tmp_path):
    def run(name, *arguments, **environment):
        done = script(name, *arguments, cwd=tmp_path, **environment)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    work = "我的 work"
    for split in ("train", "valid", "test"):
        run(
            "preprocess/words.sh",
            corpus / f"{split}.raw.zh",
            corpus / f"{split}.raw.en",
            split,
            work,
            "--segmenter",
            "rjieba",
        )
    run("preprocess/subwords.sh", work, 400, "sentencepiece")
    run("preprocess/binarize.sh", work)
    small = [
        "--parser-lstm-dim",
        32,
        "--parser-lstm-layers",
        1,
        "--parser-arc-dim",
        32,
        "--parser-dropout",
        0,
    ]
    small += ["--lr", 0.01, "--max-tokens", 300, "--warmup-updates", 5, "--max-tokens-valid", 5]
    run(
        "scripts/train-parser.sh",
        corpus / "train.conllu",
        corpus / "valid.conllu",
        "parser",
        *small,
        UPDATES="100",
    )
    run("preprocess/auto-trees.sh", "parser/model", work)
    run("preprocess/gold-trees.sh", corpus / "valid.conllu", "other", "train", work)
    small = [
        "--encoder-layers",
        2,
        "--decoder-layers",
        1,
        "--encoder-embed-dim",
        32,
        "--encoder-ffn-embed-dim",
        32,
    ]
    small += ["--max-tokens", 400, "--update-freq", 1, "--warmup-updates", 5, "--lr", 0.01, "--max-epoch", 8]
    run("scripts/train.sh", "share-equal", work, "--tree-source", "both", "--num-workers", 0, *small)
    test_set = [corpus / "test.raw.zh", corpus / "test.raw.en"]
    scores = json.loads(
        run("scripts/evaluate.sh", "share-equal", work, *test_set, "--json", PACK="--source-segmenter rjieba")
    )
    assert scores["chrf"] > 10
    assert json.loads((tmp_path / work / "share-equal/model/model.json").read_text())["schemes"] == [
        "other",
        "ud",
    ]

    # The stand-alone parser has learnt arcs, labels and tags.
    parsed = tmp_path / "parsed.conllu"
    cli("parse", tmp_path / "parser/model", "--input", corpus / "test.conllu", "--output", parsed)
    assert json.loads(cli("score-trees", parsed, "--gold", corpus / "test.conllu", "--json").out)["las"] > 90
    assert json.loads((tmp_path / "parser/model/model.json").read_text())["calibrations"]["parser"]["curves"]
    assert "。\t_\tPUNCT" in (tmp_path / work / "trees/train.conllu").read_text()


@pytest.mark.parametrize(
    "path",
    [*ROOT.glob("preprocess/*.sh"), *ROOT.glob("scripts/train*.sh"), ROOT / "scripts/evaluate.sh"],
    ids=lambda p: p.name,
)
def test_a_script_without_arguments_prints_its_usage(path, tmp_path):
    done = script(path, cwd=tmp_path)
    assert (done.returncode, done.stderr.split()[:2]) == (2, ["Usage:", path.name])
    assert "source " not in done.stderr.splitlines()[-1][:7]
