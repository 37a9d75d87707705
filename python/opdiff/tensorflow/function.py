"""A tf.function or a Keras model."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from opdiff.case import SEED, Case, Request, Sample
from opdiff.errors import InputError
from opdiff.names import output_flags
from opdiff.nesting import Call, named_results
from opdiff.tensorflow import definitions, kernels
from opdiff.tensorflow.bodies import functions_of_graph
from opdiff.tensorflow.gradients import layer_classes, with_gradients
from opdiff.tensorflow.graph import (
    list_outputs,
    note_tf32,
    tensors_to_record,
    with_sources,
    write_graph,
)
from opdiff.tensors import as_array


def is_input(leaf: Any) -> bool:
    """A variable stays one, so that the function can differentiate by it and assign to it."""
    is_variable = isinstance(leaf, tf.Variable) or hasattr(leaf, "assign")
    return isinstance(leaf, np.ndarray | np.generic) or (tf.is_tensor(leaf) and not is_variable)


def call_of(request: Request) -> Call:
    described = getattr(request.model, "call", request.model)
    call = Call(described, *request.arguments(), is_input)
    if request.loss and isinstance(request.model, tuple(layer_classes())):
        call.arguments.setdefault("training", True)
    return call


def scope_name(name: str) -> str:
    return "".join(x if x.isascii() and (x.isalnum() or x in "._/") else "_" for x in name)


def writers_in(graph: Any) -> list[Any]:
    uses_of = functions_of_graph(graph).uses_of_node
    ops = graph.get_operations()
    return [op for op in ops if any(use.is_written for use in uses_of(op.node_def).values())]


def variables_of(function: Any) -> dict[int, tuple[str, Any]]:
    """By the identity of its handle, each variable's value and a name that no other has."""
    known = {
        id(each.handle): (each.name.removesuffix(":0"), each.dtype) for each in function.variables
    }
    captures = function.captured_inputs
    # An optimiser may hand an op only the handles of its slots.
    for at, use in definitions.Functions().uses(function.name.decode()).items():
        handle = captures[at - len(function.inputs)]
        known.setdefault(id(handle), (kernels.name_of_variable(handle), use.dtype))
    found: dict[int, tuple[str, Any]] = {}
    names: set[str] = set()
    for handle in captures:
        if id(handle) in known:
            name, dtype = known[id(handle)]
            while name in names:
                name += "_"
            names.add(name)
            found[id(handle)] = name, kernels.read_variable(handle, dtype)
    return found


def freeze_captures(function: Any, definition: Any) -> dict[str, Any]:
    """What a function captures is a placeholder in its graph. Gives the variables' values."""
    nodes = {node.name: node for node in definition.node}
    variables = variables_of(function)
    values = {}
    for outer, inner in function.graph.captures:
        node = nodes[inner.op.name]
        if id(outer) in variables:
            name, value = variables[id(outer)]
            node.op = "VarHandleOp"
            values[node.name] = as_array(value, name)
            node.attr["dtype"].type = value.dtype.as_datatype_enum
            node.attr["shape"].shape.CopyFrom(value.shape.as_proto())
            node.attr["shared_name"].s = name.encode()
        elif outer.dtype not in (tf.resource, tf.variant):
            node.op = "Const"
            node.attr.pop("shape", None)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(outer.numpy()))
    return values


def disarm_checks(function: Any) -> bool:
    """A failing check would end the call, and with it the recording that could explain it."""
    checks = [x for x in function.node_def if x.op in definitions.CHECKS or x.op == "Assert"]
    for node in checks:
        if node.op == "Assert":
            node.input[:] = [f"^{text.lstrip('^').partition(':')[0]}" for text in node.input]
            node.attr.pop("T")
        node.op = "NoOp" if node.op == "Assert" else "Identity"
        for name in ("message", "summarize"):
            node.attr.pop(name, None)
    return bool(checks)


def run_on_copies(function: Any, inputs: list[Any]) -> dict[str, Any]:
    """Its results, and what it would have written into the user's variables."""
    variables = variables_of(function)
    copies = {key: kernels.new_variable(value) for key, (_, value) in variables.items()}
    captures = function.captured_inputs
    functions, name = definitions.Functions(), function.name.decode()
    with ExitStack() as undo:

        def register(definition: Any) -> str:
            return definitions.register(definition, undo.callback)

        disarmed = definitions.edited(functions, name, disarm_checks, register)
        arguments = [*inputs, *(copies.get(id(each), each) for each in captures)]
        count = len(disarmed.signature.output_arg)
        flat = context.context().call_function(register(disarmed).encode(), arguments, count)
    results = dict(tf.nest.pack_sequence_as(function.structured_outputs, list(flat or [])))
    for at, use in functions.uses(name).items():
        key = id(captures[at - len(inputs)])
        if use.is_written and key in copies:
            results[f"written/{variables[key][0]}"] = kernels.read_variable(copies[key], use.dtype)
    return results


def export(request: Request, folder: Path) -> Case:
    call = call_of(request)
    inputs = sample(request).inputs
    # Without its own wrapper, a function's ops lie in our graph, and so can be recorded.
    body = getattr(request.model, "python_function", request.model)
    # XLA would fuse other ops if it had to give out what lies between them.
    is_compiled = request.record is not False and bool(getattr(request.model, "_jit_compile", 0))
    outputs: list[str] = []
    writers: list[str] = []
    own_ops: list[Any] = []

    def traced(*tensors: Any) -> dict[str, Any]:
        def run() -> Any:
            return call.apply(body, dict(zip(call.tensors, tensors, strict=True)))

        results = (
            with_gradients(run, request.loss)
            if request.loss
            else named_results(run(), tf.is_tensor)
        )
        named = [tf.identity(tensor, scope_name(name)) for name, tensor in results.items()]
        graph = tf.compat.v1.get_default_graph()
        targets = writers_in(graph)
        if not named and not targets:
            raise InputError("the model gives no tensors, and writes no variable")
        outputs[:] = [tensor.name for tensor in named]
        writers[:] = [op.name for op in targets]
        own_ops[:] = graph.get_operations()
        if request.record is False or is_compiled:
            return dict(zip(outputs, named, strict=True))
        fed = {tensor.name for tensor in tensors}
        return tensors_to_record(request.record, named, fed, targets)

    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()]
    function = tf.function(traced, jit_compile=is_compiled or None).get_concrete_function(*specs)
    definition = with_sources(function.graph)
    # The rest only hand the function's results out.
    del definition.node[len(own_ops) :]
    variables = freeze_captures(function, definition)
    if writers:
        list_outputs(definition, outputs, writers)
    case = write_graph(definition, variables, inputs, folder)
    results = [] if writers else [name.removesuffix(":0") for name in outputs]
    case.flags = output_flags(request.outputs or results)
    if request.loss:
        case.flags += ["--gradient-seed", SEED]
    if request.record is not False:
        recorded = run_on_copies(function, [tf.constant(each) for each in inputs.values()])
        case.recorded = {name: as_array(value, name) for name, value in recorded.items()}
        note_tf32(case)
    return case


def sample(request: Request) -> Sample:
    call = call_of(request)
    inputs = {scope_name(name): as_array(x, name) for name, x in call.tensors.items()}
    # A signature's types hold, as they would in a call.
    specs = tf.nest.flatten(getattr(request.model, "input_signature", None) or [])
    if len(specs) == len(inputs):
        for name, spec in zip(inputs, specs, strict=True):
            inputs[name] = inputs[name].astype(spec.dtype.as_numpy_dtype)
    return Sample(inputs, call.signature)
