"""Runs a function or a session's graph again, op by op, on TensorFlow's own kernels.

Loops are unrolled and variables are stood in for, so every op is seen and nothing is changed. A
value is a tensor, a `Cell`, a `Store`, a list of a dataset's elements, `DEAD`, or None where it
cannot be known.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from opdiff.tensorflow import definitions, kernels
from opdiff.tensorflow.bodies import Body, Port, body_of_function, kind_of
from opdiff.tensorflow.definitions import Functions, op_definition, written_inputs
from opdiff.tensorflow.events import Cell, Op
from opdiff.tensorflow.kernels import Attributes, AttrValue, Tensor
from opdiff.tensorflow.lists import Store
from opdiff.tensorflow.sources import Origin

DEAD = object()  # on the side of a Switch that was not taken
# A node, and the iterations of the loops of TensorFlow 1 around it.
Key = tuple[str, tuple[int, ...]]
# By the name of a function, or "" for a graph, and that of a node: its results each time it ran.
Draws = Mapping[tuple[str, str], Sequence[Sequence[Tensor]]]

_HANDS_ON = frozenset({"Identity", "Enter", "NextIteration", "LoopCond"})
_COPIES = frozenset({"Snapshot", "StopGradient", "PreventGradient", "Print", "EnsureShape"})


class Lost(Exception):
    """The run cannot be followed further."""


@dataclass(frozen=True)
class Scope:
    function: str = ""
    prefix: str = ""
    iterations: tuple[int, ...] = ()
    is_compiled: bool = False
    origin: Origin = Origin()  # noqa: RUF009 (it is a tuple)


def _qualified(caller: str, name: str) -> str:
    """A function that was traced inside a scope often has that scope in its names already."""
    parts = caller.split("/")
    for start in range(len(parts)):
        if name.startswith("/".join(parts[start:]) + "/"):
            return "/".join([*parts[:start], name])
    return f"{caller}/{name}" if caller else name


class Program:
    """What replays of the same functions share."""

    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self.body = functools.cache(lambda name: body_of_function(functions, name))


class Replay:
    def __init__(
        self,
        program: Program,
        draws: Draws,
        emit: Callable[[Op], None],
        variables: Mapping[str, Cell] | None = None,
    ) -> None:
        """`variables` are those of a session's graph, by node."""
        self._program = program
        self._draws = {key: iter(results) for key, results in draws.items()}
        self._emit = emit
        self._variables = variables or {}
        self.is_faithful = True  # no number was drawn anew

    def call(self, name: str, arguments: Sequence[Any], caller: Scope) -> list[Any]:
        is_compiled = definitions.is_compiled(self._program.functions.find(name))
        scope = replace(caller, function=name, is_compiled=caller.is_compiled or is_compiled)
        return self.run(self._program.body(name), arguments, scope)

    def run(self, body: Body, given: Sequence[Any], scope: Scope) -> list[Any]:
        return _Walk(self, body, given, scope).results()

    def apply(self, node: Any, inputs: list[Any], scope: Scope) -> list[Any]:
        """The scope's prefix is the node's name. Results that are left out are unknown."""
        kind = kind_of(node)
        if kind in _HANDS_ON or kind == "IdentityN":
            is_copy = node.op == "Identity" and node.attr["T"].type != tf.resource
            return self._values(inputs, scope) if is_copy else inputs
        if kind in definitions.VARIABLES:
            return [self._variables.get(node.name)]
        if op_definition(node.op) is None or definitions.function_attributes(node):
            return self._run_functions(node, inputs, scope)
        if kind in ("TensorArrayV3", "StackV2"):
            return [Store(int(inputs[0]) if kind != "StackV2" else 0), kernels.constant(0.0)]
        if inputs and isinstance(inputs[0], Store):
            compute = functools.partial(self._compute, scope=scope)
            return inputs[0].apply(node, inputs[1:], compute)
        if kind == "TakeWhileDataset":
            return inputs[:1]
        if definitions.draws(kind):
            return self._draw(node, inputs, scope)
        if written_inputs(node.op):
            return self._write(node, inputs, scope)
        return self._apply_to_values(node, self._values(inputs, scope), scope)

    @staticmethod
    def _values(inputs: list[Any], scope: Scope) -> list[Any]:
        for each in inputs:
            if isinstance(each, Cell) and not scope.origin.is_in_optimizer:
                each.is_weight = True
        return [each.value if isinstance(each, Cell) else each for each in inputs]

    def _apply_to_values(self, node: Any, inputs: list[Any], scope: Scope) -> list[Any]:
        kind, attributes = node.op, dict(node.attr)
        if kind in _COPIES or kind in ("ReadVariableOp", "PlaceholderWithDefault"):
            return inputs[:1]
        if kind in ("VarIsInitializedOp", "IsVariableInitialized"):
            return [kernels.constant(True)]
        if not op_definition(kind).output_arg or not all(map(tf.is_tensor, inputs)):
            return []
        if kind == "Const":
            return self._note(kind, attributes, [], [_constant_of(node)], scope)
        if kind in definitions.CHECKS:
            self._note(kind, attributes, inputs, [], scope)
            return inputs
        if kind in ("ResourceGather", "ResourceGatherNd", "VariableShape"):
            kind, attributes, inputs = _on_a_tensor(kind, attributes, inputs)
        return self._compute(kind, attributes, inputs, scope)

    def _note(
        self,
        kind: str,
        attributes: Attributes,
        inputs: list[Tensor],
        outputs: list[Tensor],
        scope: Scope,
        **more: Any,
    ) -> list[Tensor]:
        name, origin = scope.prefix, scope.origin
        self._emit(Op(name, kind, attributes, inputs, outputs, origin, scope.iterations, **more))
        return outputs

    def _compute(
        self, kind: str, attributes: Attributes, inputs: list[Tensor], scope: Scope, **more: Any
    ) -> list[Tensor]:
        is_seeded = kind.startswith("Stateless")
        run = kernels.run_compiled if is_seeded and scope.is_compiled else kernels.run
        try:
            outputs = run(kind, attributes, inputs)
        except tf.errors.ResourceExhaustedError:
            raise Lost("there is not enough memory") from None
        except kernels.KERNEL_ERRORS:
            return []
        return self._note(kind, attributes, inputs, outputs, scope, is_opaque=is_seeded, **more)

    def _draw(self, node: Any, inputs: list[Any], scope: Scope) -> list[Any]:
        attributes = dict(node.attr)
        outputs = list(next(self._draws.get((scope.function, node.name), iter(())), []))
        if not outputs and "seed2" in attributes and all(map(tf.is_tensor, inputs)):
            self.is_faithful = False
            # A kernel with the same seeds would be the program's own, and move its generator.
            attributes["seed2"] = AttrValue(i=attributes["seed2"].i ^ 0x0D1FF)
            outputs = kernels.run(node.op, attributes, inputs)
        known = [each for each in self._values(inputs, scope) if tf.is_tensor(each)]
        return self._note(node.op, attributes, known, outputs, scope, is_opaque=True)

    def _write(self, node: Any, inputs: list[Any], scope: Scope) -> list[Any]:
        count = written_inputs(node.op)
        cells = inputs[:count]
        if not all(isinstance(each, Cell) for each in cells):
            return []
        values = [each.value for each in cells] + self._values(inputs[count:], scope)
        outputs = []
        if all(map(tf.is_tensor, values)):
            outputs = self._compute(node.op, dict(node.attr), values, scope, written=cells)
        for cell, value in itertools.zip_longest(cells, outputs[:count]):
            cell.value = value
        # In TensorFlow 1 the result is the variable again.
        return cells[:1] if op_definition(node.op).input_arg[0].is_ref else outputs[count:]

    def _run_functions(self, node: Any, inputs: list[Any], scope: Scope) -> list[Any]:
        def call(role: str, arguments: Sequence[Any], *turn: int) -> list[Any]:
            inner = replace(scope, iterations=scope.iterations + turn)
            return self.call(node.attr[role].func.name, arguments, inner)

        if node.op in definitions.CALLS:
            return call("f", inputs)
        if node.op in definitions.LOOPS:
            for turn in itertools.count():
                if not _known(call("cond", inputs, turn)[0], scope):
                    return inputs
                inputs = call("body", inputs, turn)
        if node.op in definitions.DATASET_LOOPS:
            return self._run_over_dataset(node, inputs, call)
        if node.op.endswith("If"):
            return call("then_branch" if _known(inputs[0], scope) else "else_branch", inputs[1:])
        if node.op.endswith("Case"):
            branches, index = node.attr["branches"].list.func, int(_known(inputs[0], scope))
            name = branches[index if 0 <= index < len(branches) else -1].name
            return self.call(name, inputs[1:], scope)
        return self.call(node.op, inputs, scope)

    def _run_over_dataset(
        self, node: Any, inputs: list[Any], call: Callable[..., list[Any]]
    ) -> list[Any]:
        size = len(node.attr["Tstate"].list.type)
        state, others = inputs[1 : 1 + size], inputs[1 + size :]
        drawn: Iterator[Any] = self._draws.get((node.attr["f"].func.name, ""), iter(()))
        elements = []
        for turn, element in enumerate(inputs[0] if isinstance(inputs[0], list) else drawn):
            results = call("f", [*state, *element, *others], turn)
            state = results[:size]
            elements.append(results[size:])
        return [elements] if node.op == "ScanDataset" else state


