"""A copy of a function that also gives out what a close look at a call would need.

That is the value of each variable before and after, which costs no copy until the variable is
written; one number for each result and variable, which is finite if they are; and whatever the call
drew from generators and iterators. No op of the original changes.
"""

import itertools
from contextlib import ExitStack
from typing import Any

import tensorflow as tf

from opdiff.tensorflow import definitions, kernels
from opdiff.tensorflow.definitions import Functions, argument_sizes, argument_types, op_definition
from opdiff.tensorflow.kernels import AttrValue, Tensor
from opdiff.tensorflow.replay import Draws
from opdiff.watching.tensorflow.tensors import FLOATS

_FLOAT = tf.float32.as_datatype_enum
_INT = tf.int32.as_datatype_enum
_HOST = "/device:CPU:0"
# What one op in a loop draws is kept up to so many elements, or so many items of unknown size.
_MOST_ELEMENTS = 2**26
_MOST_ITEMS = 256
_stages = itertools.count()


def _add(function: Any, name: str, kind: str, inputs: list[str], **attributes: Any) -> str:
    """Gives the text by which its first result is read. A whole number stands for a type."""
    values = {key: AttrValue(type=x) if isinstance(x, int) else x for key, x in attributes.items()}
    function.node_def.add(name=f"opdiff/{name}", op=kind, input=inputs, attr=values)
    results = op_definition(kind).output_arg
    return f"opdiff/{name}:{results[0].name}:0" if results else f"opdiff/{name}"


def _integer(function: Any, name: str, value: int) -> str:
    tensor = AttrValue(tensor=tf.make_tensor_proto(value, tf.int32))
    return _add(function, name, "Const", [], dtype=_INT, value=tensor)


def _types(codes: list[int]) -> Any:
    return AttrValue(list=AttrValue.ListValue(type=codes))


def _must_run(function: Any, node: str) -> None:
    function.signature.is_stateful = True
    function.signature.control_output.append(node)
    function.control_ret[node] = node


def _give_out(function: Any, text: str, dtype: int) -> None:
    name = f"opdiff_{len(function.signature.output_arg)}"
    function.signature.output_arg.add(name=name, type=dtype)
    function.ret[name] = text


def _blank_like(function: Any, name: str, types: list[int]) -> Any:
    blank = type(function)()
    blank.signature.name = name
    for at, dtype in enumerate(types):
        blank.signature.input_arg.add(name=f"argument_{at}", type=dtype)
    return blank


def _calling(compiled: Any) -> Any:
    """XLA would fuse other ops if its function changed, so the additions go around it."""
    signature = compiled.signature
    inputs, outputs = (
        [x.type for x in each] for each in (signature.input_arg, signature.output_arg)
    )
    outer = _blank_like(compiled, signature.name, inputs)
    attributes = {
        "Tin": _types(inputs),
        "Tout": _types(outputs),
        "f": AttrValue(func={"name": signature.name}),
        definitions.MUST_COMPILE: AttrValue(b=True),
    }
    arguments = [each.name for each in outer.signature.input_arg]
    _add(outer, "call", "StatefulPartitionedCall", arguments, **attributes)
    _must_run(outer, "opdiff/call")
    for at, dtype in enumerate(outputs):
        _give_out(outer, f"opdiff/call:output:{at}", dtype)
    return outer


