"""ONNX Runtime sessions that are like the user's."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from opdiff.tensors import holds_numbers

if TYPE_CHECKING:
    from opdiff.case import Tensors


def session_like(given: Any, model: Any, folder: Path, exposed: Sequence[str] = ()) -> Any:
    """With the user's providers and their options, and with more tensors as outputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    providers = None
    if isinstance(given, onnxruntime.InferenceSession):
        providers = [(name, given.get_provider_options()[name]) for name in given.get_providers()]
        for setting in ("graph_optimization_level", "execution_mode", "intra_op_num_threads"):
            setattr(options, setting, getattr(given.get_session_options(), setting))
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder)
    )
    outputs = model.graph.output
    declared = {info.name for info in outputs}
    count = len(outputs)
    outputs.extend(onnx.ValueInfoProto(name=name) for name in exposed if name not in declared)
    content = model.SerializeToString()
    del outputs[count:]
    return onnxruntime.InferenceSession(content, options, providers)


def feeds_of(graph: Any, inputs: Tensors) -> Tensors:
    return {
        info.name: inputs[info.name].astype(
            onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        )
        for info in graph.input
        if info.name in inputs
    }


def tensors_from(session: Any, names: Sequence[str], feeds: Tensors) -> Tensors:
    values = zip(names, session.run(names, feeds), strict=True)
    return {name: value for name, value in values if holds_numbers(value)}
