"""Writes a TensorFlow graph, with a snapshot of its variables as a checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from opdiff.case import Case
from opdiff.names import chosen

if TYPE_CHECKING:
    from opdiff.case import Tensors

LIBRARIES = {"tensorflow", "keras", "tf_keras", "optree"}
NO_RESULTS = {"Const", "Placeholder", "VariableV2", "NoOp", "Switch", "RefSwitch"}


def with_sources(graph: Any) -> Any:
    """Its GraphDef, where each node has the innermost line that is not a library's."""
    definition = graph.as_graph_def()
    own_folder = Path(__file__).parent
    for node in definition.node:
        node.attr["_source"].s = b""
        for frame in reversed(list(graph.get_operation_by_name(node.name).traceback or [])):
            path = Path(frame.filename)
            if path.parent == own_folder:
                break
            if LIBRARIES.isdisjoint(path.parts):
                node.attr["_source"].s = f"{frame.filename}:{frame.lineno}".encode()
                break
    return definition


def write_graph(
    definition: Any, variables: Mapping[str, Any], inputs: Tensors, folder: Path
) -> Case:
    (folder / "graph.pb").write_bytes(definition.SerializeToString())
    case = Case(folder, ["graph.pb"], inputs)
    if not variables:
        return case
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        feeds = {tf.compat.v1.placeholder(tf.as_dtype(x.dtype)): x for x in variables.values()}
        save = tf.raw_ops.SaveV2(
            prefix=str(folder / "variables"),
            tensor_names=list(variables),
            shape_and_slices=[""] * len(variables),
            tensors=list(feeds),
        )
        session.run(save, feeds)
    case.files += sorted(path.name for path in folder.glob("variables.*"))
    case.checkpoint = "variables"
    return case


def ops_behind(outputs: list[Any], fed: set[str]) -> list[Any]:
    """In the graph's order. Recording any other op could step an optimiser."""
    found = {}
    waiting = list(outputs)
    while waiting:
        tensor = waiting.pop()
        if tensor.name not in fed and tensor.op.name not in found:
            found[tensor.op.name] = tensor.op
            waiting += tensor.op.inputs
    return [op for op in outputs[0].graph.get_operations() if op.name in found]


def tensors_to_record(wanted: Any, outputs: list[Any], fed: set[str]) -> dict[str, Any]:
    """The outputs, and the chosen results of the ops behind them."""
    recordable = {}
    for op in ops_behind(outputs, fed):
        if op.type in NO_RESULTS or not op.graph.is_fetchable(op):
            continue
        # TensorFlow's optimiser drops a batch norm's other results, and then fails to fetch them.
        for tensor in op.outputs[:1] if op.type.startswith("FusedBatchNorm") else op.outputs:
            kind = tensor.dtype
            if (kind.is_floating or kind.is_integer or kind.is_bool) and tensor.name not in fed:
                recordable[tensor.name] = tensor
    return {name: recordable[name] for name in chosen(wanted, recordable)} | {
        tensor.name: tensor for tensor in outputs
    }


def note_tf32(case: Case) -> None:
    """TensorFlow allows TF32 by default, on the GPUs that have it."""
    config = tf.config.experimental
    capabilities = [
        config.get_device_details(gpu).get("compute_capability", (0, 0))
        for gpu in tf.config.get_visible_devices("GPU")
    ]
    has_halves = any(x.dtype.name.endswith("float16") for x in (case.recorded or {}).values())
    if config.tensor_float_32_execution_enabled() and max([(0, 0), *capabilities]) >= (8, 0):
        case.precision = "" if has_halves else "tf32"
