"""Finds the first op of a neural network that goes wrong in low precision.

>>> report = opdiff.check(model, inputs, precision="fp16")
>>> report.culprit.source
"""

from opdiff.capturing import Capture, capture, record
from opdiff.checking import assert_agrees, check, fix, reduce
from opdiff.comparing import check_kernel, compare
from opdiff.errors import InputError, OpdiffError
from opdiff.options import Options
from opdiff.report import Culprit, Finding, Headroom, LossScale, Output, Report, Sensitivity, Source
from opdiff.sweeps import sweep
from opdiff.watching import Diverged, Watch, load_reproducer, watch

__all__ = [
    "Capture",
    "Culprit",
    "Diverged",
    "Finding",
    "Headroom",
    "InputError",
    "LossScale",
    "OpdiffError",
    "Options",
    "Output",
    "Report",
    "Sensitivity",
    "Source",
    "Watch",
    "assert_agrees",
    "capture",
    "check",
    "check_kernel",
    "compare",
    "fix",
    "load_reproducer",
    "record",
    "reduce",
    "sweep",
    "watch",
]
