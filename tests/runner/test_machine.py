"""Which cores and GPUs a run takes."""

import warnings

import pytest

from fairseq_syntax.runner.machine import Machine, usable_gpus
from tests.gpu_host import report_gpus


@pytest.mark.parametrize(("given", "trainings", "threads"), [("", 1, [8]), ("2", 1, [2]), ("4", 5, [4, 4])])
def test_the_users_thread_count_stands(monkeypatch, given, trainings, threads):
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", given)
    assert [slot.threads for slot in Machine(trainings).slots(processes=1)] == threads


def test_gpus_keep_the_names_that_the_user_gave(monkeypatch):
    report_gpus(monkeypatch, count=2)
    assert usable_gpus(are_wanted=True) == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-8f2c")
    assert usable_gpus(are_wanted=True) == ["5", "GPU-8f2c"]


def test_a_driver_that_is_too_old_stops_the_run_unless_the_cpu_is_asked_for(
    cli, corpus, tmp_path, monkeypatch
):
    def is_available():
        message = "CUDA initialization: The NVIDIA driver is too old (found version 12040). Please update."
        warnings.warn(message, stacklevel=1)
        return False

    report_gpus(monkeypatch, count=2)
    monkeypatch.setattr("torch.cuda.is_available", is_available)
    files = corpus / "train.raw.zh", corpus / "train.raw.en"
    done = cli("train", *files, "--out", tmp_path / "out", "--set", "systems={baseline: }")
    assert done.code == 1 and not (tmp_path / "out").exists()
    assert "has 2 GPU(s)" in done.err and "too old (found version 12040))" in done.err
    assert "--torch-backend=auto" in done.err
    assert usable_gpus(are_wanted=False) == []


@pytest.mark.parametrize(("gigabytes", "parameters", "slots"), [(16, 600e6, 1), (40, 600e6, 2), (16, 5e6, 3)])
def test_large_models_train_side_by_side_only_if_they_fit(monkeypatch, gigabytes, parameters, slots):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": gigabytes * 2**18, "SC_PAGE_SIZE": 2**12}.get)
    assert len(Machine(3, parameters=int(parameters)).slots(1)) == slots
