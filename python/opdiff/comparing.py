"""Two things that should compute the same: a kernel and its formula, or a port and its original."""

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from opdiff import library
from opdiff.case import Request
from opdiff.frontends import frontend_of, is_pytorch
from opdiff.job import Job, LiveModel, StoredModel
from opdiff.jobs import name_of
from opdiff.options import flags_of
from opdiff.paths import StrPath, is_file
from opdiff.report import Report
from opdiff.tensors import plain_inputs


class CompareOptions(TypedDict, total=False):
    """Those of `Options` that apply."""

    tolerance: float
    html: StrPath
    junit: StrPath
    markdown: StrPath
    sarif: StrPath
    source: bool
    baseline: StrPath
    threads: int
    max_memory: int | str


class KernelOptions(CompareOptions, total=False):
    precision: Literal["graph", "tf32"]
    trace: StrPath
    save_outputs: StrPath


def _flags(call: str, options: Mapping[str, object], allowed: frozenset[str]) -> list[str]:
    flags = flags_of(options)
    if refused := sorted(options.keys() - allowed):
        raise TypeError(f"{call} takes no {', '.join(refused)}")
    return flags


def _side(request: Request, folder: Path) -> StoredModel | LiveModel:
    if is_file(request.model):
        return StoredModel(Path(request.model).absolute(), {"sample 0": plain_inputs(request)})
    if is_pytorch(request.model):
        from opdiff.torch import live
        from opdiff.watching.pytorch.taping.document import case_of

        taping = live.taped(dataclasses.replace(request, emulates=True)).taping
        case = case_of(
            taping.recorder.tape, is_recorded=False, root=taping.root_name, feeds_all=False
        )
    else:
        folder.mkdir()
        case = frontend_of(request).export(request, folder)
    return LiveModel(name_of(request.model), [case])


def compare(
    model: Any,
    original: Any,
    inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    **options: Unpack[CompareOptions],
) -> Report:
    """Runs two implementations in FP64, and names the first op of `model` at which they part.

    Each is anything that `check` takes. They need share no names: tensors pair by their values,
    and inputs and outputs by name or else by position. By default the outputs may differ only by
    what rounding the constants to FP32 could cause.
    """
    flags = _flags("compare", options, CompareOptions.__optional_keys__)
    with tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
        ours, theirs = (
            _side(Request(each, inputs, kwargs), Path(folder, name))
            for name, each in (("model", model), ("original", original))
        )
        return Report(*library.judge(Job("compare", ours, flags, original=theirs)))


def check_kernel(
    kernel: Any,
    reference: Any,
    inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    **options: Unpack[KernelOptions],
) -> Report:
    """Holds a kernel to the rounding-error bound of the formula that it stands for.

    kernel: any callable on PyTorch's tensors, such as one that launches Triton or C++ code.
    reference: the same function in plain PyTorch.
    inputs: as for `check`. The gradient of each that requires one is judged too.
    """
    from opdiff.torch.kernels import kernel_case

    flags = _flags("check_kernel", options, KernelOptions.__optional_keys__)
    name, case = kernel_case(Request(kernel, inputs, kwargs), reference)
    return Report(*library.judge(Job("run", LiveModel(name, [case]), flags)))
