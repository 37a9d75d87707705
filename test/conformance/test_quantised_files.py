"""What ONNX Runtime's quantiser writes, and what ONNX Runtime makes of the files of `fix`."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from test_recipes import scheme

from quantised import Graph, call, drift, in_runtime, outlier_stack


class Batches(quantization.CalibrationDataReader):
    def __init__(self, folder, scale=1):
        feeds = np.load(folder / "inputs.npz")
        self.batches = iter([{name: x * scale for name, x in feeds.items()}])

    def get_next(self):
        return next(self.batches, None)


def quantise(original, form, scale=1, **options):
    path = original.parent / f"{form}.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(original, path, **options)
        return path
    # Without that option it writes no QLinearWhere.
    unsigned = (
        {"activation_type": QuantType.QUInt8, "extra_options": {"ForceQuantizeNoInputCheck": True}}
        if form == "operator"
        else {}
    )
    kind = QuantFormat.QDQ if form == "qdq" else QuantFormat.QOperator
    quantization.quantize_static(
        original, path, Batches(original.parent, scale), kind, **unsigned | options
    )
    return path


def convnet(path, opset=17):
    """It has every op that has a QLinear twin."""
    graph = Graph(2)
    feeds = {"x": graph.normal(2, 3, 12, 12)}

    def conv(name, x, outputs, inputs):
        weights = graph.normal(outputs, inputs, 3, 3, scale=(4.5 * inputs) ** -0.5)
        return graph.op("Conv", name, x, weights, graph.normal(outputs, scale=0.1), pads=[1] * 4)

    stem = graph.op("Relu", "stem_act", conv("stem", "x", 8, 3))
    stem = graph.op("MaxPool", "pool", stem, kernel_shape=[2, 2], strides=[2, 2])
    branch = graph.op("LeakyRelu", "leak", conv("branch", stem, 8, 8), alpha=0.2)
    gate = graph.op("Sigmoid", "gate", graph.op("GlobalAveragePool", "squeeze", branch))
    total = graph.op("Add", "residual", graph.op("Mul", "excite", branch, gate), stem)
    chosen = graph.op("Where", "choose", graph.normal(1, 8, 6, 6) > 0, total, stem)
    joined = graph.op("Concat", "join", total, chosen, axis=1)
    pooled = graph.op("AveragePool", "average", joined, kernel_shape=[3, 3], strides=[3, 3])
    flat = graph.op("Flatten", "flat", pooled)
    logits = graph.op(
        "Gemm", "head", flat, graph.normal(6, 64, scale=0.1), graph.normal(6), transB=1
    )
    return graph.save(path, feeds, graph.op("Softmax", "scores", logits, axis=1), 2, opset)


def recurrent(path):
    graph = Graph(3)
    feeds = {"x": graph.random.integers(0, 30, (7, 2))}
    x = graph.op("Gather", "embed", graph.normal(30, 12), "x")
    weights = [graph.normal(2, 64, *size, scale=0.3) for size in ([12], [16])]
    bias = graph.normal(2, 128, scale=0.1)
    y = graph.op("LSTM", "lstm", x, *weights, bias, hidden_size=16, direction="bidirectional")
    return graph.save(path, feeds, graph.op("MatMul", "head", y, graph.normal(16, 5)), 4)


def fused_encoder(path):
    graph = Graph(4)
    feeds = {"x": graph.random.integers(0, 30, (2, 6), np.int32)}
    tables = graph.normal(30, 16), graph.normal(8, 16), graph.normal(30, 16)
    norm = graph.normal(16, scale=0.1) + 1, graph.normal(16, scale=0.1)
    runtime = {"domain": "com.microsoft"}
    x, _ = graph.op(
        "EmbedLayerNormalization", "embed", "x", "x", *tables, *norm, outputs=2, **runtime
    )
    weights = graph.normal(16, 48, scale=0.2), graph.normal(48, scale=0.1)
    y = graph.op("Attention", "attend", x, *weights, num_heads=2, **runtime)
    return graph.save(path, feeds, y, 3)


CONVNET_TWINS = (
    "QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool "
    "QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax QLinearWhere"
)
FILES = [
    (convnet, "operator", CONVNET_TWINS, "stem branch head"),
    (convnet, "qdq", "QuantizeLinear", "stem branch head"),
    (outlier_stack, "operator", "QLinearMatMul", "layer0 layer4"),
    (outlier_stack, "dynamic", "MatMulInteger", "layer0 layer4"),
    (convnet, "dynamic", "ConvInteger", "stem branch head"),
    (recurrent, "dynamic", "DynamicQuantizeLSTM", "embed lstm head"),
    (fused_encoder, "dynamic", "QAttention QEmbedLayerNormalization", "embed attend"),
]


@pytest.mark.parametrize(("make", "form", "types", "ranked"), FILES)
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_file_gives_what_onnx_runtime_gives(tmp_path, make, form, types, ranked, per_channel):
    original = make(tmp_path / "original.onnx")
    # Weights of seven bits give the same on every CPU.
    options = {
        "reduce_range": True,
        "per_channel": per_channel and (make, form) != (convnet, "dynamic"),
    }
    file = quantise(original, form, **options)
    assert set(types.split()) <= {node.op_type for node in onnx.load(file).graph.node}
    expected = in_runtime(file)
    loss = drift(expected, in_runtime(original))
    call("run", file, "--save-outputs", "outputs.npz")
    (got,) = np.load(tmp_path / "outputs.npz").values()
    assert drift(got, expected) < max(0.02 * loss, 1e-5)

    np.savez(
        tmp_path / "dump.npz", **{onnx.load(file).graph.output[0].name: in_runtime(file, threads=2)}
    )
    call("run", file, "--recorded", "dump.npz")

    # Put into the original, the file's quantisers lose what the file does.
    report = call("run", file, "--reference", original, "--tolerance", "0", exit_code=1)
    assert set(ranked.split()) <= {entry["op"] for entry in report["sensitivity"]}
    assert report["conversion"]["constants"] == []
    share = report["quantisation"]["trade"][0]["drift"] / loss
    # That leaves an LSTM's hidden state in float.
    assert 0.6 < share < 1.4 if make is recurrent else share == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("form", ["qdq", "operator", "dynamic"])
def test_the_list_of_fix_cures_the_file_in_the_real_quantiser(tmp_path, form):
    original = outlier_stack(tmp_path / "original.onnx")
    options = {"per_channel": True, "op_types_to_quantize": ["MatMul"]}
    file, exact = quantise(original, form, **options), in_runtime(original)
    assert drift(in_runtime(file), exact) > 0.3
    report = call("run", file, "--reference", original, exit_code=1)
    assert report["culprit"]["op"].startswith("layer2")
    assert "channel 11 of its activations" in report["text"]
    assert (report["sensitivity"][0]["op"], report["sensitivity"][0]["cause"]) == (
        "layer2",
        "outlier-channel",
    )

    kept = call("fix", file, "--reference", original, "-o", "fixed.onnx")["keep_fp32"]
    assert kept == ["layer2"]
    assert drift(in_runtime(tmp_path / "fixed.onnx"), exact) < 0.2
    again = quantise(original, form, **options, nodes_to_exclude=kept)
    assert drift(in_runtime(again), exact) < 0.2


def test_an_op_that_shares_the_quantiser_is_excluded_too(tmp_path):
    """The outlier is `gain`'s result, which stays quantised as long as `gain` is."""
    original = outlier_stack(tmp_path / "original.onnx")
    file, exact = quantise(original, "qdq", per_channel=True), in_runtime(original)
    kept = call("fix", file, "--reference", original, "-o", "fixed.onnx")["keep_fp32"]
    assert sorted(kept) == ["gain", "layer2"]
    assert (
        drift(in_runtime(quantise(original, "qdq", per_channel=True, nodes_to_exclude=kept)), exact)
        < 0.2
    )


