"""Runs opdiff on the frameworks' real kernels: check_frameworks.py [cuda | cpu]

Exit 0: every check that could run has passed. 1: one has failed. `cpu` rehearses the checks.
"""

import importlib.util
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import opdiff


class Unavailable(Exception):
    """The machine lacks what a check needs."""


def framework(name: str) -> Any:
    if importlib.util.find_spec(name) is None:
        raise Unavailable(f"{name} is not installed")
    return importlib.import_module(name)


def pytorch_on(device: str) -> Any:
    torch = framework("torch")
    if device == "cuda" and not torch.cuda.is_available():
        raise Unavailable("this PyTorch has no CUDA")
    torch.manual_seed(0)
    return torch


def expect(report: opdiff.Report, cause: str | None) -> str:
    """A cause of None stands for agreement. Gives the report's first line."""
    found = report.culprit.cause if report.culprit else None
    if found != cause or (cause is None and not report.agrees):
        raise AssertionError(f"expected {cause or 'agreement'}, but got:\n{report}")
    return str(report).splitlines()[0]


def train(device: str, precision: str, steps: int, **options: Any) -> str:
    """Convolution, norms, fused attention, dropout and a fused optimiser."""
    torch = pytorch_on(device)
    nn, dtype = torch.nn, getattr(torch, precision)
    stem = nn.Sequential(nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.GELU(), nn.MaxPool2d(2))
    block = nn.TransformerEncoderLayer(64, 2, 128, batch_first=True)
    head = nn.Linear(64, 10)
    model = nn.ModuleList([stem, block, head]).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    scaler = torch.amp.GradScaler(device, init_scale=1024, enabled=precision == "float16")
    images = torch.randn(8, 3, 14, 14, device=device)
    labels = torch.randint(10, (8,), device=device)
    with opdiff.watch(stop=False, **options) as watch:
        for _ in range(steps):
            with torch.autocast(device, dtype, enabled=precision != "float32"):
                scores = head(block(stem(images).flatten(2).mT).mean(1))
                loss = nn.functional.cross_entropy(scores, labels)
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
    return expect(watch.report, None)


def overflow(device: str) -> str:
    torch = pytorch_on(device)
    layer = torch.nn.Linear(16, 4).to(device).half()
    torch.nn.init.constant_(layer.weight, 100)
    with opdiff.watch(stop=False) as watch:
        layer(torch.full((2, 16), 100, device=device, dtype=torch.float16))
    return expect(watch.report, "overflow")


def own_cublas(device: str) -> str:
    """opdiff's CUDA module, in a process in which PyTorch has loaded cuBLAS."""
    torch = pytorch_on(device)
    x = torch.randn(64, 64, device=device)
    x @ x
    model, feeds = one_op("MatMul", [normal(64, 64), normal(64, 64)])
    return expect(opdiff.check(model, feeds, target="cuda" if device == "cuda" else "auto"), None)


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float16)


def one_op(kind: str, inputs: list[Any]) -> tuple[Any, dict[str, Any]]:
    onnx = framework("onnx")
    feeds = {"x0": inputs[0]}
    names = [f"x{index}" for index in range(len(inputs))]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(kind, names, ["y"], name=kind)],
        kind,
        [onnx.helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT16, inputs[0].shape)],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT16, None)],
        [onnx.numpy_helper.from_array(x, name) for name, x in zip(names, inputs, strict=True)][1:],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def recording(device: str, kind: str, inputs: list[Any]) -> str:
    """ONNX Runtime's real kernel must have the verdict that --kernels foretells."""
    runtime = framework("onnxruntime")
    provider = f"{device.upper()}ExecutionProvider"
    if provider not in runtime.get_available_providers():
        raise Unavailable(f"this ONNX Runtime has no {provider}")
    model, feeds = one_op(kind, inputs)
    session = runtime.InferenceSession(model.SerializeToString(), providers=[provider])
    if session.get_providers()[0] != provider:
        raise AssertionError(f"{provider} did not load")
    options: Any = {"kernels": "onnxruntime-cuda"} if device == "cuda" else {}
    foretold = opdiff.check(model, feeds, target="emulated", **options)
    recorded = opdiff.check(session, feeds, record=True)
    if recorded.verdict != foretold.verdict:
        raise AssertionError(f"the emulation says:\n{foretold}\nbut the kernel gives:\n{recorded}")
    return str(recorded).splitlines()[0]


def checks(device: str) -> dict[str, Callable[[], str]]:
    found: dict[str, Callable[[], str]] = {"watch, an overflow": partial(overflow, device)}
    for precision in ["float32", "float16", "bfloat16"]:
        found[f"watch, {precision}"] = partial(train, device, precision, 5)
        found[f"watch --check, {precision}"] = partial(train, device, precision, 1, check=True)
    found["run, inside PyTorch"] = partial(own_cublas, device)
    cases = {
        "Conv": [normal(2, 3, 24, 24), normal(32, 3, 7, 7), normal(32)],
        "Gemm": [normal(32, 512), normal(512, 64), normal(64)],
        "Elu": [normal(64, 64)],
        "HardSwish": [normal(64, 64)],
        "InstanceNormalization": [normal(2, 4, 256), normal(4), normal(4)],
        "InstanceNormalization of large values": [1000 * normal(2, 4, 256), normal(4), normal(4)],
        "CumSum to 4096": [np.ones((1, 4096), np.float16), np.array(1)],
    }
    for name, inputs in cases.items():
        found[f"ONNX Runtime, {name}"] = partial(recording, device, name.split()[0], inputs)
    return found


def main(device: str = "cuda") -> int:
    failures = 0
    for name, check in checks(device).items():
        start = time.monotonic()
        try:
            outcome, detail = "passed", check()
        except Unavailable as lack:
            outcome, detail = "skipped", str(lack)
        except Exception:
            outcome, detail = "FAILED", traceback.format_exc()
            failures += 1
        print(f"{outcome:8} {name} ({time.monotonic() - start:.1f} s): {detail}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
