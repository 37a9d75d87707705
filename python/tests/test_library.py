"""The engine inside the interpreter, and the executable in its place."""

import _thread
import io
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from helpers import SAMPLE

import opdiff
from opdiff import _native, progress
from opdiff.binary import binary_path

MODEL = SAMPLE / "model.onnx"
X = np.load(SAMPLE / "inputs.npz")["x"]
# FP16 holds the square of one of them.
SMALL, LARGE = np.full(2, 3, "f"), np.full(2, 300, "f")

NEIGHBOURS = """
import h5py, numpy, onnx, onnxruntime, torch, tensorflow as tf
x = numpy.load(sys.argv[2])["x"]
"""
OURS = """
import opdiff
assert opdiff.check(sys.argv[1], sys.argv[2], trace="bug.h5", threads=1).agrees
"""
TOGETHER = """
import threadpoolctl
def pools():
    return [(pool["filepath"], pool["num_threads"]) for pool in threadpoolctl.threadpool_info()]
before = pools()
session = onnxruntime.InferenceSession(onnx.load(sys.argv[1]).SerializeToString())
assert opdiff.check(session, x, record=True, threads=1).agrees
assert opdiff.check("bug.h5", precision="fp16").culprit.op == "node_pow_2"
assert opdiff.check(tf.function(tf.square), x * 0 + 300, precision="fp16").culprit.type == "Square"
assert h5py.File("bug.h5")["opdiff_format"][()] == 1
gram = x.astype("d") @ x.T
assert numpy.allclose(torch.tensor(x) @ torch.tensor(x).T, gram, atol=1e-4 * gram.max())
assert numpy.allclose(tf.matmul(x, x.T), gram, atol=1e-4 * gram.max())
assert before and set(before) <= set(pools())
"""


def saved(path, text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}'), path)
    return path


@pytest.fixture
def square(tmp_path):
    return saved(tmp_path / "square.onnx", "g (float[2] x) => (float[2] y) { y = Mul(x, x) }")


@pytest.fixture
def endless(tmp_path):
    """A loop that would take hours."""
    text = """g (float[8] x) => (float[8] y) <int64 n = {10000000000}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[8] a) => (bool d, float[8] z) {
            d = Identity(c)
            z = Tanh(a)
        }>
    }"""
    return {"model": saved(tmp_path / "loop.onnx", text), "max_iterations": 10**10}