def test_an_op_that_was_never_quantised_is_not_excluded(tmp_path):
    """Its operands and its Relu's result are quantised, but only for the products' sake."""
    graph = Graph()
    feeds = {"x": graph.normal(9, 16) * np.float32([300] + [1] * 15)}
    first, second = (graph.op("MatMul", name, "x", np.eye(16, dtype="f")) for name in "ab")
    x = graph.op("Relu", "act", graph.op("Add", "add", first, second))
    y = graph.op("MatMul", "head", x, graph.normal(16, 4) * np.float32([[0]] + [[1]] * 15))
    original = graph.save(tmp_path / "original.onnx", feeds, y, 2)
    file = quantise(original, "qdq", op_types_to_quantize=["MatMul"])
    kept = call("fix", file, "--reference", original, "-o", "fixed.onnx")["keep_fp32"]
    assert sorted(kept) == ["a", "b", "head"]


def test_products_pair_by_their_weights_where_no_name_is_left(tmp_path):
    original = outlier_stack(tmp_path / "original.onnx")
    model = onnx.load(quantise(original, "qdq", op_types_to_quantize=["MatMul"]))
    results = {name for node in model.graph.node for name in node.output} - {
        model.graph.output[0].name
    }
    new = {name: f"t{index}" for index, name in enumerate(sorted(results))}
    for index, node in enumerate(model.graph.node):
        node.name = f"n{index}"
        node.input[:] = [new.get(name, name) for name in node.input]
        node.output[:] = [new.get(name, name) for name in node.output]
    onnx.save(model, tmp_path / "renamed.onnx")
    report = call("run", tmp_path / "renamed.onnx", "--reference", original, exit_code=1)
    assert report["sensitivity"][0]["op"] == "layer2"


