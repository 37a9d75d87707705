#!/usr/bin/env python3
"""Counts opdiff's false alarms on the models that alarm_models.py wrote, and the faults it finds.

A sound run is ONNX Runtime's own, in FP32, recorded as a user would: its outputs with every
optimisation on, or every tensor with none. opdiff's emulation of FP32 is sound too. Exits with 1 if
any of those diverges.

FP16 may really break a model, so its divergences are listed, for a reader to judge.

A planted fault sets the last quarter of one random op's result to zero. Only the outputs are
recorded, so opdiff has no bound near that op. A fault counts if it changes some output by a tenth,
in norm, or changes some probability by 0.01.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from onnx_recorder import Recorder, Tensors, quiet_options

SOUND = ("outputs", "every tensor", "fp32")


class Subject:
    def __init__(self, opdiff: Path, folder: Path) -> None:
        self.opdiff, self.model = opdiff, folder / "model.onnx"
        self.samples = sorted(folder.glob("samples/*.npz"))
        self.session = onnxruntime.InferenceSession(self.model, quiet_options())
        self.outputs = [x.name for x in self.session.get_outputs()]
        self.faults: Counter[str] = Counter()

    def judge(self, sample: Path, target: Tensors | str) -> dict[str, Any]:
        """The target is a recording, or a precision to emulate."""
        with tempfile.TemporaryDirectory() as scratch:
            flags: list[str | Path] = ["--recorded", Path(scratch) / "recording.npz"]
            if isinstance(target, str):
                flags = ["--precision", target, "--target", "emulated"]
            else:
                np.savez(flags[1], allow_pickle=False, **target)
            command = [self.opdiff, "run", self.model, "--inputs", sample, *flags, "--json", "-"]
            done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode not in (0, 1):
            sys.exit(f"{sample}: {done.stderr.decode()}")
        report: dict[str, Any] = json.loads(done.stdout)
        return report

    def alarms(self, sample: Path, rng: np.random.Generator) -> Counter[str]:
        recorder = Recorder(self.model, sample)
        everything = recorder.record()
        outputs = dict(zip(self.outputs, self.session.run(None, recorder.inputs), strict=True))
        targets: list[Tensors | str] = [outputs, everything, "fp32", "fp16"]
        counts: Counter[str] = Counter()
        for kind, target in zip((*SOUND, "fp16"), targets, strict=True):
            if culprit := self.judge(sample, target)["culprit"]:
                counts[kind] += 1
                self.faults[f"{kind}: {culprit['cause']} in {culprit['op']}"] += 1
        if faulty := self.with_fault(recorder, everything, rng):
            counts["planted"] += 1
            counts["found"] += self.judge(sample, faulty)["verdict"] == "diverged"
        return counts

    def with_fault(self, recorder: Recorder, sound: Tensors, rng: np.random.Generator) -> Tensors:
        """Empty if a few tries give no fault that counts."""
        names = [name for name, x in sound.items() if x.dtype.kind == "f" and x.size >= 4]
        for name in rng.permutation(names)[:5]:
            result = sound[name].copy()
            result.reshape(-1)[-(result.size // 4) :] = 0
            faulty = recorder.record({str(name): result})
            if any(is_harmed(faulty[output], sound[output]) for output in self.outputs):
                return {output: faulty[output] for output in self.outputs}
        return {}


def is_harmed(got: Any, sound: Any) -> bool:
    if sound.min() >= 0 and sound.max() <= 1:
        return not np.abs(got - sound).max() < 0.01
    return not np.linalg.norm(got - sound) < 0.1 * np.linalg.norm(sound)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    args = parser.parse_args()
    total: Counter[str] = Counter()
    for folder in args.folders:
        subject = Subject(args.opdiff, folder)
        rng = np.random.default_rng(0)
        counts = Counter(inputs=len(subject.samples))
        for sample in subject.samples:
            counts += subject.alarms(sample, rng)
        print(f"{folder.name}: {dict(counts)} {dict(subject.faults)}", flush=True)
        total += counts
    false = sum(total[kind] for kind in SOUND)
    print(f"{false} false alarms in {len(SOUND) * total['inputs']} sound runs.")
    print(f"{total['fp16']} of {total['inputs']} runs diverge in FP16.")
    print(f"{total['found']} of {total['planted']} planted faults are found.")
    return 0 if total["inputs"] and not false else 1


if __name__ == "__main__":
    sys.exit(main())
