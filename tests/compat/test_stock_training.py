"""Stock fairseq's own commands, on our data-bin."""

import json

import pytest
import torch

import fairseq_syntax
from fairseq_syntax.recipes.flags import TRANSLATION, command_line
from tests.support import STOCK, command, forked, tiny_flags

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


def test_hydra_trains_the_model_that_the_same_flags_do(cli, corpus, write, tmp_path):
    model = {"encoder_embed_dim": 16, "encoder_ffn_embed_dim": 16, "encoder_layers": 2, "decoder_layers": 1}
    model["shared_layers"] = 1
    sections = {
        "common": {"user_dir": "fairseq_syntax"},
        "task": {"_name": "syntax_translation", "data": str(corpus / "bin"), "tree_source": "both"},
        "criterion": {"_name": "syntax_translation_loss", "parser_loss_weight": 2},
        "model": {"_name": "transformer_share_equal", **model},
        "optimizer": {"_name": "adam"},
        "lr_scheduler": {"_name": "fixed"},
        "optimization": {"max_update": 3, "lr": [0.01]},
        "dataset": {"max_tokens": 400, "num_workers": 0},
        "checkpoint": {"save_dir": str(tmp_path / "hydra")},
    }
    write("run.yaml", f"# @package _group_\n{json.dumps(sections)}")
    command("fairseq-hydra-train", "--config-dir", tmp_path, "--config-name", "run", cwd=tmp_path)
    flags = (
        TRANSLATION | model | {"arch": "transformer_share_equal", "user_dir": "fairseq_syntax", "lr": 0.01}
    )
    flags |= {"tree_source": "both", "parser_loss_weight": 2, "max_update": 3, **sections["dataset"]}
    forked("fairseq-train", corpus / "bin", *command_line(flags), "--save-dir", tmp_path / "flags")

    found, expected = (tmp_path / name / "checkpoint_last.pt" for name in ("hydra", "flags"))
    weights = (torch.load(path, weights_only=False)["model"] for path in (found, expected))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    files = ["--data-bin", corpus / "bin", "--subwords", corpus / "zh.codes", corpus / "en.codes"]
    assert cli("pack", found, *files, "--source-segmenter", "spaces", "--out", tmp_path / "model").code == 0
    exported = fairseq_syntax.load(tmp_path / "model").export("fairseq", tmp_path / "plain")
    assert exported.settings.arch == "transformer"
    assert len(fairseq_syntax.load(tmp_path / "model").parse([["我", "吃", "苹果"]], "ud")[0].heads) == 3
