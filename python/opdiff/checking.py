"""The commands, as calls."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Unpack

from opdiff.case import Request
from opdiff.engines import engine
from opdiff.frontends import is_pytorch
from opdiff.job import Command
from opdiff.jobs import job_of
from opdiff.lists import with_samples
from opdiff.options import Options
from opdiff.paths import StrPath
from opdiff.report import Report


def run_command(
    command: Command,
    request: Request,
    options: Mapping[str, object],
    more_flags: Sequence[str] = (),
    anonymize: bool = False,
) -> Report:
    def judge(samples: Sequence[Request]) -> Report:
        with tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
            job = job_of(command, samples, options, Path(folder))
            job = replace(job, flags=[*job.flags, *more_flags], anonymize=anonymize)
            return Report(*engine().judge(job))

    if not is_pytorch(request.model):
        return with_samples(request, judge)
    from opdiff.torch import routes

    to = Path(more_flags[1]) if more_flags else None
    return routes.answer(command, request, options, lambda x: with_samples(x, judge), to)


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

    model: a torch.nn.Module or any function of PyTorch's tensors, a tf.function, a Keras model, a
        TensorFlow session, an ONNX model, an ONNX Runtime session, a capture, or the path of any
        model that the command takes. PyTorch code is judged on its own kernels, unless an option
        asks for another precision or target.
    inputs: one argument, a tuple of them, or a mapping by name; `kwargs` adds named ones. Several
        samples go in a list.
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
    """`check`, which fails with the text report if the run diverged or is incomplete.

    With a baseline, it fails only for what is new or worse.
    """
    __tracebackhide__ = True
    report = run_command("run", Request(model, inputs, kwargs, loss, outputs, record), options)
    if not report.passes:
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
    """Writes a mixed-precision ONNX model or GraphDef. The report agrees if it found a cure.

    Where ONNX Runtime is installed, an ONNX model must agree there too.
    """
    request = Request(model, inputs, kwargs, loss, outputs)
    more = ["--output", str(Path(to))] + ([] if headroom is None else ["--headroom", str(headroom)])
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        return run_command("fix", request, options, more)
    from opdiff.onnx.verifying import verify

    with tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
        if not options.get("trace"):
            options |= {"trace": Path(folder, "fix.h5"), "trace_tensors": "none"}
        report = run_command("fix", request, options, more)
        return verify(report, Path(to), Path(options["trace"]), model) if report.agrees else report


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
    request = Request(model, inputs, kwargs, loss, outputs, record)
    return run_command("reduce", request, options, ["--output", str(Path(to))], anonymize)
