"""Sound GPU kernels that work in FP16 between their steps, restated in NumPy."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper
from test_runtime_ops import model_of, opdiff

half, single = np.float16, np.float32


def draw(seed, *shape, size=1.0):
    return half(size * np.random.default_rng(seed).standard_normal(shape))


def through(function, x):
    """A library function works in FP32, and its result is rounded."""
    return half(np.vectorize(function)(single(x)))


def convolution():
    x, w, bias = draw(1, 1, 3, 20, 20), draw(2, 16, 3, 5, 5, size=0.2), draw(3, 16)
    windows = sliding_window_view(single(x), (5, 5), (2, 3))
    sums = half(np.einsum("nchwij,ocij->nohw", windows, single(w)))
    return "Conv", [x, w, bias], {}, sums + bias[:, None, None]


def gemm():
    a, b, bias = draw(1, 64, 8), draw(2, 8, 64), draw(3, 64)
    return "Gemm", [a, b, bias], {}, half(single(a) @ single(b)) + bias


def bias_gelu():
    x, bias = draw(1, 64, 64, size=2), draw(2, 64)
    y = x + bias
    result = y * (half(0.5) * (half(1) + through(math.erf, y * half(0.5**0.5))))
    return "BiasGelu", [x, bias], {"domain": "com.microsoft"}, result


def fast_gelu():
    x = draw(1, 64, 64, size=2)
    inner = x * (half(0.0356774) * x * x + half(0.7978846))
    result = x * (half(0.5) + half(0.5) * through(math.tanh, inner))
    return "FastGelu", [x], {"domain": "com.microsoft"}, result


def elu():
    x = draw(1, 64, 64)
    return "Elu", [x], {}, np.where(x > 0, x, through(math.exp, x) - half(1))


def softplus():
    x = draw(1, 64, 64, size=2)
    return "Softplus", [x], {}, through(math.log, through(math.exp, x) + half(1))


def hard_swish():
    x = draw(1, 64, 64, size=2)
    return "HardSwish", [x], {}, x * np.clip(x * half(1 / 6) + half(0.5), half(0), half(1))


def total():
    parts = [draw(seed, 64, 64) for seed in range(4)]
    return "Sum", parts, {}, parts[0] + parts[1] + parts[2] + parts[3]


def rotary():
    x, angles = draw(1, 1, 4, 32, 32), single(draw(2, 32, 16, size=3))
    cos, sin = half(np.cos(angles)), half(np.sin(angles))
    first, second = x[..., :16], x[..., 16:]
    result = np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)
    inputs = [x, np.arange(32)[None], cos, sin]
    return "RotaryEmbedding", inputs, {"domain": "com.microsoft"}, result


def resize():
    x = draw(1, 1, 2, 20, 20)
    at = np.clip((np.arange(47) + 0.5) * 20 / 47 - 0.5, 0, 19)
    low = np.floor(at).astype(int)
    taps = [(low, 1 - (at - low)), (np.minimum(low + 1, 19), at - low)]
    result = half(0)
    for rows, down in taps:
        for columns, across in taps:
            result = result + x[..., rows, :][..., columns] * half(np.outer(down, across))
    return "Resize", [x, None, None, np.array([1, 2, 47, 47])], {"mode": "linear"}, result


def instance_norm():
    x, scale, bias = draw(1, 2, 4, 256, size=3) + half(2), draw(2, 4), draw(3, 4)
    mean, variance = (half(f(single(x), -1, keepdims=True)) for f in (np.mean, np.var))
    factor = half(1) / np.sqrt(variance + half(1e-5))
    result = (x - mean) * factor * scale[:, None] + bias[:, None]
    return "InstanceNormalization", [x, scale, bias], {}, result


KERNELS = [convolution, gemm, bias_gelu, fast_gelu, elu, softplus, hard_swish, total, rotary]
KERNELS += [resize, instance_norm]


def judged(folder, kind, inputs, attributes, result):
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    node = helper.make_node(kind, names, ["y"], name="op", **attributes)
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    feeds = {"x0": given.pop("x0")}
    constants = [numpy_helper.from_array(x, name) for name, x in given.items()]
    assert result.dtype == half
    np.savez(folder / "recording.npz", y=result)
    model = model_of([node], feeds, ["y"], constants)
    return opdiff(folder, model, feeds, "--recorded", "recording.npz")


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_that_rounds_between_its_steps_is_sound(tmp_path, kernel):
    report = judged(tmp_path, *kernel())
    assert report["verdict"] == "agree" and not report["not_judged"]
    assert "warning" not in report["ops"][0]


@pytest.mark.parametrize("kernel", KERNELS)
def test_one_element_that_is_three_percent_off_is_still_found(tmp_path, kernel):
    *op, result = kernel()
    result.flat[np.abs(result).argmax()] *= half(1.03)
    report = judged(tmp_path, *op, result)
    assert report["outputs"][0]["drift"] < 0.02
    assert report["culprit"]["cause"] == "wrong-result"


def summed_in_half(a, b):
    result = np.zeros((len(a), b.shape[1]), half)
    for term in range(len(b)):
        result = half(single(result) + np.outer(single(a[:, term]), single(b[term])))
    return result


def test_a_harmless_accumulator_is_a_warning_that_names_its_flag(tmp_path):
    a, b = draw(1, 32, 128), draw(2, 128, 32)
    report = judged(tmp_path, "MatMul", [a, b], {}, summed_in_half(a, b))
    assert report["verdict"] == "agree"
    assert "--accumulate fp16" in report["ops"][0]["warning"]


def test_an_accumulator_that_does_harm_is_a_wrong_result(tmp_path):
    a, b = np.abs(draw(1, 8, 8192)), np.abs(draw(2, 8192, 8))
    report = judged(tmp_path, "MatMul", [a, b], {}, summed_in_half(a, b))
    assert report["outputs"][0]["drift"] > 0.02
    assert report["culprit"]["cause"] == "wrong-result"


@pytest.mark.parametrize("place", [np.s_[:], np.s_[3], np.s_[3, 4]])
def test_a_product_that_is_one_percent_off_is_no_accumulator(tmp_path, place):
    a, b = draw(1, 32, 128), draw(2, 128, 32)
    exact = single(a) @ single(b)
    exact[place] *= 1.01
    report = judged(tmp_path, "MatMul", [a, b], {}, half(exact))
    assert report["culprit"]["cause"] == "wrong-result"
