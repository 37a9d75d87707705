#!/usr/bin/env python3
"""Puts one fault at a time into a random op of a sound recording, and counts opdiff's answers.

A fault's size is the op's `error_over_bound` in the report. Exits with 1 unless 99% of those above
2 are blamed on exactly their op.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from onnx_recorder import Recorder, Tensors
from recordings import judge

Array = NDArray[Any]


@dataclass
class Site:
    """An op, with a copy of its sound result that a fault may write to."""

    node: Any
    result: Array
    weights: Tensors
    rng: np.random.Generator


def one_percent(site: Site) -> Array:
    site.result.flat[site.rng.integers(site.result.size)] *= 1.01
    return site.result


def stale_tail(site: Site) -> Array:
    """The tail keeps an earlier tensor of the same kind."""
    flat = site.result.reshape(-1)
    start = site.rng.integers(flat.size // 2, flat.size)
    flat[start:] = site.rng.permutation(flat)[start:]
    return site.result


def swapped_axes(site: Site) -> Array:
    if site.result.ndim < 2:
        return site.result
    first, second = site.rng.choice(site.result.ndim, 2, replace=False)
    return np.ascontiguousarray(site.result.swapaxes(first, second)).reshape(site.result.shape)


def dropped_bias(site: Site) -> Array:
    places = {"Conv": [2], "Gemm": [2], "LayerNormalization": [2], "Add": [0, 1]}
    for place in places.get(site.node.op_type, []):
        bias = site.weights.get(site.node.input[place]) if place < len(site.node.input) else None
        if bias is not None:
            spread = bias.reshape(-1, 1, 1) if site.node.op_type == "Conv" else bias
            return (site.result - spread).astype(site.result.dtype)
    return site.result


def not_a_number(site: Site) -> Array:
    site.result.flat[site.rng.integers(site.result.size)] = np.nan
    return site.result


FAULTS: list[Callable[[Site], Array]] = [
    one_percent,
    stale_tail,
    swapped_axes,
    dropped_bias,
    not_a_number,
]


@dataclass
class Trial:
    model: str
    fault: str
    op: str
    type: str
    size: float
    blamed: str | None
    findings: int
    warned: bool


class Subject:
    def __init__(self, model: Path) -> None:
        self.recorder = Recorder(model, model.with_name("inputs.npz"))
        self.sound = self.recorder.record()
        self.weights = {
            tensor.name: onnx.numpy_helper.to_array(tensor, str(model.parent))
            for tensor in self.recorder.model.graph.initializer
            if len(tensor.dims) == 1
        }
        self.nodes = [
            node
            for node in self.recorder.nodes
            if self.sound[node.output[0]].dtype.kind == "f" and self.sound[node.output[0]].size
        ]

    def spoil(self, fault: Callable[[Site], Array], rng: np.random.Generator) -> Site | None:
        """Tries the ops in random order until the fault changes one."""
        for index in rng.permutation(len(self.nodes)):
            node = self.nodes[index]
            site = Site(node, self.sound[node.output[0]].copy(), self.weights, rng)
            site.result = fault(site)
            if not np.array_equal(site.result, self.sound[node.output[0]], equal_nan=True):
                return site
        return None

    def trial(self, opdiff: Path, fault: str, site: Site) -> Trial:
        model = self.recorder.path
        report = judge(opdiff, model, self.recorder.record({site.node.output[0]: site.result}))
        name = site.node.name or site.node.output[0]
        op = next(op for op in report["ops"] if op["name"] == name)
        return Trial(
            f"{model.parent.name}/{model.name}",
            fault,
            name,
            site.node.op_type,
            float(op.get("error_over_bound", 0)),
            report["culprit"] and report["culprit"]["op"],
            sum(finding["cause"] in ("wrong-result", "layout") for finding in report["findings"]),
            "warning" in op,
        )


def summarise(trials: list[Trial]) -> bool:
    large = [trial for trial in trials if trial.size > 2]
    small = [trial for trial in trials if trial.size <= 2]
    right = [trial for trial in large if trial.blamed == trial.op]
    print(f"{len(trials)} faults: {dict(Counter(trial.fault for trial in trials))}")
    print(f"{len(large)} are over twice the bound; {len(right)} are blamed on exactly their op,")
    print(f"  and {sum(trial.findings == 1 for trial in right)} of those give only one finding.")
    print(f"{len(small)} are smaller: {dict(Counter(trial.fault for trial in small))}")
    print(f"  {sum(trial.blamed == trial.op for trial in small)} are blamed on their op,")
    print(f"  {sum(not trial.blamed and trial.warned for trial in small)} get a warning there,")
    print(f"  {sum(trial.blamed not in (None, trial.op) for trial in small)} blame another op.")
    return len(right) >= 0.99 * len(large) > 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="each has an inputs.npz beside it")
    parser.add_argument("--faults", type=int, default=500, help="over all the models")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    trials: list[Trial] = []
    for done, model in enumerate(args.models, 1):
        subject = Subject(model)
        turn = 0
        while len(trials) < args.faults * done // len(args.models):
            fault = FAULTS[turn % len(FAULTS)]
            turn += 1
            if site := subject.spoil(fault, rng):
                trials.append(trial := subject.trial(args.opdiff, fault.__name__, site))
                if trial.blamed != trial.op or trial.findings != 1:
                    print(trial, flush=True)
    return 0 if summarise(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
