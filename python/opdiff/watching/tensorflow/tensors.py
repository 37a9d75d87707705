"""Reads TensorFlow's tensors, and hands them to the engine."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from opdiff.tensorflow import kernels
from opdiff.tensorflow.kernels import Tensor, array_of
from opdiff.watching.engine import engine

# The narrowest first.
FLOATS = {
    tf.as_dtype(name): getattr(engine.ElementType, name)
    for name in ("bfloat16", "float16", "float32", "float64")
}
ELEMENT_TYPES = FLOATS | {
    tf.as_dtype(name): getattr(engine.ElementType, name)
    for name in ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
}
NO_RANGE = engine.Range(0, 0, False, False)


def is_number(value: Any) -> bool:
    return tf.is_tensor(value) and value.dtype in ELEMENT_TYPES


def is_float(value: Any) -> bool:
    return tf.is_tensor(value) and value.dtype in FLOATS


def is_narrow(tensor: Tensor) -> bool:
    return tensor.dtype in (tf.float16, tf.bfloat16)


def doubles(tensor: Tensor) -> Any:
    return np.array(array_of(tensor), np.float64, order="C")


def _is_on_host(tensor: Tensor) -> bool:
    return "CPU" in tensor.backing_device


def range_of(tensor: Tensor) -> Any:
    if tensor._num_elements() == 0:
        return NO_RANGE
    is_readable = tensor.dtype in FLOATS and _is_on_host(tensor)
    return engine.scan(tf.experimental.dlpack.to_dlpack(tensor) if is_readable else doubles(tensor))


def seems_finite(tensor: Tensor) -> bool:
    """A tensor on a device stays there, and then one with huge values does not seem so."""
    if tensor.dtype not in FLOATS:
        return True
    if _is_on_host(tensor):
        return bool(range_of(tensor).is_finite)
    code = tf.float32.as_datatype_enum
    return math.isfinite(kernels.launch("L2Loss", [kernels.cast(tensor, code)], "T", code)[0])


def distance(a: Any, b: Any) -> float:
    """Of two arrays of doubles. It is infinite unless their inf and NaN are the same."""
    is_finite = np.isfinite(a)
    if a.shape != b.shape or not np.array_equal(a[~is_finite], b[~is_finite], equal_nan=True):
        return math.inf
    with np.errstate(over="ignore"):
        found = float(np.linalg.norm(a[is_finite] - b[is_finite]))
    return found if math.isfinite(found) else math.inf


def are_same(a: Tensor, b: Tensor) -> bool:
    return a is b or (
        a.dtype == b.dtype and a.shape == b.shape and array_of(a).tobytes() == array_of(b).tobytes()
    )
