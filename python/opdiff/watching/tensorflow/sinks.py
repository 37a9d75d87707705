"""Where a suspect's values must not arrive wrong: results, losses, weights, buffers and state."""

from collections.abc import Iterable
from typing import Any

from opdiff.tensorflow.events import Cell, Op
from opdiff.tensorflow.kernels import Tensor
from opdiff.watching.engine import engine
from opdiff.watching.tensorflow.following import Follower, Mark
from opdiff.watching.tensorflow.tensors import ELEMENT_TYPES, doubles, is_float, is_number

_ORDER = [engine.Sink.weight, engine.Sink.state, engine.Sink.buffer]


def _sink_of(cell: Cell) -> Any:
    if not cell.is_trained:
        return engine.Sink.buffer
    return engine.Sink.weight if cell.is_weight else engine.Sink.state


class Sinks:
    def __init__(self, watcher: Any, follower: Follower) -> None:
        self._watcher = watcher
        self._follower = follower

    @staticmethod
    def _values(
        tensor: Tensor, mark: Mark, sink: Any, name: str, step: int, before: Tensor | None = None
    ) -> Any:
        is_update = (
            sink is engine.Sink.weight and before is not None and before.shape == tensor.shape
        )
        origin = doubles(before) if is_update else None
        dtype = ELEMENT_TYPES[tensor.dtype]
        return engine.SinkTensor(
            sink, name, step, dtype, doubles(tensor), mark.shadow, origin, False
        )

    def judge(
        self, tensor: Tensor, sink: Any, name: str, place: Op, before: Tensor | None = None
    ) -> None:
        follower = self._follower
        if not is_number(tensor):
            return
        follower.claim(tensor, place, name or "the loss")
        mark = follower.marks.get(tensor._id)
        is_infinite = is_float(tensor) and follower.range_of(tensor).has_inf
        if mark is None and sink is engine.Sink.loss and is_infinite:
            # A mask's infinity is meant on the way, but not here.
            maker = follower.producer_of(tensor) or place
            mark = follower.mark(engine.Event.pole, maker, "result", tensor)
        # Scaled gradients, or their norm, may be returned only to be thrown away.
        if mark is None or (mark.may_be_scaled and sink not in _ORDER):
            return
        values = self._values(tensor, mark, sink, name, place.step, before)
        if not self._watcher.reach(mark.taint, values):
            mark.taint.accept()

    def judge_variables(self, cells: Iterable[Cell], place: Op) -> None:
        for cell in sorted(cells, key=lambda each: _ORDER.index(_sink_of(each))):
            if is_float(cell.value) and not self._watcher.has_diverged:
                self.judge(cell.value, _sink_of(cell), cell.name, place, cell.first_value)

    def judge_refused(self, mark: Mark, tensor: Tensor, step: int) -> None:
        values = self._values(tensor, mark, engine.Sink.error, "a test for inf and NaN", step)
        self._watcher.reach(mark.taint, values)
