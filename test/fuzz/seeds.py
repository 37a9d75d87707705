#!/usr/bin/env python3
"""Writes the fuzzer's first inputs: seeds.py FOLDER. It needs onnx and tensorflow."""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from tensorflow import make_tensor_proto
from tensorflow.compat.v1 import GraphDef, graph_util

DATA = Path(__file__).resolve().parent.parent / "data"
LARGEST = 6000
COPIED = {
    "checkpoint": ["**/*.index", "**/checkpoint"],
    "hdf5": ["**/*.h5"],
    "npy": ["**/*.npy"],
    "npz": ["**/inputs.npz"],
    "polygraphy": ["**/polygraphy*.json"],
    "report": ["report-*.json"],
    "safetensors": ["**/*.safetensors"],
    "tensorproto": ["**/*.tensorproto"],
    "tensorflow": ["**/*.meta", "**/saved_model.pb"],
}
WORDS = ["x=1x3", "x:[1,2]", "x=-1:2", "1.5GiB", "2^15", "a\npast_a\ntotal_a\npast_a + 1\n2*a - 1"]


def onnx_models():
    """Their inputs are constants, so that a mutation reaches sizes and indices."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        graph = case.model.graph
        for info, value in zip(list(graph.input), case.data_sets[0][0], strict=False):
            if isinstance(value, np.ndarray | np.generic):
                value = onnx.numpy_helper.from_array(np.asarray(value))
            if isinstance(value, onnx.TensorProto):
                value.name = info.name
                graph.initializer.append(value)
                graph.input.remove(info)
        yield case.name, case.model


def tensorflow_graphs():
    for name in ["ops", "flow_1", "flow_2"]:
        graph = GraphDef.FromString((DATA / "tf" / f"{name}.pb").read_bytes())
        inputs = np.load(DATA / "tf" / "flow_inputs.npz")
        for node in graph.node:
            if node.op == "Placeholder" and node.name in inputs:
                node.op = "Const"
                node.attr.pop("shape", None)
                node.attr["value"].tensor.CopyFrom(make_tensor_proto(inputs[node.name]))
        for output in np.load(DATA / "tf" / f"{name}.npz"):
            part = graph_util.extract_sub_graph(graph, [output.split(":")[0]])
            for _ in range(3):
                for function in list(part.library.function):
                    if part.SerializeToString().count(function.signature.name.encode()) == 1:
                        part.library.function.remove(function)
            yield f"{name}-{output}".replace("/", "-"), part


def main():
    root = Path(sys.argv[1])

    def write(target, name, content):
        (root / target).mkdir(parents=True, exist_ok=True)
        (root / target / name).write_bytes(content)

    for target, patterns in COPIED.items():
        for index, path in enumerate(p for pattern in patterns for p in DATA.glob(pattern)):
            write(target, str(index), path.read_bytes())
    for index, words in enumerate(WORDS):
        write("words", str(index), words.encode())
    for name, model in onnx_models():
        if model.ByteSize() <= LARGEST and "expanded" not in name:
            write("onnx", name, model.SerializeToString())
            for tensor in model.graph.initializer[:1]:
                write("tensorproto", f"type-{tensor.data_type}", tensor.SerializeToString())
    for index, (name, graph) in enumerate(tensorflow_graphs()):
        write("tensorflow", name, graph.SerializeToString())
        if index % 20 == 0:
            write("tensorflow", f"{name}.txt", str(graph).encode())
    shutil.copytree(DATA / "fuzz", root, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