def test_calibration_on_smaller_inputs_is_named_as_clipping(tmp_path):
    original = convnet(tmp_path / "original.onnx")
    file = quantise(original, "qdq", scale=0.1)
    report = call("run", file, "--reference", original, "--tolerance", "0.1", exit_code=1)
    assert (report["culprit"]["op"], report["culprit"]["cause"]) == ("stem", "clipping")
    assert any(
        cure["works"] and "int8" in cure["flags"] for cure in report["quantisation"]["cures"]
    )


def test_wrong_scales_are_a_fault_of_conversion(tmp_path):
    original = convnet(tmp_path / "original.onnx")
    model = onnx.load(quantise(original, "qdq"))
    (scale,) = (x for x in model.graph.initializer if x.name == "constant2_scale")
    scale.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(scale) * -4, scale.name))
    onnx.save(model, tmp_path / "broken.onnx")
    flags = "--reference", original, "--tolerance", "0.1"
    report = call("run", tmp_path / "broken.onnx", *flags, exit_code=1)
    assert (report["culprit"]["op"], report["culprit"]["cause"]) == ("branch", "conversion")


RECIPES = ["fp8", "fp8-row", "fp8-block", "mxfp8", "int8", "int4", "mxfp4", "nvfp4"]
VARIED = ["int8 group=row", "int8 activations.element=int8", "mxfp8 scale=even", "fp8 element=e5m2"]


@pytest.mark.parametrize("recipe", RECIPES + VARIED)
@pytest.mark.parametrize("calibrated", [False, True])
def test_a_written_recipe_loses_what_its_emulation_does(tmp_path, recipe, calibrated):
    original = outlier_stack(tmp_path / "original.onnx", opset=11, layers=2, width=150)
    name, *settings = recipe.split()
    flags = ["--precision", name, *(f"--recipe={x}" for x in settings), "--tolerance", "2"]
    flags += ["--calibration", "inputs.npz"] * calibrated
    emulated = call("run", original, *flags)["outputs"][0]["drift"]
    assert call("fix", original, *flags, "-o", "fixed.onnx")["keep_fp32"] == []
    fixed = tmp_path / "fixed.onnx"
    onnx.checker.check_model(fixed, full_check=True)
    assert fixed.stat().st_size < 0.45 * original.stat().st_size
    if name.endswith("fp4"):  # ONNX Runtime has no kernel for it on a CPU
        results = ReferenceEvaluator(str(fixed)).run(None, dict(np.load(tmp_path / "inputs.npz")))
        assert drift(results[0], in_runtime(original)) == pytest.approx(emulated, rel=0.02)
        return
    assert drift(in_runtime(fixed), in_runtime(original)) == pytest.approx(emulated, rel=0.02)
    assert drift(in_runtime(fixed, optimised=True), in_runtime(original)) < 1.5 * emulated


