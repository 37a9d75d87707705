#!/usr/bin/env python3
"""Judges full recordings by ONNX Runtime of the models that samples/trained/export.py wrote.

Exits with 1 if any raises an alarm.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from onnx_recorder import Recorder, Tensors


def judge(opdiff: Path, model: Path, recording: Tensors) -> dict[str, Any]:
    """opdiff's report with default flags, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as scratch:
        dump = Path(scratch) / "recording.npz"
        np.savez(dump, allow_pickle=False, **recording)
        flags: list[str | Path] = ["--inputs", model.with_name("inputs.npz"), "--recorded", dump]
        start = time.perf_counter()
        done = subprocess.run(
            [opdiff, "run", model, *flags, "--json", "-"], capture_output=True, check=False
        )
        seconds = time.perf_counter() - start
    if not done.stdout:
        sys.exit(done.stderr.decode())
    report: dict[str, Any] = json.loads(done.stdout)
    return report | {"seconds": seconds}


def check(opdiff: Path, model: Path) -> bool:
    report = judge(opdiff, model, Recorder(model, model.with_name("inputs.npz")).record())
    worst = max(report["ops"], key=lambda op: float(op.get("error_over_bound", 0)))
    print(
        f"{model.parent.name}/{model.name}: {report['verdict']}, {len(report['ops'])} ops, "
        f"{sum(len(group['ops']) for group in report['not_judged'])} not judged, "
        f"{sum('warning' in op for op in report['ops'])} warnings, "
        f"largest error / bound {float(worst['error_over_bound']):.2f} in {worst['type']}, "
        f"{report['seconds']:.1f} s"
    )
    if report["culprit"]:
        print("  {cause} in {op}: {summary}".format(**report["culprit"]))
    return bool(report["verdict"] == "agree")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="each has an inputs.npz beside it")
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    args = parser.parse_args()
    results = [check(args.opdiff, model) for model in args.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
