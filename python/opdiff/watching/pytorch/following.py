"""The close look, for an op that may be a suspect or that reads a suspect's values."""

from dataclasses import dataclass
from typing import Any

import torch

from opdiff.watching.engine import engine
from opdiff.watching.pytorch import fp64
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.marks import Marks, Operand
from opdiff.watching.pytorch.memory import Delivery, Memory, Record, has_only_poison
from opdiff.watching.pytorch.places import Place
from opdiff.watching.pytorch.tensors import (
    ELEMENT_TYPES,
    FLOATS,
    Tensor,
    doubles,
    export,
    on_host,
    over,
    range_of,
    statistics_of,
)


@dataclass(frozen=True)
class Evidence:
    """What is kept of a suspect, in case it turns out to be the culprit."""

    place: Place
    call: Call | None  # on copies of its operands


def _element(tensor: Tensor, shape: Any, index: list[int]) -> float | None:
    try:
        return float(tensor.expand(shape)[tuple(index)])
    except (RuntimeError, IndexError):
        return None


def _is_blank(tensor: Tensor) -> bool:
    """Whether it has unwritten elements, and all others are finite."""
    return has_only_poison(tensor) and not tensor.isinf().any()


def _facts(name: str, tensor: Tensor, producer: Place | None, element: float | None) -> Any:
    site = producer and producer.site()
    name = "input" if name == "self" else name
    dtype = ELEMENT_TYPES[tensor.dtype]
    return engine.TensorFacts(name, dtype, tensor.shape, statistics_of(tensor), site, element)


