"""The recipes against torchao's own quantisers, and models that torchao has quantised."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from torchao import quantization
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from torchao.quantization import quant_primitives as primitives

import opdiff

E4M3, E5M2, E2M1 = torch.float8_e4m3fn, torch.float8_e5m2, torch.float4_e2m1fn_x2


def fp8(block, dtype=E4M3):
    def quantise(x):
        sizes = [size or whole for size, whole in zip(block, x.shape, strict=True)]
        scale = primitives._choose_scale_float8(x, sizes, dtype, hp_value_lb=1e-12)
        codes = primitives._quantize_affine_float8(x, scale, dtype)
        return primitives._dequantize_affine_float8(codes, scale, torch.float32)

    return quantise


def mx(dtype, mode):
    mode = ScaleCalculationMode[mode]
    return lambda x: MXTensor.to_mx(x, dtype, 32, mode).dequantize(torch.float32)


def nvfp4(x):
    scale = per_tensor_amax_to_scale(x.abs().max())
    return NVFP4Tensor.to_nvfp4(x, per_tensor_scale=scale).dequantize(torch.float32)


def integers(block, low, high):
    def quantise(x):
        sizes = [size or whole for size, whole in zip(block, x.shape, strict=True)]
        mapping = primitives.MappingType.SYMMETRIC if low else primitives.MappingType.ASYMMETRIC
        dtype = torch.int8 if low else torch.uint8
        scale, zero = primitives.choose_qparams_affine(x, mapping, sizes, dtype, low, high)
        codes = primitives.quantize_affine(x, sizes, scale, zero, dtype, low, high)
        return primitives.dequantize_affine(codes, sizes, scale, zero, dtype, low, high)

    return quantise


WEIGHTS = {
    "fp8": fp8((0, 0)),
    "fp8 element=e5m2": fp8((0, 0), E5M2),
    "fp8-row": fp8((1, 0)),
    "fp8-block": fp8((128, 128)),
    "fp8-block group=128": fp8((1, 128)),
    "mxfp8": mx(E4M3, "RCEIL"),
    "mxfp8 scale=floor": mx(E4M3, "FLOOR"),
    "mxfp8 scale=even element=e5m2": mx(E5M2, "EVEN"),
    "mxfp4": mx(E2M1, "FLOOR"),
    "mxfp4 scale=ceil": mx(E2M1, "CEIL"),
    "mxfp4 scale=even": mx(E2M1, "EVEN"),
    "nvfp4": nvfp4,
    "int8": integers((1, 0), -127, 127),
    "int8 element=uint8 group=tensor": integers((0, 0), 0, 255),
    "int4": integers((1, 128), 0, 15),
}


@pytest.mark.parametrize("recipe", WEIGHTS)
def test_a_recipe_gives_the_values_of_torchao(tmp_path, recipe):
    """The input is an identity, so the output is how far the weights are from torchao's."""
    torch.manual_seed(0)
    weights = torch.randn(256, 256) * torch.randn(256, 1).exp()
    expected = WEIGHTS[recipe](weights)
    nodes = [
        helper.make_node("Gemm", ["x", "weights"], ["product"], transB=1),
        helper.make_node("Sub", ["product", "expected"], ["error"]),
        helper.make_node("Abs", ["error"], ["size"]),
        helper.make_node("Greater", ["size", "rounding"], ["differs"]),
    ]
    values = {"weights": weights, "expected": expected.T, "rounding": 1e-6 * expected.T.abs()}
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [256, 256])],
        [helper.make_tensor_value_info("differs", onnx.TensorProto.BOOL, [256, 256])],
        [numpy_helper.from_array(x.contiguous().numpy(), name) for name, x in values.items()],
    )
    onnx.save(helper.make_model(graph), tmp_path / "model.onnx")
    name, *settings = recipe.split()
    report = opdiff.check(
        tmp_path / "model.onnx",
        {"x": np.eye(256, dtype="f")},
        precision=name,
        recipe=["weights-only", *settings],
        ranking="none",
        tolerance=1,
    )
    # It multiplies by the reciprocal of an integer's scale, which can tip a tie.
    assert report.data["outputs"][0]["target"]["mean"] <= (1e-4 if "int" in name else 0)


def network():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(128, 256), torch.nn.GELU(), torch.nn.Linear(256, 128)]
    return torch.nn.Sequential(*layers, torch.nn.LayerNorm(128), torch.nn.Linear(128, 32)).eval()


CONFIGS = {
    "int8 weights": quantization.Int8WeightOnlyConfig(),
    "int8": quantization.Int8DynamicActivationInt8WeightConfig(),
    "fp8 weights": quantization.Float8WeightOnlyConfig(),
    "int4 weights": quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(32)),
    "int8 by int4": quantization.Int8DynamicActivationIntxWeightConfig(
        torch.int4, quantization.PerGroup(32)
    ),
}


@pytest.mark.parametrize("config", CONFIGS)
def test_a_sound_quantised_model_agrees(config):
    model = network()
    quantization.quantize_(model, CONFIGS[config])
    for x in torch.randn(4, 32, 128):
        assert opdiff.check(model, x).verdict == "agree"
    with torch.no_grad():
        alone = model(x)
        with opdiff.watch(check=True) as watch:
            assert torch.equal(model(x), alone)
    assert watch.report.verdict == "agree"


def test_an_overflow_in_a_quantised_model_is_found():
    model = network().half()
    quantization.quantize_(model, CONFIGS["int8 weights"])
    x = (torch.randn(4, 128) * 2000).half()
    assert opdiff.check(model, x).culprit.cause == "overflow"
    with opdiff.watch(stop=False) as watch, torch.no_grad():
        model(x)
    assert watch.report.culprit.cause == "overflow"


def test_a_recipe_on_a_module_gives_torchaos_loss_and_names_its_layers():
    model, x = network(), torch.randn(32, 128)
    report = opdiff.check(model, x, precision="fp8-row", recipe="weights-only")
    assert sorted(entry.source.module for entry in report.sensitivity) == ["0", "2", "4"]
    with torch.no_grad():
        exact = model(x)
        quantization.quantize_(model, CONFIGS["fp8 weights"])
        loss = float((model(x) - exact).norm() / exact.norm())
    assert report.outputs[0].drift == pytest.approx(loss, rel=1e-3)
