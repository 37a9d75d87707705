import inspect
from pathlib import Path

import numpy as np

import opdiff

SAMPLE = Path(__file__).resolve().parents[2] / "samples/rms_norm"


def line_of(owner, text):
    """The number of the one line of a class or a function that holds the text."""
    lines, first = inspect.getsourcelines(owner)
    (offset,) = [offset for offset, line in enumerate(lines) if text in line]
    return first + offset


def reference_outputs(folder, model, inputs, **options):
    report = opdiff.check(model, inputs, save_outputs=folder / "outputs.npz", **options)
    return report, dict(np.load(folder / "outputs.npz"))


def drift(got, expected):
    expected = np.asarray(expected, np.float64)
    assert got.shape == expected.shape
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)
