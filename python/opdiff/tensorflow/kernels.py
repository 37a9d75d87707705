"""Runs one op on TensorFlow's own kernel, unseen by tapes and callbacks, and changing nothing."""

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library

from opdiff.tensorflow.definitions import (
    argument_sizes,
    argument_types,
    op_definition,
    written_inputs,
)

Tensor = Any
# Each value is an AttrValue.
Attributes = Mapping[str, Any]

AttrValue = tf.compat.v1.AttrValue
KERNEL_ERRORS = (tf.errors.OpError, ValueError, TypeError)
_FLOAT_CODES = {each.as_datatype_enum for each in (tf.half, tf.bfloat16, tf.float32, tf.float64)}
_NAME_OF_HANDLE = re.compile(r'name="(.*?)(/\d+)?", device=')
_ARITHMETIC_OF_WRITES = {"AssignAdd": "AddV2", "AssignSub": "Sub"}


def launch(kind: str, inputs: Sequence[Tensor], *attributes: Any, count: int = 1) -> list[Tensor]:
    """The attributes are names and plain values, in turns."""
    return list(
        execute.quick_execute(kind, count, list(inputs), attributes, context.context()) or []
    )


def constant(value: Any, dtype: Any = None) -> Tensor:
    with context.eager_mode():
        return tf.constant(value, dtype)


def read_variable(handle: Tensor, dtype: Any) -> Tensor:
    """It shares the variable's memory, which the next write therefore copies."""
    return launch("ReadVariableOp", [handle], "dtype", dtype)[0]


def name_of_variable(handle: Tensor) -> str:
    found = _NAME_OF_HANDLE.search(handle._summarize_value())
    return found[1] if found else "a variable"


def new_variable(value: Tensor) -> Tensor:
    dtype = value.dtype.as_datatype_enum
    name = context.anonymous_name()
    with tf.device(value.device):
        shape = value.shape.as_list()
        handle = launch("VarHandleOp", [], "dtype", dtype, "shape", shape, "shared_name", name)[0]
    launch("AssignVariableOp", [handle, value], "dtype", dtype, count=0)
    return handle


def cast(tensor: Tensor, dtype: int) -> Tensor:
    own = tensor.dtype.as_datatype_enum
    return tensor if own == dtype else launch("Cast", [tensor], "SrcT", own, "DstT", dtype)[0]


def _sizes(shape: Any) -> list[int] | None:
    return None if shape.unknown_rank else [each.size for each in shape.dim]


def _plain(value: Any, kind: str) -> Any:
    field = {"string": "s", "int": "i", "float": "f", "bool": "b"}
    item = kind.removeprefix("list(").removesuffix(")")
    found = getattr(value if item == kind else value.list, field.get(item, item))
    if item == "shape":
        return _sizes(found) if item == kind else [_sizes(each) for each in found]
    if item == "func":
        return found.name
    return found if item == kind else list(found)


def attributes_of_eager_op(kind: str, given: Sequence[Any]) -> dict[str, Any]:
    """From the names and values, in turns, that an op callback gets."""
    values = dict(zip(given[::2], given[1::2], strict=True))
    return {
        each.name: each.default_value
        if values.get(each.name) is None and each.HasField("default_value")
        else op_def_library.value_to_attr_value(values.get(each.name), each.type, each.name)
        for each in op_definition(kind).attr
    }


def _launch_node(kind: str, attributes: Attributes, inputs: Sequence[Tensor]) -> list[Tensor]:
    definition = op_definition(kind)
    plain = [
        item
        for each in definition.attr
        if each.name in attributes
        for item in (each.name, _plain(attributes[each.name], each.type))
    ]
    count = sum(argument_sizes(definition.output_arg, attributes))
    return launch(kind, inputs, *plain, count=count)


def _write(kind: str, attributes: Attributes, inputs: Sequence[Tensor]) -> list[Tensor]:
    stem = kind.removesuffix("VariableOp")
    dtype = inputs[0].dtype.as_datatype_enum
    if stem == "Assign":
        return launch("Identity", inputs[1:], "T", inputs[1].dtype.as_datatype_enum)
    if stem in _ARITHMETIC_OF_WRITES:
        return launch(_ARITHMETIC_OF_WRITES[stem], inputs, "T", dtype)
    count = written_inputs(kind)
    if op_definition(kind).input_arg[0].is_ref:
        kind = f"Resource{kind}"
    handles = [new_variable(each) for each in inputs[:count]]
    typed = {"dtype": AttrValue(type=dtype), **attributes}
    results = _launch_node(kind, typed, [*handles, *inputs[count:]])
    pairs = zip(handles, inputs, strict=False)
    return [read_variable(handle, old.dtype.as_datatype_enum) for handle, old in pairs] + results


def run(kind: str, attributes: Attributes, inputs: Sequence[Tensor]) -> list[Tensor]:
    """An op that writes variables takes their old values, and gives their new ones first."""
    return (_write if written_inputs(kind) else _launch_node)(kind, attributes, inputs)


@functools.cache
def _compiled(kind: str, dtype: int | None) -> Any:
    names = [each.name for each in op_definition(kind).input_arg]
    typed = {} if dtype is None else {"dtype": tf.as_dtype(dtype)}

    def call(*inputs: Tensor) -> Any:
        return getattr(tf.raw_ops, kind)(**dict(zip(names, inputs, strict=True)), **typed)

    return tf.function(call, jit_compile=True, autograph=False, reduce_retracing=True)


def run_compiled(kind: str, attributes: Attributes, inputs: Sequence[Tensor]) -> list[Tensor]:
    """From the same seed, XLA draws other numbers than TensorFlow's kernels do."""
    takes_type = "dtype" in attributes and "minval" not in str(op_definition(kind).input_arg)
    function = _compiled(kind, attributes["dtype"].type if takes_type else None)
    return list(tf.nest.flatten(function(*inputs)))


def run_wide(
    kind: str, attributes: Attributes, inputs: Sequence[Tensor], wide: Any
) -> list[Tensor] | None:
    """With every float in that type. None if TensorFlow has no such kernel."""
    code = wide.as_datatype_enum
    widened = {
        name: AttrValue(type=code) if value.type in _FLOAT_CODES else value
        for name, value in attributes.items()
    }
    types = argument_types(op_definition(kind).input_arg, widened)
    with contextlib.suppress(*KERNEL_ERRORS):
        operands = [
            cast(x, wanted if wanted in _FLOAT_CODES else code) if x.dtype.is_floating else x
            for x, wanted in zip(inputs, types, strict=True)
        ]
        return run(kind, widened, operands)
    return None


def array_of(tensor: Tensor) -> Any:
    """On the CPU it is the tensor's own memory."""
    return np.asarray(tensor._numpy())
