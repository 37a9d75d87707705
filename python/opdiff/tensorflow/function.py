"""A tf.function or a Keras model."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from opdiff.case import SEED, Case, Request, Sample
from opdiff.errors import InputError
from opdiff.names import output_flags
from opdiff.nesting import Call, named_results
from opdiff.tensorflow.graph import note_tf32, tensors_to_record, with_sources, write_graph
from opdiff.tensors import as_array


def call_of(request: Request) -> Call:
    described = getattr(request.model, "call", request.model)
    return Call(
        described,
        *request.arguments(),
        lambda leaf: isinstance(leaf, np.ndarray | np.generic) or tf.is_tensor(leaf),
    )


def with_gradients(run: Any, loss: Any) -> dict[str, Any]:
    with tf.GradientTape() as tape:
        value = loss(run())
    if not tf.is_tensor(value) or value.shape.num_elements() != 1:
        raise InputError("the loss function must give a tensor of one element")
    variables = [x for x in tape.watched_variables() if x.dtype.is_floating]
    seed = tf.identity(tf.ones_like(value), SEED)
    results = {"loss": value}
    for variable, gradient in zip(variables, tape.gradient(value, variables, seed), strict=True):
        name = "gradient/" + variable.name.removesuffix(":0")
        while name in results:
            name += "_"
        if gradient is not None:
            results[name] = tf.convert_to_tensor(gradient)
    if len(results) == 1:
        raise InputError("the loss depends on no trainable variable")
    return results


def scope_name(name: str) -> str:
    return "".join(x if x.isascii() and (x.isalnum() or x in "._/") else "_" for x in name)


def freeze_captures(function: Any, definition: Any) -> dict[str, Any]:
    """What a function captures is a placeholder in its graph. Gives the variables' values."""
    nodes = {node.name: node for node in definition.node}
    by_handle = {id(variable.handle): variable for variable in function.variables}
    values = {}
    for outer, inner in function.graph.captures:
        node = nodes[inner.op.name]
        if id(outer) in by_handle:
            variable = by_handle[id(outer)]
            node.op = "VarHandleOp"
            values[node.name] = as_array(
                tf.raw_ops.ReadVariableOp(resource=outer, dtype=variable.dtype), node.name
            )
            node.attr["dtype"].type = variable.dtype.as_datatype_enum
            node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())
        elif outer.dtype not in (tf.resource, tf.variant):
            node.op = "Const"
            node.attr.pop("shape", None)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(outer.numpy()))
    return values


def export(request: Request, folder: Path) -> Case:
    call = call_of(request)
    inputs = sample(request).inputs
    # Without its own wrapper, a function's ops lie in our graph, and so can be recorded.
    body = getattr(request.model, "python_function", request.model)
    outputs: list[str] = []
    own_ops: list[Any] = []

    def traced(*tensors: Any) -> dict[str, Any]:
        def run() -> Any:
            return call.apply(body, dict(zip(call.tensors, tensors, strict=True)))

        results = (
            with_gradients(run, request.loss)
            if request.loss
            else named_results(run(), tf.is_tensor)
        )
        if not results:
            raise InputError("the model gives no tensors")
        named = [tf.identity(tensor, scope_name(name)) for name, tensor in results.items()]
        outputs[:] = [tensor.name for tensor in named]
        own_ops[:] = tf.compat.v1.get_default_graph().get_operations()
        if request.record is False:
            return dict(zip(outputs, named, strict=True))
        return tensors_to_record(request.record, named, {tensor.name for tensor in tensors})

    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()]
    function = tf.function(traced).get_concrete_function(*specs)
    definition = with_sources(function.graph)
    # The rest only hand the function's results out.
    del definition.node[len(own_ops) :]
    case = write_graph(definition, freeze_captures(function, definition), inputs, folder)
    case.flags = output_flags(request.outputs or [name.removesuffix(":0") for name in outputs])
    if request.loss:
        case.flags += ["--gradient-seed", SEED]
    if request.record is not False:
        recorded = function(*map(tf.constant, inputs.values()))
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
