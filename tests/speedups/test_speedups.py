"""Each saving gives the stock result."""

import copy
import platform
import subprocess
import sys
from argparse import Namespace

import pytest
import torch
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from fairseq.modules import MultiheadAttention
from fairseq.optim.sgd import SGD

from fairseq_syntax.modules.dropout import dropout
from fairseq_syntax.modules.shapes import FewShapesLinear, with_rounded_rows
from fairseq_syntax.speedups import memory
from fairseq_syntax.speedups.attention import FusedAttention
from fairseq_syntax.speedups.gradients import treat_gradients_together
from fairseq_syntax.speedups.projected_loss import projected_loss
from fairseq_syntax.speedups.task import optimizer_step
from fairseq_syntax_compat.repairs import DEAD_WEIGHTS
from tests.support import JOINT, STOCK, make_batch, make_trainer


@pytest.mark.parametrize("length", [7, 120])
@pytest.mark.parametrize("causal", [False, True])
def test_attention(length, causal):
    torch.manual_seed(0)
    stock = MultiheadAttention(16, 4)
    fused = copy.deepcopy(stock)
    fused.__class__ = FusedAttention
    states = torch.randn(length, 3, 16, requires_grad=True)
    padding = torch.arange(length) >= torch.tensor([length, 4, 1])[:, None]
    future = torch.full((length, length), -torch.inf).triu(1) if causal else None
    outputs = [
        module(states, states, states, padding, attn_mask=future, need_weights=False)[0]
        for module in (stock, fused)
    ]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(
        *(torch.autograd.grad(output.square().sum(), states) for output in outputs), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_projected_loss(smoothing):
    torch.manual_seed(0)
    states, weight = torch.randn(1100, 8, requires_grad=True), torch.randn(30, 8, requires_grad=True)
    target = torch.randint(30, (1100,))
    stock = label_smoothed_nll_loss((states @ weight.T).log_softmax(1), target, smoothing, ignore_index=1)
    ours = projected_loss(states[target != 1], weight, target[target != 1], smoothing)
    torch.testing.assert_close(ours, stock, rtol=1e-5, atol=0)
    gradients = [torch.autograd.grad(0.5 * loss, (states, weight)) for loss, _ in (ours, stock)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_adam(data_bin):
    flags = {"weight_decay": 0.1, "adam_eps": 1e-3}
    ours, stock = (make_trainer(data_bin, "transformer", **flags) for _ in range(2))
    for step in range(4):
        for index, (first, second) in enumerate(
            zip(ours.model.parameters(), stock.model.parameters(), strict=True)
        ):
            skipped = (step + index) % 5 == 0
            first.grad = second.grad = None if skipped else 0.01 * torch.randn_like(first)
        optimizer_step(ours.optimizer)
        stock.optimizer.step()
    torch.testing.assert_close(ours.model.state_dict(), stock.model.state_dict())
    torch.testing.assert_close(ours.optimizer.state_dict()["state"], stock.optimizer.state_dict()["state"])


@pytest.mark.parametrize("rate", [0.1, 0.33, 0.5])
def test_dropout_keeps_the_mean_and_drops_neighbours_independently(rate):
    torch.manual_seed(0)
    output = dropout(torch.ones(400_001), rate)
    dropped = output == 0
    assert dropped.float().mean().item() == pytest.approx(rate, abs=0.004)
    assert (dropped[1:] & dropped[:-1]).float().mean().item() == pytest.approx(rate**2, abs=0.004)
    assert output.mean().item() == pytest.approx(1, abs=0.008)


def test_checkpoints_pass_between_stock_and_our_models(data_bin):
    ours, stock = make_trainer(data_bin, "transformer"), make_trainer(data_bin, "transformer", **STOCK)
    assert not [name for name in ours.model.state_dict() if name.split(".")[-1] in DEAD_WEIGHTS]
    assert len(stock.model.state_dict()) == len(ours.model.state_dict()) + 3 * len(DEAD_WEIGHTS)
    assert not any(ours.model.load_state_dict(stock.model.state_dict()))


@pytest.mark.parametrize("arch", ["transformer", *JOINT])
def test_bf16_gives_nearly_the_float32_loss_and_gradient(data_bin, arch):
    results = []
    for precision in ("fp32", "bf16"):
        trainer = make_trainer(data_bin, arch, precision=precision)
        loss = trainer.task.train_step(
            make_batch(trainer, range(60)), trainer.model, trainer.criterion, trainer.optimizer, 0
        )[0]
        results.append(
            (loss.item(), torch.cat([weight.grad.flatten() for weight in trainer.model.parameters()]))
        )
    (exact, exact_gradient), (rough, rough_gradient) = results
    assert rough != exact
    assert rough == pytest.approx(exact, rel=0.005)
    assert torch.cosine_similarity(exact_gradient, rough_gradient, dim=0) > 0.995


@pytest.mark.parametrize("shape", [(1, 5), (37, 5), (33, 9, 5)])
def test_rounded_rows_change_neither_output_nor_gradients(shape):
    stock = torch.nn.Linear(5, 3)
    ours = copy.deepcopy(stock)
    ours.__class__ = FewShapesLinear
    given = torch.randn(shape)
    found = []
    for layer in (stock, ours):
        inputs = given.clone().requires_grad_()
        with torch.autocast("cpu", torch.bfloat16):
            output = layer(inputs)
        output.square().sum().backward()
        found.append([output.float(), inputs.grad, layer.weight.grad, layer.bias.grad])
    torch.testing.assert_close(*found, rtol=0.02, atol=0.02)


def test_a_thousand_sizes_become_a_few():
    assert len({len(with_rounded_rows(torch.zeros(rows, 1))) for rows in range(1025, 2049)}) == 8


@pytest.mark.parametrize(("max_norm", "expected"), [(0, [6, 8]), (20, [6, 8]), (5, [3, 4])])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_all_gradients_are_scaled_and_clipped_together(max_norm, expected, dtype):
    *weights, unused = (torch.nn.Parameter(torch.zeros(1, dtype=dtype)) for _ in range(3))
    optimizer = SGD(Namespace(lr=[1], momentum=0, weight_decay=0), [*weights, unused])
    treat_gradients_together(optimizer)
    for weight, gradient in zip(weights, (3, 4), strict=True):
        weight.grad = torch.tensor([gradient], dtype=dtype)
    optimizer.multiply_grads(0.5)
    optimizer.multiply_grads(torch.tensor(4.0))
    assert optimizer.clip_grad_norm(max_norm).item() == 10
    assert [weight.grad.item() for weight in weights] == pytest.approx(expected, abs=1e-5)
    assert unused.grad is None and vars(optimizer).keys() >= {"multiply_grads", "clip_grad_norm"}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_the_reserved_heap_takes_no_memory_until_it_is_used():
    program = """
import mmap, runpy, sys
from pathlib import Path
keep_freed_memory = runpy.run_path(sys.argv[1])["keep_freed_memory"]
for _ in range(2):
    pages = Path("/proc/self/statm").read_text().split()[:2]
    print(*(int(count) * mmap.PAGESIZE // 2**20 for count in pages))
    keep_freed_memory()
"""
    output = subprocess.check_output([sys.executable, "-c", program, memory.__file__])
    reserved_before, used_before, reserved, used = map(int, output.split())
    assert reserved - reserved_before >= 1000
    assert used - used_before < 20