class Instrument:
    def __init__(self, name: str, judges_results: bool) -> None:
        self.functions = Functions()
        self.undo = ExitStack()
        self._original = original = self.functions.find(name)
        self.nodes = list(self.functions.nodes_under(original.node_def))
        self.uses = dict(sorted(self.functions.uses(name).items()))
        self.written = [at for at, use in self.uses.items() if use.is_written]
        self.is_compiled = definitions.is_compiled(original)
        self._stages: dict[tuple[str, str], tuple[Any, ...]] = {}
        self._dataset_loops = {
            node.attr["f"].func.name: node
            for node in self.nodes
            if node.op in definitions.DATASET_LOOPS and self.functions.uses_of_node(node)
        }
        if self.is_compiled:
            copy = _calling(original)
        else:
            copy = definitions.edited(self.functions, name, self._tap, self._register)
        self._add_results(copy, judges_results)
        self.result_count = len(copy.signature.output_arg)
        self.name = self._register(copy).encode()

    def _register(self, function: Any) -> str:
        return definitions.register(function, self.undo.callback)

    def _add_results(self, function: Any, judges_results: bool) -> None:
        arguments = [each.name for each in function.signature.input_arg]
        handles = {arguments[at] for at in self.uses}
        users = [node for node in function.node_def if not handles.isdisjoint(node.input)]
        last = sorted({node.name for node in users} | set(function.control_ret.values()))
        judged = [(function.ret[x.name], x.type) for x in function.signature.output_arg]
        judged = judged if judges_results else []
        for node in users:
            node.input.append("^opdiff/before")

        def read(at: int, when: str, *controls: str) -> str:
            dtype = self.uses[at].dtype
            inputs = [arguments[at], *controls]
            value = _add(function, f"{when}_{at}", "ReadVariableOp", inputs, dtype=dtype)
            _give_out(function, value, dtype)
            return value

        for at in self.uses:
            read(at, "before")
        _add(function, "before", "NoOp", [f"^opdiff/before_{at}" for at in self.uses])
        _add(function, "after", "NoOp", [f"^{name}" for name in last])
        judged += [(read(at, "after", "^opdiff/after"), self.uses[at].dtype) for at in self.written]
        zero = AttrValue(tensor=tf.make_tensor_proto(0.0))
        sums = [_add(function, "zero", "Const", [], dtype=_FLOAT, value=zero)]
        for at, (text, dtype) in enumerate(judged):
            if tf.as_dtype(dtype) in FLOATS:
                if dtype != _FLOAT:
                    text = _add(function, f"wide_{at}", "Cast", [text], SrcT=dtype, DstT=_FLOAT)
                sums.append(_add(function, f"sum_{at}", "L2Loss", [text], T=_FLOAT))
        count = AttrValue(i=len(sums))
        _give_out(function, _add(function, "sums", "Pack", sums, T=_FLOAT, N=count), _FLOAT)

    def _tap(self, function: Any) -> bool:
        name, taps = function.signature.name, len(self._stages)
        if name in self._compiled_inside():
            return False
        for node in list(function.node_def):
            if definitions.draws(node.op) and "Dataset" not in node.op:
                results = op_definition(node.op).output_arg
                sizes, types = (
                    argument_sizes(results, node.attr),
                    argument_types(results, node.attr),
                )
                texts = [
                    f"{node.name}:{result.name}:{at}"
                    for result, size in zip(results, sizes, strict=True)
                    for at in range(size)
                ]
                if types and tf.resource.as_datatype_enum not in types:
                    self._stage(function, node.name, texts, types)
        if loop := self._dataset_loops.get(name):
            first, others = (len(loop.attr[key].list.type) for key in ("Tstate", "Targuments"))
            element = function.signature.input_arg[
                first : len(function.signature.input_arg) - others
            ]
            self._stage(function, "", [x.name for x in element], [x.type for x in element])
        return len(self._stages) > taps

    def _compiled_inside(self) -> set[str]:
        """XLA takes no op that keeps a value."""
        names: set[str] = set()
        for node in self.nodes:
            for function in filter(definitions.is_compiled, self.functions.callees(node)):
                names.add(function.signature.name)
                list(self.functions.nodes_under(function.node_def, names))
        return names

    def _stage(self, function: Any, node: str, texts: list[str], types: list[int]) -> None:
        """A staging area is known by its name, so no function needs a further argument."""
        area = f"opdiff_{next(_stages)}"
        self._stages[function.signature.name, node] = ("dtypes", types, "shared_name", area)
        named = {"dtypes": _types(types), "shared_name": AttrValue(s=area.encode())}
        first = len(function.node_def)
        if function.signature.name == self._original.signature.name:
            keeper = _add(function, area, "Stage", texts, **named)
        else:
            keeper = self._stage_within_limit(function, area, texts, named)
        for added in function.node_def[first:]:
            added.device = _HOST
        _must_run(function, keeper)

    def _stage_within_limit(
        self, function: Any, area: str, texts: list[str], named: dict[str, Any]
    ) -> str:
        types = list(named["dtypes"].list.type)
        keep, skip = (_blank_like(function, f"{area}_{x}", types) for x in ("keep", "skip"))
        _must_run(
            keep, _add(keep, "keep", "Stage", [x.name for x in keep.signature.input_arg], **named)
        )
        most = _integer(function, f"{area}/items", _MOST_ITEMS)
        if tf.variant.as_datatype_enum not in types:
            size = _add(function, f"{area}/size", "Size", texts[:1], T=types[0], out_type=_INT)
            least = _integer(function, f"{area}/least", _MOST_ITEMS)
            size = _add(function, f"{area}/cost", "Maximum", [size, least], T=_INT)
            room = _integer(function, f"{area}/room", _MOST_ELEMENTS)
            most = _add(function, f"{area}/most", "FloorDiv", [room, size], T=_INT)
        held = _add(function, f"{area}/held", "StageSize", [], **named)
        fits = _add(function, f"{area}/fits", "Less", [held, most], T=_INT)
        branches = {
            role: AttrValue(func={"name": self._register(branch)})
            for role, branch in (("then_branch", keep), ("else_branch", skip))
        }
        typed = {"Tcond": tf.bool.as_datatype_enum, "Tin": _types(types), "Tout": _types([])}
        _add(function, area, "If", [fits, *texts], **typed, **branches)
        return f"opdiff/{area}"

    def take_draws(self) -> Draws:
        """Those of the last call."""
        draws: dict[tuple[str, str], list[list[Tensor]]] = {}
        for key, area in self._stages.items():
            with tf.device(_HOST):
                count = int(kernels.launch("StageSize", [], *area)[0])
                draws[key] = [
                    kernels.launch("Unstage", [], *area, count=len(area[1])) for _ in range(count)
                ]
        return draws
