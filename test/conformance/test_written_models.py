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
