"""--policy torch-amp against the types that PyTorch's CUDA autocast gives to fake tensors."""

import json
import subprocess
import sys

import onnx
import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional as F

import opdiff


class InPlace(nn.Module):
    def forward(self, low, wide):
        y = low * 2
        y += low + wide
        y.mul_(wide)
        return y


# `h` is a product's result, and so FP16. `x` is FP32, as are the parameters of `m`, and `i` whole.
# Each of these can be told from the graph alone.
PLAIN = {
    "linear": lambda m, h, x, i: m.linear(h),
    "linear of a matrix": lambda m, h, x, i: m.linear(h[0]),
    "gate": lambda m, h, x, i: F.silu(m.linear(x)) * m.linear(h),
    "residual": lambda m, h, x, i: x + m.linear(h),
    "convolution": lambda m, h, x, i: m.convolution(x).relu(),
    "einsum": lambda m, h, x, i: torch.einsum("bij,bjk->bik", x, x),
    "prelu": lambda m, h, x, i: F.prelu(x, m.linear.bias),
    "embedding": lambda m, h, x, i: F.embedding(i, m.linear.weight),
    "mse_loss": lambda m, h, x, i: F.mse_loss(h, h * 2),
    "l1_loss": lambda m, h, x, i: F.l1_loss(h, h * 2),
    "cross_entropy": lambda m, h, x, i: F.cross_entropy(h[0], i),
    "nll_loss": lambda m, h, x, i: F.nll_loss(h[0], i),
    "batch_norm": lambda m, h, x, i: m.batch_norm(h),
    "instance_norm": lambda m, h, x, i: F.instance_norm(h),
    "group_norm": lambda m, h, x, i: F.group_norm(h, 2, m.linear.bias, m.linear.bias),
    "layer_norm": lambda m, h, x, i: F.layer_norm(h, [8]),
    "rms_norm": lambda m, h, x, i: F.rms_norm(h, [8]),
    "normalize": lambda m, h, x, i: F.normalize(h),
    "cosine_similarity": lambda m, h, x, i: F.cosine_similarity(h, h * 2),
    "interpolate": lambda m, h, x, i: F.interpolate(h, scale_factor=2),
    "pooling": lambda m, h, x, i: F.adaptive_avg_pool1d(h, 2),
    "masked_fill": lambda m, h, x, i: h.masked_fill(x > 0, -1e4),
    "cat": lambda m, h, x, i: torch.cat([h, x]),
    "by a number": lambda m, h, x, i: h / 8,
    "by a tensor with no axes": lambda m, h, x, i: h * x.sum(),
    "by a parameter": lambda m, h, x, i: h * m.linear.bias,
    "reciprocal": lambda m, h, x, i: 1 / h,
    **{
        name: lambda m, h, x, i, name=name: getattr(h, name)(1)
        for name in ("amax", "cumsum", "logsumexp", "mean", "prod", "softmax", "std", "sum", "var")
    },
    **{
        name: lambda m, h, x, i, name=name: getattr(h, name)()
        for name in (
            "asin",
            "erf",
            "exp",
            "expm1",
            "log1p",
            "log2",
            "rsqrt",
            "sin",
            "sqrt",
            "square",
        )
    },
    **{
        name: lambda m, h, x, i, name=name: getattr(F, name)(h)
        for name in ("elu", "gelu", "glu", "hardswish", "mish", "softplus", "softsign")
    },
}
# These need the notes that the exporter leaves on each node.
NOTED = {
    "product, then a bias": lambda m, h, x, i: x @ m.linear.weight + m.linear.bias,
    "baddbmm": lambda m, h, x, i: torch.baddbmm(x, h, x),
    "dot": lambda m, h, x, i: torch.dot(x[0, 0], x[0, 1]),
    "attention": lambda m, h, x, i: F.scaled_dot_product_attention(h[None], x[None], x[None]),
    "logsigmoid": lambda m, h, x, i: F.logsigmoid(h),
    "gelu by tanh": lambda m, h, x, i: F.gelu(h, approximate="tanh"),
    "in place": lambda m, h, x, i: m.in_place(h, x),
    "by whole numbers": lambda m, h, x, i: h * i,
    "SmoothL1Loss": lambda m, h, x, i: m.smooth_loss(h, h * 2),
    "BCEWithLogitsLoss": lambda m, h, x, i: m.logit_loss(h, h * 2),
}
CALLS = PLAIN | NOTED


