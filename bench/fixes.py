#!/usr/bin/env python3
"""Sets `opdiff fix` beside onnxconverter-common's default conversion and its automatic search.

Each gets the same inputs. Each result is then judged against the original on inputs that none of
them saw: by opdiff's emulation, and by ONNX Runtime on the CPU.
"""

import argparse
import contextlib
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxconverter_common import auto_mixed_precision, float16

TOLERANCE = 2e-2
MOST_SOUND_RUNS = 25
ROOT = Path(__file__).resolve().parent.parent
Arrays = list[NDArray[Any]]


def drift(expected: Arrays, got: Arrays) -> float:
    pairs = zip(expected, got, strict=True)
    worst = np.max([np.linalg.norm(a.astype("d") - b) / np.linalg.norm(a) for a, b in pairs])
    return float(np.nan_to_num(worst, nan=np.inf, posinf=np.inf))


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def save_file_ends(path: Path) -> None:
    """For the file classifier: the first and last kilobyte of files of eight kinds."""
    names = "LICENSE CMakeLists.txt docs/images/report.png docs/report.schema.json cli/app.cpp"
    names += " cli/opdiff_gdb.py reports/html/page.css samples/rms_norm/model.onnx"
    files = [(ROOT / name).read_bytes() for name in names.split()]
    np.savez(path, bytes=np.array([list(data[:1024] + data[-1024:]) for data in files], "i"))


class Comparison:
    def __init__(self, opdiff: Path, model: Path, unseen: Path) -> None:
        self.opdiff, self.model, self.unseen = opdiff, model, unseen
        self.inputs = model.with_name("inputs.npz")

    def report(self, *words: str | Path) -> dict[str, Any]:
        done = subprocess.run(
            [self.opdiff, *words, "--json", "-"], capture_output=True, check=False
        )
        if not done.stdout:
            raise RuntimeError(done.stderr.decode())
        report: dict[str, Any] = json.loads(done.stdout)
        return report

    def fix(self, path: Path) -> None:
        self.report("fix", self.model, "--inputs", self.inputs, "-o", path)

    def convert(self, path: Path) -> None:
        onnx.save(float16.convert_float_to_float16(onnx.load(self.model), keep_io_types=True), path)

    def search(self, path: Path) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            model = auto_mixed_precision.auto_convert_mixed_precision(
                onnx.load(self.model),
                dict(np.load(self.inputs)),
                validate_fn=lambda expected, got: drift(expected, got) <= TOLERANCE,
                keep_io_types=True,
            )
        onnx.save(model, path)

    def in_runtime(self, path: Path) -> str:
        feeds = dict(np.load(self.unseen))
        expected = onnxruntime.InferenceSession(self.model).run(None, feeds)
        try:
            return f"{drift(expected, onnxruntime.InferenceSession(path).run(None, feeds)):.2g}"
        except Exception as error:  # Its errors share no narrower base.
            return f"refused ({error})"

    def row(self, name: str, make: Callable[[Path], None], path: Path) -> tuple[float, bool]:
        try:
            seconds = seconds_of(partial(make, path))
            report = self.report("run", path, "--inputs", self.unseen, "--reference", self.model)
        except Exception as error:  # Whatever stops a peer is its result.
            print(f"{name}: failed ({error})")
            return np.inf, False
        ops = [op["precision"] for op in report["ops"] if op["type"] != "Cast" and op["precision"]]
        worst = max(float(output["drift"]) for output in report["outputs"])
        print(
            f"{name}: {ops.count('fp32')} of {len(ops)} ops in FP32, {seconds:.1f} s; unseen drift "
            f"{worst:.2g}, in ONNX Runtime {self.in_runtime(path)}",
            flush=True,
        )
        return seconds, report["verdict"] == "agree"

    def run(self, scratch: Path) -> bool:
        sound_run = partial(self.report, "run", self.model, "--inputs", self.inputs)
        sound = statistics.median(seconds_of(sound_run) for _ in range(5))
        seconds, agrees = self.row("opdiff fix", self.fix, scratch / "fixed.onnx")
        print(f"  that is {seconds / sound:.1f} sound runs of {sound:.2f} s")
        onnx.checker.check_model(scratch / "fixed.onnx", full_check=True)
        self.row("default conversion", self.convert, scratch / "default.onnx")
        self.row("automatic search", self.search, scratch / "searched.onnx")
        return agrees and seconds < MOST_SOUND_RUNS * sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", type=Path, help="beside inputs.npz and, but for the file classifier, unseen.npz"
    )
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as scratch:
        unseen = args.model.with_name("unseen.npz")
        if not unseen.exists():
            unseen = Path(scratch) / unseen.name
            save_file_ends(unseen)
        return 0 if Comparison(args.opdiff, args.model, unseen).run(Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
