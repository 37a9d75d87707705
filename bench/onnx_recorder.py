"""Records every tensor that ONNX Runtime computes for a model, with or without a fault."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]


def quiet_options() -> Any:
    """Idle threads would spin, and take the cores from opdiff."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


class Recorder:
    def __init__(self, model: Path, inputs: Path) -> None:
        self.path = model
        self.model = onnx.load(model, load_external_data=False)
        given = np.load(inputs)
        self.inputs: Tensors = {
            x.name: given[x.name].astype(
                onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
            )
            for x in self.model.graph.input
        }
        self.nodes = [node for node in self.model.graph.node if node.op_type != "Constant"]

    def record(self, forced: Tensors | None = None) -> Tensors:
        """The ops after a forced tensor go on from it, as they would after a faulty kernel."""
        forced = forced or {}
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for node in model.graph.node:
            node.output[:] = [f"{name}/sound" if name in forced else name for name in node.output]
        for name, value in forced.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, value.shape))
        names = [name for node in self.nodes for name in node.output if name and name not in forced]
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        options = quiet_options()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(self.path.parent)
        )
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return dict(zip(names, session.run(names, self.inputs | forced), strict=True)) | forced
