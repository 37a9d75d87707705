#!/usr/bin/env python3
"""How time and memory grow with the batch, the ops and the weights. It needs 5 GB of disk."""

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


def heavy(folder: Path) -> Path:
    """Seventeen matrices of 256 MiB."""
    side, count = 8192, 17
    matrix = weights(side, side)
    constants = []
    with (folder / "weights.bin").open("wb") as file:
        for index in range(count):
            place = {"location": "weights.bin", "offset": file.tell(), "length": matrix.nbytes}
            tensor = onnx.TensorProto(name=f"w{index}", dims=matrix.shape, data_type=1)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            constants.append(tensor)
            matrix.tofile(file)
    steps = [step for index in range(count) for step in (["MatMul", f"w{index}"], ["Cos"])]
    return chain(folder / "heavy.onnx", [4, side], steps, constants)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opdiff", default="build/opdiff")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    def run(model: Path, *flags: str | Path, exit_code: int = 0) -> Cost:
        common = ["--precision", "fp16", "--target", "emulated", "--json", os.devnull]
        return measure([args.opdiff, "run", model, *common, *flags], args.runs, exit_code)

    def compare(what: str, small: Cost, large: Cost) -> None:
        print(f"{what}: {small} to {large}, {large.seconds / small.seconds:.1f} times the time")

    demo = run(SAMPLE / "model.onnx", "--inputs", SAMPLE / "inputs.npz", exit_code=1)
    print(f"the README's case: {demo.seconds * 1000:.0f} ms")
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "model.onnx"
        costs = [run(layers(path, 8), "--dim", f"batch={size}") for size in (4, 40)]
        compare("batch 4 to 40", *costs)
        costs = [run(layers(path, count), "--dim", "batch=4") for count in (4, 40)]
        compare("4 to 40 layers", *costs)
        costs = [run(chain(path, [16], [["Cos"], ["Neg"]] * n, [])) for n in (5_000, 50_000)]
        compare("10,000 to 100,000 small ops", *costs)
        large = run(heavy(Path(name)))
        print(f"4.25 GiB of weights: {large}, {large.own_peak / 2**20:.0f} MiB of its own")


if __name__ == "__main__":
    main()
