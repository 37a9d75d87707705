"""Writes this folder's files. It must run on the first release's package and command.

git worktree add ../first 9accde9 && make -C ../first build
OPDIFF_BINARY=../first/build/opdiff PYTHONPATH=../first/python python make.py
"""

import json
import lzma
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
import torch

import opdiff

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "system"))

from first_release import commands, outcome_of, prepare  # noqa: E402

BINARY = Path(os.environ["OPDIFF_BINARY"]).resolve()


def keep(name, content):
    (HERE / f"{name}.xz").write_bytes(lzma.compress(content))


def write_captures():
    x = np.array([[3, 300, 5], [400, 7, 0.5]], "f")
    torch.manual_seed(0)
    layer = torch.nn.Linear(3, 2).eval()
    opdiff.capture(
        layer, torch.tensor(10 * x), "torch.h5", loss=lambda y: y.square().sum(), precision="fp16"
    )
    opdiff.capture(tf.function(lambda x: tf.sqrt(x * x)), x, "tensorflow.h5", precision="fp16")
    session = onnxruntime.InferenceSession("samples/rms_norm/model.onnx")
    opdiff.record(session, dict(np.load("samples/rms_norm/inputs.npz")), "onnxruntime.h5")
    return ["torch.h5", "tensorflow.h5", "onnxruntime.h5"]


with tempfile.TemporaryDirectory() as folder:
    prepare(Path(folder))
    os.chdir(folder)
    outcomes = {line: outcome_of(BINARY, line, folder) for line in commands()}
    sources = {
        "loss-scale.h5": commands()[4],
        "recorded.h5": commands()[8],
        "conversion.h5": commands()[14],
    }
    for name, line in sources.items():
        outcome_of(BINARY, f"{line} --trace {name}", folder)
    shutil.copy("a.h5", "overflow.h5")
    for name in [*write_captures(), "overflow.h5", *sources]:
        keep(name, Path(name).read_bytes())
        outcomes[f"run {name}"] = outcome_of(BINARY, f"run {name}", folder)
    for name in ["overflow.h5", *sources]:
        outcomes[f"report {name}"] = outcome_of(BINARY, f"report {name}", folder)
    keep("outcomes.json", json.dumps(outcomes).encode())
