"""ONNX Runtime's own ops, and quantised models, against ONNX Runtime itself."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

OPDIFF = Path(os.environ.get("OPDIFF_BUILD", Path(__file__).parents[2] / "build")) / "opdiff"
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype("f")


def ints(values):
    return np.array(values, "i")


def codes(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def model_of(nodes, feeds, outputs, constants=(), opset=21):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", inputs, results, constants)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def record(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip([x.name for x in session.get_outputs()], session.run(None, feeds), strict=True))


def opdiff(folder, model, feeds, *flags):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    np.savez(folder / "inputs.npz", **feeds)
    words = [OPDIFF, "run", "model.onnx", "--inputs", "inputs.npz", "--json", "-", *flags]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def case(kind, *inputs, outputs="y", domain="com.microsoft", **attributes):
    """None is an input that is left out, and "_" such an output."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    results = [name.strip("_") for name in outputs.split(" ")]
    node = helper.make_node(kind, names, results, domain=domain, **attributes)
    feeds = {name: x for name, x in zip(names, inputs, strict=True) if name}
    return pytest.param(model_of([node], feeds, filter(None, results)), feeds, id=kind)


def grouped(count, past, lengths, *more, packed=False, **attributes):
    """Four heads of width 16 share two."""
    operands = [floats(2, count, 64), floats(2, count, 32), floats(2, count, 32)]
    operands = [np.concatenate(operands, -1), None, None] if packed else operands
    cache = [floats(2, 2, past, 16), floats(2, 2, past, 16)] if past else [None, None]
    sizes = [ints(lengths) - 1, ints(max(lengths))]
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "outputs": "y keys values"}
    return case("GroupQueryAttention", *operands, *cache, *sizes, *more, **attributes)


def multi_head(*more, **attributes):
    operands = floats(2, 3, 16), floats(2, 3, 16), floats(2, 3, 16)
    return case("MultiHeadAttention", *operands, *more, num_heads=2, **attributes)


def sharing(count, past, lengths, *more, **attributes):
    """A layer with no keys and values of its own."""
    operands = floats(2, count, 64), floats(2, 0, 32), floats(2, 0, 32)
    cache = floats(2, 2, past, 16), floats(2, 2, past, 16)
    sizes = ints(lengths) - 1, ints(max(lengths))
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "outputs": "y keys values"}
    return case("GroupQueryAttention", *operands, *cache, *sizes, *more, **attributes)


def low_bits(bits, *more):
    """The depth of 40 does not fill its three blocks."""
    operands = floats(2, 3, 40), codes(5, 3, 2 * bits), floats(5, 3)
    return case("MatMulNBits", *operands, *more, K=40, N=5, bits=bits, block_size=16)


def angles(pairs):
    turns = floats(12, pairs)
    return np.cos(turns), np.sin(turns)


