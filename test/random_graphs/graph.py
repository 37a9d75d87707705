"""Grows a valid ONNX graph one node at a time. ONNX Runtime computes each node as it is added."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

RUNTIME_DOMAIN = "com.microsoft"
REFUSALS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)
MOST_ELEMENTS = 4000
# A twin of each tensor gets a few units of FP32's roundoff after every op. A node that moves the
# twins far apart is ill-conditioned, and two sound programs need not agree on it.
ROUNDOFF = 3e-7
MOST_TWIN_DRIFT = 5e-5


class Unfit(Exception):
    """A step does not suit the tensors that it drew, or the graph's opset."""


def session_of(model, optimised=False):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def drift(got, expected):
    if got.shape != expected.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return float(np.mean(got != expected))
    wide = expected.astype("d")
    return np.nan_to_num(np.linalg.norm(got - wide) / (np.linalg.norm(wide) or 1), nan=np.inf)


def declared(name, value):
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, kind, value.shape)


class Graph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = self.pick(9, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22, 23, 24)
        self.nodes, self.constants, self.feeds, self.values, self.twins = [], {}, {}, {}, {}
        self.input(self.floats(*self.sizes(self.pick(2, 3, 3, 4, 4))))

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def sizes(self, rank):
        return [self.between(1, 3), *(self.between(2, 9) for _ in range(rank - 1))]

    def floats(self, *shape, size=1.0):
        return np.asarray(size * self.random.standard_normal(shape), "f")

    def input(self, value):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.values[name] = self.twins[name] = value
        return name

    def tensor(self, *ranks):
        """A float tensor of one of these ranks, most often a recent one, and its shape."""
        fit = [
            name
            for name, x in self.values.items()
            if x.dtype == "f" and x.ndim in (ranks or range(1, 6))
        ]
        if not fit:
            fit = [self.input(self.floats(*self.sizes(self.pick(*ranks))))]
        name = fit[-min(self.random.geometric(0.5), len(fit))]
        return name, self.values[name].shape

    def like(self, shape):
        """A tensor or a constant that broadcasts to this shape."""
        same = [name for name, x in self.values.items() if x.dtype == "f" and x.shape == shape]
        if same and self.pick(True, False):
            return self.pick(*same)
        return self.floats(*(self.pick(size, size, 1) for size in shape[self.between(0, 3) :]))

    def name_of(self, operand):
        """An operand is a name, a constant, or None for one that is left out."""
        if operand is None or isinstance(operand, str):
            return operand or ""
        value = np.asarray(operand)
        name = f"c{len(self.constants)}"
        self.constants[name] = value.astype("f") if value.dtype == "d" else value
        return name

    def add(self, kind, *operands, results=1, **attributes):
        """Gives the name of its first result. An attribute that is None is left out."""
        inputs = [self.name_of(operand) for operand in operands]
        outputs = [f"t{len(self.nodes)}{'_' * index}" for index in range(results)]
        node = helper.make_node(kind, inputs, outputs, f"{kind}_{len(self.nodes)}", **attributes)
        try:
            values, twins = self.evaluate(node)
        except REFUSALS as refusal:
            raise Unfit from refusal
        for name, value, twin in zip(outputs, values, twins, strict=True):
            # All zeros may be what is left of values that FP32 lost, which no twin would show.
            sound = 0 < value.size <= MOST_ELEMENTS and 0 < np.abs(value).max() < 1e15
            if not sound or drift(twin, value) > MOST_TWIN_DRIFT:
                raise Unfit
            self.values[name], self.twins[name] = value, self.disturbed(twin)
        self.nodes.append(node)
        return outputs[0]

    def add_listing(self, kind, x, since, **lists):
        """For an op whose lists were attributes before an opset, and are inputs since."""
        if self.opset >= since:
            return self.add(kind, x, *lists.values())
        return self.add(kind, x, **lists)

    def disturbed(self, x):
        if x.dtype != "f":
            return x
        size = np.abs(x) + np.abs(x).mean()
        return np.asarray(x + size * self.floats(*x.shape, size=ROUNDOFF), "f")

    def evaluate(self, node):
        reads = [name for name in reads_of(node) if name in self.values]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model = self.model_of([node], reads, outputs)
        session = session_of(model)
        values, twins = (
            session.run(None, {name: side[name] for name in reads})
            for side in (self.values, self.twins)
        )
        outputs = [declared(*pair) for pair in zip(node.output, values, strict=True)]
        onnx.checker.check_model(self.model_of([node], reads, outputs), full_check=True)
        return values, twins

    def model_of(self, nodes, inputs, outputs):
        reads = {name for node in nodes for name in reads_of(node)}
        constants = [
            numpy_helper.from_array(x, name) for name, x in self.constants.items() if name in reads
        ]
        inputs = [declared(name, self.values[name]) for name in inputs]
        graph = helper.make_graph(nodes, "random", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def attempt(self, step):
        """Takes the step whole, or not at all."""
        before = list(self.nodes), dict(self.feeds), dict(self.values)
        try:
            step(self)
        except Unfit:
            self.nodes, self.feeds, self.values = before

    def results(self):
        return {name: x for name, x in self.values.items() if name not in self.feeds}

    def model(self):
        """Its outputs are the results that nothing reads."""
        reads = {name for node in self.nodes for name in reads_of(node)}
        outputs = [declared(name, x) for name, x in self.results().items() if name not in reads]
        return self.model_of(self.nodes, self.feeds, outputs)


def reads_of(node):
    inner = [name for x in node.attribute for op in x.g.node for name in reads_of(op)]
    return list(dict.fromkeys([*node.input, *inner]))
