import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.cpp_extension import include_paths

import opdiff

HERE = Path(__file__).parent


def rms_norm(x, gain):
    return (x.float() * (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(
        x.dtype
    ) * gain


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="there is no Triton")
def test_triton_kernels_in_the_interpreter():
    # Triton reads the variable when it is imported.
    done = subprocess.run(
        [sys.executable, HERE / "triton_kernels.py"],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    library = tmp_path_factory.mktemp("extension") / "row_sums.so"
    includes = [f"-I{path}" for path in include_paths()]
    links = [f"-L{Path(torch.__file__).parent}/lib", "-ltorch_cpu", "-lc10"]
    command = ["g++", "-std=c++20", "-shared", "-fPIC", *includes, HERE / "row_sums.cc", *links]
    subprocess.run([*command, "-o", library], check=True)
    torch.ops.load_library(library)
    return torch.ops.opdiff_extension


def test_a_cpp_extension_that_assumes_dense_rows(extension):
    x = torch.randn(30, 30)
    assert opdiff.check_kernel(extension.row_sums, lambda x: x.sum(1), x).agrees
    report = opdiff.check_kernel(extension.row_sums, lambda x: x.sum(1), x.T)
    assert (report.culprit.op, report.culprit.cause) == ("row_sums", "wrong-result")


def test_the_bound_is_narrower_than_a_guessed_tolerance():
    x, gain = torch.randn(4, 64), torch.rand(64) + 1

    def with_epsilon(epsilon):
        return lambda x, gain: torch.nn.functional.rms_norm(x, (64,), gain, epsilon)

    assert opdiff.check_kernel(with_epsilon(1e-6), rms_norm, (x, gain)).agrees
    assert torch.allclose(with_epsilon(1e-4)(x, gain), rms_norm(x, gain), atol=1e-3)
    assert (
        opdiff.check_kernel(with_epsilon(1e-4), rms_norm, (x, gain)).culprit.cause == "wrong-result"
    )


def test_a_sum_that_cancels_is_no_fault():
    x = torch.randn(2, 2000) * 1e3
    x = torch.cat([x, -x], 1)
    assert (
        opdiff.check_kernel(
            lambda x: x.cumsum(1)[:, -1] + x.sum(1), lambda x: 2 * x.sum(1), x
        ).culprit.cause
        != "wrong-result"
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_kernels_gradients_are_held_to_the_formulas(dtype):
    class Gated(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gate, is_sound):
            ctx.save_for_backward(x, gate.sigmoid())
            ctx.is_sound = is_sound
            return x * gate.sigmoid()

        @staticmethod
        def backward(ctx, incoming):
            x, share = ctx.saved_tensors
            return incoming * share, incoming * x * share * (1 - share * ctx.is_sound), None

    inputs = [torch.randn(8, 8, dtype=dtype, requires_grad=True) for _ in range(2)]

    def check(is_sound):
        return opdiff.check_kernel(
            Gated.apply, lambda x, gate, _: x * gate.sigmoid(), (*inputs, is_sound)
        )

    assert check(True).agrees
    culprit = check(False).culprit
    assert (culprit.op, culprit.cause) == ("backward/Gated/gate", "wrong-gradient")
    assert inputs[0].grad is None


def test_results_of_other_shapes_are_refused():
    with pytest.raises(opdiff.InputError, match=r"\[\[3\]\], and the reference \[\[3, 1\]\]"):
        opdiff.check_kernel(lambda x: x.sum(1), lambda x: x.sum(1, keepdim=True), torch.ones(3, 3))
