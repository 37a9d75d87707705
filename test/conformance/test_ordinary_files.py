"""Files as NumPy, ml_dtypes, safetensors and ONNX themselves write them."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from safetensors.numpy import save_file
from test_runtime_ops import OPDIFF, model_of

X = np.float32([[1.5, -2, 0.25], [96, 0, -0.125]])
MODEL = model_of([helper.make_node("Neg", ["x"], ["y"])], {"x": X}, ["y"])


@pytest.fixture(autouse=True)
def in_a_folder_with_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "model.onnx")


def call(*words):
    done = subprocess.run([OPDIFF, *words], capture_output=True, text=True, check=False)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def assert_reads(inputs):
    code, text = call("run", "model.onnx", "--inputs", inputs, "--save-outputs", "y.npz")
    assert code == 0, text
    np.testing.assert_array_equal(np.load("y.npz")["y"], -X)
    return text


def assert_refuses(cause, *words):
    code, text = call("run", *words)
    assert code == 2
    assert cause in text


NO_TENSORS = ["cat.jpg", b"bytes", None, {"epoch": 3}, np.datetime64("2020"), np.ones(2, "c8")]


@pytest.mark.parametrize("note", NO_TENSORS, ids=repr)
def test_what_lies_beside_the_tensors_is_ignored(note):
    np.savez("inputs.npz", note=note, x=X)
    assert '"note"' in assert_reads("inputs.npz")
    np.savez("unnamed.npz", X, note)
    assert_reads("unnamed.npz")
    np.savez("recording.npz", note=note, x=X, y=-X)
    assert call("run", "model.onnx", "--recorded", "recording.npz")[0] == 0
    assert call("diff", "recording.npz", "recording.npz")[0] == 0


@pytest.mark.parametrize(
    ("value", "cause"),
    [(None, "pickled"), ("cat.jpg", "text"), (X.astype(ml_dtypes.float8_e4m3fn), "ml_dtypes")],
)
def test_an_input_that_is_no_tensor_is_refused(value, cause):
    np.savez("inputs.npz", x=value)
    assert_refuses(cause, "model.onnx", "--inputs", "inputs.npz")
    assert_refuses(cause, "model.onnx", "--inputs", "x=inputs.npz")


def test_bfloat16_from_ml_dtypes_is_read():
    np.save("x.npy", X.astype(ml_dtypes.bfloat16))
    assert_reads("x.npy")
    np.savez("inputs.npz", x=np.asfortranarray(X.astype(ml_dtypes.bfloat16)))
    assert_reads("inputs.npz")


@pytest.mark.parametrize("small", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_fp8_in_safetensors_is_read_or_ignored(small):
    save_file({"x": X, "weight": X.astype(small), "phase": np.ones(2, "c8")}, "beside.safetensors")
    assert_reads("beside.safetensors")
    save_file({"x": X.astype(small)}, "itself.safetensors")
    assert_reads("itself.safetensors")


@pytest.mark.parametrize(
    "how",
    [
        {"delimiter": ","},
        {"delimiter": ";", "newline": "\r\n", "header": "a;b;c"},
        {"encoding": "utf-16"},
    ],
    ids=str,
)
def test_a_table_as_text_is_named(how):
    np.savetxt("x.csv", X, **how)
    assert_refuses("CSV", "model.onnx", "--inputs", "x.csv")
    assert_refuses("CSV", "model.onnx", "--inputs", "x=x.csv")


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("name", ["model.onnxtxt", "model.textproto", "model.json"])
def test_a_model_as_text_is_named(name):
    onnx.save(MODEL, name)
    assert_refuses("ONNX model in a text form", name)
