"""Small models for the tests of quantisation, and a way to run opdiff on them."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from test_runtime_ops import OPDIFF


class Graph:
    """A node's result has its name and `_out`."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def normal(self, *shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype("f")

    def constant(self, value):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def op(self, kind, name, *inputs, outputs=1, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [f"{name}_out{at or ''}" for at in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def save(self, path, feeds, output, rank, opset=17):
        def info(name, dtype, shape):
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(dtype), shape
            )

        inputs = [info(name, x.dtype, x.shape) for name, x in feeds.items()]
        outputs = [info(output, np.dtype("f"), [None] * rank)]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.constants)
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(x, 1) for x in domains)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
        np.savez(path.parent / "inputs.npz", **feeds)
        return path


def call(command, model, *flags, exit_code=0):
    """Gives the JSON, with the text under "text"."""
    words = [OPDIFF, command, model, "--inputs", model.parent / "inputs.npz", "--json", "-", *flags]
    done = subprocess.run(words, cwd=model.parent, capture_output=True, text=True, check=False)
    assert done.returncode == exit_code, done.stderr
    return json.loads(done.stdout or "{}") | {"text": " ".join(done.stderr.split())}


def in_runtime(model, optimised=False, saturates=False, threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if not saturates:
        options.add_session_config_entry("session.x64quantprecision", "1")
    feeds = dict(np.load(model.parent / "inputs.npz"))
    return onnxruntime.InferenceSession(model, options).run(None, feeds)[0]


def drift(got, wanted):
    return np.linalg.norm(np.float64(got) - wanted) / np.linalg.norm(np.float64(wanted))


def outlier_stack(path, opset=17, layers=5, width=48):
    """Channel 11 of what `layer2` reads is 400 times the rest, and its weights make up for that."""
    graph = Graph(1)
    feeds = {"x": graph.normal(2, 9, width)}
    x = "x"
    for index in range(layers):
        weights = graph.normal(width, width, scale=1.4 / width**0.5)
        if index == 2:
            gains = np.ones(width, "f")
            gains[11] = 400
            x = graph.op("Mul", "gain", x, gains)
            weights /= gains[:, None]
        x = graph.op("MatMul", f"layer{index}", x, weights)
        x = graph.op("Add", f"bias{index}", x, graph.normal(width, scale=0.1))
        x = graph.op("Relu", f"act{index}", x)
    return graph.save(path, feeds, x, 3, opset)
