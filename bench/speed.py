#!/usr/bin/env python3
"""Times opdiff beside Polygraphy, a plain script and the BLAS floor, in one go.

Each folder has a model.onnx and an inputs.npz, as samples/trained/export.py writes them.
"""

import argparse
import ctypes
import ctypes.util
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from polygraphy.json import save_json

from onnx_recorder import Recorder
from timing import Command, measure

ROW_MAJOR, NOT_TRANSPOSED = 101, 111
SQUARE = 3072
THREADS = len(os.sched_getaffinity(0))


def seconds_per_multiply_add() -> float:
    """Once in FP32 and once in FP64, by the system's OpenBLAS, which opdiff links."""
    blas = ctypes.CDLL(ctypes.util.find_library("openblas"))
    blas.openblas_set_num_threads(THREADS)
    n, total = SQUARE, 0.0
    kinds = [(blas.cblas_sgemm, ctypes.c_float, "f"), (blas.cblas_dgemm, ctypes.c_double, "d")]
    for gemm, scalar, dtype in kinds:
        a, b, c = (np.random.default_rng(0).random((n, n)).astype(dtype).ctypes for _ in range(3))
        layout = (ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            gemm(*layout, n, n, n, scalar(1), a, n, b, n, scalar(0), c, n)
            times.append(time.perf_counter() - start)
        total += min(times)
    return total / n**3


def multiply_adds(graph: Any, shapes: dict[str, list[int]]) -> int:
    total = 0
    for node in graph.node:
        if node.op_type not in ("Conv", "MatMul", "Gemm"):
            continue
        result, second = shapes[node.output[0]], shapes[node.input[1]]
        channels = result[1] if node.op_type == "Conv" else result[-1]
        matrix = second if node.op_type == "Conv" else second[-2:]
        total += math.prod(result) * math.prod(matrix) // channels
    return total


def with_fault(model: Any, ops: list[tuple[str, float]], folder: Path, path: Path) -> Path:
    """After the product in the model's middle come ops that undo each other, but for rounding."""
    faulty = onnx.ModelProto()
    faulty.CopyFrom(model)
    nodes = faulty.graph.node
    products = [at for at, node in enumerate(nodes) if node.op_type in ("Conv", "MatMul")]
    place = products[len(products) // 2]
    names = [f"fault_{step}" for step in range(len(ops))] + [nodes[place].output[0]]
    nodes[place].output[0] = names[0]
    for step, (kind, value) in enumerate(ops):
        constant = onnx.numpy_helper.from_array(np.array(value, "f"), f"constant_{step}")
        faulty.graph.initializer.append(constant)
        node = onnx.helper.make_node(kind, [names[step], constant.name], [names[step + 1]])
        node.name = f"planted_{step}"
        nodes.insert(place + 1 + step, node)
    onnx.external_data_helper.load_external_data_for_model(faulty, str(folder))
    onnx.save(faulty, path)
    return path


def report_on(folder: Path, scratch: Path, args: argparse.Namespace) -> None:
    path, inputs, json_path = folder / "model.onnx", folder / "inputs.npz", scratch / "report.json"
    model = onnx.load(path, load_external_data=False)

    def opdiff(*flags: str | Path, on: Path = path) -> Command:
        return [args.opdiff, "run", on, "--inputs", inputs, "--json", json_path, *flags]

    half = ("--precision", "fp16", "--target", "emulated")
    measure(opdiff(*half), 1)
    sound = measure(opdiff(*half), args.runs)
    ops = json.loads(json_path.read_text())["ops"]
    shapes = {x["name"]: x["shape"] for op in ops for x in op["outputs"]}
    shapes |= {x.name: list(x.dims) for x in model.graph.initializer}
    floor = multiply_adds(model.graph, shapes) * seconds_per_multiply_add()
    print(f"{folder.name}\n  opdiff: {sound}, {sound.own_peak / 2**20:.0f} MiB of its own")
    print(f"  floor: {floor:.3g} s; opdiff takes {sound.seconds / floor:.2f} times that")
    single = measure(opdiff(*half, "--threads", "1"), args.runs)
    print(f"  {THREADS} threads against one: {single.seconds / sound.seconds:.2f} times as fast")

    if args.quick:
        return

    faults: dict[str, list[tuple[str, float]]] = {
        "overflow": [("Mul", 1000), ("Mul", 1000), ("Div", 1000), ("Div", 1000)],
        "cancellation": [("Add", 30000), ("Sub", 30000)],
    }
    for cause, planted in faults.items():
        faulty = with_fault(model, planted, folder, scratch / "faulty.onnx")
        cost = measure(opdiff(*half, on=faulty), args.runs, 1)
        culprit = json.loads(json_path.read_text())["culprit"]
        found = f"{culprit['cause']} in {culprit['op']}"
        print(f"  planted {cause}: {cost.seconds / sound.seconds:.1f} sound runs; {found}")

    recorder = Recorder(path, inputs)
    np.savez(scratch / "dump.npz", allow_pickle=False, **recorder.record())
    recorded = measure(opdiff("--recorded", scratch / "dump.npz"), args.runs)
    print(f"  recorded: {recorded}", flush=True)
    script = measure([sys.executable, Path(__file__).with_name("plain_script.py"), path, inputs], 1)
    print(f"  plain script: {script}")
    save_json([recorder.inputs], str(scratch / "inputs.json"))
    tool = Path(sys.executable).with_name("polygraphy")
    flags = ["--onnxrt", "--onnxrt", "--onnx-outputs", "*", "--validate"]
    peer = measure([tool, "run", path, *flags, "--load-inputs", scratch / "inputs.json"], 1)
    print(
        f"  Polygraphy: {peer}; {peer.seconds / sound.seconds:.1f} times the time, "
        f"{peer.peak / sound.peak:.1f} times the memory, "
        f"{peer.seconds / recorded.seconds:.1f} times the recorded run's time",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--opdiff", default="build/opdiff")
    parser.add_argument("--runs", type=int, default=3, help="of opdiff; the peers run once")
    parser.add_argument("--quick", action="store_true", help="only the sound runs and the floor")
    args = parser.parse_args()
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            report_on(folder, Path(scratch), args)


if __name__ == "__main__":
    main()
