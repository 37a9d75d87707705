"""The commands, as calls."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from opdiff.binary import StrPath, call
from opdiff.capturing import write_request
from opdiff.case import Request
from opdiff.frontends import is_file
from opdiff.names import output_flags
from opdiff.options import STORED, Options, flags_of, joined
from opdiff.report import Report


def arguments_for_file(request: Request, folder: Path) -> list[StrPath]:
    """The binary reads a model's file where it lies, so that needs no framework."""
    if request.loss is not None:
        raise TypeError("a loss needs a live PyTorch or TensorFlow model, not a file")
    flags = output_flags(request.outputs)
    if is_file(request.inputs):
        flags += ["--inputs", str(Path(request.inputs))]
    elif request.arguments() != ((), {}):
        from opdiff.tensor_files import npz_of, plain_inputs

        (folder / "inputs.npz").write_bytes(npz_of(plain_inputs(request)))
        flags += ["--inputs", str(folder / "inputs.npz")]
    return [Path(request.model).absolute(), *joined(flags)]


def run_command(
    command: str, request: Request, options: Mapping[str, object], more: Sequence[str] = ()
) -> Report:
    flags = joined(flags_of(options))
    with tempfile.TemporaryDirectory(prefix="opdiff-") as name:
        folder = Path(name)
        if is_file(request.model) and request.record is False:
            subject = arguments_for_file(request, folder)
        else:
            # As flags they would replace the capture's own masks and seeds, not add to them.
            stored = {key: options[key] for key in options.keys() & STORED}
            flags = joined(flags_of({key: options[key] for key in options if key not in STORED}))
            subject = [write_request(request, folder / "capture.h5", stored)]
        return Report(*call([command, *subject, *flags, *more, "--json=-"]))


def check(
    model: Any,
    inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    loss: Any = None,
    outputs: Any = None,
    record: bool | str | Sequence[str] = False,
    **options: Unpack[Options],
) -> Report:
    """Runs every op on an FP64 reference and on the target, and names the first that diverges.

    model: a torch.nn.Module, a tf.function, a Keras model, a TensorFlow session, an ONNX model, an
        ONNX Runtime session, a capture, or the path of any model that the command takes.
    inputs: one argument, a tuple of them, or a mapping by name; `kwargs` adds named ones.
    loss: a function from the model's result to a scalar. The gradients are then judged too.
    outputs: the tensors to judge, instead of the model's outputs.
    record: judge your own runtime's kernels, on every tensor or on those named.
    """
    return run_command("run", Request(model, inputs, kwargs, loss, outputs, record), options)


def assert_agrees(
    model: Any,
    inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    loss: Any = None,
    outputs: Any = None,
    record: bool | str | Sequence[str] = False,
    **options: Unpack[Options],
) -> Report:
    """`check`, which fails with the text report if the run diverged or is incomplete."""
    __tracebackhide__ = True
    report = run_command("run", Request(model, inputs, kwargs, loss, outputs, record), options)
    if not report.agrees:
        raise AssertionError(report.text.rstrip())
    return report


def fix(
    model: Any,
    inputs: Any = None,
    *,
    to: StrPath,
    headroom: float | None = None,
    kwargs: Mapping[str, Any] | None = None,
    loss: Any = None,
    outputs: Any = None,
    **options: Unpack[Options],
) -> Report:
    """Writes a mixed-precision ONNX model or GraphDef. The report agrees if it found a cure."""
    more = [f"--output={Path(to)}"] + ([] if headroom is None else [f"--headroom={headroom}"])
    return run_command("fix", Request(model, inputs, kwargs, loss, outputs), options, more)


def reduce(
    model: Any,
    inputs: Any = None,
    *,
    to: StrPath,
    anonymize: bool = False,
    kwargs: Mapping[str, Any] | None = None,
    loss: Any = None,
    outputs: Any = None,
    record: bool | str | Sequence[str] = False,
    **options: Unpack[Options],
) -> Report:
    """Writes the smallest graph and data that fail for the same cause into a new folder."""
    more = [f"--output={Path(to)}"] + (["--anonymize"] if anonymize else [])
    request = Request(model, inputs, kwargs, loss, outputs, record)
    return run_command("reduce", request, options, more)