ROWS, GAINS = floats(2, 3, 8), floats(8)
PAST = floats(2, 2, 4, 8), floats(2, 2, 4, 8)
LEFT_PADDED = ints([[0, 0, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 1, 1]])
CASES = [
    case("FusedMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.3),
    case("FusedMatMul", floats(3, 2, 6, 4), floats(4, 2, 6, 5), transBatchA=1, transBatchB=1),
    case(
        "FusedMatMul",
        floats(4, 2, 3),
        floats(5, 2, 4),
        transBatchA=1,
        transBatchB=1,
        transA=1,
        transB=1,
    ),
    case("Gelu", ROWS),
    case("FastGelu", ROWS),
    case("FastGelu", ROWS, GAINS),
    case("BiasGelu", ROWS, GAINS),
    case("QuickGelu", ROWS),
    case("SimplifiedLayerNormalization", ROWS, floats(3, 8), domain="", axis=1, epsilon=0.1),
    case("SkipLayerNormalization", ROWS, floats(3, 8), GAINS),
    case(
        "SkipLayerNormalization",
        ROWS,
        floats(2, 3, 8),
        GAINS,
        floats(8),
        floats(8),
        outputs="y _ _ total",
        epsilon=0.1,
    ),
    case(
        "SkipSimplifiedLayerNormalization",
        ROWS,
        floats(2, 3, 8),
        GAINS,
        floats(8),
        outputs="y _ _ total",
    ),
    case(
        "EmbedLayerNormalization",
        ints([[3, 1, 4]]),
        ints([[0, 1, 1]]),
        floats(5, 8),
        floats(4, 8),
        floats(2, 8),
        GAINS,
        floats(8),
        ints([[1, 1, 0]]),
        outputs="y lengths",
    ),
    case("RotaryEmbedding", floats(2, 3, 16), np.array([4]), *angles(4)),
    case(
        "RotaryEmbedding",
        floats(2, 2, 3, 8),
        np.array([[0, 0, 1], [5, 6, 7]]),
        *angles(4),
        interleaved=1,
    ),
    case(
        "RotaryEmbedding",
        floats(2, 3, 16),
        np.array([1]),
        *angles(2),
        rotary_embedding_dim=4,
        num_heads=2,
    ),
    multi_head(),
    multi_head(floats(48), ints([2, 3]), scale=0.7),
    multi_head(None, ints([[0, 1, 1], [1, 1, 0]]), floats(1, 2, 3, 3), mask_filter_value=-2.0),
    multi_head(None, ints([np.tri(3), np.tri(3).T])),
    multi_head(None, LEFT_PADDED, None, *PAST, unidirectional=1, outputs="y keys values"),
    multi_head(None, ints([[0, 1, 1], [1, 1, 1]]), unidirectional=1),
    case("MultiHeadAttention", floats(2, 3, 16), *PAST, floats(48), num_heads=2),
    *(
        case(
            "MultiHeadAttention",
            floats(2, count, 16),
            *floats(2, 2, 5, 16),
            num_heads=2,
            unidirectional=1,
        )
        for count in (1, 3)
    ),
    case("Attention", ROWS, floats(8, 24), floats(24), ints([3, 1]), num_heads=2),
    case(
        "Attention",
        ROWS,
        floats(8, 48),
        floats(48),
        LEFT_PADDED,
        np.stack(PAST),
        num_heads=2,
        unidirectional=1,
        outputs="y cache",
    ),
    case("Attention", ROWS, floats(8, 12), floats(12), num_heads=2, qkv_hidden_sizes=[2, 2, 8]),
    grouped(5, 0, [5, 5]),
    grouped(5, 0, [3, 5]),
    grouped(1, 6, [7, 4]),
    grouped(1, 9, [7, 4], *angles(8), do_rotary=1),
    grouped(5, 0, [5, 5], *angles(8), packed=True, do_rotary=1, rotary_interleaved=1),
    grouped(5, 0, [5, 5], local_window_size=2, softcap=1.5, scale=0.4),
    grouped(1, 6, [7, 7], *angles(8), np.array([[2], [9]]), floats(2, 1, 1, 7), do_rotary=1),
    grouped(5, 0, [5, 5], smooth_softmax=1),
    grouped(5, 0, [5, 5], None, None, None, None, floats(4)),
    grouped(5, 0, [5, 5], local_window_size=0),
    grouped(1, 6, [7, 7], local_window_size=0),
    grouped(3, 0, [3, 3], *angles(8), np.array([[4, 0, 9], [1, 1, 1]]), do_rotary=1),
    sharing(1, 6, [6, 4]),
    sharing(1, 6, [6, 6], *angles(8), do_rotary=1, local_window_size=3),
    sharing(5, 5, [5, 5], *angles(8), do_rotary=1),
    sharing(1, 9, [6, 6]),
    low_bits(4),
    low_bits(4, codes(5, 2), None, floats(5)),
    low_bits(4, floats(5, 3)),
    low_bits(8, codes(5, 3)),
    low_bits(2, codes(5, 1)),
    case("GatherBlockQuantized", codes(6, 16), ints([[5, 0, 2]]), floats(6, 2), block_size=16),
    case("GatherBlockQuantized", codes(6, 16), ints([6, -6, -7, -1]), floats(6, 2), block_size=16),
    case(
        "GatherBlockQuantized",
        codes(6, 32),
        ints([1, 4]),
        floats(6, 2),
        codes(6, 2),
        block_size=16,
        bits=8,
    ),
]


@pytest.mark.parametrize(("model", "feeds"), CASES)
def test_an_op_gives_what_the_runtime_gives(model, feeds, tmp_path):
    expected = record(model, feeds)
    report = opdiff(tmp_path, model, feeds, "--save-outputs", "outputs.npz")
    assert report["verdict"] == "agree"
    got = np.load(tmp_path / "outputs.npz")
    for name, values in expected.items():
        np.testing.assert_allclose(
            got[name], values, 1e-5, 1e-5 * np.abs(values).max(), err_msg=name
        )
    np.savez(tmp_path / "recording.npz", **expected)
    judged = opdiff(tmp_path, model, feeds, "--recorded", "recording.npz")
    assert (judged["verdict"], judged["not_judged"]) == ("agree", [])


def test_a_query_that_sees_no_key_gives_nan_as_in_the_runtime(tmp_path):
    bias = floats(1, 2, 3, 3)
    bias[0, 1, 2] = -np.inf
    model, feeds = multi_head(None, None, bias).values
    expected = record(model, feeds)["y"]
    opdiff(tmp_path, model, feeds, "--save-outputs", "outputs.npz")
    assert np.isnan(expected).any()
    np.testing.assert_allclose(np.load(tmp_path / "outputs.npz")["y"], expected, atol=1e-5)


def quantised_layers(code, scale, depth=12, width=256):
    """Products with a quantiser after each. Gives the model and its feeds."""
    constants = [
        helper.make_tensor("zero", code, [], [0]),
        numpy_helper.from_array(np.float32(scale), "scale"),
    ]
    nodes, outputs, last = [], [], "x"
    for layer in range(depth):
        weights = np.linalg.qr(floats(width, width))[0]
        constants.append(numpy_helper.from_array(weights, f"w{layer}"))
        nodes += [
            helper.make_node("MatMul", [last, f"w{layer}"], [f"sum{layer}"]),
            helper.make_node("QuantizeLinear", [f"sum{layer}", "scale", "zero"], [f"q{layer}"]),
            helper.make_node("DequantizeLinear", [f"q{layer}", "scale", "zero"], [f"y{layer}"]),
        ]
        last = f"y{layer}"
        outputs += [f"sum{layer}", last, *([f"q{layer}"] if code == TensorProto.INT8 else [])]
    feeds = {"x": floats(512, width)}
    return model_of(nodes, feeds, outputs, constants), feeds


@pytest.mark.parametrize(
    ("code", "scale"),
    [(TensorProto.INT8, 0.04), (TensorProto.INT4, 0.4), (TensorProto.FLOAT8E4M3FN, 0.02)],
)
def test_flips_between_steps_raise_no_alarm(code, scale, tmp_path):
    model, feeds = quantised_layers(code, scale)
    np.savez(tmp_path / "recording.npz", **record(model, feeds))
    targets = [["--precision", "fp32"], ["--precision", "fp16"], ["--recorded", "recording.npz"]]
    reports = [opdiff(tmp_path, model, feeds, "--outputs", "y11", *flags) for flags in targets]
    assert [report["verdict"] for report in reports] == ["agree"] * 3
    assert {op["precision"] for op in reports[1]["ops"]} == {"fp16"}
    assert "quantisation steps" in reports[1]["outputs"][0]["exemption"]


def test_unseen_flips_excuse_little_more_than_the_noise_of_quantising(tmp_path):
    depth, scale = 48, 0.04
    model, feeds = quantised_layers(TensorProto.INT8, scale, depth)
    sound = record(model, feeds)["y47"]
    # Two runs that round independently, with an error of a step over the root of 12 in each layer.
    noise = scale * np.sqrt(2 * depth / 12)
    reports = []
    for output in (sound, sound + np.float32(1.2 * noise) * floats(*sound.shape)):
        np.savez(tmp_path / "recording.npz", y47=output)
        flags = ["--outputs", "y47", "--recorded", "recording.npz"]
        reports.append(opdiff(tmp_path, model, feeds, *flags))
    assert reports[0]["verdict"] == "agree"
    assert reports[0]["outputs"][0]["tolerance"] < 1.3 * noise
    assert reports[1]["culprit"]["cause"] == "wrong-result"


def test_an_overflow_behind_a_quantiser_is_no_flip(tmp_path):
    model, feeds = quantised_layers(TensorProto.INT8, 4000, depth=2)
    report = opdiff(tmp_path, model, {"x": feeds["x"] * 1e5}, "--precision", "fp16")
    assert (report["culprit"]["op"], report["culprit"]["cause"]) == ("sum0", "overflow")


def test_a_quantiser_that_rounds_down_is_blamed(tmp_path):
    model, feeds = quantised_layers(TensorProto.INT8, 0.04, depth=1)
    recording = record(model, feeds)
    recording["q0"] = np.floor(recording["sum0"] / np.float32(0.04)).clip(-128, 127).astype("b")
    np.savez(tmp_path / "recording.npz", **recording)
    culprit = opdiff(tmp_path, model, feeds, "--recorded", "recording.npz")["culprit"]
    assert (culprit["op"], culprit["cause"]) == ("q0", "wrong-result")
