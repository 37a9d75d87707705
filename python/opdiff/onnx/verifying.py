"""Runs a model that `fix` has written in ONNX Runtime, and judges what that gives."""

from __future__ import annotations

import json
import tempfile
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
    # For a type that NumPy cannot hand over.
    RuntimeError,
)


def inputs_in(trace: Path) -> list[Tensors]:
    with h5py.File(trace) as file:
        groups = [file[f"samples/{n}"].get("inputs", {}) for n in range(len(file["samples"]))]
        return [{unquote(name): x[...] for name, x in group.items()} for group in groups]


def outputs_of(
    model: Any, folder: Path, given: Any, names: list[str], samples: list[Tensors]
) -> list[Tensors]:
    session = session_like(given, model, folder, names)
    return [tensors_from(session, names, feeds_of(model.graph, inputs)) for inputs in samples]


def can_run_original(trace: Path, given: Any, names: list[str]) -> bool:
    with h5py.File(trace) as file, tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
        for name, content in file["original/files"].items():
            place = Path(folder, unquote(name))
            if not place.resolve().is_relative_to(Path(folder).resolve()):
                return False
            place.parent.mkdir(parents=True, exist_ok=True)
            content[...].tofile(place)
        path = Path(folder, unquote(file["original/path"].asstr()[()]))
        try:
            model = onnx.load(path, "protobuf", load_external_data=False)
            outputs_of(model, path.parent, given, names, inputs_in(trace)[:1])
        except REFUSALS:
            return False
    return True


def verify(fixed: Report, path: Path, trace: Path, given: Any) -> Report:
    """`trace` is that of the fix, which holds both models and every sample."""
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        return fixed
    # A GraphDef may parse too.
    if not model.HasField("graph"):
        return fixed
    names = [output.name for output in fixed.outputs]
    try:
        outputs = outputs_of(model, path.parent, given, names, inputs_in(trace))
    except REFUSALS as error:
        reason = f"ONNX Runtime cannot run {path}: {ascii(str(error))[1:-1]}"
        # Its CPU provider has few BF16 kernels, which says nothing about a GPU.
        is_bf16 = fixed.data["fix"]["precision"] == "bf16"
        lacks_bf16 = is_bf16 and isinstance(error, failures.NotImplemented)
        # A model for another runtime is none the worse for the fix.
        if lacks_bf16 or not can_run_original(trace, given, names):
            return Report(fixed.json, f"{fixed.text}Not verified, since {reason}\n")
        data = {**fixed.data, "verdict": "incomplete", "obstacle": reason}
        return Report(json.dumps(data), f"INCOMPLETE  {reason}\n")
    if not all(outputs):
        return Report(fixed.json, f"{fixed.text}Not verified, since no output is a tensor.\n")
    recorded = {f"ONNX Runtime's sample {index}": each for index, each in enumerate(outputs)}
    real = Report(*engine().judge(Job("run", StoredModel(trace.absolute(), recorded=recorded))))
    if not real.agrees:
        data = {**real.data, "keep_fp32": fixed.keep_fp32}
        preface = f"{path} was written, but does not agree when ONNX Runtime runs it."
        return Report(json.dumps(data), f"{real.text}{preface}\n")
    drift = max(float(sample["drift"]) for sample in real.data["samples"])
    line = f"ONNX Runtime runs it and agrees too, with a drift of {drift:.3g}."
    return Report(fixed.json, f"{fixed.text}{line}\n")