@pytest.mark.parametrize("recipe", ["int8", "fp8", "int4"])
def test_an_old_opset_is_raised_to_hold_the_quantisers(tmp_path, recipe):
    graph = Graph()
    feeds = {"x": graph.normal(2, 4, 6, 6)}
    x = graph.op("Pad", "pad", "x", pads=[0, 0, 1, 1] * 2, value=0.5)
    x = graph.op("Clip", "clip", graph.op("Conv", "conv", x, graph.normal(6, 4, 3, 3)), max=6.0)
    x = graph.op("Slice", "slice", x, starts=[1], ends=[5], axes=[2])
    first, second = graph.op("Split", "split", x, axis=1, outputs=2)
    mean = graph.op("ReduceMean", "mean", second, axes=[1], keepdims=0)
    x = graph.op("Add", "add", first, graph.op("Unsqueeze", "raise", mean, axes=[1]))
    x = graph.op("Softmax", "softmax", graph.op("Mul", "cool", x, np.float32(0.1)), axis=2)
    original = graph.save(tmp_path / "original.onnx", feeds, x, 4, opset=9)
    emulated = call("run", original, "--precision", recipe)["outputs"][0]["drift"]
    call("fix", original, "--precision", recipe, "-o", "fixed.onnx")
    onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)
    got = in_runtime(tmp_path / "fixed.onnx")
    assert drift(got, in_runtime(original)) == pytest.approx(emulated, rel=0.02)


def modelopt_product(graph, form, weights):
    """As ModelOpt exports a linear layer. Gives it with the formula of both its operands."""
    trt, blocks = {"domain": "trt"}, {"axis": -1, "block_size": 32}
    if form == "fp8":

        def round_trip(name, x, peak):
            scale = np.float32(peak) / np.float32(448)
            codes = graph.op("TRT_FP8QuantizeLinear", f"{name}_q", x, scale, **trt)
            return graph.op("TRT_FP8DequantizeLinear", f"{name}_dq", codes, scale, **trt)

        x, w = round_trip("x", "x", 5), round_trip("w", weights, np.abs(weights).max())
        formula = scheme("e4m3")
    elif form == "nvfp4":
        scale, blocks["block_size"] = np.float32(5) / np.float32(6 * 448), 16
        codes, scales = graph.op(
            "TRT_FP4DynamicQuantize", "x_q", "x", scale, outputs=2, **trt, **blocks
        )
        scales = graph.op("DequantizeLinear", "x_scales", scales, scale)
        x = graph.op("DequantizeLinear", "x_dq", codes, scales, **blocks)
        w = graph.op("TRT_FP4QDQ", "w_qdq", weights, block_size=16, **trt)
        formula = scheme("e2m1", 1, 16, "two-level")
    else:
        parts = graph.op(
            "TRT_MXFP8DynamicQuantize", "x_q", "x", outputs=2, output_dtype=17, **trt, **blocks
        )
        x = graph.op("TRT_MXFP8DequantizeLinear", "x_dq", *parts, output_dtype=1, **trt, **blocks)
        grouped = weights.reshape(len(weights), -1, 32)
        powers = np.ceil(np.log2(np.abs(grouped).max(-1, keepdims=True) / 448))
        codes = (grouped / 2**powers).astype(ml_dtypes.float8_e4m3fn).reshape(weights.shape)
        scales = np.uint8(powers[..., 0] + 127)
        w = graph.op(
            "TRT_MXFP8DequantizeLinear", "w_dq", codes, scales, output_dtype=1, **trt, **blocks
        )
        formula = scheme("e4m3", 1, 32, "up")
    return graph.op("MatMul", "linear", x, graph.op("Transpose", "turn", w)), formula


@pytest.mark.parametrize(("form", "tolerance"), [("fp8", 0.2), ("nvfp4", 0.4), ("mxfp8", 0.2)])
def test_modelopts_quantisers_follow_their_formulas(tmp_path, form, tolerance):
    graph, plain = Graph(), Graph()
    x, weights = graph.normal(8, 64), graph.normal(24, 64)
    x[0, 0] = 5
    result, formula = modelopt_product(graph, form, weights)
    file = graph.save(tmp_path / "file.onnx", {"x": x}, result, 2, opset=23)
    call("run", file, "--save-outputs", "outputs.npz")
    assert drift(np.load(tmp_path / "outputs.npz")[result], formula(x) @ formula(weights).T) < 1e-6

    original = plain.save(
        tmp_path / "original.onnx", {"x": x}, plain.op("MatMul", "linear", "x", weights.T), 2
    )
    report = call("run", file, "--reference", original)
    assert report["outputs"][0]["tolerance"] == tolerance
    assert report["sensitivity"][0]["drift"] == pytest.approx(
        report["outputs"][0]["drift"], rel=0.1
    )
