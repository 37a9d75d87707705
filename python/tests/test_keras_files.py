"""Keras beyond a live TensorFlow model: its files, and its other back ends."""

import json
import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import drift

import opdiff
from opdiff.binary import binary_path
from opdiff.keras_files import keras_files_among, run_with_exports


def command(*words):
    """What `opdiff` does with such files, without importing TensorFlow again."""
    words = list(map(str, words))
    return run_with_exports(str(binary_path()), words, keras_files_among(words))


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_the_command_runs_a_keras_file_whatever_its_name(suffix, tmp_path, capfd):
    pixels, extra = keras.Input((4, 4, 2), name="pixels"), keras.Input((3,), name="extra")
    y = keras.layers.BatchNormalization()(keras.layers.Conv2D(3, 3)(pixels))
    y = keras.layers.Add()([keras.layers.GlobalAveragePooling2D()(y), extra])
    model = keras.Model([pixels, extra], y)
    model.save(tmp_path / f"model{suffix}")
    path = (tmp_path / f"model{suffix}").rename(tmp_path / "download")
    inputs = {"pixels": np.full((2, 4, 4, 2), 1e5, "f"), "extra": np.ones((2, 3), "f")}
    np.savez(tmp_path / "inputs.npz", **inputs)
    words = "run", path, "--inputs", tmp_path / "inputs.npz"
    assert command(*words, "--save-outputs", tmp_path / "outputs.npz") == 0
    assert drift(np.load(tmp_path / "outputs.npz")["output"], model([*inputs.values()])) < 1e-6
    assert command(*words, "--precision", "fp16") == 1
    assert "variables.meta" not in capfd.readouterr().out
    assert command(*words, "--json", path) == 2 and keras_files_among(["run", str(path)])


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_code_in_a_keras_file_is_never_run(suffix, tmp_path, capfd):
    witness = tmp_path / "witness"
    name = str(witness)
    layer = keras.layers.Lambda(lambda x, name=name: (open(name, "w").close(), x)[1])  # noqa: PTH123
    keras.Sequential([keras.Input((2,)), layer]).save(tmp_path / f"model{suffix}")
    witness.unlink()
    assert command("run", tmp_path / f"model{suffix}") == 2
    assert "safe mode" in capfd.readouterr().err and not witness.exists()


def test_a_program_that_jax_compiled_gets_a_way_around(tmp_path):
    definition = tf.compat.v1.GraphDef()
    definition.node.add(name="x", op="Placeholder").attr["dtype"].type = 1
    definition.node.add(name="y", op="XlaCallModule", input=["x"])
    (tmp_path / "graph.pb").write_bytes(definition.SerializeToString())
    report = opdiff.check(tmp_path / "graph.pb", np.ones(2, "f"))
    assert report.verdict == "incomplete" and "KERAS_BACKEND=tensorflow" in report.text


ON_PYTORCH = """
import keras, numpy as np, opdiff, opdiff.keras

class Energy(keras.layers.Layer):
    def call(self, x):
        squares = keras.ops.square(x)  # here
        return squares / (1 + squares)

keras.mixed_precision.set_global_policy("mixed_float16")
layers = [keras.layers.Dense(8), Energy(), keras.layers.Dense(2)]
model = keras.Sequential([keras.Input((4,)), *layers])
model.compile("adam", "mse")
x = np.random.default_rng(0).standard_normal((24, 4), "f")
callback = opdiff.keras.Watch()
model.fit(x, x[:, :2], 6, callbacks=[callback], verbose=0)
assert callback.report.agrees, callback.report
x[12:] *= 1000
try:
    model.fit(x, x[:, :2], 6, shuffle=False, callbacks=[callback], verbose=0)
except opdiff.Diverged as error:
    print(error.report.json)
"""


def test_on_the_pytorch_back_end_the_callback_uses_the_pytorch_watcher(tmp_path):
    (tmp_path / "train.py").write_text(ON_PYTORCH)
    environment = os.environ | {"KERAS_BACKEND": "torch"}
    words = [sys.executable, tmp_path / "train.py"]
    done = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    culprit = json.loads(done.stdout)["culprit"]
    assert culprit["op"].startswith("aten.") and culprit["source"]["text"].endswith("# here")
    assert (culprit["cause"], culprit["step"]) == ("overflow", 2)
