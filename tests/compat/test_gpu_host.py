"""The branches that fairseq and our commands take only where there is a GPU."""

import json
import os

import pytest
from fairseq import metrics

from fairseq_syntax.data.checkpoint_files import read_state, update_count
from tests.gpu_host import CudaIsCpu, report_gpus
from tests.support import JOINT, QUICK_MAIN, SHARED, STOCK, command, make_batch, make_trainer

STAND_IN = SHARED / "tools/pretend_gpu_site"
FP16 = {"fp16": True, "fp16_init_scale": 4}  # From a higher scale, the first updates would be skipped.


@pytest.mark.parametrize("precision", [{}, FP16], ids=["fp32", "fp16"])
@pytest.mark.parametrize(
    ("arch", "flags"), [("transformer", STOCK), *((arch, {"optimizer": "muon"}) for arch in JOINT)]
)
def test_fairseqs_trainer_starts_and_steps_on_a_gpu_host(data_bin, monkeypatch, arch, flags, precision):
    def validation_losses(cpu, **more):
        trainer = make_trainer(data_bin, arch, cpu=cpu, clip_norm=0.1, **flags, **more)
        batch, losses = make_batch(trainer), []
        for _ in range(3):
            with metrics.aggregate(new_root=True):
                losses.append(trainer.valid_step(batch)["loss"])
                trainer.train_step([batch])
        return trainer, losses

    _, expected = validation_losses(cpu=True)
    report_gpus(monkeypatch)
    with CudaIsCpu():
        trainer, found = validation_losses(cpu=False, **precision)
    assert (trainer.cuda_env.name, trainer.get_num_updates()) == ("test GPU", 3)
    assert found == pytest.approx(expected, abs=0.02) and found[2] < found[0]


@pytest.mark.slow
@pytest.mark.skipif(not STAND_IN.is_dir(), reason="needs the simulated GPU")
def test_train_and_translate_run_whole_on_a_simulated_gpu(corpus, tmp_path):
    """The baseline trains in bf16, and both joint models in fp16."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(STAND_IN), os.environ["PYTHONPATH"]])}
    del environment["CUDA_VISIBLE_DEVICES"]
    changes = ["train.encoder_embed_dim=16", "train.encoder_layers=2", "train.decoder_layers=1"]
    changes += ["train.max_update=2", "train.max_target_positions=24", "decoding={beam: 1, lenpen: 1}"]
    changes += ["train.min_confidence=0", "parser.train={max_update: 2, parser_lstm_layers: 1}"]
    systems = {"baseline": {}} | {arch: {"arch": arch, **FP16} for arch in JOINT}
    changes += [f"systems={json.dumps(systems)}"]
    files = corpus / "train.raw.zh", corpus / "train.raw.en", "--treebank", corpus / "valid.conllu"
    done = command(*QUICK_MAIN, "train", *files, "--out", tmp_path, "--set", *changes, env=environment)
    assert "GPU" in done.stdout

    results = json.loads((tmp_path / "results.json").read_text())
    assert [(model["system"], model["hardware"]) for model in results["models"]] == [
        (system, "pretend") for system in systems
    ]
    for arch in JOINT:
        state = read_state(tmp_path / f"systems/{arch}/seed1/checkpoints/checkpoint_last.pt")
        assert (state["optimizer_history"][-1]["optimizer_name"], update_count(state)) == ("FP16Optimizer", 2)

    model = tmp_path / "systems/transformer_stack_hidden/seed1/model"
    options = "--input", corpus / "test.raw.zh", "--beam", 1
    assert command(*QUICK_MAIN, "translate", model, *options, env=environment).stdout.count("\n") == 20
