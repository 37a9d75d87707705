"""A program written against the first release, commit 9accde9. It passes on that one too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
import torch
from helpers import SAMPLE

import opdiff

MODEL = SAMPLE / "model.onnx"
INPUTS = dict(np.load(SAMPLE / "inputs.npz"))


class Norm(torch.nn.Module):
    def forward(self, x, gain=None):
        return gain * x / x.square().sum().sqrt()


def test_its_classes_are_built_and_read_as_they_were():
    source = opdiff.Source("norm", "model.py", 3)
    assert opdiff.Culprit("a", "Pow", "overflow", "", (), source).source.line == 3
    assert opdiff.Finding("a", "Pow", "overflow", "", (), source, "harmless").effect == "harmless"
    assert opdiff.Output("y", (1,), 0.5, 0.02).tolerance == 0.02
    assert opdiff.LossScale(1, 2).max == 2
    assert issubclass(opdiff.InputError, opdiff.OpdiffError)


def test_a_file_is_checked_fixed_and_reduced(tmp_path):
    options = opdiff.Options(precision="fp16", target="emulated", threads=1, max_memory="1G")
    files = {name: tmp_path / name for name in ("html", "junit", "markdown", "trace")}
    report = opdiff.check(MODEL, INPUTS, trace_tensors="all", **options, **files)
    assert (report.verdict, report.agrees, bool(report), report.sample) == (
        "diverged",
        False,
        False,
        0,
    )
    assert (report.culprit.op, report.culprit.source.module) == ("node_pow_2", "final_norm")
    assert [output.name for output in report.outputs] == ["logits"]
    assert report.findings[0].effect == "harmful"
    assert report.loss_scale is None
    assert report.text.startswith("DIVERGED")
    assert report.html == files["html"].read_text()
    assert opdiff.Report.load(files["trace"]).data == opdiff.Report(report.json, "").data
    with pytest.raises(AssertionError, match="node_pow_2"):
        opdiff.assert_agrees(MODEL, INPUTS, **options)
    opdiff.assert_agrees(MODEL, INPUTS, keep_fp32=["final_norm"], tolerance=0.05, **options)
    assert (
        "node_pow_2" in opdiff.fix(MODEL, INPUTS, to=tmp_path / "fixed.onnx", headroom=2).keep_fp32
    )
    assert opdiff.check(tmp_path / "fixed.onnx", INPUTS, reference=MODEL, target="emulated")
    assert (
        opdiff.reduce(MODEL, INPUTS, to=tmp_path / "repro", anonymize=True, **options).command[0]
        == "run"
    )
    with pytest.raises(opdiff.InputError):
        opdiff.check(MODEL, INPUTS, keep_fp32="nothing", **options)


def test_live_models_are_checked_captured_and_recorded(tmp_path):
    x = torch.tensor([3.0, 300.0])
    arguments = {"kwargs": {"gain": torch.tensor(2.0)}, "precision": "fp16"}
    assert opdiff.check(Norm().eval(), x, **arguments).culprit.cause == "overflow"
    capture = opdiff.capture(Norm().eval(), x, tmp_path / "norm.h5", **arguments)
    assert isinstance(capture, opdiff.Capture)
    assert opdiff.check(capture.path).culprit.cause == "overflow"
    layer = torch.nn.Linear(2, 2)
    assert opdiff.check(layer, x, loss=torch.sum, policy="torch-amp", loss_scale=2).agrees
    function = tf.function(lambda x: tf.sqrt(x * x))
    assert opdiff.check(function, x.numpy(), precision="fp16").culprit.type == "Mul"
    session = onnxruntime.InferenceSession(MODEL)
    assert opdiff.check(session, INPUTS, record=True).data["target"]["kind"] == "recorded"
    assert opdiff.check(opdiff.record(session, INPUTS, tmp_path / "ort.h5", tensors="pow*")).agrees


def test_a_sweep_merges_its_samples():
    quiet = {name: array / 1000 for name, array in INPUTS.items()}
    with ThreadPoolExecutor(1) as pool:
        report = opdiff.sweep(MODEL, [quiet, INPUTS], pool, chunk=1, in_flight=2, precision="bf16")
    assert len(report.data["samples"]) == 2
    assert report.agrees
