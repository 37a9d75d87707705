#!/usr/bin/env python3
"""Checks opdiff on the models that export.py wrote, against ONNX Runtime and PyTorch.

For each model the reference must match ONNX Runtime's FP32 outputs and FP32 must agree. Where there
is a half-precision export, opdiff's verdict on it must be the one that PyTorch's own results earn.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

REFERENCE_TOLERANCE = 1e-4
FP16_TOLERANCE = 2e-2


def drift(value: NDArray[Any], reference: NDArray[Any]) -> float:
    if not np.isfinite(value).all():
        return math.inf
    return float(np.linalg.norm(value.astype(np.float64) - reference) / np.linalg.norm(reference))


def run(opdiff: Path, model: Path, *flags: str | Path) -> dict[str, Any]:
    inputs = model.with_name("inputs.npz")
    command: list[str | Path] = [opdiff, "run", model, "--inputs", inputs, "--json", "-", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def run_and_save(
    opdiff: Path, model: Path, *flags: str
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch) / "outputs.npz"
        return run(opdiff, model, *flags, "--save-outputs", saved), dict(np.load(saved))


def outcome(report: dict[str, Any]) -> str:
    worst = max(float(output["drift"]) for output in report["outputs"])
    culprit = report["culprit"]
    blame = f": {culprit['cause']} in {culprit['op']}" if culprit else ""
    return f"{report['verdict']}, drift {worst:.2g}{blame}"


def check(opdiff: Path, folder: Path) -> bool:
    model = folder / "model.onnx"
    session = onnxruntime.InferenceSession(model)
    expected = session.run(None, dict(np.load(folder / "inputs.npz")))
    single, reference = run_and_save(opdiff, model, "--precision", "fp32")
    outputs = zip(session.get_outputs(), expected, strict=True)
    distance = max(drift(value, reference[output.name]) for output, value in outputs)
    sound = distance <= REFERENCE_TOLERANCE and single["verdict"] == "agree"
    print(f"{folder.name}\n  reference to ONNX Runtime  {distance:.2g}")
    print(f"  --precision fp32           {outcome(single)}")
    for low in ("fp16", "bf16"):
        print(f"  --precision {low}           {outcome(run(opdiff, model, '--precision', low))}")

    if (folder / "half.onnx").exists():
        results = np.load(folder / "torch.npz")
        half, half_reference = run_and_save(opdiff, folder / "half.onnx")
        # The half export is a graph of its own: T5's clamps its activations, and FP64's does not.
        own = drift(results["float16"], next(iter(half_reference.values())))
        to_double = drift(results["float16"], results["float64"])
        print(f"  half export                {outcome(half)}")
        print(f"  PyTorch half               drift {own:.2g} from that export's reference")
        print(f"                             drift {to_double:.2g} from PyTorch double")
        sound &= half["verdict"] == ("agree" if own <= FP16_TOLERANCE else "diverged")
    print("  ok" if sound else "  MISMATCH")
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export.py put the models")
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    args = parser.parse_args()
    models = sorted(args.folder.glob("*/model.onnx"))
    if not models:
        sys.exit(f"{args.folder} holds no models; run export.py first")
    results = [check(args.opdiff.resolve(), model.parent) for model in models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
