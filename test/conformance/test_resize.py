"""Resize at many sizes: ONNX Runtime's results lie inside the bounds, and wrong ones outside."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper
from test_runtime_ops import floats, model_of, opdiff, record

ALIGNMENTS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "asymmetric",
    "align_corners",
]
WIDTHS = [3, 6, 14, 20, 26, 49, 300]


def resizes(opset=19, **attributes):
    """From each width to many others. Most pixels are zero, so that no neighbour widens a bound."""
    feeds = {f"x{width}": np.maximum(floats(1, 4, 2, width) - 0.5, 0) for width in WIDTHS}
    nodes, constants = (
        [],
        [numpy_helper.from_array(np.float32([0, 0, 0, 0.2, 1, 1, 1, 1.1]), "region")],
    )
    for width, size in itertools.product(WIDTHS, [*range(2, 45), 64, 411]):
        name = f"from {width} to {size}"
        if opset == 10:
            operands, given = [], np.float32([1, 1, 1, (size + 0.5) / width])
        else:
            operands, given = ["region", ""], np.array([1, 4, 2, size])
        constants.append(numpy_helper.from_array(given, f"{name}/size"))
        if size != width:
            nodes.append(
                helper.make_node(
                    "Resize", [f"x{width}", *operands, f"{name}/size"], [name], **attributes
                )
            )
    return model_of(nodes, feeds, [node.output[0] for node in nodes], constants, opset), feeds


def judged(folder, model, feeds, recording):
    np.savez(folder / "recording.npz", **recording)
    return opdiff(folder, model, feeds, "--recorded", "recording.npz")


@pytest.mark.parametrize("alignment", [*ALIGNMENTS, "tf_crop_and_resize"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_the_nearest_at_a_tie_is_the_runtimes(alignment, rounding, tmp_path):
    model, feeds = resizes(coordinate_transformation_mode=alignment, nearest_mode=rounding)
    assert judged(tmp_path, model, feeds, record(model, feeds))["culprit"] is None


def test_the_nearest_in_opset_10_is_the_runtimes(tmp_path):
    model, feeds = resizes(opset=10)
    assert judged(tmp_path, model, feeds, record(model, feeds))["culprit"] is None


@pytest.mark.parametrize("alignment", ALIGNMENTS)
@pytest.mark.parametrize(
    "how",
    [
        {"mode": "linear"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic"},
        {"mode": "cubic", "antialias": 1, "cubic_coeff_a": -0.5},
        {"mode": "cubic", "exclude_outside": 1},
    ],
    ids=str,
)
def test_a_sound_interpolation_is_inside_its_bound(alignment, how, tmp_path):
    model, feeds = resizes(coordinate_transformation_mode=alignment, **how)
    assert judged(tmp_path, model, feeds, record(model, feeds))["culprit"] is None


def test_a_cubic_coefficient_that_is_off_by_a_thousandth_is_outside(tmp_path):
    model, feeds = resizes(mode="cubic")
    other, _ = resizes(mode="cubic", cubic_coeff_a=-0.749)
    assert (
        judged(tmp_path, model, feeds, record(other, feeds))["culprit"]["cause"] == "wrong-result"
    )
