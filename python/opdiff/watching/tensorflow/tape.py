"""One step as a graph without loops, with all that its kernels gave as a recording."""

from collections import Counter
from pathlib import Path
from typing import Any

import tensorflow as tf

from opdiff.case import Case
from opdiff.tensorflow.events import Cell, Link, Op
from opdiff.tensorflow.graph import list_outputs, note_tf32, set_source, write_graph
from opdiff.tensorflow.kernels import Tensor, array_of
from opdiff.watching.tensorflow.places import BACKWARD, OPTIMIZER, Locator, without_tensors
from opdiff.watching.tensorflow.tensors import are_same, is_float, is_number


class Tape:
    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._graph = tf.compat.v1.GraphDef()
        self._uses = Counter[str]()
        self._names: dict[int, str] = {}  # of the tensors that the graph has
        self._labels: dict[int, str] = {}  # for those that may become its inputs
        self._inputs: dict[str, Any] = {}
        self._recorded: dict[str, Any] = {}
        # What depends on data through floats alone. A count, such as an accuracy, flips with a tie.
        self._smooth: set[str] = set()
        self._results: dict[str, None] = {}
        self._gradients: dict[str, None] = {}
        self._sources: dict[int, str] = {}  # the gradient that each of these was computed from
        self._weights: dict[str, str] = {}  # by their gradients
        self._written: list[str] = []
        self.places: dict[str, Op] = {}

    def _fresh(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"run_{self._uses[name]}/{name}"

    def _read(self, tensor: Tensor) -> str:
        if tensor._id not in self._names:
            name = self._names[tensor._id] = self._fresh(self._labels.get(tensor._id, "input"))
            node = self._graph.node.add(name=name, op="Placeholder")
            node.attr["dtype"].type = tensor.dtype.as_datatype_enum
            self._inputs[name] = array_of(tensor)
            if is_float(tensor) and tensor._num_elements() > 1:
                self._smooth.add(name)
        return self._names[tensor._id]

    def label(self, tensor: Tensor, name: str) -> None:
        """From here on it is an input of that name."""
        self._names.pop(tensor._id, None)
        self._labels[tensor._id] = name.replace(":", "_")

    def add_link(self, link: Link) -> None:
        if is_number(link.source) and are_same(*link):
            self._names[link.result._id] = self._read(link.source)

    def add(self, op: Op) -> None:
        if op.is_opaque or not op.inputs or not all(map(is_number, op.inputs + op.outputs)):
            for tensor in op.outputs:
                self.label(tensor, op.name)
            return
        if not op.outputs:
            return
        reads = list(map(self._read, op.inputs))
        name = self._fresh(op.name)
        node = self._graph.node.add(name=name, op=op.type, input=reads, attr=op.attributes)
        set_source(node, op.origin)
        self.places[name] = without_tensors(op)
        if op.phase is OPTIMIZER:
            self._follow_gradients(op)
        is_smooth = op.phase is BACKWARD or not self._smooth.isdisjoint(reads)
        for at, tensor in enumerate(op.outputs):
            port = self._names[tensor._id] = f"{name}:{at}" if at else name
            self._recorded[port] = array_of(tensor)
            if is_smooth and is_float(tensor):
                self._smooth.add(port)
        # A later step is judged from the weights that it really had.
        for cell, tensor in zip(op.written, op.outputs, strict=False):
            if cell.is_trained:
                cell.last_write = self._names[tensor._id]
                self.label(tensor, cell.name)

    def _follow_gradients(self, op: Op) -> None:
        """Each is an output, and is named for the weight at which it arrives."""
        for tensor in filter(self._locator.is_gradient, op.inputs):
            self.add_output(tensor)
            self._sources[tensor._id] = self._names[tensor._id]
        alike = [x for x in op.inputs if x._id in self._sources and x.shape == op.outputs[0].shape]
        if alike:
            source = self._sources[op.outputs[0]._id] = self._sources[alike[0]._id]
            if op.written and op.written[0].is_weight:
                self._weights.setdefault(source, op.written[0].name)

    def _named(self, graph: Any, output: str, recorded: dict[str, Any]) -> str:
        if output not in self._weights:
            return output
        name = self._fresh(f"gradient/{self._weights[output]}")
        node = graph.node.add(name=name, op="Identity", input=[output])
        recorded[name] = recorded[output]
        node.attr["T"].type = tf.as_dtype(recorded[name].dtype).as_datatype_enum
        return name

    def is_smooth(self, tensor: Tensor) -> bool:
        return self._names.get(tensor._id) in self._smooth

    def add_output(self, tensor: Tensor) -> None:
        name = self._names.get(tensor._id, "")
        if name in self._smooth and name not in self._inputs:
            is_gradient = self._locator.follows_gradients(tensor)
            (self._gradients if is_gradient else self._results)[name] = None

    def forget_recording(self, since: int) -> None:
        """The program did not run the ops from that one on as they are written here."""
        for name in list(self._recorded)[since:]:
            del self._recorded[name]
        self._gradients = {name: None for name in self._gradients if name in self._recorded}

    @property
    def size(self) -> int:
        return len(self._recorded)

    def record_result(self, replayed: Tensor, real: Tensor) -> None:
        name = self._names.get(replayed._id)
        if name is not None and name not in self._inputs:
            self._recorded[name] = array_of(real)
            self._names[real._id] = name

    def record_update(self, cell: Cell, real: Tensor) -> None:
        if cell.last_write is not None and is_float(real):
            self._recorded[cell.last_write] = array_of(real)
            self._written += [cell.name, cell.last_write, self._read(cell.first_value)]

    def case(self, folder: Path, has_skipped: bool) -> Case | None:
        """The gradients of a step that a loss scaler skipped are no outputs."""
        outputs = [*self._results, *([] if has_skipped else self._gradients)]
        outputs = [name for name in outputs if name in self._recorded]
        # A graph must have an output, and any will do that the kernels' bounds cover.
        outputs = outputs or list(self._recorded)[:1]
        if not outputs:
            return None
        graph = tf.compat.v1.GraphDef()
        graph.CopyFrom(self._graph)
        recorded = dict(self._recorded)
        end = list_outputs(graph, [self._named(graph, x, recorded) for x in outputs], [])
        end.attr["_tape"].list.s.extend(x.encode() for x in ([] if has_skipped else self._written))
        end.attr["_tape"].list.SetInParent()
        case = write_graph(graph, {}, self._inputs, folder)
        case.recorded = recorded
        note_tf32(case)
        return case