class Follower:
    """All of its methods run under `Unobserved`."""

    def __init__(self, watcher: Any, memory: Memory, keeps_operands: bool) -> None:
        self._watcher = watcher
        self._memory = memory
        self._keeps_operands = keeps_operands
        self.marks = Marks(memory)
        self.batch: tuple[int, ...] = ()
        self.has_scaler = False
        # What the running node of autograd has read from the forward pass.
        self.forward_values: list[Tensor] = []

    def operands(self, call: Call) -> list[Operand]:
        """Those that the op will write over are copied."""
        written = [self._memory.record(each) for each in call.writes]
        operands = []
        for name, tensor in zip(call.read_names, call.reads, strict=True):
            record = self._memory.record(tensor)
            self.receive(record)
            operands.append(self.marks.read(name, tensor, record in written))
        return operands

    def _call(
        self, place: Place, operands: list[Operand], numbers: list[float], lost: list[Any]
    ) -> Any:
        described = [each.for_engine() for each in operands]
        allowed = place.origin.is_allowed
        return engine.Call(place.site(), described, numbers, lost, self.batch, allowed)

    def mark(
        self, event: Any, place: Place, name: str, tensor: Tensor, shadow: Tensor | None = None
    ) -> Any:
        """Makes a suspect of a tensor that is wrong before any op has read it."""
        taint = self._watcher.mark(
            event,
            self._call(place, [], [], []),
            name,
            ELEMENT_TYPES[tensor.dtype],
            export(doubles(tensor)),
            None if shadow is None else export(shadow),
        )
        taint.keep_evidence(Evidence(place, None))
        return taint

    def claim(self, operand: Operand, reader: Place, call: Call | None = None) -> None:
        """Finds a source for inf or NaN that no watched op made."""
        if operand.taint is not None or operand.range.is_finite:
            return
        allocation, producer = operand.record.allocation, operand.producer
        is_foreign = allocation is not None and producer is allocation
        if allocation is not None and has_only_poison(operand.value):
            event, place = engine.Event.unwritten, allocation
        elif is_foreign and (operand.range.has_nan or operand.value.isposinf().any()):
            event, place = engine.Event.unseen_write, allocation
        elif operand.range.has_nan:
            is_adopted = producer is not None and producer.op.stem in ("lift_fresh", "set")
            event, place = engine.Event.outside_data, producer if is_adopted else reader
        else:
            return
        name = operand.name if place is reader and operand.name != "self" else "the tensor"
        operand.taint = self.mark(event, place, name, operand.value)
        operand.taint.describe([], [], None if place is reader else reader.site())
        if call is not None and self._keeps_operands:
            operand.taint.keep_evidence(Evidence(place, _copied(call, [operand])))
        self.marks.write(operand.tensor, operand.taint)

    def follow(
        self, call: Call, operands: list[Operand], outputs: list[Tensor], lost: list[Any]
    ) -> None:
        if call.op.is_foreign:
            # A kernel is handed its unwritten results too, and may leave parts of them so.
            written = {id(each) for each in call.writes}
            operands = [x for x in operands if not (id(x.tensor) in written and _is_blank(x.value))]
            outputs = [x for x in outputs if not (id(x) in written and _is_blank(x))]
        is_finite = all(range_of(each).is_finite for each in outputs)
        if not is_finite:
            for operand in operands:
                self.claim(operand, call.place, call)
        is_sound = all(each.taint is None for each in operands)
        if is_sound and is_finite and not lost and not self._watcher.has_ruined_number:
            for output in outputs:
                self.marks.write(output, None)
            return
        described = self._call(call.place, operands, [x for _, x in call.numbers()], lost)
        reruns = None
        if self._watcher.needs_fp64(described, is_finite) and fp64.can_rerun(call):
            reruns = self._rerun(call, operands, outputs, torch.float64)
            # FP32 cannot tell why a result is not finite, but it can carry a shadow on.
            if reruns is None and is_finite:
                reruns = self._rerun(call, operands, outputs, torch.float32)
        for at, output in enumerate(outputs):
            if reruns is None and self._watcher.is_heir(described):
                dtype, values = ELEMENT_TYPES[output.dtype], export(on_host(output))
                self.marks.write(output, self._watcher.pass_on(described, dtype, values))
            else:
                self._follow_output(call, described, operands, output, reruns and reruns[at])

    @staticmethod
    def _rerun(
        call: Call, operands: list[Operand], outputs: list[Tensor], wide: Any
    ) -> list[tuple[Tensor, Tensor]] | None:
        values = {id(each.tensor): each.value for each in operands}
        shadows = {id(each.tensor): each.shadow for each in operands if each.shadow is not None}
        on_real = on_shadow = fp64.rerun(call, values, outputs, wide)
        if on_real is not None and shadows:
            on_shadow = fp64.rerun(call, values | shadows, outputs, wide)
        if on_real is None or on_shadow is None:
            return None
        return list(zip(on_real, on_shadow, strict=True))

    def _follow_output(
        self, call: Call, described: Any, operands: list[Operand], output: Tensor, reruns: Any
    ) -> None:
        real = doubles(output)
        shadow = torch.empty_like(real) if reruns else None
        taint, is_new = self._watcher.follow(
            described,
            next((x.name for x in operands if x.tensor is output and x.name != "self"), "result"),
            ELEMENT_TYPES[output.dtype],
            export(real),
            engine.Reruns(*map(export, (*reruns, shadow))) if reruns else None,
        )
        if is_new:
            self._describe(taint, call, operands, output)
        # The scaler will skip this step, so FP64 has nothing more to tell of these gradients.
        if taint and taint.has_nan and self.has_scaler and call.place.node:
            shadow = None
        before = next((x.value for x in operands if x.tensor is output), None)
        self.marks.write(output, taint, shadow if taint else None, before)

    def _describe(self, taint: Any, call: Call, operands: list[Operand], output: Tensor) -> None:
        index = taint.first_index

        def element(tensor: Tensor) -> float | None:
            return _element(tensor, output.shape, index) if call.op.is_pointwise else None

        taint.describe(
            [_facts(x.name, x.value, x.producer, element(x.value)) for x in operands[:6]],
            [
                _facts("", x, self._memory.record(x).place, element(x))
                for x in (self.forward_values[:3] if call.place.node else [])
            ],
            None,
        )
        kept = _copied(call, operands) if self._keeps_operands else None
        taint.keep_evidence(Evidence(call.place, kept))

    def send(self, call: Call) -> tuple[Any, Tensor | None]:
        """The taint that goes into a collective, and for a sum, how far off its values are."""
        operands = [each for each in self.operands(call) if each.taint is not None]
        if not operands:
            return None, None
        leading = operands[0]
        for operand in operands:
            leading = operand if operand.taint.outranks(leading.taint) else leading
        mark = leading.record.mark
        if mark is None or mark.shadow is None or call.op.stem != "allreduce":
            return leading.taint, None
        return leading.taint, mark.shadow - doubles(over(leading.record.storage(), mark.dtype))

    def expect(self, tensor: Tensor, place: Place, taint: Any, offset: Tensor | None) -> None:
        record = self._memory.record(tensor)
        record.range, record.place = None, place
        record.delivery = Delivery(place, tensor.dtype, taint, offset)

    def receive(self, record: Record) -> None:
        delivery, record.delivery = record.delivery, None
        if delivery is None or delivery.dtype not in FLOATS:
            return
        whole = over(record.storage(), delivery.dtype)
        is_finite = range_of(whole).is_finite
        taint, shadow = delivery.taint, None
        if taint is not None and delivery.offset is not None and (is_finite or not taint.is_finite):
            shadow = doubles(whole) + delivery.offset
        elif is_finite:
            if taint is not None and taint.is_finite:
                self._watcher.lose_track(taint, delivery.place.site())
            taint = None
        elif taint is None or taint.is_finite:
            # The rest of this storage may be waiting for a later collective.

            event = engine.Event.received
            taint = None if _is_blank(whole) else self.mark(event, delivery.place, "result", whole)
        self.marks.write(whole, taint, shadow)


def _copied(call: Call, operands: list[Operand]) -> Call:
    values = {id(each.tensor): each.value for each in operands}
    return call.with_items(
        lambda x: values.get(id(x), x).to("cpu", copy=True) if isinstance(x, torch.Tensor) else x
    )
