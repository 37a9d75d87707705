"""The nodes of a function or of a session's graph, and how they are wired."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from opdiff.tensorflow.definitions import Functions, argument_sizes, op_definition
from opdiff.tensorflow.sources import Line, Origin, origin_in_graph, origin_of

# A node's name, and which of its results.
Port = tuple[str, int]


def kind_of(node: Any) -> str:
    """RefSwitch is a Switch."""
    return str(node.op).removeprefix("Ref")


class Body:
    """Only the nodes that `results` and `targets` need, short of what is `given`."""

    def __init__(
        self,
        nodes: Mapping[str, Any],
        port_of: Callable[[str], Port],
        given: Iterable[str],
        results: Iterable[str],
        targets: Iterable[str],
        origin: Callable[[str], Origin],
    ) -> None:
        self.origin = functools.cache(origin)
        self.given = [port_of(text) for text in given]
        self.results = [port_of(text) for text in results]
        self.inputs: dict[str, list[Port]] = {}
        self.controls: dict[str, list[str]] = {}
        cut = set(self.given)
        # To wait for an argument, or for a placeholder that is fed, is to wait for nothing.
        cut_nodes = {name for name, _ in cut}
        waiting = [name for name, _ in set(self.results) - cut] + list(targets)
        while waiting:
            name = waiting.pop()
            if name not in self.inputs:
                texts = nodes[name].input
                self.inputs[name] = [port_of(x) for x in texts if not x.startswith("^")]
                controls = [x[1:] for x in texts if x.startswith("^")]
                self.controls[name] = [x for x in controls if x not in cut_nodes]
                waiting += [port[0] for port in self.inputs[name] if port not in cut]
                waiting += self.controls[name]
        self.nodes = {name: node for name, node in nodes.items() if name in self.inputs}
        self.readers = Counter(name for ports in self.inputs.values() for name, _ in ports)
        self.readers.update(name for name, _ in self.results)
        self.in_loops = self._loop_members()

    def _loop_members(self) -> set[str]:
        """The nodes in TensorFlow 1's loops, which run once in each iteration."""
        followers: dict[str, list[str]] = {}
        for name, ports in self.inputs.items():
            for earlier in [port[0] for port in ports] + self.controls[name]:
                followers.setdefault(earlier, []).append(name)
        depths: dict[str, int] = {}
        waiting = [(name, 0) for name in self.nodes if not self._follows_a_node(name)]
        while waiting:
            name, depth = waiting.pop()
            depth += {"Enter": 1, "Exit": -1}.get(kind_of(self.nodes[name]), 0)
            if name not in depths:
                depths[name] = depth
                waiting += [(later, depth) for later in followers.get(name, [])]
        return {name for name, depth in depths.items() if depth > 0}

    @functools.cached_property
    def unfetchable(self) -> set[str]:
        """A node in a loop has a result in each iteration, and one in a branch may have none."""
        earlier = {
            name: [] if kind_of(node) == "Exit" else [x for x, _ in self.inputs[name]] + controls
            for name, node in self.nodes.items()
            for controls in [self.controls[name]]
            if name not in self.in_loops
        }
        sides: dict[str, frozenset[tuple[Port, int]]] = {}

        def sides_of(port: Port) -> frozenset[tuple[Port, int]]:
            is_switch = port[0] in earlier and kind_of(self.nodes[port[0]]) == "Switch"
            own = {(self.inputs[port[0]][1], port[1])} if is_switch else set()
            return sides.get(port[0], frozenset()) | own

        for name in TopologicalSorter(earlier).static_order():
            if earlier.get(name):
                each = [sides_of(port) for port in self.inputs[name]]
                each += [sides.get(control, frozenset()) for control in self.controls[name]]
                sides[name] = frozenset().union(*each)
                if kind_of(self.nodes[name]) == "Merge":
                    sides[name] = frozenset.intersection(*each[: len(self.inputs[name])])
        return self.in_loops | {name for name, found in sides.items() if found}

    def _follows_a_node(self, name: str) -> bool:
        return bool(self.controls[name]) or any(x in self.nodes for x, _ in self.inputs[name])


def _origins_in(function: str) -> Callable[[str], Origin]:
    @functools.cache
    def traces() -> Any:
        """A function that was read from a file, or that is gone by now, has none."""
        try:
            return context.context().get_graph_debug_info(function)
        except tf.errors.NotFoundError:
            return None

    def origin(name: str) -> Origin:
        found = traces()
        if found is None or name not in found.name_to_trace_id:
            return Origin()
        frames = found.traces_by_id[found.name_to_trace_id[name]].frame_id
        places = [found.frames_by_id[each] for each in frames]
        return origin_of(Line(found.files[x.file_index], x.line, x.func) for x in places)

    return origin


def body_of_function(functions: Functions, name: str) -> Body:
    function = functions.find(name)
    nodes = {node.name: node for node in function.node_def}

    def port_of(text: str) -> Port:
        if ":" not in text:
            return text, 0
        source, output, *index = text.split(":")
        node = nodes[source]
        arguments = (op_definition(node.op) or functions.find(node.op).signature).output_arg
        before = [each.name for each in arguments].index(output)
        return source, sum(argument_sizes(arguments[:before], node.attr)) + int(*index)

    signature = function.signature
    return Body(
        nodes,
        port_of,
        [each.name for each in signature.input_arg],
        [function.ret[each.name] for each in signature.output_arg],
        function.control_ret.values(),
        _origins_in(name),
    )


def body_of_graph(graph: Any, fed: Iterable[str], fetches: Iterable[Any]) -> Body:
    """The fetches are tensors and ops."""

    def port_of(text: str) -> Port:
        name, _, index = text.partition(":")
        return name, int(index or 0)

    names = [each.name for each in fetches]
    # A program may add ops at every step, so the rest of its graph is left alone.
    ops = {}
    waiting = [graph.get_operation_by_name(port_of(name)[0]) for name in names]
    while waiting:
        op = waiting.pop()
        if op.name not in ops:
            ops[op.name] = op
            waiting += [*(each.op for each in op.inputs), *op.control_inputs]
    return Body(
        {op.name: op.node_def for op in sorted(ops.values(), key=lambda op: op._id)},
        port_of,
        fed,
        [name for name in names if ":" in name],
        [name for name in names if ":" not in name],
        lambda name: origin_in_graph(graph.get_operation_by_name(name)),
    )


def functions_of_graph(graph: Any) -> Functions:
    return Functions(lambda name: graph._get_function(name).cached_definition)
