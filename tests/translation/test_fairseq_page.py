"""The commands of docs/fairseq.md, on a joined SentencePiece vocabulary of raw text."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sentencepiece
from fairseq import checkpoint_utils
from fairseq_cli import generate, preprocess, train

from fairseq_syntax.data.tree_store import passing_share
from fairseq_syntax.errors import InputError
from tests.support import ROOT, make_batch, make_trainer

pytestmark = pytest.mark.slow

PROGRAMS = {"fairseq-preprocess": preprocess, "fairseq-train": train, "fairseq-generate": generate}
SCALED_DOWN = {
    "--spacy zh_core_web_sm": f"--parser-command '{sys.executable} parser.py'",
    "iwslt_de_en": "tiny",
    "--max-update 20000": "--max-update 4 --num-workers 0",
    "--save-interval-updates 1000": "--save-interval-updates 2",
    "--max-tokens 4096": "--max-tokens 300 --max-target-positions 60 --precision fp32",
    '"max_len_b": 200': '"max_len_b": 5',
    "--results-path": "--max-len-b 5 --num-workers 0 --results-path",
}
# Its words are two characters each, whatever the subwords are, and each depends on the one before.
PARSER = r"""
import sys
for line in map(str.strip, sys.stdin):
    for number, start in enumerate(range(0, len(line), 2)):
        label = "dep" if number else "root"
        print(number + 1, line[start : start + 2], *"____", number, label, *"__", sep="\t")
    print()
"""


def run_fairseq(patch, program, *arguments):
    """In this process, which has imported torch already."""
    patch.setattr(sys, "argv", [program, *arguments])
    vars(checkpoint_utils.save_checkpoint).pop("best", None)
    PROGRAMS[program].cli_main()


@pytest.fixture(scope="module")
def setup(corpus, tmp_path_factory):
    """The files that the page starts from."""
    folder = tmp_path_factory.mktemp("setup")
    for raw in corpus.glob("*.raw.*"):
        shutil.copy(raw, folder)
    (folder / "parser.py").write_text(PARSER)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        sentencepiece.SentencePieceTrainer.train(
            input="train.raw.zh,train.raw.en",
            model_prefix="spm",
            vocab_size=300,
            hard_vocab_limit=False,
            minloglevel=2,
        )
        model = sentencepiece.SentencePieceProcessor("spm.model")
        for raw in folder.glob("*.raw.*"):
            rows = model.encode(raw.read_text().splitlines(), out_type=str)
            Path(raw.name.replace(".raw", "")).write_text("".join(" ".join(row) + "\n" for row in rows))
        binarize = "-s zh -t en --trainpref train --validpref valid --testpref test --joined-dictionary"
        run_fairseq(patch, "fairseq-preprocess", *binarize.split())
        stock = "data-bin --arch transformer_tiny --share-all-embeddings --optimizer adam --lr 0.001"
        stock += " --max-tokens 300 --max-update 2 --num-workers 0"
        run_fairseq(patch, "fairseq-train", *stock.split())
        shutil.copy("checkpoints/checkpoint_last.pt", "stock.pt")
    return folder


def page_commands():
    """Each command's words, as bash expands them when its turn comes."""
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/fairseq.md").read_text(), re.DOTALL))
    for real, small in SCALED_DOWN.items():
        assert real in script
        script = script.replace(real, small)
    assignments = ""
    for line in re.sub(r"\\?\n +", " ", script).splitlines():
        if re.match(r"\w+=", line):
            assignments += f"{line}\n"
        else:
            words = subprocess.check_output(["bash", "-c", f"{assignments}printf '%s\\n' {line}"], text=True)
            yield words.splitlines()


def test_the_pages_commands_run(setup, cli, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    monkeypatch.chdir(setup)
    for program, *arguments in page_commands():
        if program == "fairseq-syntax":
            done = cli(*arguments)
            assert done.code == 0, done.err
        else:
            # fairseq keeps one TensorBoard writer for each split, whatever the folder.
            monkeypatch.setattr("fairseq.logging.progress_bar._tensorboard_writers", writers := {})
            run_fairseq(monkeypatch, program, *arguments)
            for writer in writers.values():
                writer.close()
    assert passing_share(Path("data-bin/trees/ud/auto.train"), 0.8) == 1
    assert len(list(Path("share").glob("checkpoint_*_*.pt"))) == 2
    for run in ("share", "stack"):
        logged = events.EventAccumulator(f"logs/{run}/valid").Reload().Tags()["scalars"]
        assert {"bleu", "accuracy", "translation_loss", "parser_loss", "uas", "las"} <= set(logged)
    assert len(Path("test.hyp.en").read_text().splitlines()) == 20
    assert Path("ensemble/generate-test.txt").read_text().count("\nD-") == 20


def test_sawr_refuses_subwords_that_show_no_words(setup, plain_parser):
    flags = {"methods": "sawr", "pretrained_parser": plain_parser}
    with pytest.raises(InputError, match="most source sentences spell a single word"):
        make_batch(make_trainer(setup / "data-bin", "transformer_syntax", **flags))
