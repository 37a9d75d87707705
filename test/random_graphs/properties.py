"""What must hold of opdiff on any valid graph. Each property gives whether it applied."""

import json
import subprocess

import numpy as np
import onnx

from graph import REFUSALS, declared, drift, session_of

# Twenty times what the graph lets FP32's rounding grow to.
REFERENCE_TOLERANCE = 1e-3
FP16_TOLERANCE = 2e-2


class Broken(Exception):
    """A property does not hold."""


def require(holds, message):
    if not holds:
        raise Broken(message)


class Case:
    """A graph and its inputs, as files in a folder."""

    def __init__(self, opdiff, graph, folder):
        self.opdiff, self.graph, self.folder = opdiff, graph, folder
        self.model = graph.model()
        onnx.checker.check_model(self.model, full_check=True)
        onnx.save(self.model, folder / "model.onnx")
        np.savez(folder / "inputs.npz", **graph.feeds)
        self.in_fp16 = self.call("run", "--precision", "fp16")

    def call(self, command, *flags):
        target = [] if "--recorded" in flags else ["--target", "emulated"]
        words = [command, "model.onnx", "--inputs", "inputs.npz", *target, *flags]
        return self.call_in(self.folder, words)

    def call_in(self, folder, words):
        """Gives the report, with the exit code and the text's first lines."""
        words = [self.opdiff, *words, "--threads", "1", "--json", "-"]
        done = subprocess.run(
            words, cwd=folder, capture_output=True, text=True, timeout=120, check=False
        )
        headline = " ".join(done.stderr.split("\n\n")[0].split())
        return json.loads(done.stdout or "{}") | {"exit": done.returncode, "headline": headline}

    def require_near(self, results, tolerance):
        for name, value in results.items():
            error = drift(value, self.graph.values[name])
            require(error <= tolerance, f"{self.producer_of(name)} is off by {error:.2g}")

    def producer_of(self, name):
        return next(node.name for node in self.graph.nodes if name in node.output)


def the_reference_equals_the_runtime(case):
    flags = [f"--outputs={name}" for name in case.graph.results()]
    report = case.call("run", *flags, "--save-outputs", "outputs.npz")
    require(report["exit"] in (0, 1), report["headline"])
    saved = np.load(case.folder / "outputs.npz")
    case.require_near({name: saved[name] for name in case.graph.results()}, REFERENCE_TOLERANCE)
    require(report["exit"] == 0, report["headline"])
    return True


def a_sound_recording_raises_no_alarm(case):
    """Of every tensor, and of the outputs alone."""
    everything = case.graph.results()
    outputs = {x.name: everything[x.name] for x in case.model.graph.output}
    for tensors in (everything, outputs):
        np.savez(case.folder / "recording.npz", **tensors)
        report = case.call("run", "--recorded", "recording.npz")
        require(report["exit"] == 0, report["headline"])
    return True


def a_fixed_model_loads_and_agrees(case):
    report = case.call("fix", "-o", "fixed.onnx")
    require(report["exit"] == 0, report["headline"])
    model = onnx.load(case.folder / "fixed.onnx")
    try:
        onnx.checker.check_model(model, full_check=True)
        results = session_of(model, optimised=True).run(None, case.graph.feeds)
    except REFUSALS as refusal:
        raise Broken(str(refusal)) from refusal
    names = [x.name for x in case.model.graph.output]
    require(
        [declared(*pair) for pair in zip(names, results, strict=True)]
        == list(case.model.graph.output),
        "the outputs have other types or shapes",
    )
    case.require_near(dict(zip(names, results, strict=True)), FP16_TOLERANCE)
    return True


def a_model_fixed_for_bf16_passes_the_checker(case):
    """ONNX Runtime has hardly any BF16 kernels for a CPU."""
    report = case.call("fix", "--precision", "bf16", "-o", "bf16.onnx")
    require(report["exit"] == 0, report["headline"])
    try:
        onnx.checker.check_model(case.folder / "bf16.onnx", full_check=True)
    except REFUSALS as refusal:
        raise Broken(str(refusal)) from refusal
    return True


def a_reproducer_fails_again(case):
    if case.in_fp16["exit"] != 1:
        return False
    report = case.call("reduce", "--precision", "fp16", "-o", "reduced")
    require(report["exit"] == 0, f"{report['headline']} {report.get('notes')}")
    folder = case.folder / "reduced"
    again = case.call_in(folder, report["command"])
    require(again["exit"] == 1, again["headline"])
    require(again["culprit"]["cause"] == case.in_fp16["culprit"]["cause"], again["headline"])
    try:
        onnx.checker.check_model(folder / "model.onnx", full_check=True)
    except REFUSALS as refusal:
        raise Broken(str(refusal)) from refusal
    return True


def a_memory_limit_keeps_a_divergence(case):
    """Under a limit that lets the first pass end, exit 1 stays. Under any, it never becomes 0.

    A tolerance that nothing finite passes gives the first pass alone, with no search after it.
    """
    if case.in_fp16["exit"] != 1:
        return False
    low, high = 1, 1 << 24
    while high > 1.1 * low + 1:
        limit = int((low * high) ** 0.5) + 1
        report = case.call("run", "--precision", "fp16", "--max-memory", str(limit))
        require(report["exit"] in (1, 3), f"under {limit} bytes: {report['headline']}")
        low, high = (low, limit) if report["exit"] == 1 else (limit, high)
    report = case.call(
        "run", "--precision", "fp16", "--max-memory", str(low), "--tolerance", "1e30"
    )
    require(report["exit"] != 0, f"the first pass fits in {low} bytes, but its divergence is lost")
    return True


PROPERTIES = [
    the_reference_equals_the_runtime,
    a_sound_recording_raises_no_alarm,
    a_fixed_model_loads_and_agrees,
    a_model_fixed_for_bf16_passes_the_checker,
    a_reproducer_fails_again,
    a_memory_limit_keeps_a_divergence,
]
