"""Finds updates that a 16-bit variable is too coarse to take."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from opdiff.tensorflow import kernels
from opdiff.tensorflow.events import Op
from opdiff.watching.engine import engine
from opdiff.watching.tensorflow.places import Locator
from opdiff.watching.tensorflow.tensors import ELEMENT_TYPES, doubles, is_narrow

# For so many steps, a program with such variables is looked at closely.
STEPS_TO_FOLLOW = engine.least_steps_of_updates + 4


@dataclass
class _Tally:
    site: Any
    like: Any  # the variable's latest value
    start: Any
    reference: Any
    steps: set[int] = field(default_factory=set)


class Updates:
    def __init__(self, watcher: Any, locator: Locator) -> None:
        self._watcher = watcher
        self._locator = locator
        self._tallies: dict[tuple[str, Any], _Tally] = {}

    def add(self, op: Op) -> None:
        """A plain assignment has been rounded already, so only an op that adds can tell."""
        if (
            not op.written
            or not is_narrow(op.outputs[0])
            or op.type in ("Assign", "AssignVariableOp")
        ):
            return
        exact = kernels.run_wide(op.type, op.attributes, op.inputs, tf.float64)
        if exact is None or op.is_opaque or self._locator.is_allowed(op):
            return
        cell, old = op.written[0], doubles(op.inputs[0])
        key = (cell.name, cell.key)
        if key not in self._tallies:
            self._tallies[key] = _Tally(self._locator.site(op), None, old, old.copy())
        tally = self._tallies[key]
        tally.like = op.outputs[0]
        with np.errstate(invalid="ignore"):
            tally.reference += doubles(exact[0]) - old
        tally.steps.add(op.step)

    def finish(self) -> None:
        for (name, _), tally in self._tallies.items():
            real, dtype = doubles(tally.like), ELEMENT_TYPES[tally.like.dtype]
            self._watcher.judge_updates(
                tally.site, name, dtype, real.shape, len(tally.steps), tally.start, real,
                tally.reference,
            )  # fmt: skip
        self._tallies.clear()
