#!/usr/bin/env python3
"""Times opdiff beside Polygraphy, a plain script, ONNX Runtime and the BLAS floor, in one go.

Each folder has a model.onnx and an inputs.npz, as samples/trained/export.py writes them. Times are
CPU times, and opdiff gets one thread, so other jobs on the machine disturb them little.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from polygraphy.json import save_json

from floor import floor_of
from onnx_recorder import Recorder, quiet_options
from planting import FAULTS, with_fault
from timing import Command, measure

PARTS = ["threads", "faults", "recording", "peers"]


def inference_seconds(recorder: Recorder) -> float:
    options = quiet_options()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(recorder.path, options)
    times = []
    for _ in range(7):
        start = time.thread_time()
        session.run(None, recorder.inputs)
        times.append(time.thread_time() - start)
    return statistics.median(times)


def report_on(folder: Path, scratch: Path, args: argparse.Namespace) -> None:
    path, inputs, json_path = folder / "model.onnx", folder / "inputs.npz", scratch / "report.json"

    def opdiff(*flags: str | Path, on: Path = path, threads: int = 1) -> Command:
        common = ["--json", str(json_path), "--threads", str(threads)]
        return [args.opdiff, "run", on, "--inputs", inputs, *common, *flags]

    half = ("--precision", "fp16", "--target", "emulated")
    sound = measure(opdiff(*half), args.runs)
    floor = floor_of(path, json_path)
    recorder = Recorder(path, inputs)
    inference = inference_seconds(recorder)
    print(f"{folder.name}\n  opdiff: {sound}")
    print(f"  floor: {floor:.3g} s; opdiff takes {sound.cpu / floor:.2f} times that")
    print(f"  ONNX Runtime: {inference:.3g} s; opdiff takes {sound.cpu / inference:.1f} times that")

    if "threads" in args.parts:
        cores = len(os.sched_getaffinity(0))
        wall = measure(opdiff(*half, threads=cores), args.runs).seconds
        print(f"  {cores} threads: {wall:.3g} s by the clock, {sound.cpu / wall:.2f} times as fast")

    for cause in FAULTS if "faults" in args.parts else []:
        faulty = with_fault(path, cause, args.place)
        cost = measure(opdiff(*half, on=faulty), args.runs, 1)
        faulty.unlink()
        culprit = json.loads(json_path.read_text())["culprit"]
        found = f"{culprit['cause']} in {culprit['op']}"
        print(f"  planted {cause}: {cost.cpu / sound.cpu:.1f} sound runs; {found}", flush=True)

    if "recording" in args.parts:
        np.savez(scratch / "dump.npz", allow_pickle=False, **recorder.record())
        cost = measure(opdiff("--recorded", scratch / "dump.npz"), args.runs)
        print(f"  recorded: {cost}; {cost.cpu / sound.cpu:.1f} sound runs", flush=True)

    if "peers" in args.parts:
        script = [sys.executable, str(Path(__file__).with_name("plain_script.py"))]
        print(f"  plain script: {measure([*script, path, inputs], args.runs)}")
        save_json([recorder.inputs], str(scratch / "inputs.json"))
        tool = Path(sys.executable).with_name("polygraphy")
        flags = ["--onnxrt", "--onnxrt", "--onnx-outputs", "*", "--validate", "--load-inputs"]
        peer = measure([tool, "run", path, *flags, scratch / "inputs.json"], args.polygraphy_runs)
        print(
            f"  Polygraphy: {peer}; {peer.cpu / sound.cpu:.1f} times the time, "
            f"{peer.peak / sound.peak:.1f} times the memory",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--opdiff", default="build/opdiff")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--polygraphy-runs", type=int, default=3, help="each takes minutes")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--place", type=float, default=0.5, help="of the faults, from 0 to 1")
    args = parser.parse_args()
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            report_on(folder, Path(scratch), args)


if __name__ == "__main__":
    main()