def _known(predicate: Any, scope: Scope) -> Any:
    if not tf.is_tensor(predicate):
        raise Lost(f"the condition of {scope.prefix} is unknown")
    return kernels.array_of(predicate)


def _constant_of(node: Any) -> Tensor:
    proto = node.attr["value"].tensor
    if proto.dtype in (tf.variant, tf.resource):
        text = kernels.constant(proto.SerializeToString())
        return kernels.launch("ParseTensor", [text], "out_type", proto.dtype)[0]
    return kernels.constant(tf.make_ndarray(proto), tf.as_dtype(proto.dtype))


def _on_a_tensor(
    kind: str, attributes: dict[str, Any], inputs: list[Tensor]
) -> tuple[str, dict[str, Any], list[Tensor]]:
    """The op that does to a tensor what this one does to a variable."""
    dtype = AttrValue(type=inputs[0].dtype.as_datatype_enum)
    if kind == "VariableShape":
        return "Shape", attributes | {"T": dtype}, inputs
    indexing = {"Tparams": dtype, "Tindices": attributes["Tindices"]}
    if kind == "ResourceGatherNd":
        return "GatherNd", indexing, inputs
    batch = attributes.get("batch_dims", AttrValue(i=0))
    indexing |= {"Taxis": AttrValue(type=tf.int32.as_datatype_enum), "batch_dims": batch}
    return "GatherV2", indexing, [*inputs, kernels.constant(batch.i, tf.int32)]


