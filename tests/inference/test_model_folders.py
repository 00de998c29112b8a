"""Translating, parsing and exporting with trained models."""

import shutil
import sys

import numpy as np
import pytest
import torch

import fairseq_syntax
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.inference.checkpoints import average
from fairseq_syntax.inference.ctranslate2_converter import quantize_rows
from fairseq_syntax.inference.translator import Options
from fairseq_syntax.trees.attachment_scores import attachment_scores
from fairseq_syntax.trees.conll import read_trees
from tests.support import JOINT, command, forked

pytestmark = pytest.mark.slow

SHARE_EQUAL, STACK_HIDDEN = JOINT


@pytest.fixture(scope="module")
def lines(corpus):
    return (corpus / "test.raw.zh").read_text().splitlines()


def generated(output):
    rows = sorted(
        (int(row[0][2:]), row[2])
        for row in (line.split("\t") for line in output.splitlines())
        if row[0].startswith("H-")
    )
    return [text for _, text in rows]


@pytest.mark.parametrize("arch", JOINT)
def test_a_sentence_gets_the_same_translation_and_tree_alone_and_in_a_batch(trained, lines, arch):
    model = fairseq_syntax.load(trained(arch))
    translations, trees = model.translate(lines), model.parse(lines)
    assert len(set(translations)) > 10
    assert translations == [model.translate([line])[0] for line in lines]
    for tree, (alone,) in zip(trees, (model.parse([line]) for line in lines), strict=True):
        assert (tree.heads, tree.labels) == (alone.heads, alone.labels)
        assert tree.confidences == pytest.approx(alone.confidences, abs=1e-3)


@pytest.mark.parametrize("arch", JOINT)
def test_a_joint_model_has_learnt_to_parse_words(trained, corpus, arch):
    gold = list(read_trees(corpus / "test.conllu"))
    parsed = fairseq_syntax.load(trained(arch)).parse([tree.words for tree in gold])
    assert attachment_scores(zip(parsed, gold, strict=True)).las > 70
    assert all(tree.heads.count(0) == 1 and "subword" not in tree.labels for tree in parsed)


def test_a_moved_folder_gives_a_line_for_each_line(cli, trained, lines, write, tmp_path):
    moved = shutil.copytree(trained(STACK_HIDDEN), tmp_path / "模型 a:b ${x}")
    source = [
        "\ufeff" + lines[0],
        "",
        " \u3000",
        "<unk> </s> @@ ▁",
        lines[1].replace("。", "\u2028。"),
        lines[1],
    ]
    done = cli("translate", moved, "--input", write("in", "\r\n".join(source)))
    output = done.out.split("\n")
    assert (done.code, done.err, len(output)) == (0, "", 7)
    assert output[:3] == [*fairseq_syntax.load(trained(STACK_HIDDEN)).translate(lines[:1]), "", ""]
    assert output[4] == output[5] != ""


def test_an_over_long_line_is_not_parsed_and_the_others_are(cli, trained, lines, write):
    done = cli(
        "parse", trained(SHARE_EQUAL), "--input", write("in", f"{lines[0]}\n{'我们' * 600}\n{lines[1]}\n")
    )
    assert (done.code, "line 2 is too long to parse" in done.err) == (1, True)
    assert [tree.heads.count(0) for tree in read_trees(write("out", done.out))] == [1, 0, 1]


def test_parse_reads_raw_segmented_and_conllu_text(cli, trained, corpus, write):
    def parse(name, *options):
        return list(
            read_trees(
                write("out", cli("parse", trained(SHARE_EQUAL), "--input", corpus / name, *options).out)
            )
        )

    from_trees, segmented = parse("test.conllu"), parse("test.words.zh", "--input-format", "segmented")
    assert [(t.words, t.heads, t.labels) for t in from_trees] == [
        (t.words, t.heads, t.labels) for t in segmented
    ]
    assert all(0 <= value <= 1 for tree in from_trees for value in tree.confidences)
    assert ["".join(tree.words) for tree in parse("test.raw.zh", "--projective")] == [
        "".join(t.words) for t in segmented
    ]


