"""Stock fairseq's own commands, on our data-bin."""

import pytest
import torch

from fairseq_syntax.recipes.flags import command_line
from tests.support import STOCK, command, tiny_flags

pytestmark = pytest.mark.slow


def test_two_processes_under_the_default_backend_resume_and_train_as_one_does(data_bin, tmp_path):
    # With a large epsilon, Adam does not blow rounding errors in tiny gradients up into whole steps.
    flags = tiny_flags("transformer", **STOCK, max_epoch=2, max_tokens=1200, num_workers=0, adam_eps=1e-4)
    common = [data_bin, *command_line(flags)]
    command("fairseq-train", *common, "--update-freq", 2, "--save-dir", tmp_path / "one")
    start = tmp_path / "one/checkpoint1.pt"
    launcher = ["--standalone", "--nproc-per-node", 2, "-m", "fairseq_cli.train"]
    command("torchrun", *launcher, *common, "--restore-file", start, "--save-dir", tmp_path / "two")

    paths = start, tmp_path / "one/checkpoint2.pt", tmp_path / "two/checkpoint2.pt"
    first, alone, shared = (torch.load(path, weights_only=False) for path in paths)
    assert shared["cfg"]["distributed_training"]["ddp_backend"] == "pytorch_ddp"
    updates = [state["optimizer_history"][-1]["num_updates"] for state in (first, alone, shared)]
    assert updates[0] + 2 <= updates[1] == updates[2]

    # As in unrepaired fairseq, the optimizer lists the 8 dead weights of each of the 3 encoder layers.
    optimizer = shared["last_optimizer_state"]
    assert len(optimizer["param_groups"][0]["params"]) - len(optimizer["state"]) == 8 * 3
    torch.testing.assert_close(optimizer["state"], alone["last_optimizer_state"]["state"])
    learnt = [name for name in alone["model"] if name.endswith((".weight", ".bias"))]
    torch.testing.assert_close(
        *({name: state["model"][name] for name in learnt} for state in (alone, shared))
    )
    assert not torch.equal(*(state["model"]["encoder.layers.0.fc1.weight"] for state in (first, shared)))
