"""Two CPU processes under torchrun."""

import shutil

import pytest
import torch

from fairseq_syntax.recipes.flags import command_line
from fairseq_syntax.study.training_log import parse_entry
from tests.support import command, forked, tiny_flags


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "source", "epoch", "ddp"),
    [
        ("transformer_share_equal", "auto", 1, "legacy_ddp"),
        ("transformer_stack_hidden", "both", 2, "pytorch_ddp"),
    ],
)
def test_two_processes_give_the_loss_of_one_with_update_freq_2(corpus, tmp_path, arch, source, epoch, ddp):
    """For the second `epoch`, they resume from the one process's first."""
    data_bin = shutil.copytree(corpus / "bin", tmp_path / "bin")
    # Batches hold sentences of like length, so many have no supervised arc: not even one inside a word.
    store = data_bin / "trees/ud/auto.train"
    sizes = torch.frombuffer(bytearray((store / "sizes.bin").read_bytes()), dtype=torch.int32)
    (store / "confidences.bin").write_bytes(
        (sizes > sizes.median()).repeat_interleave(sizes).float().numpy().tobytes()
    )

    flags = tiny_flags(
        arch, tree_source=source, max_epoch=epoch, num_workers=0, log_format="json", log_interval=1, lr=0.001
    )
    common = [data_bin, "--user-dir", "fairseq_syntax", *command_line(flags | {"max_tokens_valid": 150})]
    one = forked("fairseq-train", *common, "--update-freq", 2, "--save-dir", tmp_path / "one")
    launcher = ["--standalone", "--nproc-per-node", 2, "-m", "fairseq_cli.train"]
    backend = ["--distributed-world-size", 2, "--ddp-backend", ddp, "--distributed-backend", "gloo"]
    if epoch > 1:
        backend += ["--restore-file", tmp_path / "one/checkpoint1.pt"]
    two = command("torchrun", *launcher, *common, *backend, "--save-dir", tmp_path / "two")

    logs = [list(filter(None, map(parse_entry, done.stdout.splitlines()))) for done in (one, two)]
    logs[0] = [entry for entry in logs[0] if entry[1]["epoch"] == epoch]
    assert [tag for tag, _ in logs[1]][-2:] == ["valid", "train"]
    assert len(logs[0]) > 8
    for (_, alone), (_, shared) in zip(*logs, strict=True):
        keys = [key for key in alone if "loss" in key or key == "gnorm"]
        assert [shared[key] for key in keys] == pytest.approx([alone[key] for key in keys], abs=0.004)
    assert source == "both" or any("parser_loss" not in numbers for _, numbers in logs[1])
