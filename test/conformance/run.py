#!/usr/bin/env python3
"""Runs the node tests of the installed `onnx` package through opdiff.

A test passes if the reference gives its expected outputs, and the emulated FP32 target agrees with
the reference. Any other must be in exceptions.txt with its reason, and none may be wrong.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import quote

import h5py
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

EXCEPTIONS = Path(__file__).with_name("exceptions.txt")
LEAST_SHARE = 0.98
ROUNDOFF = {"float16": 2.0**-11, "bfloat16": 2.0**-8, "float32": 2.0**-24}
# ONNX computes its expected values in the output's own type, op by op, and the reference in FP64.
UNITS_OF_SLACK = 8
UNREACHABLE = "unreachable: its graph cannot give that in FP64; ONNX's evaluator agrees with opdiff"


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def why_out_of_scope(test):
    graph = test.model.graph
    kinds = {node.op_type for node in nodes_of(graph)}
    domains = {node.domain for node in nodes_of(graph)}
    values = [*graph.input, *graph.output]
    codes = {value.type.tensor_type.elem_type for value in values}
    is_optional = any(value.type.HasField("optional_type") for value in values)
    drops = test.name.startswith("test_training_dropout") and "zero_ratio" not in test.name
    reasons = {
        "ai.onnx.ml": "ai.onnx.ml" in domains,
        "strings": TensorProto.STRING in codes,
        "2-bit types": codes & {TensorProto.INT2, TensorProto.UINT2},
        "training optimisers": "ai.onnx.preview.training" in domains,
        "image decoding": "ImageDecoder" in kinds,
        "random values": drops or any(kind.startswith(("Random", "Bernoulli")) for kind in kinds),
        "optionals": is_optional or any(kind.startswith("Optional") for kind in kinds),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def by_name(declared, values):
    """A sequence goes as NAME[0] and on, or as an empty tensor."""
    for info, value in zip(declared, values, strict=False):
        if isinstance(value, list):
            yield from ((f"{info.name}[{index}]", item) for index, item in enumerate(value))
            yield from [] if value else [(info.name, np.zeros(0, "f"))]
        elif value is not None:
            yield info.name, value


def write_inputs(test, folder):
    """Leaves out what opdiff cannot hold, which it must then say."""
    flags = []
    inputs = zip(test.model.graph.input, test.data_sets[0][0], strict=False)
    held = [(info, x) for info, x in inputs if not info.type.HasField("optional_type")]
    for name, value in by_name([info for info, _ in held], [x for _, x in held]):
        is_proto = isinstance(value, TensorProto)
        tensor = value if is_proto else numpy_helper.from_array(np.asarray(value))
        if tensor.data_type in (TensorProto.STRING, TensorProto.INT2, TensorProto.UINT2):
            continue
        path = folder / f"{len(flags)}.pb"
        path.write_bytes(tensor.SerializeToString())
        flags.append(f"--inputs={name}={path}")
    return flags


def matches(test, got, expected):
    if isinstance(expected, TensorProto):
        expected = numpy_helper.to_array(expected)
    expected = np.asarray(expected)
    if got.shape != expected.shape:
        return False
    if got.dtype.kind != "f":
        return bool((got.astype(object) == expected.astype(got.dtype).astype(object)).all())
    wide = expected.astype("d")
    size = np.abs(wide[np.isfinite(wide)]).max(initial=0)
    slack = UNITS_OF_SLACK * ROUNDOFF.get(expected.dtype.name, 0) * size
    return np.allclose(got, wide, test.rtol, test.atol + slack, equal_nan=True)


def rounds_by_a_cast(test):
    return all(node.op_type in ("Cast", "CastLike") for node in test.model.graph.node)


def is_unreachable(test, got):
    """Whether a graph that ONNX expanded loses digits that the op it came from must keep."""
    graph = test.model.graph
    if "small_log_probability_float64" not in test.name or "expanded" not in test.name:
        return False
    feeds = dict(by_name(graph.input, test.data_sets[0][0]))
    theirs = by_name(graph.output, ReferenceEvaluator(test.model).run(None, feeds))
    return all(matches(test, got[name], values) for name, values in theirs)


def outcome_of(opdiff, test):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        onnx.save(test.model, folder / "model.onnx")
        command = [opdiff, "run", folder / "model.onnx", *write_inputs(test, folder)]
        command += ["--target", "emulated", "--threads", "1", "--json", "-"]

        def run(*flags):
            return subprocess.run([*command, *flags], capture_output=True, check=False, timeout=300)

        # Narrowing a test of doubles would be a real divergence.
        codes = {value.type.tensor_type.elem_type for value in test.model.graph.input}
        precision = "graph" if TensorProto.DOUBLE in codes else "fp32"
        done = run("--precision", precision, "--save-outputs", folder / "outputs.npz")
        if done.returncode not in (0, 1, 3) or not done.stdout:
            return f"FAILS: exit {done.returncode}, {done.stderr.decode().strip()}"
        report = json.loads(done.stdout)
        # Empty outputs give no verdict, but they must have the right shapes.
        if done.returncode == 3 and "leaves every output empty" not in report["obstacle"]:
            named = [f"{x['type']} ({', '.join(x['reasons'])})" for x in report["unsupported"]]
            return "unsupported: " + ("; ".join(named) or report["obstacle"])
        expected = dict(by_name(test.model.graph.output, test.data_sets[0][1]))
        got = dict(np.load(folder / "outputs.npz"))
        if got.keys() != expected.keys():
            return f"FAILS: it gives {list(got)}"
        if rounds_by_a_cast(test):
            run("--trace", folder / "trace.h5", "--trace-tensors", "all")
            with h5py.File(folder / "trace.h5") as trace:
                got = {x: np.asarray(trace[f"samples/0/target/{quote(x, safe=' :')}"]) for x in got}
        if wrong := [name for name in got if not matches(test, got[name], expected[name])]:
            return UNREACHABLE if is_unreachable(test, got) else f"FAILS: wrong values in {wrong}"
        # Some tests expect NaN, which opdiff rightly reports. The target must still agree.
        if any(float(output["drift"]) > output["tolerance"] for output in report["outputs"]):
            return f"FAILS: the target diverges: {report['culprit']['summary']}"
        return "pass"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    parser.add_argument("--only", default="*", help="a glob over the tests' names")
    parser.add_argument("--update", action="store_true", help="write exceptions.txt anew")
    args = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        tests = [test for test in load_model_tests(kind="node") if fnmatch(test.name, args.only)]
    tests.sort(key=lambda test: test.name)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(lambda test: outcome_of(args.opdiff, test), tests))

    results = list(zip(tests, outcomes, strict=True))
    lines = [
        f"{test.name} [{why_out_of_scope(test) or 'in scope'}] {outcome}"
        for test, outcome in results
        if outcome != "pass"
    ]
    if args.update:
        heading = (
            f"# The node tests of ONNX {onnx.__version__} that do not pass. run.py writes this."
        )
        EXCEPTIONS.write_text("\n".join([heading, *lines, ""]))
    listed = [
        x for x in EXCEPTIONS.read_text().splitlines()[1:] if fnmatch(x.split()[0], args.only)
    ]
    faults = [line for line in lines if line not in listed or "] FAILS" in line]
    faults += [f"no longer so: {line}" for line in listed if line not in lines]
    scope = [outcome for test, outcome in results if not why_out_of_scope(test)]
    for line in faults:
        print(line)
    print(
        f"ONNX {onnx.__version__}: {scope.count('pass')} of the {len(scope)} node tests in scope "
        f"pass, and {outcomes.count('pass')} of all {len(outcomes)}"
    )
    return 1 if faults or scope.count("pass") < LEAST_SHARE * len(scope) else 0


if __name__ == "__main__":
    sys.exit(main())
