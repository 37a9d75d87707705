"""The close look, for an op that may be a suspect or that reads a suspect's values."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from opdiff.tensorflow import kernels
from opdiff.tensorflow.definitions import CHECKS, argument_sizes, op_definition
from opdiff.tensorflow.events import Link, Op
from opdiff.tensorflow.kernels import Tensor, array_of
from opdiff.watching.engine import engine
from opdiff.watching.tensorflow.places import BACKWARD, Locator, kind_of, without_tensors
from opdiff.watching.tensorflow.tensors import (
    ELEMENT_TYPES,
    NO_RANGE,
    are_same,
    distance,
    doubles,
    is_float,
    is_narrow,
    is_number,
    range_of,
)

# The attribute of a constant that holds what the program wrote, before FP16 rounded it.
WANTED = "_wanted"

_TESTS = CHECKS | {"IsFinite", "IsInf", "IsNan"}
_READS_NO_VALUES = {"Bitcast", "Const", "OnesLike", "Rank", "Shape", "ShapeN", "Size", "ZerosLike"}
_POINTWISE = {
    getattr(engine.OpKind, name)
    for name in ("sum", "product", "division", "power", "root", "exponential", "logarithm", "clamp")
}


@dataclass
class Mark:
    taint: Any
    shadow: Any = None  # what FP64 would have given
    may_be_scaled: bool = False  # it began with a 16-bit gradient, which a loss scaler may catch


class Follower:
    """It knows a tensor by its number, and holds only a few that are not finite."""

    def __init__(self, watcher: Any, locator: Locator) -> None:
        self._watcher = watcher
        self._locator = locator
        # One optimiser may end its step before another has applied its gradients.
        self.marks = ChainMap[int, Mark]({}, {})
        self.wanted: dict[int, float] = {}
        self.tested: list[tuple[Any, Tensor]] = []  # marked values that the program has tested
        self.latest: tuple[Mark, Tensor] | None = None  # that is not finite
        self.batch: tuple[int, ...] = ()
        self.has_scaler = False
        self._ranges: dict[int, Any] = {}
        self._producers: dict[int, Op] = {}

    def end_step(self) -> None:
        self.marks = ChainMap({}, self.marks.maps[0])
        self.wanted.clear()
        self.tested.clear()
        self.latest = None
        self._ranges.clear()
        self._producers.clear()

    def range_of(self, tensor: Tensor) -> Any:
        if tensor._id not in self._ranges:
            self._ranges[tensor._id] = range_of(tensor)
        return self._ranges[tensor._id]

    def _is_finite(self, tensor: Tensor) -> bool:
        return not is_float(tensor) or bool(self.range_of(tensor).is_finite)

    def _is_constant(self, tensor: Tensor) -> bool:
        is_made = tensor._id in self._producers or tensor._id in self.marks
        return not is_made and tensor._num_elements() == 1

    def _call(self, op: Op, lost: list[Any]) -> Any:
        numbers = [each for each in op.inputs if is_number(each)]
        scalars = [
            float(doubles(x).item()) for x in numbers if is_float(x) and self._is_constant(x)
        ]
        operands = [self._operand(x) for x in numbers if self._is_operand(x)]
        site, is_allowed = self._locator.site(op), self._locator.is_allowed(op)
        return engine.Call(site, operands, scalars, lost, self.batch, is_allowed)

    def _is_operand(self, tensor: Tensor) -> bool:
        return tensor._id in self.marks or (is_float(tensor) and not self._is_constant(tensor))

    def _operand(self, tensor: Tensor) -> Any:
        mark, producer = self.marks.get(tensor._id), self._producers.get(tensor._id)
        own = self.range_of(tensor)
        reference = own if mark is None or mark.shadow is None else engine.scan(mark.shadow)
        return engine.Operand(own, mark and mark.taint, reference, producer and kind_of(producer))

    def mark(self, event: Any, op: Op, name: str, tensor: Tensor) -> Mark:
        """Makes a suspect of a tensor that is wrong before any op has read it."""
        call = self._call(without_tensors(op), [])
        dtype = ELEMENT_TYPES[tensor.dtype]
        taint = self._watcher.mark(event, call, name, dtype, doubles(tensor), None)
        mark = self.marks[tensor._id] = Mark(taint)
        return mark

    def claim(self, tensor: Tensor, reader: Op, name: str) -> None:
        """NaN that no op made came with the data."""
        if tensor._id not in self.marks and is_float(tensor) and self.range_of(tensor).has_nan:
            self.mark(engine.Event.outside_data, reader, name, tensor)

    def producer_of(self, tensor: Tensor) -> Op | None:
        return self._producers.get(tensor._id)

    def follow_link(self, link: Link) -> None:
        """The program's own tensor keeps a mark only if it is as wrong as the replay's."""
        source, result = link
        if source._id in self._producers:
            self._producers[result._id] = self._producers[source._id]
        mark = self.marks.get(source._id)
        if mark is None or source.shape != result.shape:
            return
        if not are_same(source, result) and self._is_finite(result):
            real = doubles(result)
            if mark.shadow is None or distance(real, doubles(source)) >= distance(
                real, mark.shadow
            ):
                return
        self.marks[result._id] = mark

    def _lost_constants(self, op: Op) -> list[Any]:
        if op.type == "Const" and WANTED in op.attributes:
            self.wanted[op.outputs[0]._id] = op.attributes[WANTED].f
        if op.type == "Cast" and is_narrow(op.outputs[0]) and self._is_constant(op.inputs[0]):
            self.wanted[op.outputs[0]._id] = float(doubles(op.inputs[0]).item())
        is_bound = kind_of(op) is engine.OpKind.clamp
        found = (
            engine.lost_constant(self.wanted[each._id], ELEMENT_TYPES[each.dtype], is_bound)
            for each in op.inputs
            if each._id in self.wanted
        )
        return [each for each in found if each is not None]

    def follow(self, op: Op) -> None:
        lost = self._lost_constants(op)
        is_marked = any(each._id in self.marks for each in op.inputs)
        if op.type in _TESTS:
            self._note_test(op)
        is_data = (op.is_opaque and not is_marked) or (
            op.outputs and op.outputs[0]._id in self.wanted
        )
        if op.type in _TESTS | _READS_NO_VALUES or is_data:
            return
        if op.type.startswith("FusedBatchNorm"):
            # Its last result is scratch memory.
            self._ranges.update((each._id, NO_RANGE) for each in op.outputs[5:])
        outputs = {at: x for at, x in enumerate(op.outputs) if is_number(x) and x._num_elements()}
        is_finite = all(map(self._is_finite, outputs.values()))
        if not is_finite:
            for name, tensor in self._named_operands(op):
                self.claim(tensor, op, name)
        if is_marked or lost or not is_finite:
            self._follow_closely(op, outputs, lost, is_finite)
        place = without_tensors(op)
        self._producers.update((each._id, place) for each in op.outputs)

    def _note_test(self, op: Op) -> None:
        tensor = op.inputs[0]
        if not self._is_finite(tensor):
            self.claim(tensor, op, "the tensor")
            if tensor._id in self.marks:
                self.tested.append((self.marks[tensor._id], tensor))

    def _named_operands(self, op: Op) -> list[tuple[str, Tensor]]:
        arguments = op_definition(op.type).input_arg
        sizes = argument_sizes(arguments, op.attributes)
        names = [
            each.name if size == 1 else f"{each.name}[{at}]"
            for each, size in zip(arguments, sizes, strict=True)
            for at in range(size)
        ]
        pairs = zip(names, op.inputs, strict=False)
        return [(name, x) for name, x in pairs if is_number(x) and self._is_operand(x)]

    def _follow_closely(
        self, op: Op, outputs: dict[int, Tensor], lost: list[Any], is_finite: bool
    ) -> None:
        call = self._call(op, lost)
        reruns = None
        if not op.is_opaque and self._watcher.needs_fp64(call, is_finite):
            reruns = self._rerun(op, tf.float64, bool(lost))
            # FP32 cannot tell why an FP32 result is not finite, but it can carry a shadow on.
            if reruns is None and (is_finite or is_narrow(op.outputs[0])):
                reruns = self._rerun(op, tf.float32, bool(lost))
        marks = [self.marks[each._id] for each in op.inputs if each._id in self.marks]
        for at, output in outputs.items():
            real, dtype = doubles(output), ELEMENT_TYPES[output.dtype]
            again = [doubles(each[at]) for each in reruns or []]
            shadow = np.empty_like(real) if [x.shape for x in again] == [real.shape] * 2 else None
            if shadow is None and self._watcher.is_heir(call):
                taint, is_new = self._watcher.pass_on(call, dtype, real), False
            else:
                given = None if shadow is None else engine.Reruns(*again, shadow)
                taint, is_new = self._watcher.follow(call, "result", dtype, real, given)
            if taint is None:
                continue
            if is_new:
                self._describe(taint, op, output)
            may_be_scaled = (
                op.phase is BACKWARD and any(map(is_narrow, [*op.inputs, output]))
                if is_new
                else all(mark.may_be_scaled for mark in marks)
            )
            # The scaler will skip this step, so FP64 has nothing more to tell of these gradients.
            if may_be_scaled and self.has_scaler and taint.has_nan:
                taint.forget_fp64()
            self.marks[output._id] = Mark(
                taint, shadow if taint.has_shadow else None, may_be_scaled
            )
            if not taint.is_finite and not taint.is_mask:
                self.latest = self.marks[output._id], output

    def _rerun(self, op: Op, wide: Any, has_lost: bool) -> list[list[Tensor]] | None:
        """On the program's operands, and on their shadows."""

        def shadow_of(tensor: Tensor) -> Tensor:
            mark = self.marks.get(tensor._id)
            if mark is None or mark.shadow is None:
                return tensor
            dtype = np.float64 if is_float(tensor) else array_of(tensor).dtype
            return kernels.constant(mark.shadow.astype(dtype))

        real = [
            kernels.constant(np.full(x.shape, self.wanted[x._id]))
            if has_lost and x._id in self.wanted
            else x
            for x in op.inputs
        ]
        shadows = list(map(shadow_of, real))
        on_real = on_shadow = kernels.run_wide(op.type, op.attributes, real, wide)
        if on_real and any(a is not b for a, b in zip(real, shadows, strict=True)):
            on_shadow = kernels.run_wide(op.type, op.attributes, shadows, wide)
        return [on_real, on_shadow] if on_real and on_shadow else None

    def _describe(self, taint: Any, op: Op, output: Tensor) -> None:
        def facts(name: str, tensor: Tensor) -> Any:
            values, producer, element = doubles(tensor), self._producers.get(tensor._id), None
            is_pointwise = kind_of(op) in _POINTWISE or op.type in ("SqrtGrad", "RsqrtGrad")
            if is_pointwise and op.type != "BiasAdd":
                element = float(np.broadcast_to(values, output.shape)[tuple(taint.first_index)])
            site = producer and self._locator.site(producer)
            dtype = ELEMENT_TYPES[tensor.dtype]
            return engine.TensorFacts(
                name, dtype, values.shape, engine.summarise(values), site, element
            )

        taint.describe([facts(*each) for each in self._named_operands(op)[:6]], [], None)
