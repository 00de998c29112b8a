"""`doctor` on a sound installation, and on ones that are broken on purpose."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

from fairseq_syntax.doctor.checks import CheckFailed, Place
from fairseq_syntax.doctor.workers import Workers
from tests.support import command

pytestmark = pytest.mark.slow

SYSTEMS = ["baseline", "share-equal", "stack-hidden", "parser"]

# Runs as Python starts. In bf16 the loss stays right and the gradients do not; fp16 kills the process.
BROKEN_PRECISIONS = """
import os, sys
if "--multiprocessing-fork" in sys.orig_argv:
    import torch
    stock = torch.nn.functional.linear

    def linear(inputs, weight, bias=None):
        if weight.dtype == torch.float16:
            os.abort()
        if torch.is_autocast_enabled("cpu"):
            weight = weight + 0.2 * (weight - weight.detach())
        return stock(inputs, weight, bias)

    torch.nn.functional.linear = linear
"""


@pytest.fixture
def scratch():
    """tmp_path is too long for a socket's name."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def doctor(write, tmp_path, scratch):
    """Run it with `files` in front of everything that is installed, and `scratch` as its TMPDIR."""

    def run(*options, files=None, **environment):
        for name, content in (files or {}).items():
            write(f"site/{name}", content).chmod(0o755)
        site = tmp_path / "site"
        environment |= {name: f"{site}:{os.environ[name]}" for name in ("PYTHONPATH", "PATH")}
        environment = os.environ | {"TMPDIR": str(scratch)} | environment
        done = command("fairseq-syntax", "doctor", *options, check=False, env=environment, cwd=scratch)
        assert not list(scratch.glob("*doctor*"))
        return done

    return run


def checks_of(done, ok):
    report = json.loads(done.stdout)
    failures = [check for check in report["checks"] if not check["ok"]]
    assert (report["ok"], done.returncode) == (ok, 0 if ok else 1), failures
    assert all(check["remedy"] and check["name"] in done.stderr for check in failures)
    return {check["name"]: check for check in report["checks"]}


def with_status(checks, status):
    return {name for name, check in checks.items() if check["status"] == status}


def test_a_sound_installation_passes_every_check(doctor):
    done = doctor("--json")
    checks = checks_of(done, ok=True)
    assert with_status(checks, "pass") == set(checks)
    assert set(checks) >= {
        f"{system} {what} {where}"
        for system in SYSTEMS
        for what in ("in fp32", "in bf16", "in fp16", "resumes")
        for where in ("on the CPU", "in 2 CPU processes")
    }
    assert {"export to ctranslate2", "stack-hidden in bf16 with --checkpoint-activations"} <= set(checks)
    # Each precision is really in use: it rounds more than the one before.
    errors = [checks[f"baseline in {p} on the CPU"]["figures"]["gradient_error"] for p in ("fp32", "bf16")]
    assert errors[0] < 1e-6 < 1e-3 < errors[1]
    assert json.loads(done.stdout)["versions"]["fairseq"] == "0.12.2"
    assert done.stderr == ""


def test_a_tmpdir_in_which_data_workers_would_hang_is_named(monkeypatch, tmp_path):
    from fairseq_syntax.doctor.models import train_command

    monkeypatch.setattr("multiprocessing.util.get_temp_dir", lambda: str(tmp_path / ("long" * 30)))
    with pytest.raises(CheckFailed, match="TMPDIR"):
        train_command(Place(tmp_path))


def test_broken_precisions_are_named_and_hide_no_other_check(doctor):
    done = doctor("--json", "--only", "baseline in", files={"sitecustomize.py": BROKEN_PRECISIONS})
    checks = checks_of(done, ok=False)
    places = "on the CPU", "in 2 CPU processes"
    assert with_status(checks, "fail") == {f"baseline in {p} {at}" for p in ("bf16", "fp16") for at in places}
    assert with_status(checks, "pass") >= {f"baseline in fp32 {at}" for at in places}
    wrong, crashed = checks["baseline in bf16 on the CPU"], checks["baseline in fp16 on the CPU"]
    assert "the loss is off by 0.0%" in wrong["detail"]
    assert "--precision fp32" in wrong["remedy"]
    assert crashed["detail"] == "the process died: Aborted"
    assert "sitecustomize.py" in crashed["log"]


