"""Where a suspect's values must not arrive wrong: results, losses, weights, buffers and state."""

import linecache
import re
from collections.abc import Iterator
from typing import Any

from opdiff.watching.engine import engine
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.following import Follower
from opdiff.watching.pytorch.marks import Operand
from opdiff.watching.pytorch.memory import Memory
from opdiff.watching.pytorch.modules import Modules
from opdiff.watching.pytorch.places import Place
from opdiff.watching.pytorch.steps import Steps
from opdiff.watching.pytorch.tensors import ELEMENT_TYPES, Tensor, doubles, export, tensors_in

# A part, such as `positive_loss`, may be a mean over nothing that is only logged.
_NAMES_A_LOSS = re.compile(r"\s*((val\w*|eval|test|train|total|batch)_)?loss\s*[-+*/]?=(?!=)")
_SPEAKS_OF_NAN = re.compile(
    r"\bnans?\b|\binf(s|inity|inite)?\b|finite|invalid value", re.IGNORECASE
)
# A test for NaN is a few ops long: `isfinite` alone is four.
_MOST_OPS_OF_A_TEST = 8


def _is_named_loss(place: Place | None) -> bool:
    """An evaluation never calls `backward`, so only its name tells that a number is a loss."""
    if place is None or place.origin.source is None:
        return False
    code, line = place.origin.source
    return bool(_NAMES_A_LOSS.match(linecache.getline(code.co_filename, line)))


def _could_be_about_nan(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    is_assertion = isinstance(error, (AssertionError, FloatingPointError))
    return is_assertion or (
        isinstance(error, Exception) and bool(_SPEAKS_OF_NAN.search(str(error)))
    )


class Sinks:
    """Its methods that read tensors run under `Unobserved`."""

    def __init__(
        self, watcher: Any, memory: Memory, follower: Follower, modules: Modules, steps: Steps
    ) -> None:
        self._watcher = watcher
        self._memory = memory
        self._follower = follower
        self._modules = modules
        self._steps = steps
        self._refused: tuple[BaseException, list[tuple[Any, Any]]] | None = None
        self._tested: tuple[Any, Any] | None = None
        self._ops_since_test = 0

    @staticmethod
    def _values(
        operand: Operand, sink: Any, name: str, step: int, may_be_a_cache: bool = False
    ) -> Any:
        mark = operand.record.mark
        is_update = sink is engine.Sink.weight and mark is not None and mark.before is not None
        before = mark.before if mark is not None and is_update else None
        if before is not None and before.shape != operand.value.shape:
            before = None
        real, shadow, origin = (
            None if each is None else export(doubles(each))
            for each in (operand.value, operand.shadow, before)
        )
        dtype = ELEMENT_TYPES[operand.value.dtype]
        return engine.SinkTensor(sink, name, step, dtype, real, shadow, origin, may_be_a_cache)

    def judge(
        self, tensor: Tensor, sink: Any, name: str, place: Place, may_be_a_cache: bool = False
    ) -> None:
        """For a result or a loss."""
        record = self._memory.record(tensor)
        self._follower.receive(record)
        if record.mark is None and self._memory.bounds(tensor).is_finite:
            return
        operand = self._follower.marks.read("self", tensor)
        self._follower.claim(operand, place)
        if operand.taint is None and sink is engine.Sink.loss and operand.range.has_inf:
            # A mask's infinity is meant on the way, but not here.
            maker = operand.producer or place
            operand.taint = self._follower.mark(engine.Event.pole, maker, "result", tensor)
        if operand.taint is not None:
            values = self._values(operand, sink, name, place.step, may_be_a_cache)
            if not self._watcher.reach(operand.taint, values):
                operand.taint.accept()

    def escape(self, tensor: Tensor, place: Place) -> None:
        self._follower.receive(self._memory.record(tensor))
        operand = self._follower.marks.read("self", tensor)
        if operand.taint is not None:
            sink = engine.Sink.loss if _is_named_loss(operand.producer) else engine.Sink.number
            self._watcher.escape(operand.taint, self._values(operand, sink, "", place.step))
            self.note_test("item", [operand], place)

    def note_test(self, name: str, operands: list[Operand], place: Place) -> None:
        """The program has looked at these, and may be about to stop because of what it saw."""
        for operand in operands:
            if operand.taint is not None and not operand.range.is_finite:
                values = self._values(operand, engine.Sink.error, name, place.step)
                self._tested, self._ops_since_test = (operand.taint, values), 0

    def lasting_tensors(self) -> Iterator[tuple[Any, str, Tensor]]:
        names = {}
        for sink, name, tensor in self._modules.weights_and_buffers():
            names[id(tensor)] = name
            yield from ((sink, name, part) for part in tensors_in(tensor))
        for optimizer in list(self._steps.optimizers):
            groups = getattr(optimizer, "param_groups", [])
            for at, weight in enumerate(x for group in groups for x in group["params"]):
                name = names.get(id(weight), f"number {at} of {type(optimizer).__name__}")
                if id(weight) not in names:
                    yield from ((engine.Sink.weight, name, part) for part in tensors_in(weight))
                for key, value in optimizer.state.get(weight, {}).items():
                    for part in tensors_in(value):
                        yield engine.Sink.state, f"{key} of {name}", part

    def judge_state(self) -> None:
        if not self._memory.has_marks:
            return
        accepted = []
        for sink, name, tensor in self.lasting_tensors():
            record = self._memory.record(tensor)
            # Sharded training frees the memory of a weight between its uses.
            if record.mark is None or tensor.untyped_storage().nbytes() == 0:
                continue
            operand = self._follower.marks.read(name, tensor)
            if operand.taint is not None:
                values = self._values(operand, sink, name, self._steps.step, may_be_a_cache=True)
                if self._watcher.reach(operand.taint, values):
                    return
                if operand.range.is_finite:
                    accepted.append(tensor)
        # An update within its tolerance is over, or FP64 would have to run beside all later steps.
        for tensor in accepted:
            self._follower.marks.write(tensor, None)

    def judge_ruined_weights(self, call: Call) -> None:
        """Once NaN is in one weight, following it into all the others would only take time."""
        for tensor in call.writes if self._steps.is_in_optimizer else ():
            mark = self._memory.record(tensor).mark
            if tensor.requires_grad and mark and mark.taint.has_nan and not mark.taint.is_allowed:
                self.judge_state()

    def note_refusal(self, call: Call, error: BaseException) -> None:
        """An op has raised an error, as `multinomial` does when it is given NaN."""
        operands = self._follower.operands(call)
        for operand in operands:
            self._follower.claim(operand, call.place, call)
        self._refused = (
            error,
            [
                (each.taint, self._values(each, engine.Sink.error, call.op.type, call.place.step))
                for each in operands
                if each.taint is not None and each.taint.has_nan
            ],
        )

    def judge_ending(self, error: BaseException | None) -> None:
        if self._refused is not None and self._refused[0] is error:
            for taint, values in self._refused[1]:
                self._watcher.reach(taint, values)
        if self._tested is not None and _could_be_about_nan(error):
            self._watcher.reach(*self._tested)
        self._refused = self._tested = None

    def count_op(self) -> None:
        self._ops_since_test += 1
        if self._ops_since_test > _MOST_OPS_OF_A_TEST:
            self._tested = None
