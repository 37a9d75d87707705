import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import SAMPLE

import opdiff
from opdiff.onnx.runtime import session_like

INPUTS = dict(np.load(SAMPLE / "inputs.npz"))


def recorded(report):
    tensors = [tensor for op in report.data["ops"] for tensor in op["outputs"]]
    return [tensor["name"] for tensor in tensors if tensor["target"] is not None]


def test_a_session_records_every_tensor_or_the_chosen_ones():
    session = onnxruntime.InferenceSession((SAMPLE / "model.onnx").read_bytes())
    everything = opdiff.assert_agrees(session, INPUTS, record=True)
    assert len(recorded(everything)) == len(everything.data["ops"]) == 15
    chosen = opdiff.assert_agrees(session, tuple(INPUTS.values()), record=["pow_*"])
    assert recorded(chosen) == ["pow_1", "pow_2", "logits"]
    with pytest.raises(opdiff.InputError, match="nearest are pow_"):
        opdiff.check(session, INPUTS, record="pow_3")


def test_a_capture_carries_external_data_and_its_options(tmp_path):
    (tmp_path / "é x").mkdir()
    path = tmp_path / "é x/model.onnx"
    external = {"save_as_external_data": True, "location": "w%1.bin", "size_threshold": 1000}
    onnx.save(onnx.load(SAMPLE / "model.onnx"), path, **external)
    session = onnxruntime.InferenceSession(path)
    captured = opdiff.capture(session, INPUTS, tmp_path / "a.h5", precision="fp16")
    recording = opdiff.record(session, INPUTS, tmp_path / "b.h5")
    (tmp_path / "é x/w%1.bin").unlink()
    assert opdiff.check(captured).culprit.op == "node_pow_2"
    assert opdiff.check(captured, precision="fp32").agrees
    assert opdiff.check(recording).agrees


@pytest.mark.parametrize("location", ["../secret", "link"])
def test_a_capture_takes_no_file_from_outside_the_models_folder(tmp_path, location):
    model = onnx.load(SAMPLE / "model.onnx")
    model.graph.initializer[0].external_data.add(key="location", value=location)
    (tmp_path / "secret").write_text("mine")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/link").symlink_to(tmp_path / "secret")
    (tmp_path / "model/model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "old.h5").write_text("older")
    with pytest.raises(opdiff.InputError, match="outside"):
        opdiff.capture(tmp_path / "model/model.onnx", INPUTS, tmp_path / "old.h5")
    assert (tmp_path / "old.h5").read_text() == "older"


def test_a_fixed_model_runs_in_onnx_runtime(tmp_path):
    report = opdiff.fix(onnx.load(SAMPLE / "model.onnx"), INPUTS, to=tmp_path / "fixed.onnx")
    assert report.agrees
    assert "node_pow_2" in report.keep_fp32
    (fixed,), (original,) = (
        onnxruntime.InferenceSession(path).run(None, INPUTS)
        for path in (tmp_path / "fixed.onnx", SAMPLE / "model.onnx")
    )
    assert np.linalg.norm(fixed - original) < 0.02 * np.linalg.norm(original)


def test_a_fixed_model_is_held_to_onnx_runtime_too(tmp_path, monkeypatch):
    def fix(**options):
        samples = [INPUTS, {"x": INPUTS["x"] / 2}]
        return opdiff.fix(SAMPLE / "model.onnx", samples, to=tmp_path / "fixed.onnx", **options)

    assert "ONNX Runtime runs it and agrees too" in fix().text
    assert "ONNX Runtime runs it and agrees too" in fix(outputs="pow_1").text
    run = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *x: [run(*x)[0] * 2])
    wrong = fix()
    assert wrong.verdict == "diverged"
    assert "does not agree when ONNX Runtime runs it" in wrong.text

    def refuse(*_):
        raise onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented("no kernel")

    def refuse_halves(self, *arguments):
        values = onnx.load_from_string(self._model_bytes).graph.initializer
        is_narrow = any(x.data_type == onnx.TensorProto.FLOAT16 for x in values)
        return (refuse if is_narrow else run)(self, *arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", refuse_halves)
    assert fix().verdict == "incomplete"
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", refuse)
    unchecked = fix()
    assert unchecked.agrees
    assert "Not verified" in unchecked.text


def test_the_fault_of_a_fusion_survives_recording(monkeypatch):
    """This runtime's fused square and mean are wrong, and giving out the square parts them."""
    session = onnxruntime.InferenceSession(SAMPLE / "model.onnx")
    model = onnx.load(SAMPLE / "model.onnx")
    (square,) = [node for node in model.graph.node if node.name == "node_pow_2"]
    square.op_type = "Abs"
    del square.input[1:]
    run = onnxruntime.InferenceSession.run

    def run_fused(self, names, feeds):
        if "pow_2" in names:
            return run(self, names, feeds)
        return run(session_like(None, model, SAMPLE, names), names, feeds)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run_fused)
    report = opdiff.check(session, INPUTS, record=True)
    assert (report.culprit.op, report.culprit.cause) == ("node_mean_1", "wrong-result")
    assert report.data["culprit"]["span"] == ["node_pow_2", "node_mean_1"]
    assert len(recorded(report)) == 14


@pytest.mark.parametrize(("factor", "verdict"), [(1.05, "agree"), (2, "diverged")])
def test_a_quantised_session_may_differ_from_its_recording_a_little(monkeypatch, factor, verdict):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        g (float[4] x) => (float[4] y) {
            q, scale, zero = DynamicQuantizeLinear(x)
            y = DequantizeLinear(q, scale, zero)
        }""")
    run = onnxruntime.InferenceSession.run

    def run_fused(self, names, feeds):
        return [x * np.float32(factor) if names == ["y"] else x for x in run(self, names, feeds)]

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run_fused)
    assert opdiff.check(model, np.array([0, 1, 100, 255], "f"), record=True).verdict == verdict
