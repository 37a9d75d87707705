"""Picks a model's framework, and imports no other."""

import sys
from pathlib import Path
from typing import Any

from opdiff.case import Frontend, Request
from opdiff.paths import is_file


def is_instance(value: object, module: str, name: str) -> bool:
    # A model cannot be of a framework that nobody has imported.
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_tensorflow(model: Any) -> bool:
    return any(
        kind.__module__.startswith(("tensorflow", "keras", "tf_keras"))
        for kind in type(model).__mro__
    )


def is_pytorch(model: Any) -> bool:
    """A plain function is taken for PyTorch's, since TensorFlow's come as a tf.function."""
    is_function = "torch" in sys.modules and callable(model) and not is_tensorflow(model)
    return is_function or is_instance(model, "torch.nn", "Module")


def frontend_of(request: Request) -> Frontend:
    model = request.model
    is_module = is_instance(model, "torch.nn", "Module")
    if is_pytorch(model) and (request.is_live or not is_module):
        from opdiff.torch import live

        return Frontend(live.export, None)
    if is_module:
        from opdiff.torch import capture as torch_capture

        return Frontend(torch_capture.export, torch_capture.sample)
    if (
        (is_file(model) and not Path(model).is_dir())
        or is_instance(model, "onnx", "ModelProto")
        or is_instance(model, "onnxruntime", "InferenceSession")
    ):
        from opdiff.onnx import capture as onnx_capture

        return Frontend(onnx_capture.export, onnx_capture.sample)
    if type(model).__module__.startswith(("jax", "flax", "equinox")) or (
        is_instance(model, "keras", "Layer") and sys.modules["keras"].backend.backend() == "jax"
    ):
        raise TypeError(
            "opdiff cannot read the programs that JAX compiles. For a Keras model, set "
            "KERAS_BACKEND to tensorflow or torch; otherwise convert the model to ONNX"
        )
    if is_tensorflow(model):
        from opdiff.tensorflow import function as tf_function
        from opdiff.tensorflow import session as tf_session

        if tf_session.is_session(model):
            return Frontend(tf_session.export, tf_session.sample)
        if callable(model):
            return Frontend(tf_function.export, tf_function.sample)
    raise TypeError(
        "opdiff captures a torch.nn.Module or a function of PyTorch's, a tf.function, a Keras "
        "model, a TensorFlow session, an "
        f"ONNX model or an ONNX Runtime session, but got {type(model).__name__}"
    )
