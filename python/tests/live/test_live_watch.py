import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import torch
from helpers import line_of
from torch import nn

import opdiff

SCHEMA = json.loads((Path(__file__).resolve().parents[3] / "docs/report.schema.json").read_text())


def network():
    layers = nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.ReLU(), nn.MaxPool1d(2), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(12, 3))


def train(steps=3, dtype=None, make_optimizer=torch.optim.AdamW, before_step=lambda step: None):
    torch.manual_seed(0)
    model = network()
    optimizer = make_optimizer(model.parameters())
    for step in range(steps):
        before_step(step)
        with torch.autocast("cpu", dtype, enabled=dtype is not None):
            loss = nn.functional.cross_entropy(model(torch.randn(16, 2, 8)), torch.arange(16) % 3)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return [x.tolist() for x in model.state_dict().values()]


OPTIMIZERS = {
    "one by one": torch.optim.AdamW,
    "foreach": lambda weights: torch.optim.AdamW(weights, foreach=True),
    "fused": lambda weights: torch.optim.AdamW(weights, fused=True),
    "momentum": lambda weights: torch.optim.SGD(weights, 0.1, 0.9, foreach=True),
}


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_sound_training_is_judged_whole_and_stays_as_it_was(name, dtype):
    with opdiff.watch(check=True) as watch:
        weights = train(dtype=dtype, make_optimizer=OPTIMIZERS[name])
    assert watch.report.agrees, watch.report
    assert watch.report.data["checked_ops"] > 100
    assert dtype or watch.report.data["not_judged"] == []
    assert weights == train(dtype=dtype, make_optimizer=OPTIMIZERS[name])


def test_a_sound_convolutions_gradients_get_no_warning():
    # The input's gradient has 4,608 terms, and the weight's only 128.
    torch.manual_seed(0)
    x, seed = torch.rand(8, 16, 4, 4, requires_grad=True), torch.rand(8, 512, 4, 4)
    report = opdiff.check(nn.Conv2d(16, 512, 3, padding=1), x, loss=lambda y: (y * seed).sum())
    assert report.agrees and "Warnings" not in report.text, report


def test_a_relu_that_flips_in_fp32_is_no_fault():
    # FP32 rounds the first sum to 0, where FP64 has 2**-25.
    weight = torch.ones(64, requires_grad=True)
    x = torch.cat([torch.tensor([2.0**-25]), torch.ones(63)])
    with opdiff.watch(check=True) as watch:
        ((weight + x) - 1).relu().sum().backward()
    assert weight.grad[0] == 0
    assert watch.report.agrees, watch.report


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_a_fit_that_converges_raises_no_alarm(dtype):
    model, x = nn.Linear(2, 1), torch.randn(32, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.4)
    with opdiff.watch(check=True) as watch:
        for _ in range(30):
            with torch.autocast("cpu", dtype, enabled=dtype is not None):
                loss = nn.functional.mse_loss(model(x), 3 * x[:, :1] + 1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    assert loss < (1e-10 if dtype is None else 1e-3)
    assert watch.report.agrees, watch.report


def test_a_loss_that_cancels_is_judged_by_its_gradients():
    model, advantages = nn.Linear(8, 1), torch.randn(64)
    with opdiff.watch(check=True) as watch:
        scores = model(torch.randn(64, 8)).flatten()
        (
            (scores - scores.detach()).exp() * (advantages - advantages.mean().item())
        ).mean().backward()
    assert watch.report.agrees, watch.report


def test_a_variance_that_cancels_is_a_fault():
    layer = nn.Linear(8, 8)

    class Spread(nn.Module):
        def forward(self, x):
            y = layer(x) + 3000
            return y.square().mean(0) - y.mean(0).square()

    with opdiff.watch(check=True) as watch:
        Spread()(torch.randn(64, 8)).sum().backward()
    assert watch.report.culprit.cause == "cancellation"


def coarse_root(x):
    return torch.from_numpy(np.asarray(np.sqrt(x.numpy()) * np.float32(1.001)))


def test_a_fault_in_the_optimiser_is_named_with_a_script(tmp_path, replace_kernel):
    def break_the_root(step):
        if step == 1:
            replace_kernel("sqrt", coarse_root)

    files = {"json": tmp_path / "report.json", "html": tmp_path / "report.html"}
    with opdiff.watch(check=True, reproducer=tmp_path / "bug", **files) as watch:
        train(before_step=break_the_root)
    culprit = watch.report.culprit
    assert (culprit.type, culprit.cause, culprit.phase, culprit.step) == (
        "sqrt",
        "wrong-result",
        "optimizer",
        1,
    )
    assert culprit.source.line == line_of(train, "optimizer.step()")
    assert "torch.ops.aten.sqrt.default(x[0])" in (tmp_path / "bug/reproduce.py").read_text()
    jsonschema.validate(watch.report.data, SCHEMA)
    assert opdiff.Report.load(files["json"]).text == watch.report.text
    assert "optimizer/sqrt" in files["html"].read_text()


@pytest.mark.parametrize(
    ("choice", "step"),
    [({"check_steps": "2:4"}, 2), ({"check_every": 3}, 3), ({"check_steps": (0, 1)}, None)],
)
def test_only_the_chosen_steps_are_checked(replace_kernel, choice, step):
    with opdiff.watch(**choice) as watch:
        train(5, before_step=lambda step: step == 1 and replace_kernel("sqrt", coarse_root))
    assert (watch.report.culprit and watch.report.culprit.step) == step


def test_an_op_outside_any_module_or_step_is_checked(replace_kernel):
    replace_kernel("sqrt", coarse_root)
    with opdiff.watch(check=True) as watch:
        torch.rand(8).sqrt()
    assert watch.report.culprit.cause == "wrong-result"


def test_nan_from_a_faulty_kernel_is_the_kernels_and_stops_the_program(replace_kernel):
    replace_kernel("relu", lambda x: torch.full_like(x, torch.nan))
    with pytest.raises(opdiff.Diverged) as stopped, opdiff.watch(check=True):
        train()
    culprit = stopped.value.report.culprit
    assert (culprit.type, culprit.cause, culprit.source.module) == ("relu", "wrong-result", "2")


class Reversal(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.view_as(x))
    backward = staticmethod(lambda ctx, incoming: -incoming)


@pytest.mark.parametrize("allow", [(), "Reversal"])
def test_a_backward_that_is_meant_can_be_allowed(allow):
    with opdiff.watch(check=True, allow=allow) as watch:
        Reversal.apply(nn.Linear(4, 4)(torch.randn(2, 4))).square().sum().backward()
    assert watch.report.agrees == bool(allow), watch.report


def test_a_reproducer_needs_a_check_and_an_empty_folder(tmp_path):
    (tmp_path / "kept").write_text("")
    with pytest.raises(opdiff.InputError, match="needs --check"), opdiff.watch(reproducer=tmp_path):
        pass
    with (
        pytest.raises(opdiff.InputError, match="no empty"),
        opdiff.watch(check=True, reproducer=tmp_path),
    ):
        pass