@pytest.mark.parametrize("order", [NEIGHBOURS + OURS, OURS + NEIGHBOURS], ids=["last", "first"])
def test_it_lives_beside_every_framework(tmp_path, order):
    words = [sys.executable, "-c", "import sys" + order + TOGETHER, MODEL, SAMPLE / "inputs.npz"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_it_leaves_the_process_as_it_was(tmp_path):
    def handlers():
        lines = Path("/proc/self/status").read_text().splitlines()
        return [line for line in lines if line.startswith(("SigCgt", "SigIgn"))]

    before = handlers(), dict(os.environ), Path.cwd()
    opdiff.check(MODEL, X, trace=tmp_path / "bug.h5")
    opdiff.check(tmp_path / "bug.h5")
    assert (handlers(), dict(os.environ), Path.cwd()) == before
    library = Path(_native.__file__).parent / "native/bin/libopdiff.so"
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    assert [line for line in symbols.splitlines() if "opdiff" not in line] == []
    needed = subprocess.check_output(["nm", "-D", "--undefined-only", library], text=True)
    assert not {"fork", "sigaction", "signal"} & {x.split("@")[0] for x in needed.split()}


def test_other_threads_run_and_ctrl_c_stops_it(endless):
    # The timer runs only if the engine has let go of the GIL.
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        opdiff.check(**endless)
    assert opdiff.check(MODEL, X).agrees


def test_a_terminal_sees_progress_and_then_none(endless, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def flush(self):
            if self.getvalue().count("opdiff:") == 2 and not self.getvalue().endswith("\r"):
                raise KeyboardInterrupt

    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.raises(KeyboardInterrupt):
        opdiff.check(**endless)
    shown = sys.stderr.getvalue()
    assert shown.startswith("\ropdiff: first pass, 1 of 1")
    assert shown.endswith(" \r")


def test_threads_get_their_own_answers(square):
    def verdict(x):
        return opdiff.check(square, x, precision="fp16").verdict

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(verdict, [LARGE, SMALL] * 8)) == ["diverged", "agree"] * 8


def test_an_input_is_not_copied(tmp_path):
    model = saved(tmp_path / "m.onnx", "g (float[n] x) => (float y) { y = ReduceMax(x) }")
    x = np.ones(4_000_000, "f")
    x.flags.writeable = False
    opdiff.check(model, x[:1])
    tracemalloc.start()
    assert opdiff.check(model, x).agrees
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_every_layout_and_type_of_array_is_read_rightly(tmp_path):
    import torch

    model = saved(tmp_path / "m.onnx", "g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }")
    x = np.arange(6, dtype="f").reshape(2, 3)
    forms = [x.T.copy().T, x[::-1, ::-1], np.broadcast_to(x[0], (2, 3)), x.astype(">f8"), x > 2]
    forms += [x.astype(kind) for kind in (ml_dtypes.bfloat16, "f2", "i1", "u8")]
    forms += [torch.tensor(x, requires_grad=True), torch.tensor(x.T).bfloat16().T]
    for form in forms:
        opdiff.check(model, form, save_outputs=tmp_path / "y.npz")
        expected = form.detach().double().numpy() if torch.is_tensor(form) else form.astype("d")
        assert (np.load(tmp_path / "y.npz")["y"] == -expected).all()


def test_a_damaged_file_raises_and_the_interpreter_lives(tmp_path):
    opdiff.check(MODEL, X, trace=tmp_path / "sound.h5")
    random = np.random.default_rng(0)
    refused = 0
    for sound in (tmp_path / "sound.h5", MODEL):
        for turn in range(30):
            content = np.fromfile(sound, "u1")
            content[random.integers(8, 2000, 40)] = random.integers(0, 256, 40)
            content[: len(content) // 2 if turn == 0 else None].tofile(tmp_path / "damaged")
            try:
                opdiff.check(tmp_path / "damaged")
            except opdiff.InputError:
                refused += 1
    assert refused > 50


@pytest.mark.parametrize("is_live", [False, True])
def test_the_executable_gives_the_same_answer(monkeypatch, capsys, square, is_live):
    model = onnx.load(square) if is_live else square
    reports = []
    for binary in ("", str(binary_path())):
        monkeypatch.setenv("OPDIFF_BINARY", binary)
        reports.append(opdiff.check(model, [SMALL, LARGE], precision="fp16", verbose=True))
        assert "first pass" in capsys.readouterr().err
        assert reports[-1].text.startswith("DIVERGED")
        assert "overflow" in reports[-1].html
    assert reports[0].sample == reports[1].sample == 1
    assert reports[0].data["ops"] == reports[1].data["ops"]
    monkeypatch.setenv("OPDIFF_BINARY", "/bin/false")
    with pytest.raises(opdiff.OpdiffError, match="status 1"):
        opdiff.check(MODEL, X)


def test_the_next_step_is_a_call_that_works():
    text = " ".join(opdiff.check(onnx.load(MODEL), X, precision="fp16").text.split())
    keywords = text.split("Call it again with ")[1].split(" That was tried")[0]
    assert "/tmp" not in text
    assert opdiff.check(MODEL, X, precision="fp16", **eval(f"dict({keywords})")).agrees


def test_a_list_is_samples_unless_the_model_takes_it_as_one_argument(square):
    for samples in ([SMALL, LARGE], [{"x": SMALL}, {"x": LARGE}], [(SMALL,), (LARGE,)]):
        report = opdiff.check(square, samples, precision="fp16")
        assert [each["verdict"] for each in report.data["samples"]] == ["agree", "diverged"]
    assert len(opdiff.check(MODEL, list(X)).data["samples"]) == 1
    with pytest.raises(opdiff.InputError, match="sample 1"):
        opdiff.check(MODEL, [X, X[:, :5]])
