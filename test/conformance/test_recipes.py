"""Every recipe against its formula, written over ml_dtypes' casts, element by element."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from quantised import Graph, call

F = np.float32
FLOATS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
INTEGERS = {"int8": 127, "uint8": 255, "int4": 7, "uint4": 15}
ALL = 1 << 30


def scheme(element, rows=ALL, length=ALL, scale="exact", least=1e-12):
    """Gives a function of a matrix whose rows run along the summed axis."""
    largest = F(INTEGERS.get(element) or ml_dtypes.finfo(FLOATS[element]).max)

    def of_group(x, whole):
        peak = np.abs(x).max()
        if element.startswith("u"):
            low, high = min(x.min(), 0), max(x.max(), 0)
            step = F(max(high - low, least)) / largest
            zero = np.rint(-low / step)
            return (np.clip(np.rint(x / step) + zero, 0, largest) - zero) * step
        if peak == 0:
            return x
        top = np.floor(np.log2(largest))
        overall = np.abs(whole).max() / (448 * largest)
        step = F(
            {
                "exact": max(peak, F(least)) / largest,
                "floor": 2 ** (np.floor(np.log2(np.float64(peak))) - top),
                "ceil": 2 ** (np.ceil(np.log2(np.float64(peak))) - top),
                "up": 2 ** np.ceil(np.log2(np.float64(peak / largest))),
                "two-level": F(np.clip(peak / largest / overall, 2**-6, 448).astype(FLOATS["e4m3"]))
                * overall,
            }[scale]
        )
        codes = np.clip(x / step, -largest, largest)
        return (np.rint(codes) if element in INTEGERS else F(codes.astype(FLOATS[element]))) * step

    def quantise(x):
        result = np.empty_like(x)
        for row in range(0, x.shape[0], rows):
            for first in range(0, x.shape[1], length):
                block = np.s_[row : row + rows, first : first + length]
                result[block] = of_group(x[block], x)
        return result

    return quantise


def both(*arguments):
    return scheme(*arguments), scheme(*arguments)


# Each has its activations' formula and its weights'.
RECIPES = {
    "fp8": both("e4m3"),
    "fp8-row": both("e4m3", 1),
    "fp8-block": (scheme("e4m3", 1, 128, least=1e-4), scheme("e4m3", 128, 128, least=1e-4)),
    "mxfp8": both("e4m3", 1, 32, "up"),
    "int8": (scheme("uint8"), scheme("int8", 1)),
    "mxfp4": both("e2m1", 1, 32, "floor"),
    "nvfp4": both("e2m1", 1, 16, "two-level"),
    "int4": (np.copy, scheme("uint4", 1, 128)),
    "fp8 element=e5m2": both("e5m2"),
    "fp8-row element=e4m3fnuz": both("e4m3fnuz", 1),
    "mxfp8 element=e5m2fnuz scale=floor": both("e5m2fnuz", 1, 32, "floor"),
    "mxfp4 scale=ceil group=24": both("e2m1", 1, 24, "ceil"),
    "int8 activations.element=int8 activations.group=row": both("int8", 1),
    "int8 weights-only group=3x20": (np.copy, scheme("int8", 3, 20)),
    "int4 element=int4 group=32": (np.copy, scheme("int4", 1, 32)),
}


def flags_of(recipe):
    name, *settings = recipe.split()
    return ["--precision", name, *(f"--recipe={x}" for x in settings), "--ranking", "none"]


def varied(graph, *shape):
    """Rows and columns differ in size, and one group is all zeros."""
    x = graph.normal(*shape) * np.exp(graph.normal(shape[-1]) + graph.normal(*shape[:-1], 1))
    x[0, :40] = 0
    return x


def largest_error(graph, path, feeds, result, expected, flags):
    """Of the target's result, whose extremes the report gives."""
    error = graph.op("Sub", "error", result, F(expected))
    model = graph.save(path / "model.onnx", feeds, error, expected.ndim)
    target = call("run", model, *flags, "--tolerance", "1e30")["outputs"][0]["target"]
    assert target["nan"] == 0
    return max(-target["min"], target["max"])


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("side", ["activations", "weights"])
def test_each_value_is_the_formulas(tmp_path, recipe, side, transposed):
    """The other operand is an identity, so the product is the quantised tensor itself."""
    if side == "activations" and RECIPES[recipe][0] is np.copy:
        pytest.skip("they are not quantised")
    graph = Graph()
    x, identity = varied(graph, 150, 203), np.eye(203, dtype="f")
    laid = x.T.copy() if transposed else x
    if side == "weights":
        feeds, expected = {"x": identity}, RECIPES[recipe][1](x).T
        result = graph.op("Gemm", "product", "x", laid, transB=1 - transposed)
    else:
        feeds, expected = {"x": laid}, RECIPES[recipe][0](x)
        result = graph.op("Gemm", "product", "x", identity, transA=transposed)
    flags = [*flags_of(recipe), f"--recipe={side}-only"]
    assert largest_error(graph, tmp_path, feeds, result, expected, flags) == 0


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("overflow", ["saturate", "nan"])
def test_every_half_precision_value_is_cast_as_by_ml_dtypes(tmp_path, element, overflow):
    if (element, overflow) == ("e2m1", "nan"):
        pytest.skip("it has no NaN")
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = F(halves[np.isfinite(halves)])
    x = np.concatenate([x, np.nextafter(x, F(np.inf)), np.nextafter(x, F(-np.inf))])[:, None]
    largest = float(ml_dtypes.finfo(FLOATS[element]).max)
    expected = F(
        (np.clip(x, -largest, largest) if overflow == "saturate" else x).astype(FLOATS[element])
    )
    graph = Graph()
    result = graph.op("MatMul", "product", "x", np.ones((1, 1), "f"))
    same = graph.op("Equal", "same", result, expected)
    both_nan = graph.op("And", "both_nan", graph.op("IsNaN", "nan", result), np.isnan(expected))
    right = graph.op("Cast", "right", graph.op("Or", "either", same, both_nan), to=1)
    model = graph.save(tmp_path / "model.onnx", {"x": x}, right, 2)
    recipe = f"fp8 element={element} overflow={overflow} activations-only"
    flags = [*flags_of(recipe), f"--recipe=range:product=-{largest}:{largest}", "--tolerance=1e30"]
    assert call("run", model, *flags)["outputs"][0]["target"]["min"] == 1


