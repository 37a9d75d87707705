"""`loss=` for a function or a Keras model."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from opdiff.case import SEED
from opdiff.errors import InputError


def layer_classes() -> list[Any]:
    """Of Keras 3 and of Keras 2, as far as they are imported."""
    return [sys.modules[name].layers.Layer for name in ("keras", "tf_keras") if name in sys.modules]


@contextlib.contextmanager
def _noting_layers(note: Callable[[Any, dict[str, Any]], None]) -> Iterator[None]:
    """`note` is given each outermost layer that is called, and the call's keywords."""
    depth = 0

    def noting(call: Any) -> Any:
        @functools.wraps(call)
        def noted(layer: Any, *args: Any, **kwargs: Any) -> Any:
            nonlocal depth
            depth += 1
            try:
                result = call(layer, *args, **kwargs)
            finally:
                depth -= 1
            if depth == 0:
                note(layer, kwargs)
            return result

        return noted

    with contextlib.ExitStack() as undo:
        for kind in layer_classes():
            undo.callback(setattr, kind, "__call__", kind.__call__)
            kind.__call__ = noting(kind.__call__)
        yield


def _warn_of_inference(layer: Any) -> None:
    kinds = {type(each).__name__ for each in layer._flatten_layers() if each.trainable}
    if modal := sorted(x for x in kinds if "BatchNormalization" in x or "Dropout" in x):
        warnings.warn(
            f"{layer.name} is called without training=True, so its gradients are those of "
            f"{' and '.join(modal)} in inference mode",
            stacklevel=2,
        )


def with_gradients(run: Callable[[], Any], loss: Callable[[Any], Any]) -> dict[str, Any]:
    # Keras freezes a layer without telling TensorFlow's variables.
    frozen: set[int] = set()

    def note(layer: Any, keywords: dict[str, Any]) -> None:
        frozen.update(id(each.handle) for each in layer.non_trainable_variables)
        if keywords.get("training") is None:
            _warn_of_inference(layer)

    with tf.GradientTape() as tape, _noting_layers(note):
        value = loss(run())
    if not tf.is_tensor(value) or value.shape.num_elements() != 1:
        raise InputError("the loss function must give a tensor of one element")
    watched = tape.watched_variables()
    variables = [x for x in watched if x.dtype.is_floating and id(x.handle) not in frozen]
    seed = tf.identity(tf.ones_like(value), SEED)
    results = {"loss": value}
    gradients = tape.gradient(value, variables, seed) if variables else []
    for variable, gradient in zip(variables, gradients, strict=True):
        name = "gradient/" + variable.name.removesuffix(":0")
        while name in results:
            name += "_"
        if gradient is not None:
            results[name] = tf.convert_to_tensor(gradient)
    if len(results) == 1:
        raise InputError("the loss depends on no trainable variable")
    return results