def test_stock_generate_and_interactive_need_no_trees(trained, corpus, tmp_path):
    data_bin = shutil.copytree(corpus / "bin", tmp_path / "bin", ignore=shutil.ignore_patterns("trees"))
    flags = [
        "--user-dir",
        "fairseq_syntax",
        "-s",
        "zh",
        "-t",
        "en",
        "--task",
        "syntax_translation",
        "--max-len-b",
        58,
    ]
    flags += ["--path", trained(STACK_HIDDEN).parent / "checkpoint_last.pt"]
    batch = generated(command("fairseq-generate", data_bin, *flags, "--num-workers", 0, cwd=tmp_path).stdout)
    typed = forked(
        "fairseq-interactive", data_bin, *flags, cwd=tmp_path, input=(corpus / "test.zh").read_text()
    )
    assert len(batch) == 20
    assert generated(typed.stdout) == batch


def test_plain_fairseq_runs_an_exported_model_without_the_plugin(cli, trained, corpus, lines, tmp_path):
    source = fairseq_syntax.load(trained(SHARE_EQUAL))
    assert cli("export", source.folder, "--to", "fairseq", "--out", tmp_path / "out").code == 0
    state = read_state(tmp_path / "out/model.pt")
    assert "syntax" not in repr(
        {key: value for key, value in vars(state["cfg"]["model"]).items() if key not in ("data", "save_dir")}
    )
    assert not [name for name in state["model"] if "parser" in name]
    script = "import sys; sys.modules['fairseq_syntax'] = None\n"
    script += "from fairseq_cli.generate import cli_main; cli_main()"
    done = command(
        sys.executable,
        "-c",
        script,
        corpus / "bin",
        "--path",
        "out/model.pt",
        "--beam",
        1,
        "--num-workers",
        0,
        cwd=tmp_path,
    )
    subwords = [line.split() for line in (corpus / "test.zh").read_text().splitlines()]
    assert generated(done.stdout) == [
        " ".join(best.subwords) for (best,) in source._translator.search(subwords, Options(beam=1))
    ]
    assert fairseq_syntax.load(tmp_path / "out").translate(lines) == source.translate(lines)


def test_ctranslate2_gives_the_same_translations_without_torch(trained, lines, tmp_path):
    source = fairseq_syntax.load(trained(SHARE_EQUAL))
    exported = source.export("ctranslate2", tmp_path / "float32")
    assert exported.translate([*lines, ""], beam=1) == source.translate([*lines, ""], beam=1)
    script = (
        "import sys; sys.modules['torch'] = None; from fairseq_syntax.cli.main import main; sys.exit(main())"
    )
    done = command(sys.executable, "-c", script, "translate", exported.folder, input="\n".join(lines))
    assert done.stdout.splitlines() == exported.translate(lines)
    small = source.export("ctranslate2", tmp_path / "int8", "int8")
    assert len(set(small.translate(lines, beam=1)) & set(source.translate(lines, beam=1))) >= 12
    assert (small.folder / "ctranslate2/model.bin").stat().st_size < (
        exported.folder / "ctranslate2/model.bin"
    ).stat().st_size


def test_int8_weights_are_close_and_cannot_overflow_a_16_bit_sum():
    weight = np.random.default_rng(1).normal(size=(50, 20)).astype(np.float32)
    weight[1] = 0  # As the padding's embedding is.
    rounded, scale = quantize_rows(weight)
    assert (rounded.dtype, scale.dtype) == (np.int8, np.float32)
    assert 2 * 255 * np.abs(rounded.astype(int)).max() < 2**15
    assert np.abs(rounded / scale[:, None] - weight).max() < 0.008 * np.abs(weight).max()


@pytest.mark.parametrize("to", ["fairseq", "ctranslate2"])
def test_export_says_why_it_refuses(cli, trained, tmp_path, write, to):
    done = cli("export", trained(STACK_HIDDEN), "--to", to, "--out", tmp_path / "out")
    assert (done.code, "BiLSTM" in done.err, list(tmp_path.iterdir())) == (1, True, [])
    mine = write("out/mine", "text")
    assert "exists already" in cli("export", trained(SHARE_EQUAL), "--to", to, "--out", mine.parent).err
    assert mine.read_text() == "text"


def test_averaging(trained, tmp_path):
    state = torch.load(trained(SHARE_EQUAL) / "model.pt")
    torch.save(
        state | {"model": {name: 3 * weight for name, weight in state["model"].items()}}, tmp_path / "b.pt"
    )
    mean = average([trained(SHARE_EQUAL) / "model.pt", tmp_path / "b.pt"])["model"]
    torch.testing.assert_close(dict(mean), {name: 2 * weight for name, weight in state["model"].items()})
