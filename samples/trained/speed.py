#!/usr/bin/env python3
"""Times opdiff on ResNet-50 at batch 8, beside one OpenBLAS FP32 product of as many operations."""

import argparse
import ctypes
import ctypes.util
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

RESNET_OPERATIONS = 65e9
ROW_MAJOR, NOT_TRANSPOSED = 101, 111


def product(threads: int) -> Callable[[], object]:
    """Uses the system's OpenBLAS, which opdiff links, and not the one inside NumPy."""
    blas = ctypes.CDLL(ctypes.util.find_library("openblas"))
    blas.openblas_set_num_threads(threads)
    n = round((RESNET_OPERATIONS / 2) ** (1 / 3))
    random = np.random.default_rng(0)
    a, b, c = (random.random((n, n), np.float32).ctypes for _ in range(3))
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    layout = (ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED)
    return partial(blas.cblas_sgemm, *layout, n, n, n, one, a, n, b, n, zero, c, n)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export.py put the models")
    parser.add_argument("--opdiff", default="build/opdiff")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    resnet = args.folder / "resnet50"
    command = [args.opdiff, "run", resnet / "model.onnx", "--inputs", resnet / "inputs.npz"]
    command += ["--precision", "fp16", "--threads", str(args.threads), "--json", os.devnull]
    actions: list[Callable[[], object]] = [
        product(args.threads),
        partial(subprocess.run, command, check=True, capture_output=True),
    ]
    # They take turns, so that a busy machine slows both. The first round only warms up.
    rounds = [[seconds(action) for action in actions] for _ in range(args.runs + 1)][1:]
    floor, opdiff = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"OpenBLAS {floor:.2f} s, opdiff {opdiff:.2f} s: {opdiff / floor:.1f} times as long")


if __name__ == "__main__":
    main()
