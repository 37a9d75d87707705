"""Whether a call is served by a tape or by an export, and on which target."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from opdiff.case import Request
from opdiff.errors import InputError
from opdiff.job import Command
from opdiff.names import listed
from opdiff.report import Report
from opdiff.torch import live
from opdiff.watching.pytorch.taping import judging, script

_OTHER_TARGETS = ("target", "gpu_model", "kernels", "cublas", "device", "repeat")
_OTHER_PRECISIONS = ("precision", "policy", "keep_fp32", "accumulate", "loss_scale")
# These come with names from an ONNX file.
_OF_AN_EXPORT = ("reference", "recorded", "shape", "dim", "range")
_PATTERNS = ("keep_fp32", "trace_tensors", "gradient_seed", "output_mask")


def _is_given(options: Mapping[str, Any], names: tuple[str, ...]) -> bool:
    return any(options.get(name) not in (None, [], (), {}) for name in names)


def live_request(request: Request, options: Mapping[str, Any]) -> Request:
    emulates = _is_given(options, _OTHER_TARGETS) or (
        _is_given(options, _OTHER_PRECISIONS) and not request.record
    )
    return dataclasses.replace(
        request,
        is_live=True,
        emulates=emulates,
        max_memory=options.get("max_memory"),
        is_kept=_is_given(options, ("trace",)),
    )


def _check(
    request: Request, options: Mapping[str, Any], judge: Callable[[Request], Report]
) -> Report:
    if not isinstance(request.model, torch.nn.Module):
        return judge(live_request(request, options))
    patterns = [x for name in _PATTERNS for x in listed(options.get(name))] + listed(
        request.outputs
    )
    if _is_given(options, _OF_AN_EXPORT) or any("node_" in x for x in patterns):
        return judge(request)
    try:
        return judge(live_request(request, options))
    except InputError as refusal:
        # The pattern may name an op or a tensor that only the export has.
        if not any(x in str(refusal) for x in patterns):
            raise
        try:
            return judge(request)
        except Exception:
            raise refusal from None


def _write_script(request: Request, options: Mapping[str, Any], folder: Path) -> Report | None:
    """None if the fault is not a kernel's."""
    request = live_request(request, options)
    if request.emulates:
        return None
    trial = live.taped(request)
    report = judging.judge_case(live.case_of_trial(request, trial), folder.name)
    entry, culprit = judging.culprit_entry(trial.taping.recorder.tape, report), report.culprit
    if (
        entry is None
        or culprit is None
        or culprit.cause not in ("wrong-result", "layout")
        or trial.taping.has_compiled_code
    ):
        return None
    script.write(entry, folder)
    return report


def answer(
    command: Command,
    request: Request,
    options: Mapping[str, Any],
    judge: Callable[[Request], Report],
    to: Path | None,
) -> Report:
    if command == "run":
        return _check(request, options, judge)
    if command == "reduce" and to is not None and not isinstance(request.inputs, list):
        report = _write_script(request, options, to)
        if report is not None:
            finding = report.text.partition("  Next ")[0].rstrip()
            return Report(report.json, f"{finding}\n\nWrote {to / 'reproduce.py'} and its data.\n")
    if not isinstance(request.model, torch.nn.Module):
        raise TypeError(f"{command} writes an ONNX model, for which it needs a torch.nn.Module")
    return judge(request)
