"""An ONNX model, or an ONNX Runtime session, and what that computes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx
from google.protobuf.message import DecodeError

from opdiff.binary import InputError
from opdiff.case import Case, Request, Sample
from opdiff.frontends import is_file
from opdiff.names import chosen, listed, output_flags
from opdiff.tensor_files import holds_numbers, plain_inputs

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


def session_like(given: Any, model: Any, folder: Path) -> Any:
    """With the user's providers and their options, but with the recorded tensors as outputs."""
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
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers)


def record_into(case: Case, request: Request, model: Any) -> None:
    graph = model.graph
    results = [name for node in graph.node if node.op_type != "Constant" for name in node.output]
    declared = [info.name for info in graph.output]
    wanted = chosen(request.record, [name for name in results if name])
    names = list(dict.fromkeys(wanted + (listed(request.outputs) or declared)))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in declared)
    session = session_like(request.model, model, case.folder)
    feeds = {
        info.name: case.inputs[info.name].astype(
            onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        )
        for info in graph.input
        if info.name in case.inputs
    }
    values = zip(names, session.run(names, feeds), strict=True)
    case.recorded = {name: value for name, value in values if holds_numbers(value)}
    cuda = session.get_provider_options().get("CUDAExecutionProvider", {})
    has_halves = any(x.dtype.kind == "f" and x.itemsize == 2 for x in case.recorded.values())
    if cuda.get("use_tf32") == "1" and not has_halves:
        case.precision = "tf32"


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