class _Walk:
    """One run of one body. A node runs when another asks for it, and else in the file's order."""

    def __init__(self, replay: Replay, body: Body, given: Sequence[Any], scope: Scope) -> None:
        self._replay = replay
        self._body = body
        self._scope = scope
        self._given = dict(zip(body.given, given, strict=True))
        self._outputs: dict[Key, list[Any]] = {}
        self._readers = Counter(body.readers)

    def results(self) -> list[Any]:
        for name in self._body.nodes:
            if name not in self._body.in_loops:
                self._demand((name, ()))
        return [self._value(port, ()) for port in self._body.results]

    def _demand(self, key: Key) -> None:
        stack = [] if key in self._outputs else [(key, self._compute(*key))]
        while stack:
            key, steps = stack[-1]
            try:
                wanted = next(steps)
            except StopIteration as done:
                self._outputs[key] = done.value
                stack.pop()
            else:
                if wanted not in self._outputs:
                    stack.append((wanted, self._compute(*wanted)))

    def _value(self, port: Port, turns: tuple[int, ...]) -> Any:
        if port in self._given:
            return self._given[port]
        outputs = self._outputs[port[0], turns]
        return outputs[port[1]] if port[1] < len(outputs) else (DEAD if _is_dead(outputs) else None)

    def _fetch(self, port: Port, turns: tuple[int, ...]) -> Generator[Key, None, Any]:
        if port not in self._given:
            yield port[0], turns
        return self._value(port, turns)

    def _leave_loop(self, port: Port, turns: tuple[int, ...]) -> Generator[Key, None, list[Any]]:
        turn = 0
        while (value := (yield from self._fetch(port, (*turns, turn)))) is DEAD:
            if _is_dead(self._outputs[port[0], (*turns, turn)]):
                break
            turn += 1
        return [value]

    def _merge(self, ports: list[Port], turns: tuple[int, ...]) -> Generator[Key, None, list[Any]]:
        nodes = self._body.nodes
        back = [x for x in ports if x[0] in nodes and kind_of(nodes[x[0]]) == "NextIteration"]
        if back and turns[-1] > 0:
            return [(yield from self._fetch(back[0], (*turns[:-1], turns[-1] - 1)))]
        for at, port in enumerate(ports):
            if port not in back and (value := (yield from self._fetch(port, turns))) is not DEAD:
                return [value, kernels.constant(at, tf.int32)]
        return [DEAD]

    def _compute(self, name: str, turns: tuple[int, ...]) -> Generator[Key, None, list[Any]]:
        body = self._body
        node, ports = body.nodes[name], body.inputs[name]
        kind = kind_of(node)
        if kind == "Exit":
            return (yield from self._leave_loop(ports[0], turns))
        if kind == "Merge":
            return (yield from self._merge(ports, turns))
        outer = turns[:-1] if kind == "Enter" else turns
        inputs = []
        for port in ports:
            inputs.append((yield from self._fetch(port, outer)))
        for control in body.controls[name]:
            yield control, outer
        self._release(ports)
        is_cut_off = any(_is_dead(self._outputs[x, outer]) for x in body.controls[name])
        if is_cut_off or any(each is DEAD for each in inputs):
            return [DEAD]
        scope = self._scope
        origin = body.origin(name)
        scope = replace(
            scope,
            prefix=_qualified(scope.prefix, name),
            iterations=scope.iterations + turns,
            origin=origin if origin.source else scope.origin,
        )
        if kind == "Switch":
            return [DEAD, inputs[0]] if _known(inputs[1], scope) else [inputs[0], DEAD]
        return self._replay.apply(node, inputs, scope)

    def _release(self, ports: list[Port]) -> None:
        """A loop of TensorFlow 1 reads its inputs again and again."""
        for name, _ in [] if self._body.in_loops else ports:
            self._readers[name] -= 1
            if self._readers[name] == 0 and not _is_dead(self._outputs.get((name, ()), [])):
                self._outputs[name, ()] = []


def _is_dead(outputs: list[Any]) -> bool:
    return bool(outputs) and all(each is DEAD for each in outputs)
