#!/usr/bin/env python3
"""Draws the plot of docs/concepts/culprit-search.md from runs of the sample. Needs matplotlib."""

import argparse
import json
import math
import subprocess
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ROOT / "samples/rms_norm"
BLUE, RED, GREY = "#1f66b3", "#c0392b", "#666666"
# Where an infinite drift is drawn on the logarithmic axis.
INFINITE = 30


def run(opdiff: str, keep_fp32: list[str]) -> Any:
    command = [opdiff, "run", "model.onnx", "--inputs=inputs.npz", "--precision=fp16"]
    command += ["--target=emulated", "--json=-", *(f"--keep-fp32={op}" for op in keep_fp32)]
    done = subprocess.run(command, cwd=SAMPLE, capture_output=True, text=True, check=False)
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def replay_curve(opdiff: str, report: Any) -> list[float]:
    """D(1), D(2), ..., with FP32 in place of FP64 for the later ops.

    A report gives only two of the search's own replays, and the curve is checked against those.
    """
    names = [op["name"] for op in report["ops"]]
    curve = [float(run(opdiff, names[k + 1 :])["outputs"][0]["drift"]) for k in range(len(names))]
    for k, drift in replays(report).items():
        if not math.isclose(curve[k - 1], drift, rel_tol=0.01):
            raise SystemExit(f"D({k}) is {curve[k - 1]} here, but {drift} in the search")
    return curve


def replays(report: Any) -> dict[int, float]:
    culprit = report["culprit"]
    return {culprit["place"] - 1: culprit["drift_before"], culprit["place"]: culprit["drift_after"]}


def draw_results(axes: Any, report: Any) -> None:
    drifts = [min(float(op["outputs"][0]["drift"]), INFINITE) for op in report["ops"]]
    for k, drift in enumerate(drifts, 1):
        axes.plot(k, drift, "^" if drift == INFINITE else "o", color=GREY)
    axes.set_title("The drift of each op's own result, when all ops are in FP16", loc="left")
    axes.set(yscale="log", ylim=(5e-5, 4 * INFINITE), ylabel="drift of the result")
    axes.set_yticks([1e-4, 1e-2, 1, INFINITE], ["0.0001", "0.01", "1", "infinite"])


def draw_replays(axes: Any, report: Any, curve: list[float]) -> None:
    places = range(1, len(curve) + 1)
    axes.plot(places, curve, "o-", color=BLUE)
    tolerance = report["outputs"][0]["tolerance"]
    axes.axhline(tolerance, color=GREY, linestyle="--", linewidth=1)
    axes.text(1, 1.25 * tolerance, f"tolerance, {tolerance}", color=GREY)
    for (k, drift), offset in zip(replays(report).items(), [(-70, 11), (10, -19)], strict=True):
        axes.plot(k, drift, "o", markersize=14, markerfacecolor="none", color=RED)
        label = f"D({k}) = {drift:.2g}"
        axes.annotate(label, (k, drift), offset, textcoords="offset points", color=RED)
    axes.set_title("D(k): the drift of the output, when only ops 1 to k are in FP16", loc="left")
    axes.set(yscale="log", ylim=(5e-5, 4), ylabel="drift of the output", xlabel="op, k")
    axes.set_yticks([1e-4, 1e-2, 1], ["0.0001", "0.01", "1"])
    types = [op["type"].removeprefix("Reduce") for op in report["ops"]]
    axes.set_xticks(places, [f"{k}\n{name}" for k, name in enumerate(types, 1)], fontsize=9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opdiff", type=Path, default=ROOT / "build/opdiff")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/images/culprit-search.png")
    args = parser.parse_args()
    opdiff = str(args.opdiff.absolute())

    report = run(opdiff, [])
    figure, (upper, lower) = plt.subplots(2, sharex=True, figsize=(8.5, 6), layout="constrained")
    draw_results(upper, report)
    draw_replays(lower, report, replay_curve(opdiff, report))
    place = report["culprit"]["place"]
    upper.text(place, 1e-4, "culprit", color=RED, horizontalalignment="center")
    for axes in (upper, lower):
        axes.axvspan(place - 0.5, place + 0.5, color=RED, alpha=0.08, linewidth=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.minorticks_off()
    figure.savefig(args.output, dpi=110)


if __name__ == "__main__":
    main()
