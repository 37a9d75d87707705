"""What one `session.run` reads, writes and draws, apart from its feeds and fetches."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from opdiff.tensorflow import definitions, kernels
from opdiff.tensorflow.bodies import body_of_graph, functions_of_graph, kind_of
from opdiff.tensorflow.events import Cell
from opdiff.tensorflow.replay import Draws, Program


class GraphRun:
    def __init__(self, graph: Any, fed: Iterable[str], fetches: Iterable[Any]) -> None:
        self._graph = graph
        self.body = body_of_graph(graph, fed, fetches)
        self.program = Program(functions_of_graph(graph))
        nodes = self.body.nodes
        # By each variable's node, the tensor that gives its value.
        self.variables = {
            name: tensor
            for name, node in nodes.items()
            if node.op in definitions.VARIABLES and (tensor := self._value_of(name)) is not None
        }
        self.written = {
            variable
            for name, node in nodes.items()
            for at, use in self.program.functions.uses_of_node(node).items()
            if use.is_written
            and (variable := self._variable_behind(self.body.inputs[name][at][0])) in self.variables
        }
        self.drawn = {
            name: outputs
            for name, node in nodes.items()
            if definitions.draws(node.op) and name not in self.body.unfetchable
            if (outputs := graph.get_operation_by_name(name).outputs)
            and all(
                each.dtype.is_numpy_compatible and not each.dtype._is_ref_dtype for each in outputs
            )
        }

    def _value_of(self, variable: str) -> Any:
        """It adds nothing to the graph, which may be finalised."""
        tensor = self._graph.get_operation_by_name(variable).outputs[0]
        if tensor.dtype != tf.resource:
            return tensor
        reads = [op for op in tensor.consumers() if op.type == "ReadVariableOp"]
        return next((op.outputs[0] for op in reads if not op.control_inputs), None)

    def _variable_behind(self, name: str) -> str:
        nodes = self.body.nodes
        while name in nodes and (
            kind_of(nodes[name]) in ("Identity", "Enter", "Switch")
            or definitions.written_inputs(nodes[name].op)
        ):
            name = self.body.inputs[name][0][0]
        return name

    def cells(self, values: Mapping[str, Any]) -> dict[str, Cell]:
        tensors = {name: kernels.constant(values[name]) for name in self.variables}
        return {name: Cell(name, tensor, tensor, name) for name, tensor in tensors.items()}

    def draws(self, values: Mapping[str, Any]) -> Draws:
        """From what a session gave for `drawn`."""
        return {("", name): [list(map(kernels.constant, values[name]))] for name in values}
