"""Runs a model that `fix` has written in ONNX Runtime, and judges what that gives."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import h5py
import onnx
from google.protobuf.message import DecodeError
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from opdiff.engines import engine
from opdiff.job import Job, StoredModel
from opdiff.onnx.runtime import feeds_of, session_like, tensors_from
from opdiff.report import Report

if TYPE_CHECKING:
    from opdiff.case import Tensors

REFUSALS = (
    failures.Fail,
    failures.InvalidArgument,
    failures.InvalidGraph,
    failures.NotImplemented,
    failures.RuntimeException,
)


def inputs_in(trace: Path) -> list[Tensors]:
    with h5py.File(trace) as file:
        groups = [file[f"samples/{n}"].get("inputs", {}) for n in range(len(file["samples"]))]
        return [{unquote(name): x[...] for name, x in group.items()} for group in groups]


def outputs_of(model: Any, folder: Path, given: Any, samples: list[Tensors]) -> list[Tensors]:
    session = session_like(given, model, folder)
    names = [info.name for info in model.graph.output]
    return [tensors_from(session, names, feeds_of(model.graph, inputs)) for inputs in samples]


def verify(fixed: Report, path: Path, trace: Path, given: Any) -> Report:
    """`trace` is that of the fix, which holds both models and every sample."""
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        return fixed
    # A GraphDef may parse too.
    if not model.HasField("graph"):
        return fixed
    try:
        outputs = outputs_of(model, path.parent, given, inputs_in(trace))
    except REFUSALS as error:
        reason = f"ONNX Runtime cannot run {path}: {ascii(str(error))[1:-1]}"
        # Its CPU provider has few BF16 kernels, which says nothing about a GPU.
        if isinstance(error, failures.NotImplemented) and fixed.data["fix"]["precision"] == "bf16":
            return Report(fixed.json, f"{fixed.text}Not verified, since {reason}\n")
        data = {**fixed.data, "verdict": "incomplete", "obstacle": reason}
        return Report(json.dumps(data), f"INCOMPLETE  {reason}\n")
    recorded = {f"ONNX Runtime's sample {index}": each for index, each in enumerate(outputs)}
    real = Report(*engine().judge(Job("run", StoredModel(trace.absolute(), recorded=recorded))))
    if not real.agrees:
        data = {**real.data, "keep_fp32": fixed.keep_fp32}
        preface = f"{path} was written, but does not agree when ONNX Runtime runs it."
        return Report(json.dumps(data), f"{real.text}{preface}\n")
    drift = max(float(sample["drift"]) for sample in real.data["samples"])
    line = f"ONNX Runtime runs it and agrees too, with a drift of {drift:.3g}."
    return Report(fixed.json, f"{fixed.text}{line}\n")
