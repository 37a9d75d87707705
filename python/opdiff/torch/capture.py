"""A torch.nn.Module, through PyTorch's ONNX exporter."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from opdiff.case import SEED, Case, Request, Sample
from opdiff.errors import InputError
from opdiff.names import output_flags
from opdiff.nesting import Call, named_results
from opdiff.tensors import as_array
from opdiff.torch import backward
from opdiff.torch.exporting import write_onnx
from opdiff.torch.rules import NORM_RULES
from opdiff.watching.pytorch.taping.masks import mask_flags

if TYPE_CHECKING:
    from opdiff.case import Tensors

DEVICES = ("cpu", "cuda")


def is_input(leaf: object) -> bool:
    return isinstance(leaf, torch.Tensor)


class Flat(torch.nn.Module):
    """The model as a function from tensors to tensors, under the autocast that is now in force."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.root = request.model
        self.call = call_of(request)
        # In a list, a loss that is a module stays out of the model's own paths.
        self.losses = [] if request.loss is None else [request.loss]
        self.autocasts = {
            device: torch.get_autocast_dtype(device)
            for device in DEVICES
            if torch.is_autocast_enabled(device)
        }
        # The exporter restores a module's own containers after tracing, but not a closure's.
        names: list[str] = []
        self.result_names: Callable[[], list[str]] = lambda: names

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        with ExitStack() as stack:
            for device, dtype in self.autocasts.items():
                stack.enter_context(torch.autocast(device, dtype, cache_enabled=False))
            result = self.call.apply(self.root, dict(zip(self.call.tensors, tensors, strict=True)))
            for loss in self.losses:
                result = {"loss": loss(result)}
                if not is_input(result["loss"]) or result["loss"].numel() != 1:
                    raise InputError("the loss function must give a tensor of one element")
        results = named_results(result, is_input)
        if not results:
            raise InputError("the model gives no tensors")
        self.result_names()[:] = [f"new_{x}" if x in self.call.tensors else x for x in results]
        return tuple(results.values())


def call_of(request: Request) -> Call:
    return Call(request.model.forward, *request.arguments(), is_input)


@contextmanager
def outside_autocast() -> Iterator[None]:
    """The exporter's own passes must not be cast too."""
    with ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, DEVICES):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


def remove_dropout(program: Any) -> bool:
    """No two runs would draw the same masks. True if there was any."""
    found = False
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            schema = getattr(node.target, "_schema", None)
            names = [argument.name for argument in schema.arguments] if schema else []
            given = dict(zip(names, node.args, strict=False)) | node.kwargs
            rate = "p" if "dropout" in str(node.target) else "dropout_p"
            if given.get(rate) and given.get("train", True):
                found = True
                if rate in node.kwargs:
                    node.update_kwarg(rate, 0.0)
                else:
                    node.update_arg(names.index(rate), 0.0)
        module.recompile()
    return found


def recorded_precision(flat: Flat, tensors: list[Any]) -> str:
    """PyTorch lets cuDNN use TF32 by default, and matmul if asked."""
    floats = [x for x in (*tensors, *flat.parameters()) if x.is_floating_point()]
    if flat.autocasts or not all(x.is_cuda and x.dtype == torch.float32 for x in floats):
        return ""
    uses_cudnn = any(
        isinstance(x, torch.nn.modules.conv._ConvNd | torch.nn.RNNBase) for x in flat.modules()
    )
    backends = torch.backends
    allowed = backends.cuda.matmul.fp32_precision == "tf32" or (
        uses_cudnn and backends.cudnn.conv.fp32_precision == "tf32"
    )
    return "tf32" if floats and allowed and torch.cuda.get_device_capability() >= (8, 0) else ""


def run_for_real(flat: Flat, tensors: list[Any], names: list[str]) -> Tensors:
    # A run in training mode would move the running statistics.
    buffers = {name: x.clone() for name, x in flat.named_buffers()}
    with torch.set_grad_enabled(bool(flat.losses)):
        results = torch.func.functional_call(flat, buffers, tuple(x.clone() for x in tensors))
        if flat.losses:
            wanted = backward.differentiated(flat, tensors)
            gradients = torch.autograd.grad(results[0], [wanted[name] for name in names[1:]])
            results += gradients
    return {name: as_array(x, name) for name, x in zip(names, results, strict=True)}


def export(request: Request, folder: Path) -> Case:
    if not isinstance(request.record, bool):
        raise TypeError("PyTorch records only its outputs; choose no tensors")
    flat = Flat(request)
    tensors = list(flat.call.tensors.values())
    inputs = sample(request).inputs
    with outside_autocast():
        # The exporter would make one input of a tensor that is given twice.
        copies = tuple(x.detach().clone() for x in tensors)
        program = torch.export.export(flat, copies, strict=False)
        if remove_dropout(program):
            if request.record:
                raise InputError("a recording with dropout cannot be judged; call model.eval()")
            warnings.warn("opdiff leaves dropout out of the capture", stacklevel=5)
        names = list(flat.result_names())
        if request.loss is not None:
            program, names = backward.with_gradients(program, flat, tensors)
        elif any(module.training and list(module.buffers(False)) for module in flat.modules()):
            program = program.run_decompositions(dict(NORM_RULES))
        files, shapes = write_onnx(program, list(inputs), names, folder)
        case = Case(folder, files, inputs, flags=output_flags(request.outputs))
        if request.outputs:
            shapes = {name: shapes[name] for name in case.flags[1::2] if name in shapes}
        case.flags += (
            mask_flags({x: inputs[x].shape for x in inputs}, shapes)
            if request.loss is None
            else ["--gradient-seed", SEED]
        )
        if request.record:
            case.recorded = run_for_real(flat, tensors, names)
            case.precision = recorded_precision(flat, tensors)
    return case


def sample(request: Request) -> Sample:
    call = call_of(request)
    inputs = {name: as_array(x, name) for name, x in call.tensors.items()}
    if request.loss is not None:
        inputs[SEED] = np.ones((), "f")
    return Sample(inputs, call.signature)
