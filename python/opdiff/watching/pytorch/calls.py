"""One call of an op: which tensors it reads and writes, and which numbers it is given."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from opdiff.watching.engine import engine
from opdiff.watching.pytorch.ops import BATCH_NORMS, Op
from opdiff.watching.pytorch.tensors import FLOATS, Tensor, dense_part

_NUMBERS = (int, float)
_FACTORS = ("alpha", "value")
_TAKE_CONSTANTS = (engine.OpKind.sum, engine.OpKind.clamp, engine.OpKind.fill)


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """An argument with each of its items changed."""
    if isinstance(value, (list, tuple)):
        return [mapped(item, change) for item in value]
    return change(value)


class Call:
    __slots__ = ("args", "is_dense", "kwargs", "op", "place", "read_names", "reads", "writes")

    def __init__(self, op: Op, args: Any, kwargs: dict[str, Any], place: Any = None) -> None:
        self.op = op
        self.args = args
        self.kwargs = kwargs
        self.place = place
        self.is_dense = True  # each tensor is its own dense part
        self.reads: list[Tensor] = []
        self.read_names: list[str] = []
        self.writes: list[Tensor] = []
        for position, name, is_read, is_written in op.tensor_arguments:
            parts: list[Tensor] = []
            self._gather(args[position] if position < len(args) else kwargs.get(name), parts)
            if is_read and not (position == 0 and kwargs.get("beta") == 0):
                self.reads += parts
                self.read_names += [name] * len(parts)
            if is_written and (op.stem not in BATCH_NORMS or self.argument("training")):
                self.writes += parts

    def _gather(self, value: Any, parts: list[Tensor]) -> None:
        if isinstance(value, torch.Tensor):
            part = dense_part(value)
            self.is_dense = self.is_dense and part is value
            if part is not None:
                parts.append(part)
        elif isinstance(value, (list, tuple)):
            for item in value:
                self._gather(item, parts)

    def argument(self, name: str) -> Any:
        if name in self.kwargs or name not in self.op.names:
            return self.kwargs.get(name)
        position = self.op.names.index(name)
        return self.args[position] if position < len(self.args) else None

    def named_arguments(self) -> Iterator[tuple[str, Any]]:
        return itertools.chain(zip(self.op.names, self.args, strict=False), self.kwargs.items())

    def run(self) -> Any:
        return self.op.func(*self.args, **self.kwargs)

    def outputs(self, result: Any) -> list[Tensor]:
        """The tensors that it made, and then those that it wrote."""
        if self.writes and self.op.stem not in BATCH_NORMS and not self.op.is_foreign:
            return self.writes
        made: list[Tensor] = []
        self._gather(result, made)
        return made[:1] if self.op.has_scratch else made + self.writes

    def with_items(self, change: Callable[[Any], Any]) -> "Call":
        kwargs = {name: mapped(value, change) for name, value in self.kwargs.items()}
        return Call(self.op, mapped(self.args, change), kwargs, self.place)

    def pieces(self) -> list["Call"]:
        """One call for each item of a foreach or fused op, since the items do not mix."""
        if not self.op.takes_lists or len(self.args[0]) < 2:
            return [self]
        count = len(self.args[0])

        def item(name: str, value: Any, at: int) -> Any:
            is_list = isinstance(value, (list, tuple)) and len(value) == count
            return value[at : at + 1] if is_list or name == "scalars" else value

        named = list(zip(self.op.names, self.args, strict=False))
        return [
            Call(self.op, [item(name, x, at) for name, x in named], self.kwargs, self.place)
            for at in range(count)
        ]

    def numbers(self) -> list[tuple[str, float]]:
        found: list[tuple[str, float]] = []
        for name, value in self.named_arguments():
            if type(value) in _NUMBERS:
                found.append((name, float(value)))
            elif self.op.takes_lists and isinstance(value, (list, tuple)):
                found += [(name, float(item)) for item in value if type(item) in _NUMBERS]
        return found

    def terms(self, range_of: Callable[[Tensor], Any]) -> tuple[list[Any], float]:
        """The ranges of the operands in the op's formula, and its factor."""
        if self.op.formula is engine.Formula.adaptive_update:
            return [range_of(each) for each in self.reads], self.kwargs.get("eps", 1.0)
        has_factor_last = self.op.stem in ("addcmul", "addcdiv")
        ranges = [range_of(each) for each in self.reads]
        factor = 1.0
        if self.op.formula is engine.Formula.same:
            return ranges, factor
        for name, number in self.numbers():
            if name in _FACTORS or has_factor_last:
                factor = number
            else:
                ranges.append(engine.Range(number, number, False, False))
        # Ranges say nothing of whole numbers, nor of a list of factors in a tensor.
        is_known = all(each.dtype in FLOATS for each in self.reads)
        # In `torch.div(2, x)` the number comes first.
        is_known = is_known and not isinstance(self.args[0], (int, float))
        return (ranges if is_known and "scalars" not in self.read_names else []), factor

    def lost_constants(self, dtype: Any) -> list[Any]:
        """Those of its constants that a result of this type cannot hold."""
        kind = self.op.kind
        is_cast = self.op.stem == "_to_copy" and self.place.phase is not engine.Phase.backward
        if (kind not in _TAKE_CONSTANTS and not is_cast) or dtype not in FLOATS:
            return []
        constants = [x for name, x in self.numbers() if name not in ("alpha", "weight")]
        if dtype is torch.float16:
            constants += [
                each.item()
                for each in self.reads
                if each.numel() == 1 and each.is_cpu and each.dtype.itemsize > 2
            ]
        is_bound = kind is engine.OpKind.clamp
        lost = (engine.lost_constant(each, FLOATS[dtype], is_bound) for each in constants)
        return [each for each in lost if each is not None]