def test_without_fairseq_or_a_usable_gpu_the_report_says_why(doctor):
    files = {
        "fairseq/__init__.py": "raise ImportError('undefined symbol: batch_by_size')",
        "nvidia-smi": "#!/bin/sh\necho 'GPU 0: A Card (UUID: GPU-1)'",
    }
    done = doctor(files=files, CUDA_VISIBLE_DEVICES="99")
    assert done.returncode == 1
    lines = done.stdout.splitlines()
    assert lines[0].startswith(f"python {sys.version_info.major}.{sys.version_info.minor}.")
    assert any(line.startswith("pass  torch: 2.") for line in lines)
    gpus, fairseq = (number for number, line in enumerate(lines) if line.startswith("FAIL"))
    assert "nvidia-smi lists 1 GPU(s)" in lines[gpus]
    assert "--torch-backend=auto" in lines[gpus + 1]
    assert lines[fairseq].startswith("FAIL  fairseq: ImportError: undefined symbol: batch_by_size")
    assert "remedy:" in lines[fairseq + 1]
    assert lines[-1].startswith("skip  training")


def test_without_torch_and_with_an_unsupported_numpy_both_are_reported(doctor):
    files = {
        "torch.py": "raise OSError('libcudnn.so.9: cannot open shared object file')",
        "numpy-1.26.4.dist-info/METADATA": "Name: numpy\nVersion: 1.26.4\n",
    }
    checks = checks_of(doctor("--json", files=files), ok=False)
    assert with_status(checks, "fail") == {"requirements", "torch"}
    assert "numpy>=2 is needed, and 1.26.4 is installed" in checks["requirements"]["detail"]
    assert "libcudnn.so.9" in checks["torch"]["detail"]


def test_export_is_skipped_without_ctranslate2(doctor):
    files = {"sitecustomize.py": "import sys; sys.modules['ctranslate2'] = None"}
    checks = checks_of(doctor("--json", "--only", "ctranslate2", files=files), ok=True)
    assert with_status(checks, "skip") == {"export to ctranslate2"}
    assert checks["export to ctranslate2"]["detail"] == "ctranslate2 is not installed"


def test_ctranslate2_fails_if_it_falls_back_to_the_cpu(trained, monkeypatch, tmp_path):
    import fairseq_syntax
    from fairseq_syntax.doctor import models

    model = fairseq_syntax.load(trained("transformer_share_equal"), "cuda")
    monkeypatch.setattr(models, "_trained", lambda *_: model)
    monkeypatch.setattr(models, "_right_translations", lambda _: {1})
    with pytest.raises(CheckFailed, match="translates on the CPU.*LD_LIBRARY_PATH"):
        models.export(Place(tmp_path, gpus=1), "ctranslate2")


def test_a_check_that_gives_no_answer_fails_and_the_next_one_runs(tmp_path):
    with Workers(Place(tmp_path), timeout=0) as workers:
        with pytest.raises(CheckFailed, match="no result after 0 seconds"):
            workers.run("installation.import_hook")
        workers.timeout = 300
        assert "start-up" in workers.run("installation.import_hook").detail


@pytest.mark.gpu
def test_every_check_passes_on_the_gpus(doctor):
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    count = command(sys.executable, "-c", "import torch; print(torch.cuda.device_count())", env=environment)
    if not int(count.stdout):
        pytest.skip("needs a GPU")
    done = doctor("--json", "--speed", CUDA_VISIBLE_DEVICES=",".join(map(str, range(int(count.stdout)))))
    assert checks_of(done, ok=True)["share-equal in fp16 on one GPU"]["status"] == "pass"
