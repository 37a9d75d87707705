"""Writes a TensorFlow graph, with a snapshot of its variables as a checkpoint."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from opdiff.case import Case
from opdiff.names import chosen
from opdiff.tensorflow.bodies import body_of_graph
from opdiff.tensorflow.sources import Line, Origin, origin_of

if TYPE_CHECKING:
    from opdiff.case import Tensors

NO_RESULTS = {"Const", "Placeholder", "VariableV2", "NoOp", "Switch", "RefSwitch"}
OWN_FOLDER = str(Path(__file__).parent)


def set_source(node: Any, origin: Origin) -> None:
    line = origin.source
    text = f"{line.file}:{line.number}" if line else ""
    node.attr["_source"].s = text.encode(errors="replace")


def with_sources(graph: Any) -> Any:
    """Its GraphDef, where each node has the innermost line that is not the framework's."""
    definition = graph.as_graph_def()
    for node in definition.node:
        lines: list[Line] = []
        for frame in graph.get_operation_by_name(node.name).traceback or []:
            # Who called opdiff made none of the model's ops.
            if frame.filename.startswith(OWN_FOLDER):
                lines.clear()
            lines.append(Line(frame.filename, frame.lineno, frame.name))
        set_source(node, origin_of(lines))
    return definition


def list_outputs(definition: Any, outputs: Iterable[str], targets: Iterable[str]) -> Any:
    """Adds the node by which the engine knows the outputs. What the targets write is among them."""
    end = definition.node.add(name="opdiff/outputs", op="NoOp")
    end.input.extend(f"^{name}" for name in targets)
    end.attr["_outputs"].list.s.extend(name.encode() for name in outputs)
    end.attr["_outputs"].list.SetInParent()
    return end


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


def tensors_to_record(
    wanted: Any, outputs: list[Any], fed: set[str], targets: Iterable[Any] = ()
) -> dict[str, Any]:
    """The outputs, and the chosen results of the ops behind them and behind the targets."""
    fetches = [*outputs, *targets]
    graph = fetches[0].graph
    body = body_of_graph(graph, fed, fetches)
    recordable = {}
    for op in map(graph.get_operation_by_name, body.nodes):
        if op.type in NO_RESULTS or op.name in body.unfetchable or not graph.is_fetchable(op):
            continue
        # TensorFlow's optimiser drops a batch norm's other results, and then fails to fetch them.
        for tensor in op.outputs[:1] if op.type.startswith("FusedBatchNorm") else op.outputs:
            kind = tensor.dtype.base_dtype
            is_number = kind.is_floating or kind.is_integer or kind.is_bool
            is_variable = tensor.dtype != kind
            if is_number and not is_variable and not _is_flow(tensor) and tensor.name not in fed:
                recordable[tensor.name] = tensor
    return {name: recordable[name] for name in chosen(wanted, recordable)} | {
        tensor.name: tensor for tensor in outputs
    }


def _is_flow(tensor: Any) -> bool:
    """A TensorArray travels in a float that means nothing."""
    op = tensor.op
    if op.type in ("Exit", "Switch", "Merge", "Enter", "Identity"):
        return _is_flow(op.inputs[0])
    is_array = op.type.startswith("TensorArray")
    return bool(is_array and op.op_def.output_arg[tensor.value_index].name.startswith("flow"))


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
