"""A session of TensorFlow 1."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from opdiff.case import Case, Request, Sample
from opdiff.errors import InputError
from opdiff.names import output_flags
from opdiff.tensorflow import kernels
from opdiff.tensorflow.bodies import body_of_graph
from opdiff.tensorflow.definitions import CHECKS
from opdiff.tensorflow.events import Cell
from opdiff.tensorflow.graph import (
    list_outputs,
    note_tf32,
    tensors_to_record,
    with_sources,
    write_graph,
)
from opdiff.tensorflow.graph_state import GraphRun
from opdiff.tensorflow.replay import Replay, Scope
from opdiff.tensors import as_array

v1 = tf.compat.v1


def is_session(model: object) -> bool:
    return isinstance(model, v1.Session | v1.InteractiveSession)


def tensor_in(graph: Any, given: Any) -> Any:
    """Or an op, if that has no result."""
    element = graph.as_graph_element(given)
    return element if tf.is_tensor(element) or not element.outputs else element.outputs[0]


def outputs_of(request: Request) -> list[Any]:
    graph = request.model.graph
    given = [] if request.outputs is None else tf.nest.flatten(request.outputs)
    outputs = [tensor_in(graph, each) for each in given]
    if request.loss is not None:
        loss = tensor_in(graph, request.loss)
        with graph.as_default():
            gradients = v1.gradients(loss, v1.trainable_variables())
            outputs += [loss, *(tf.convert_to_tensor(x) for x in gradients if x is not None)]
    if not outputs:
        raise TypeError("a session needs outputs=, the tensors that you would fetch, or loss=")
    return outputs


def replayed(session: Any, run: GraphRun, inputs: Any, wanted: dict[str, Any]) -> dict[str, Any]:
    """Op by op on copies, where the session itself would write, or might fail a check."""
    values, drawn = session.run((run.variables, run.drawn), inputs)
    names = [name for name in run.body.nodes if name not in run.body.unfetchable]
    targets = map(session.graph.get_operation_by_name, names)
    body = body_of_graph(session.graph, inputs, [*wanted.values(), *targets])
    with context.eager_mode():
        cells = run.cells(values)
        replay = Replay(run.program, run.draws(drawn), lambda _: None, cells)
        results = replay.run(body, list(map(kernels.constant, inputs.values())), Scope())
    recorded = dict(zip(wanted, results, strict=True))
    recorded |= {f"written/{name}": cells[name] for name in sorted(run.written)}
    tensors = {name: x.value if isinstance(x, Cell) else x for name, x in recorded.items()}
    return {name: tensor for name, tensor in tensors.items() if tf.is_tensor(tensor)}


def export(request: Request, folder: Path) -> Case:
    session = request.model
    fetches = outputs_of(request)
    outputs = [each for each in fetches if tf.is_tensor(each)]
    targets = [each for each in fetches if not tf.is_tensor(each)]
    inputs = sample(request).inputs
    run = GraphRun(session.graph, inputs, fetches)
    definition = with_sources(session.graph)
    names = [tensor.name for tensor in outputs]
    if run.written:
        ops = [getattr(each, "op", each).name for each in fetches]
        list_outputs(definition, names, ops)
    elif not outputs:
        raise InputError("the outputs are ops that give no tensor and write no variable")
    case = write_graph(definition, session.run(run.variables), inputs, folder)
    case.flags = output_flags([] if run.written else names)
    if request.record is not False:
        wanted = tensors_to_record(request.record, outputs, set(inputs), targets)
        nodes = run.program.functions.nodes_under(run.body.nodes.values())
        if run.written or any(node.op in CHECKS for node in nodes):
            recorded = replayed(session, run, inputs, wanted)
        else:
            recorded = session.run(wanted, inputs)
        case.recorded = {name: as_array(value, name) for name, value in recorded.items()}
        note_tf32(case)
    return case


def sample(request: Request) -> Sample:
    args, feeds = request.arguments()
    if args:
        raise TypeError("a session's inputs are a mapping, like its feed_dict")
    tensors = [tensor_in(request.model.graph, key) for key in feeds]
    return Sample(
        {
            tensor.name: as_array(np.asarray(value, tensor.dtype.as_numpy_dtype), tensor.name)
            for tensor, value in zip(tensors, feeds.values(), strict=True)
        }
    )