@pytest.mark.parametrize("recipe", list(RECIPES)[:8])
@pytest.mark.parametrize("kernel", [1, 3])
def test_a_convolution_is_a_product_of_patches(tmp_path, recipe, kernel):
    graph = Graph()
    images, weights = graph.normal(2, 20, 7, 6), graph.normal(9, 20, kernel, kernel)
    padded = np.pad(images, [(0, 0), (0, 0), *[(kernel // 2, kernel // 2)] * 2])
    patches = sliding_window_view(padded, (kernel, kernel), (2, 3)).transpose(0, 2, 3, 1, 4, 5)
    of_activations, of_weights = RECIPES[recipe]
    rows = of_activations(patches.reshape(2 * 7 * 6, -1))
    expected = (
        (rows @ of_weights(weights.reshape(9, -1)).T).reshape(2, 7, 6, 9).transpose(0, 3, 1, 2)
    )
    result = graph.op("Conv", "product", "x", weights, pads=[kernel // 2] * 4)
    assert largest_error(graph, tmp_path, {"x": images}, result, expected, flags_of(recipe)) < 1e-4


@pytest.mark.parametrize("form", ["einsum", "behind a transpose", "weights first", "fused"])
def test_groups_run_along_the_summed_axis_in_any_form(tmp_path, form):
    graph = Graph()
    x, weights = varied(graph, 10, 70), varied(graph, 12, 70)
    of_activations, of_weights = RECIPES["mxfp4"]
    expected = of_activations(x) @ of_weights(weights).T
    if form == "einsum":
        x, expected = x.reshape(2, 5, 70), expected.reshape(2, 5, 3, 4)
        result = graph.op(
            "Einsum", "product", "x", weights.reshape(3, 4, 70), equation="btk,hdk->bthd"
        )
    elif form == "behind a transpose":
        result = graph.op("MatMul", "product", "x", graph.op("Transpose", "turn", weights))
    elif form == "weights first":
        x, expected = x.T.copy(), expected.T
        result = graph.op("MatMul", "product", weights, "x")
    else:
        result = graph.op("FusedMatMul", "product", "x", weights, transB=1, domain="com.microsoft")
    error = largest_error(graph, tmp_path, {"x": x}, result, expected, flags_of("mxfp4"))
    assert error < 1e-5 * np.abs(expected).max()


def test_pairs_of_int8_products_saturate_at_16_bits(tmp_path):
    graph = Graph()
    x, weights = graph.random.uniform(0, 1, (6, 64)).astype("f"), np.sign(graph.normal(64, 8))
    step = x.max() / 255
    codes, signs = np.rint(x / step), 127 * weights
    pairs = codes[:, 0::2, None] * signs[0::2] + codes[:, 1::2, None] * signs[1::2]
    expected = np.clip(pairs, -32768, 32767).sum(1) * step / 127
    assert np.abs(expected - x @ weights).max() > 0.5
    result = graph.op("MatMul", "product", "x", weights)
    flags = flags_of("int8 sums=int16-pairs")
    assert largest_error(graph, tmp_path, {"x": x}, result, expected, flags) < 1e-4
