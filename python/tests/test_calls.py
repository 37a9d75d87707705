"""What needs no framework."""

import html
import subprocess
import sys

import numpy as np
import pytest
from helpers import SAMPLE

import opdiff

MODEL = SAMPLE / "model.onnx"
INPUTS = dict(np.load(SAMPLE / "inputs.npz"))


def test_a_report_is_typed_and_is_false_if_the_run_diverged():
    report = opdiff.check(MODEL, INPUTS, precision="fp16")
    assert not report
    assert report.verdict == "diverged"
    assert report.culprit.source == opdiff.Source("final_norm", "samples/rms_norm/model.py", 20)
    assert [(x.op, x.effect) for x in report.findings] == [("node_pow_2", "harmful")]
    assert report.outputs[0].drift > report.outputs[0].tolerance == 0.02
    assert repr(report).startswith("DIVERGED")
    assert opdiff.check(MODEL, SAMPLE / "inputs.npz", precision="fp16", keep_fp32=["*norm*"])


def test_a_notebook_gets_the_page_inside_a_frame(tmp_path):
    report = opdiff.check(MODEL, INPUTS, precision="fp16", html=tmp_path / "page.html")
    frame = report._repr_html_()
    assert frame.count("<") == 2
    page = frame.split('srcdoc="')[1].split('"')[0]
    assert html.unescape(page) == (tmp_path / "page.html").read_text()


def test_an_assertion_fails_with_the_text_report():
    with pytest.raises(AssertionError, match=r"^DIVERGED .* overflow in node_pow_2"):
        opdiff.assert_agrees(MODEL, INPUTS, precision="fp16")
    with pytest.raises(AssertionError, match=r"^INCOMPLETE"):
        opdiff.assert_agrees(MODEL, INPUTS, max_memory=100)


def test_options_of_every_form_reach_the_binary():
    (name,) = INPUTS
    shape = INPUTS[name].shape
    report = opdiff.check(MODEL, shape={name: shape}, range={name: (3, 3)}, outputs="logits")
    assert "x [16,32], all 3" in " ".join(report.data["notes"])


def test_bad_calls_name_their_cause():
    with pytest.raises(TypeError, match="did you mean 'precision'"):
        opdiff.check(MODEL, INPUTS, precison="fp16")
    with pytest.raises(opdiff.InputError, match="matches no op"):
        opdiff.check(MODEL, INPUTS, keep_fp32="--help")
    with pytest.raises(opdiff.InputError, match="booleans, integers and floats"):
        opdiff.check(MODEL, np.array(["text"]))
    with pytest.raises(TypeError, match="but got dict"):
        opdiff.check({}, INPUTS)


def test_a_reproducer_fails_again_under_the_command(tmp_path):
    report = opdiff.reduce(MODEL, INPUTS, to=tmp_path / "repro", precision="fp16", anonymize=True)
    words = [sys.executable, "-m", "opdiff", *report.command]
    again = subprocess.run(words, cwd=tmp_path / "repro", capture_output=True, text=True)
    assert again.returncode == 1
    assert "overflow" in again.stdout


def test_no_framework_is_imported_for_a_file():
    code = f"import sys, opdiff; opdiff.check({str(MODEL)!r}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "opdiff.checking" in modules
    assert not {"torch", "tensorflow", "onnx", "onnxruntime"} & set(modules)
