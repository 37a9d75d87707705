"""The time that a model's multiply-adds would take at OpenBLAS's best rates, on one thread."""

import ctypes
import ctypes.util
import json
import math
import statistics
import time
from pathlib import Path

import numpy as np
import onnx

ROW_MAJOR, NOT_TRANSPOSED = 101, 111
SQUARE = 2048


def seconds_per_multiply_add() -> float:
    """Once in FP32 and once in FP64, by the system's OpenBLAS, which opdiff links."""
    blas = ctypes.CDLL(ctypes.util.find_library("openblas"))
    blas.openblas_set_num_threads(1)
    n, total = SQUARE, 0.0
    kinds = [(blas.cblas_sgemm, ctypes.c_float, "f"), (blas.cblas_dgemm, ctypes.c_double, "d")]
    for gemm, scalar, dtype in kinds:
        a, b, c = (np.random.default_rng(0).random((n, n)).astype(dtype).ctypes for _ in range(3))
        layout = (ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED)
        times = []
        for _ in range(3):
            start = time.thread_time()
            gemm(*layout, n, n, n, scalar(1), a, n, b, n, scalar(0), c, n)
            times.append(time.thread_time() - start)
        total += statistics.median(times)
    return total / n**3


def floor_of(model: Path, report: Path) -> float:
    """In seconds. The shapes come from opdiff's JSON report on that model."""
    graph = onnx.load(model, load_external_data=False).graph
    ops = json.loads(report.read_text())["ops"]
    shapes = {x["name"]: x["shape"] for op in ops for x in op["outputs"]}
    shapes |= {x.name: list(x.dims) for x in graph.initializer}
    total = 0
    for node in graph.node:
        if node.op_type not in ("Conv", "MatMul", "Gemm"):
            continue
        result, second = shapes[node.output[0]], shapes[node.input[1]]
        channels = result[1] if node.op_type == "Conv" else result[-1]
        matrix = second if node.op_type == "Conv" else second[-2:]
        total += math.prod(result) * math.prod(matrix) // channels
    return total * seconds_per_multiply_add()
