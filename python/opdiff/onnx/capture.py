"""An ONNX model, or an ONNX Runtime session, and what that computes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx
from google.protobuf.message import DecodeError

from opdiff.case import Case, Request, Sample
from opdiff.engines import engine
from opdiff.errors import InputError
from opdiff.job import Job, LiveModel
from opdiff.names import chosen, listed, output_flags
from opdiff.onnx.fusions import faithful_recording
from opdiff.onnx.runtime import feeds_of, session_like, tensors_from
from opdiff.paths import is_file
from opdiff.report import Report
from opdiff.tensors import plain_inputs

if TYPE_CHECKING:
    from opdiff.case import Tensors


def tensors_in(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield attribute.t
            if attribute.HasField("g"):
                yield from tensors_in(attribute.g)


def data_files(model: Any) -> list[str]:
    entries = (entry for tensor in tensors_in(model.graph) for entry in tensor.external_data)
    names = sorted({entry.value for entry in entries if entry.key == "location"})
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"the model's data, {name!r}, lies outside its folder")
    return names


def check_links(path: Path, names: list[str]) -> None:
    # In a Hugging Face cache the model and its data are both links, into one folder of blobs.
    folders = (path.parent.resolve(), path.resolve().parent)
    for name in names:
        place = (path.parent / name).resolve()
        if not any(map(place.is_relative_to, folders)):
            raise InputError(f"the model's data, {name!r}, lies outside its folder")
        if not place.is_file():
            raise InputError(f"the model's data, {name!r}, is not in {path.parent}")


def file_of(model: Any, folder: Path) -> Path:
    if is_file(model):
        return Path(model)
    # A session has no public way to tell its model.
    if getattr(model, "_model_path", None):
        return Path(model._model_path)
    is_proto = isinstance(model, onnx.ModelProto)
    (folder / "model.onnx").write_bytes(
        model.SerializeToString() if is_proto else model._model_bytes
    )
    return folder / "model.onnx"


def named_inputs(request: Request, graph: Any) -> Tensors:
    inputs = plain_inputs(request)
    if not request.arguments()[0]:
        return inputs
    constants = {tensor.name for tensor in graph.initializer}
    names = [info.name for info in graph.input if info.name not in constants]
    if len(inputs) > len(names):
        raise InputError(f"got {len(inputs)} inputs, but the model takes {', '.join(names)}")
    return dict(zip(names, inputs.values(), strict=False))


def record_into(case: Case, request: Request, model: Any) -> None:
    import onnxruntime

    graph = model.graph
    results = [name for node in graph.node if node.op_type != "Constant" for name in node.output]
    declared = [info.name for info in graph.output]
    outputs = listed(request.outputs) or declared
    feeds = feeds_of(graph, case.inputs)
    own = request.model
    if not isinstance(own, onnxruntime.InferenceSession):
        own = session_like(None, model, case.folder)

    def record(inner: list[str]) -> Tensors:
        names = list(dict.fromkeys(inner + outputs))
        return tensors_from(session_like(own, model, case.folder, names), names, feeds)

    def diverges(recorded: Tensors) -> bool:
        flags = [*case.flags, *(["--precision", "tf32"] if case.precision else []), *request.flags]
        subject = LiveModel(case.files[0], [replace(case, recorded=recorded)], flags)
        return Report(*engine().judge(Job("run", subject))).verdict == "diverged"

    case.recorded = record(chosen(request.record, [name for name in results if name]))
    cuda = own.get_provider_options().get("CUDAExecutionProvider", {})
    has_halves = any(x.dtype.kind == "f" and x.itemsize == 2 for x in case.recorded.values())
    if cuda.get("use_tf32") == "1" and not has_halves:
        case.precision = "tf32"
    # The user's session can give out no inner tensor.
    if set(outputs) <= set(declared):
        own_outputs = tensors_from(own, outputs, feeds)
        is_quantised = any(re.search("^Q[A-Z]|Quantize", node.op_type) for node in graph.node)
        case.recorded = faithful_recording(
            own_outputs, case.recorded, record, diverges, is_quantised
        )


def export(request: Request, folder: Path) -> Case:
    if request.loss is not None:
        raise TypeError("a loss needs a PyTorch or TensorFlow model; ONNX has no backward pass")
    path = file_of(request.model, folder)
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is not ONNX, the one kind of file to capture from") from error
    names = data_files(model)
    check_links(path, names)
    case = Case(path.parent, [path.name, *names], named_inputs(request, model.graph))
    case.flags = output_flags(request.outputs)
    if request.record is not False:
        record_into(case, request, model)
    return case


def sample(request: Request) -> Sample:
    return Sample(plain_inputs(request))
