#!/usr/bin/env python3
"""Fixes each model that alarm_models.py wrote on one input, and tries it on the other 19.

The written model is judged against its original twice: in opdiff's emulation of FP16, and as ONNX
Runtime computes it on the CPU. Exits with 1 if any input diverges in either.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from onnx_recorder import quiet_options


def report_of(*words: str | Path) -> dict[str, Any]:
    done = subprocess.run([*words, "--json", "-"], capture_output=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr.decode())
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def failures(opdiff: Path, folder: Path, seen: int, scratch: Path) -> int:
    model, fixed, dump = folder / "model.onnx", scratch / "fixed.onnx", scratch / "outputs.npz"
    samples = sorted(folder.glob("samples/*.npz"))
    fix = report_of(opdiff, "fix", model, "--inputs", samples.pop(seen), "-o", fixed)["fix"]
    if not fix["files"]:
        sys.exit(f"{folder.name} was not fixed")
    onnx.checker.check_model(fixed, full_check=True)
    session = onnxruntime.InferenceSession(fixed, quiet_options())
    names = [x.name for x in session.get_outputs()]
    emulated = recorded = 0
    for sample in samples:
        results = session.run(None, dict(np.load(sample)))
        np.savez(dump, allow_pickle=False, **dict(zip(names, results, strict=True)))
        run: list[str | Path] = [opdiff, "run", fixed, "--reference", model, "--inputs", sample]
        emulated += report_of(*run, "--target", "emulated")["verdict"] != "agree"
        recorded += report_of(*run, "--recorded", dump)["verdict"] != "agree"
    print(
        f"{folder.name}: {len(fix['kept'])} of {fix['float_ops']} ops in FP32, "
        f"{fix['low_share']:.1%} of the arithmetic in FP16; of {len(samples)} unseen inputs, "
        f"{emulated} diverge in the emulation and {recorded} in ONNX Runtime",
        flush=True,
    )
    return emulated + recorded


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seen", type=int, default=0, help="the number of the input that fix gets")
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        failed = sum(failures(args.opdiff, x, args.seen, Path(scratch)) for x in args.folders)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
