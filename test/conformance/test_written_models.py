"""What `fix` and `reduce` write, as ONNX's checker and ONNX Runtime take it."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from test_runtime_ops import OPDIFF

SAMPLE = Path(__file__).parents[2] / "samples/rms_norm"


def write(command, path, *flags):
    words = [command, SAMPLE / "model.onnx", "--inputs", SAMPLE / "inputs.npz", "-o", path]
    subprocess.run([OPDIFF, *words, "--precision", "fp16", *flags], check=True)


def results(model, inputs):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model).run(None, dict(np.load(inputs)))[0]


def test_a_fixed_model_gives_what_its_original_gives(tmp_path):
    write("fix", tmp_path / "fixed.onnx")
    expected = results(SAMPLE / "model.onnx", SAMPLE / "inputs.npz")
    got = results(tmp_path / "fixed.onnx", SAMPLE / "inputs.npz")
    assert got.dtype == expected.dtype
    assert np.linalg.norm(got - expected) < 2e-2 * np.linalg.norm(expected)


def test_a_reproducer_gives_a_value_beyond_fp16(tmp_path):
    write("reduce", tmp_path / "repro", "--anonymize")
    assert results(tmp_path / "repro/model.onnx", tmp_path / "repro/inputs.npz").max() > 65504


def test_the_body_of_a_scan_is_converted(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        recurrence (float[1,8] start, float[5,1,8] rows, float[8,8] w) => (float[5,1,8] states) {
            squashed = Tanh(rows)
            last, states = Scan<num_scan_inputs = 1, body = step (float[1,8] state, float[1,8] row)
                    => (float[1,8] next, float[1,8] shown) {
                product = MatMul(state, w)
                total = Add(product, row)
                next = Tanh(total)
                shown = Neg(next)
            }>(start, squashed)
        }""")
    original, fixed, inputs = (
        tmp_path / name for name in ("scan.onnx", "fixed.onnx", "inputs.npz")
    )
    onnx.save(model, original)
    random = np.random.default_rng(0)
    shapes = {"start": (1, 8), "rows": (5, 1, 8), "w": (8, 8)}
    np.savez(inputs, **{x: random.normal(0, 0.3, shapes[x]).astype("f") for x in shapes})
    subprocess.run([OPDIFF, "fix", original, "--inputs", inputs, "-o", fixed], check=True)
    typed = onnx.shape_inference.infer_shapes(onnx.load(fixed))
    (scan,) = [node for node in typed.graph.node if node.op_type == "Scan"]
    body = onnx.helper.get_node_attr_value(scan, "body")
    types = {each.name: each.type.tensor_type.elem_type for each in body.value_info}
    assert types["product"] == onnx.TensorProto.FLOAT16
    expected = results(original, inputs)
    assert np.linalg.norm(results(fixed, inputs) - expected) < 2e-2 * np.linalg.norm(expected)
