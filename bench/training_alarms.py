#!/usr/bin/env python3
"""Counts opdiff's alarms on sound training steps of a pretrained ResNet-18 under autocast.

Beside each verdict stands PyTorch's own worst drift: that of its gradients under autocast on the
CPU, against its gradients in FP64. Exits with 1 if opdiff diverges where that is under 0.5.
"""

import argparse
import copy
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

import opdiff
import real_inputs

BATCH = 8


def loss_of(logits: Any) -> Any:
    wide = logits if logits.dtype == torch.float64 else logits.float()
    return torch.nn.functional.cross_entropy(wide, torch.arange(BATCH))


def drift_in_pytorch(network: Any, images: Any, dtype: Any) -> float:
    narrow, wide = copy.deepcopy(network), copy.deepcopy(network).double()
    with torch.autocast("cpu", dtype):
        loss_of(narrow(images)).backward()
    loss_of(wide(images.double())).backward()
    pairs = zip(narrow.parameters(), wide.parameters(), strict=True)
    return max(float((got.grad - right.grad).norm() / right.grad.norm()) for got, right in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", choices=["float16", "bfloat16"], default="float16")
    parser.add_argument("--steps", type=int, default=real_inputs.COUNT)
    args = parser.parse_args()
    dtype = getattr(torch, args.dtype)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).train()
    photographs = np.concatenate([real_inputs.normalised(x) for x in real_inputs.photographs(64)])
    rng = np.random.default_rng(0)
    batches = [rng.permutation(photographs)[:BATCH] for _ in range(args.steps)]
    false = 0
    with tempfile.TemporaryDirectory() as folder:
        step = Path(folder) / "step.h5"
        with torch.autocast("cpu", dtype):
            opdiff.capture(network, torch.from_numpy(batches[0]), step, loss=loss_of)
        for images in batches:
            report = opdiff.check(step, {"x": images, "gradient_seed": np.ones((), "f")})
            drift = max(output.drift or 0 for output in report.outputs)
            own = drift_in_pytorch(network, torch.from_numpy(images), dtype)
            false += report.verdict == "diverged" and own < 0.5
            print(f"{report.verdict}: drift {drift:.3f}, and {own:.3f} in PyTorch", flush=True)
            if report.culprit:
                print(f"  {report.culprit}")
    print(f"{false} false alarms in {len(batches)} steps.")
    return 1 if false else 0


if __name__ == "__main__":
    sys.exit(main())
