#!/usr/bin/env python3
"""Peak memory, mapped files included, and CPU time on models with large weights or long inputs.

The part "7b" needs 14 GB of disk. Neither it nor --model is run unless it is asked for.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from floor import floor_of
from llama import Builder, Sizes, write_llama
from planting import with_fault
from timing import Cost, measure


class Bench:
    def __init__(self, opdiff: str, runs: int, folder: Path) -> None:
        self.opdiff, self.runs, self.folder = opdiff, runs, folder
        self.report = folder / "report.json"

    def run(self, model: Path, *flags: str | Path, code: int = 0, command: str = "run") -> Cost:
        common = ["--precision", "fp16", "--target", "emulated", "--threads", "1"]
        words = [self.opdiff, command, str(model), *common, "--json", str(self.report)]
        return measure([*words, *flags], self.runs, code)

    def verdict(self) -> str:
        report = json.loads(self.report.read_text())
        if report["culprit"]:
            return f"{report['culprit']['cause']} in {report['culprit']['op']}"
        return f"{report['verdict']}, with a drift of {report['outputs'][0]['drift']:.2g}"

    def sound_and_faulty(self, name: str, model: Path, *flags: str | Path) -> None:
        sound = self.run(model, *flags)
        floor = floor_of(model, self.report)
        ratio = f"{sound.cpu / floor:.2f} times a floor of {floor:.3g} s"
        print(f"{name}: {sound}; {ratio}; {self.verdict()}", flush=True)
        faulty = with_fault(model, "overflow")
        cost = self.run(faulty, *flags, code=1)
        faulty.unlink()
        print(f"  with a fault: {cost}; {cost.cpu / sound.cpu:.1f} sound runs; {self.verdict()}")

    def llama(self, sizes: Sizes) -> None:
        model = write_llama(self.folder, sizes)
        size = (self.folder / "weights.bin").stat().st_size
        self.sound_and_faulty(f"{sizes.layers} layers, {size / 1e9:.3g} GB", model)

    def weight(self) -> None:
        for dtype, rows in (("float16", 8192), ("float32", 4096)):
            b = Builder(self.folder, dtype)
            product = b.op("MatMul", "x", b.weight(rows, 8192))
            given = helper.make_tensor_value_info("x", b.code, [16, rows])
            cost = self.run(b.save(self.folder / "model.onnx", [given], product))
            print(f"one weight of 128 MiB in {dtype}: {cost}")

    def heads(self, b: Builder, output: str, shape: list[int], size: float, code: int) -> Cost:
        random = np.random.default_rng(0)
        inputs = {name: random.standard_normal(shape, "f") * np.float32(size) for name in "qkv"}
        np.savez(self.folder / "inputs.npz", allow_pickle=False, **inputs)
        given = [helper.make_tensor_value_info(name, b.code, shape) for name in inputs]
        model = b.save(self.folder / "model.onnx", given, output, 23)
        return self.run(model, "--inputs", self.folder / "inputs.npz", code=code)

    def attention(self) -> None:
        shape = [1, 8, 2048, 64]
        b = Builder(self.folder, "float32")
        products = b.op("MatMul", "q", b.op("Transpose", "k", perm=[0, 1, 3, 2]))
        output = b.op("MatMul", b.op("Softmax", b.op("Mul", products, b.constant(0.125))), "v")
        for size, code in ((1, 0), (60, 1), (32, 1)):
            cost = self.heads(b, output, shape, size, code)
            each = cost.peak / (math.prod(shape[:3]) * shape[2])
            print(f"attention written out: {cost}; {each:.1f} bytes a score; {self.verdict()}")
        for tokens in (2048, 8192):
            b = Builder(self.folder, "float32")
            output = b.op("Attention", "q", "k", "v", is_causal=1)
            print(f"fused, {tokens} tokens: {self.heads(b, output, [1, 4, tokens, 64], 1, 0)}")

    def fix(self) -> None:
        sizes = Sizes(layers=4, width=2048, hidden=6208, vocabulary=0, tokens=16, dtype="float32")
        model = with_fault(write_llama(self.folder, sizes), "overflow")
        onnx.save(onnx.load(model), model)
        print(f"one file of {model.stat().st_size / 1e6:.0f} MB: run {self.run(model, code=1)}")
        print(f"  fix: {self.run(model, '-o', self.folder / 'fixed.onnx', command='fix')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["layers", "weight", "attention", "fix"])
    parser.add_argument("--model", type=Path, help="instead, a folder from samples/trained")
    parser.add_argument("--keep-fp32", nargs="*", default=[], help="what --model needs to agree")
    parser.add_argument("--opdiff", default="build/opdiff")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.opdiff, args.runs, Path(scratch))
        if args.model:
            flags = ["--inputs", args.model / "inputs.npz"]
            flags += [word for pattern in args.keep_fp32 for word in ("--keep-fp32", pattern)]
            bench.sound_and_faulty(args.model.name, args.model / "model.onnx", *flags)
            return
        parts = {
            "layers": lambda: bench.llama(Sizes(layers=3, vocabulary=0)),
            "7b": lambda: bench.llama(Sizes()),
            "weight": bench.weight,
            "attention": bench.attention,
            "fix": bench.fix,
        }
        for name in args.parts:
            parts[name]()


if __name__ == "__main__":
    main()
