"""Finds the first op of a neural network that goes wrong in low precision.

>>> report = opdiff.check(model, inputs, precision="fp16")
>>> report.culprit.source
"""

from opdiff.capturing import Capture, capture, record
from opdiff.checking import assert_agrees, check, fix, reduce
from opdiff.errors import InputError, OpdiffError
from opdiff.options import Options
from opdiff.report import Culprit, Finding, LossScale, Output, Report, Source
from opdiff.sweeps import sweep

__all__ = [
    "Capture",
    "Culprit",
    "Finding",
    "InputError",
    "LossScale",
    "OpdiffError",
    "Options",
    "Output",
    "Report",
    "Source",
    "assert_agrees",
    "capture",
    "check",
    "fix",
    "record",
    "reduce",
    "sweep",
]
