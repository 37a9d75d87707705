"""A session of TensorFlow 1."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from opdiff.case import Case, Request, Sample
from opdiff.names import output_flags
from opdiff.tensorflow.graph import (
    note_tf32,
    ops_behind,
    tensors_to_record,
    with_sources,
    write_graph,
)
from opdiff.tensors import as_array

v1 = tf.compat.v1


def is_session(model: object) -> bool:
    return isinstance(model, v1.Session | v1.InteractiveSession)


def tensor_in(graph: Any, given: Any) -> Any:
    return graph.as_graph_element(
        f"{given}:0" if isinstance(given, str) and ":" not in given else given
    )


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


def export(request: Request, folder: Path) -> Case:
    session = request.model
    outputs = outputs_of(request)
    inputs = sample(request).inputs
    needed = {op.name for op in ops_behind(outputs, set(inputs))}
    with session.graph.as_default():
        known = v1.global_variables() + v1.local_variables()
    variables = session.run({x.op.name: x for x in known if x.op.name in needed})
    case = write_graph(with_sources(session.graph), variables, inputs, folder)
    case.flags = output_flags([tensor.name for tensor in outputs])
    if request.record is not False:
        recorded = session.run(tensors_to_record(request.record, outputs, set(inputs)), inputs)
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
