#!/usr/bin/env python3
"""How time and memory grow with the batch, the ops, the faults and the trips of a loop."""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from timing import Cost, measure

RANDOM = np.random.default_rng(0)
SAMPLE = Path(__file__).resolve().parent.parent / "samples/rms_norm"


def weights(*shape: int) -> Any:
    return (RANDOM.standard_normal(shape) * 0.5 / np.sqrt(np.prod(shape[1:]))).astype("f")


def chain(path: Path, shape: list[Any], steps: list[list[str]], constants: list[Any]) -> Path:
    """Each step is an op's type and its further inputs."""
    nodes = [
        helper.make_node(kind, [f"t{at}", *others], [f"t{at + 1}"], f"op{at}")
        for at, (kind, *others) in enumerate(steps)
    ]
    first = helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, shape)
    last = onnx.ValueInfoProto(name=f"t{len(steps)}")
    graph = helper.make_graph(nodes, "chain", [first], [last], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def layers(path: Path, count: int) -> Path:
    constants = [numpy_helper.from_array(weights(32, 32, 3, 3), "w")]
    constants.append(numpy_helper.from_array(np.array(1, "f"), "one"))
    steps = [["Conv", "w"], ["Add", "one"], ["Tanh"]] * count
    return chain(path, ["batch", 32, 96, 96], steps, constants)


def wrong_products(path: Path, count: int) -> list[str | Path]:
    """A recording in which every product is off by a hundredth."""
    matrix = np.linalg.qr(RANDOM.standard_normal((16, 16)))[0].astype("f")
    chain(path, [4, 16], [["MatMul", "w"]] * count, [numpy_helper.from_array(matrix, "w")])
    tensors = {"t0": weights(4, 16)}
    for at in range(count):
        tensors[f"t{at + 1}"] = tensors[f"t{at}"] @ matrix * np.float32(1.01 if at % 2 else 0.99)
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **tensors)
    return [path, "--recorded", path.with_suffix(".npz")]


def growing_sequence(path: Path, trips: int) -> Path:
    text = f"""<ir_version: 10, opset_import: ["" : 18]>
    grow (float[4] x) => (float[N] y) {{
        trips = Constant<value_int = {trips}>()
        empty = SequenceEmpty()
        all = Loop(trips, , empty) <body = step (int64 trip, bool on, seq(float[4]) before)
                => (bool still, seq(float[4]) after) {{
            still = Identity(on)
            item = Cos(x)
            after = SequenceInsert(before, item)
        }}>
        y = ConcatFromSequence<axis = 0>(all)
    }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opdiff", default="build/opdiff")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    def judge(*words: str | Path, exit_code: int = 0) -> Cost:
        common = ["--threads", "1", "--json", os.devnull]
        return measure([args.opdiff, "run", *words, *common], args.runs, exit_code)

    def run(*words: str | Path, exit_code: int = 0) -> Cost:
        return judge(*words, "--precision", "fp16", "--target", "emulated", exit_code=exit_code)

    def compare(what: str, small: Cost, large: Cost) -> None:
        print(f"{what}: {small} to {large}, {large.cpu / small.cpu:.1f} times the time")

    demo = run(SAMPLE / "model.onnx", "--inputs", SAMPLE / "inputs.npz", exit_code=1)
    print(f"the README's case: {demo.cpu * 1000:.0f} ms")
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "model.onnx"
        costs = [run(layers(path, 8), "--dim", f"batch={size}") for size in (4, 40)]
        compare("batch 4 to 40", *costs)
        costs = [run(layers(path, count), "--dim", "batch=4") for count in (4, 40)]
        compare("4 to 40 layers", *costs)
        costs = [run(chain(path, [16], [["Cos"], ["Neg"]] * n, [])) for n in (5_000, 50_000)]
        compare("10,000 to 100,000 small ops", *costs)
        costs = [judge(*wrong_products(path, count), exit_code=1) for count in (1_000, 10_000)]
        compare("1,000 to 10,000 ops outside their bounds", *costs)
        costs = [run(growing_sequence(path, trips)) for trips in (5_000, 50_000)]
        compare("5,000 to 50,000 trips that add to a sequence", *costs)


if __name__ == "__main__":
    main()
