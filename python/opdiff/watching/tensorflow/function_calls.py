"""Stands in for each eager call of a `tf.function`."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from opdiff.tensorflow import kernels
from opdiff.tensorflow.definitions import is_backward
from opdiff.tensorflow.events import Cell
from opdiff.tensorflow.kernels import Tensor, array_of, name_of_variable
from opdiff.tensorflow.replay import Draws, Program, Replay
from opdiff.watching.tensorflow.entries import Call, Frames, Rerun
from opdiff.watching.tensorflow.instruments import Instrument
from opdiff.watching.tensorflow.steps import is_counter, is_loss_scale

# Under an eager tape a function runs in two halves, and the first gives out all that it computed.
_IS_HALF = re.compile(r"__forward_|__inference___backward_")
_DECORATION = re.compile(r"^(__(inference|forward|backward)_)+|(_\d+)+$")
_NARROW = {tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum}


def pattern_of(sums: Any) -> bytes:
    """Which are infinite and which are NaN. It is empty if all are finite."""
    return b"" if np.isfinite(sums).all() else (np.isinf(sums) + 2 * np.isnan(sums)).tobytes()


class WatchedFunction:
    def __init__(self, name: str, inputs: Sequence[Tensor]) -> None:
        self._name = name
        self._is_part = bool(_IS_HALF.match(name))
        self.instrument = instrument = Instrument(name, not self._is_part)
        self._program = Program(instrument.functions)
        self._has_gradients = any(is_backward(node.name) for node in instrument.nodes)
        self._writes_narrow = any(instrument.uses[at].dtype in _NARROW for at in instrument.written)
        names = {at: name_of_variable(inputs[at]) for at in instrument.written}
        self._counter = next((at for at in names if is_counter(names[at])), None)
        self._scale = next((at for at in names if is_loss_scale(names[at])), None)
        self._state_size = 0

    @property
    def is_worth_watching(self) -> bool:
        """TensorFlow runs functions of its own to save, to restore and to make datasets."""
        return not any(node.op in ("SaveV2", "RestoreV2") for node in self.instrument.nodes)

    def call(
        self, run: Callable[..., Any], inputs: list[Tensor], count: int, frames: Frames
    ) -> tuple[list[Tensor], Call]:
        instrument = self.instrument
        outputs = run(instrument.name, inputs, instrument.result_count)
        results, middle = outputs[:count], count + len(instrument.uses)
        before = dict(zip(instrument.uses, outputs[count:middle], strict=True))
        after = dict(zip(instrument.written, outputs[middle:-1], strict=True))
        call = self._entry(inputs, results, before, after, frames)
        call.non_finite = pattern_of(array_of(outputs[-1]))
        if (at := self._counter) is not None:
            call.steps = int(array_of(after[at]).sum() - array_of(before[at]).sum())
        if (at := self._scale) is not None:
            call.loss_scale = float(array_of(before[at])), float(array_of(after[at]))
        return results, call

    def failed_call(self, inputs: list[Tensor], frames: Frames) -> Call:
        """Its variables are taken as they are now, which is as they were unless it failed late."""
        uses = self.instrument.uses
        before = {at: kernels.read_variable(inputs[at], use.dtype) for at, use in uses.items()}
        call = self._entry(inputs, [], before, {}, frames)
        call.has_failed = True
        return call

    def _entry(
        self,
        inputs: list[Tensor],
        results: list[Tensor],
        before: dict[int, Tensor],
        after: dict[int, Tensor],
        frames: Frames,
    ) -> Call:
        draws = self.instrument.take_draws()
        self._state_size = self._state_size or sum(before[at]._num_elements() for at in after)
        data = [x for at, x in enumerate(inputs) if at not in before] + results
        return Call(
            _DECORATION.sub("", self._name),
            self._name,
            frames,
            len(self.instrument.nodes),
            self._state_size + sum(each._num_elements() for each in data),
            lambda: self._rerun(inputs, results, before, after, draws),
            is_part=self._is_part,
            is_compiled=self.instrument.is_compiled,
            has_gradients=self._has_gradients,
            writes_narrow=self._writes_narrow,
            written=frozenset(inputs[at]._id for at in after),
        )

    def _rerun(
        self,
        inputs: list[Tensor],
        results: list[Tensor],
        before: dict[int, Tensor],
        after: dict[int, Tensor],
        draws: Draws,
    ) -> Rerun:
        cells = {
            inputs[at]._id: Cell(name_of_variable(inputs[at]), value, value, inputs[at]._id)
            for at, value in before.items()
        }
        arguments = [cells.get(each._id, each) for each in inputs]
        return Rerun(
            lambda emit: Replay(self._program, draws, emit),
            lambda replay, scope: replay.call(self._name, arguments, scope),
            inputs,
            list(results),
            list(cells.values()),
            {cells[inputs[at]._id]: value for at, value in after.items()},
        )
