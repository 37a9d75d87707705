"""One of each use of PyTorch. `check` also runs these on the oldest version that we accept."""

import torch
from helpers import line_of

import opdiff


class Norm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)

    def forward(self, x):
        square = x * x
        return self.layer(x / square.mean(-1, keepdim=True).sqrt())


def encoder():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    return torch.nn.Sequential(torch.nn.Conv1d(4, 4, 3, padding=1), torch.nn.BatchNorm1d(4), layer)


def test_a_watch_names_the_line_of_an_overflow():
    with opdiff.watch() as watch:
        Norm().half()(torch.full((2, 8), 300.0).half())
    culprit = watch.report.culprit
    assert (culprit.cause, culprit.source.line) == ("overflow", line_of(Norm, "x * x"))


def test_sound_training_passes_its_checks():
    model = encoder()
    optimiser = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**19)  # so the first step overflows
    with opdiff.watch(check=True) as watch:
        for _ in range(4):
            with torch.autocast("cpu", torch.float16):
                loss = torch.nn.functional.mse_loss(
                    model(torch.randn(3, 4, 16)), torch.randn(3, 4, 16)
                )
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
    assert watch.report.agrees, watch.report
    assert watch.report.data["checked_ops"] > 100


def test_a_model_is_checked_fixed_and_compared(tmp_path):
    model, x = Norm().eval(), torch.full((2, 8), 300.0)
    assert opdiff.check(encoder(), torch.randn(3, 4, 16), loss=lambda y: y.sin().sum()).agrees
    assert opdiff.check(model, x, precision="fp16").culprit.source.line == line_of(Norm, "x * x")
    assert opdiff.fix(model, x, to=tmp_path / "fixed.onnx").keep_fp32
    assert opdiff.compare(torch.nn.GELU("tanh"), torch.nn.GELU(), torch.randn(64)).culprit


def test_a_wrong_kernel_is_found():
    x = torch.randn(8, 100)
    assert opdiff.check_kernel(lambda x: x.flip(1).sum(1), lambda x: x.sum(1), x).agrees
    report = opdiff.check_kernel(lambda x: x[:, :96].sum(1), lambda x: x.sum(1), x)
    assert report.culprit.cause == "wrong-result"
