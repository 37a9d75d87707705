"""Where an op stands: its line, module, phase and step."""

import fnmatch
import linecache
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opdiff.tensorflow.definitions import is_backward, op_definition, written_inputs
from opdiff.tensorflow.events import Link, Op
from opdiff.tensorflow.sources import Line, Origin
from opdiff.watching.engine import engine

FORWARD, BACKWARD, OPTIMIZER = engine.Phase.forward, engine.Phase.backward, engine.Phase.optimizer
# The attribute of an op of a custom gradient, whose name does not tell.
IN_BACKWARD_PASS = "_backward"

_START = f"{Path.cwd()}/"
_UNDOES = re.compile(r".*gradients(?:_\d+)?/(.*?)_grad(?:_\d+)?/")
_CALL_SCOPES = re.compile(r"(gradient_tape|(Stateful)?PartitionedCall(_\d+)?)/")
_TYPES_OF_KINDS = {
    "movement": "AssignVariableOp Assign BroadcastTo Cast ConcatV2 ExpandDims GatherNd GatherV2 "
    "Identity Pack Pad PadV2 Reshape Slice Split SplitV Squeeze StridedSlice Tile Transpose Unpack",
    "fill": "Fill Select SelectV2",
    "clamp": "ClipByValue Maximum Minimum",
    "equality": "Equal NotEqual",
    "sum": "Add AddN AddV2 AssignAddVariableOp AssignSubVariableOp BiasAdd Sub",
    "product": "Mul MulNoNan Square SquaredDifference",
    "division": "Div DivNoNan RealDiv Reciprocal",
    "power": "Pow",
    "root": "Rsqrt Sqrt",
    "exponential": "Cosh Exp Expm1 Sinh",
    "logarithm": "Log Log1p",
    "probability": "Sigmoid Softmax",
    "matrix_product": "BatchMatMul BatchMatMulV2 BatchMatMulV3 Conv2D Conv2DBackpropFilter "
    "Conv2DBackpropInput Conv3D DepthwiseConv2dNative Einsum MatMul",
    "reduction": "BiasAddGrad Cumsum L2Loss Mean Prod Sum",
    "normalisation": "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    "loss": "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits",
}
_KINDS = {
    each: getattr(engine.OpKind, kind)
    for kind, types in _TYPES_OF_KINDS.items()
    for each in types.split()
}


def kind_of(op: Op) -> Any:
    return _KINDS.get(op.type, engine.OpKind.other)


def engine_line(line: Line | None) -> Any:
    if line is None:
        return None
    file = line.file.encode(errors="replace").decode()
    short = file.rpartition("-packages/")[2].removeprefix(_START)
    text = linecache.getline(file, line.number).strip()
    return engine.Line(file, short, line.number, line.function, text)


def _module_of(name: str) -> str:
    """The scopes around an op, less those that TensorFlow has named for ops."""
    scopes = _CALL_SCOPES.sub("", name).split("/")[:-1]
    while scopes and op_definition((scopes[-1][:1].upper() + scopes[-1][1:]).rstrip("_0123456789")):
        scopes.pop()
    return "/".join(scopes)


def without_tensors(op: Op) -> Op:
    return replace(op, inputs=[], outputs=[], written=[])


class Locator:
    def __init__(self, allow: Sequence[str]) -> None:
        self._allow = allow
        self.matched_patterns: set[str] = set()
        self._forward: dict[str, Origin] = {}
        # Of the tensors that are gradients, or were computed from them.
        self._phases: dict[int, Any] = {}

    def end_step(self) -> None:
        self._forward.clear()
        self._phases.clear()

    def is_gradient(self, tensor: Any) -> bool:
        return self._phases.get(tensor._id) is BACKWARD

    def follows_gradients(self, tensor: Any) -> bool:
        return tensor._id in self._phases

    def follow_link(self, link: Link) -> None:
        if link.source._id in self._phases:
            self._phases[link.result._id] = self._phases[link.source._id]

    def place(self, op: Op, step: int) -> None:
        read = {self._phases.get(each._id) for each in op.inputs} - {None}
        if IN_BACKWARD_PASS in op.attributes:
            op.name = f"gradient_tape/{op.name}"
        # A tape adds up a tensor's gradients outside its own scope.
        if is_backward(op.name) or (op.type == "AddN" and read == {BACKWARD}):
            op.phase = BACKWARD
        else:
            op.phase = OPTIMIZER if read or op.origin.is_in_optimizer else FORWARD
            self._forward[op.name] = op.origin
        op.step = step
        if (read or op.phase is BACKWARD) and not written_inputs(op.type):
            self._phases.update((each._id, op.phase) for each in op.outputs)
        if self._allow:
            self.is_allowed(op)

    def _origin(self, op: Op) -> Origin:
        """`tf.gradients`, and the gradient of a loop or a call, name an op for its forward op."""
        if op.phase is not BACKWARD or not (found := _UNDOES.match(op.name)):
            return op.origin
        named = (x for name, x in self._forward.items() if f"/{name}".endswith(f"/{found[1]}"))
        return next(named, op.origin)

    def is_allowed(self, op: Op) -> bool:
        if not self._allow:
            return False
        scopes = _CALL_SCOPES.sub("", op.name).split("/")
        paths = ["/".join(scopes[: end + 1]) for end in range(len(scopes))]
        names = [op.name, op.type, *scopes, *paths, *self._origin(op).functions]
        matches = [x for x in self._allow if any(fnmatch.fnmatchcase(name, x) for name in names)]
        self.matched_patterns.update(matches)
        return bool(matches)

    def site(self, op: Op) -> Any:
        origin = self._origin(op)
        return engine.Site(
            op.name,
            op.type,
            _module_of(op.name),
            engine_line(origin.source),
            engine_line(origin.caller),
            op.phase,
            op.step,
            op.type if op.phase is BACKWARD else "",
            kind_of(op),
        ).in_tensorflow(op.iterations)