class Calls(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.linear = nn.Linear(8, 8, device=device)
        self.convolution = nn.Conv1d(8, 8, 3, device=device)
        self.batch_norm = nn.BatchNorm1d(8, device=device)
        self.smooth_loss = nn.SmoothL1Loss()
        self.logit_loss = nn.BCEWithLogitsLoss()
        self.in_place = InPlace()
        self.eval()

    def forward(self, inputs, whole):
        """Each call has an input of its own, so that the exporter shares no node between two."""
        return [call(self, x @ x, x, whole) for call, x in zip(CALLS.values(), inputs, strict=True)]


def inputs_on(device):
    floats = [torch.randn(2, 8, 8, device=device) for _ in CALLS]
    return floats, torch.zeros(8, dtype=torch.long, device=device)


@pytest.fixture(scope="module")
def lowered_by_pytorch():
    with FakeTensorMode(), torch.no_grad():
        # torch.autocast would switch itself off where there is no GPU.
        torch.set_autocast_enabled("cuda", True)
        try:
            results = Calls("cuda")(*inputs_on("cuda"))
        finally:
            torch.set_autocast_enabled("cuda", False)
            torch.clear_autocast_cache()
    return {name: y.dtype == torch.float16 for name, y in zip(CALLS, results, strict=True)}


@pytest.fixture(scope="module")
def exported():
    # In this opset, GELU is several nodes.
    program = torch.onnx.export(Calls("cpu"), inputs_on("cpu"), opset_version=18, verbose=False)
    return program.model_proto


def lowered_by_opdiff(model, folder):
    onnx.save(model, folder / "model.onnx")
    words = ["inspect", folder / "model.onnx", "--policy", "torch-amp", "--json", "-"]
    done = subprocess.run([sys.executable, "-m", "opdiff", *words], capture_output=True, check=True)
    converted = json.loads(done.stdout)["converted"]
    producers = {name: node.name for node in model.graph.node for name in node.output}
    return {
        name: producers[y.name] in converted
        for name, y in zip(CALLS, model.graph.output, strict=True)
    }


def test_each_call_gets_the_type_that_autocast_gives_it(exported, lowered_by_pytorch, tmp_path):
    assert set(lowered_by_pytorch.values()) == {True, False}
    assert lowered_by_opdiff(exported, tmp_path) == lowered_by_pytorch


def test_most_calls_are_known_without_the_exporters_notes(exported, lowered_by_pytorch, tmp_path):
    bare = onnx.ModelProto()
    bare.CopyFrom(exported)
    for node in bare.graph.node:
        node.ClearField("metadata_props")
    ours = lowered_by_opdiff(bare, tmp_path)
    assert {name: ours[name] for name in PLAIN} == {
        name: lowered_by_pytorch[name] for name in PLAIN
    }


class OneKernelEach(nn.Module):
    def forward(self, x):
        h = x @ torch.eye(8)
        return F.logsigmoid(h), F.scaled_dot_product_attention(h, h, h)


def test_what_stays_inside_one_kernel_has_the_range_of_fp32(tmp_path):
    """The sigmoids would be zero in FP16, and the scores pass 200,000."""
    x = torch.full((1, 2, 4, 8), 300.0)
    x[..., 0] = -30
    assert opdiff.check(OneKernelEach(), x, policy="torch-amp").verdict == "agree"
    assert opdiff.check(OneKernelEach(), x, precision="fp16").verdict == "agree"
    assert (
        opdiff.check(
            opdiff.capture(OneKernelEach(), x, tmp_path / "export.h5"), precision="fp16"
        ).verdict
        == "diverged"
    )
