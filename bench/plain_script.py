#!/usr/bin/env python3
"""What people write without a tool: plain_script.py MODEL INPUTS.npz

ONNX Runtime runs twice with every tensor as an output, and NumPy compares them.
"""

import sys
from pathlib import Path

import numpy as np

from onnx_recorder import Recorder


def main() -> None:
    recorder = Recorder(Path(sys.argv[1]), Path(sys.argv[2]))
    first, second = recorder.record(), recorder.record()
    for name, a in first.items():
        b = second[name]
        if a.dtype.kind == "f" and a.size:
            figures = [(x.max(), x.mean(), np.isnan(x).sum()) for x in (a, b)]
            print(name, figures, np.abs(a - b).max())


if __name__ == "__main__":
    main()
