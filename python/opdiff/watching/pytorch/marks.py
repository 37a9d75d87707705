"""Keeps each of the engine's taints, and its shadow in FP64, beside the memory that it marks."""

from dataclasses import dataclass
from typing import Any

import torch

from opdiff.watching.engine import engine
from opdiff.watching.pytorch.memory import Mark, Memory, Record
from opdiff.watching.pytorch.tensors import (
    Tensor,
    doubles,
    export,
    fills_storage,
    over,
    part_like,
    range_of,
)


@dataclass(slots=True)
class Operand:
    name: str
    tensor: Tensor
    value: Tensor  # a copy, if the op writes over the tensor
    record: Record
    producer: Any
    range: Any
    taint: Any = None  # if the part that the op reads is marked
    shadow: Tensor | None = None

    def for_engine(self) -> Any:
        reference = self.range if self.shadow is None else range_of(self.shadow)
        producer = self.producer and self.producer.op.kind
        return engine.Operand(self.range, self.taint, reference, producer)


def _differs(real: Tensor, shadow: Tensor) -> bool:
    return bool(engine.differs(export(doubles(real)), export(shadow)))


def _shadow_of_storage(tensor: Tensor) -> Tensor:
    return over(tensor.untyped_storage(), tensor.dtype).to("cpu", torch.float64, copy=True)


class Marks:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def read(self, name: str, tensor: Tensor, copies: bool = False) -> Operand:
        record = self._memory.record(tensor)
        value = tensor.clone() if copies else tensor
        operand = Operand(name, tensor, value, record, record.place, range_of(tensor))
        mark = record.mark
        if mark is None or mark.dtype is not tensor.dtype:
            return operand
        if mark.shadow is not None and len(mark.shadow) != self._length(tensor):
            self.drop_shadow(record)
        if mark.shadow is not None:
            shadow = part_like(mark.shadow, tensor).contiguous()
            if _differs(tensor, shadow):
                operand.taint, operand.shadow = mark.taint, shadow
        if not operand.range.is_finite or mark.taint.is_surely_wrong:
            operand.taint = mark.taint
        return operand

    @staticmethod
    def _length(tensor: Tensor) -> int:
        return int(tensor.untyped_storage().nbytes() // tensor.itemsize)

    @staticmethod
    def drop_shadow(record: Record) -> None:
        if record.mark is not None and record.mark.shadow is not None:
            record.mark.shadow = None
            record.mark.taint.forget_fp64()

    def write(
        self, tensor: Tensor, taint: Any, shadow: Tensor | None = None, before: Tensor | None = None
    ) -> None:
        """The tensor now holds that taint's values, or with None, sound ones."""
        record = self._memory.record(tensor)
        old = record.mark if record.mark and record.mark.dtype is tensor.dtype else None
        if taint is not None and not taint.has_shadow:
            shadow = None
        elif taint is not None and shadow is None:
            taint.forget_fp64()
        if fills_storage(tensor):
            flat = None
            if shadow is not None:
                flat = torch.empty(tensor.numel(), dtype=torch.float64, device="cpu")
                part_like(flat, tensor).copy_(shadow)
            if old is not None and old.before is not None:
                before = old.before
            mark = None if taint is None else Mark(taint, tensor.dtype, flat, before)
        else:
            mark = self._with_part(old, tensor, taint, shadow)
        self._memory.set_mark(record, mark)

    def _with_part(
        self, old: Mark | None, tensor: Tensor, taint: Any, shadow: Tensor | None
    ) -> Mark | None:
        if old is None and taint is None:
            return None
        flat = old.shadow if old else None
        if shadow is not None and (flat is None or len(flat) != self._length(tensor)):
            flat = _shadow_of_storage(tensor)
        if flat is not None:
            # An expanded tensor names each element several times, which `copy_` refuses.
            once = tuple(slice(0, 1 if step == 0 else None) for step in tensor.stride())
            part_like(flat, tensor)[once].copy_((tensor if shadow is None else shadow)[once])
        if old is not None and (taint is None or old.taint.outranks(taint)):
            whole = over(tensor.untyped_storage(), tensor.dtype)
            is_healed = not old.taint.is_surely_wrong and range_of(whole).is_finite
            if is_healed and (flat is None or not _differs(whole, flat)):
                return None
            taint = old.taint
        return Mark(taint, tensor.dtype, flat)
