"""What a tape is made of: values that never change, and the ops between them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from opdiff.watching.pytorch.calls import mapped
from opdiff.watching.pytorch.places import Place
from opdiff.watching.pytorch.tensors import Tensor


class Kind(enum.Enum):
    RESULT = enum.auto()
    VIEW = enum.auto()
    INPUT = enum.auto()  # an argument, or whatever else differs from one run to the next
    CONSTANT = enum.auto()


@dataclass(eq=False, slots=True)
class Value:
    name: str
    data: Tensor  # a copy on the host, which nothing writes to
    kind: Kind
    before_conversion: Tensor | None = None


class Operand(NamedTuple):
    """A tensor among an op's arguments."""

    value: Value
    is_transposed: bool = False
    is_complex: bool = False  # the value has one more axis, for the two parts

    def tensor(self, data: Tensor) -> Tensor:
        if self.is_complex:
            return torch.view_as_complex(data.contiguous())
        return data.mT if self.is_transposed else data


@dataclass(frozen=True)
class Blank:
    """A tensor whose values the op does not read."""

    shape: tuple[int, ...]
    dtype: Any


class Source(NamedTuple):
    module: str = ""
    file: str = ""
    line: int = 0


@dataclass(eq=False, slots=True)
class Entry:
    name: str
    op: str
    outputs: list[Value | None]
    # How the engine computes it: keys of the tape's format. Empty if that is still to be decided.
    fields: dict[str, Any] = field(default_factory=dict)
    inputs: list[Value] = field(default_factory=list)
    source: Source = field(default_factory=Source)
    place: Place | None = None
    invocation: Invocation | None = None


def items_in(argument: Any) -> Iterator[Any]:
    if isinstance(argument, (list, tuple)) and not isinstance(argument, Operand):
        for item in argument:
            yield from items_in(item)
    else:
        yield argument


def with_operands(argument: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(argument, (list, tuple)) and not isinstance(argument, Operand):
        return [with_operands(item, change) for item in argument]
    return change(argument)


@dataclass(frozen=True)
class Invocation:
    """One call of a PyTorch op, which can be made again on other tensors."""

    func: Any
    args: list[Any]
    kwargs: dict[str, Any]
    device: str
    # Picks the tensors that the tape has as its outputs, from the result and the arguments.
    outputs_of: Callable[[Any, list[Any], dict[str, Any]], list[Any]]

    def operands(self) -> list[Operand]:
        return [x for x in items_in([self.args, *self.kwargs.values()]) if isinstance(x, Operand)]

    def arguments(
        self, tensor_of: Callable[[Value], Tensor], wide: Any = None
    ) -> tuple[list[Any], dict[str, Any]]:
        """For the host. With `wide`, that takes the place of each float type among them."""

        def widened(dtype: Any) -> Any:
            if wide is None or not (dtype.is_floating_point or dtype.is_complex):
                return dtype
            return torch.complex128 if dtype.is_complex else wide if dtype.itemsize > 1 else dtype

        def filled(item: Any) -> Any:
            if isinstance(item, Operand):
                return item.tensor(tensor_of(item.value))
            if isinstance(item, Blank):
                return torch.zeros(item.shape, dtype=widened(item.dtype), device="cpu")
            if isinstance(item, torch.device):
                return torch.device("cpu")
            return widened(item) if isinstance(item, torch.dtype) else item

        args = with_operands(self.args, filled)
        return args, {name: with_operands(x, filled) for name, x in self.kwargs.items()}

    def run(self, tensor_of: Callable[[Value], Tensor], wide: Any = None) -> list[Any]:
        """An op that writes in place changes what `tensor_of` has given."""
        args, kwargs = self.arguments(tensor_of, wide)
        # A fused optimiser takes these only in FP32.
        for name in kwargs.keys() & {"grad_scale", "found_inf"}:
            kwargs[name] = None if kwargs[name] is None else kwargs[name].float()
        names = [argument.name for argument in self.func._schema.arguments]
        if wide is not None and "half_to_float" in names:
            args[names.index("half_to_float")] = False
        outputs = self.outputs_of(self.func(*args, **kwargs), args, kwargs)
        return list(mapped(outputs, as_pairs))


def as_pairs(tensor: Any) -> Any:
    """A complex tensor as a real one."""
    is_complex = isinstance(tensor, torch.Tensor) and tensor.is_complex()
    return torch.view_as_real(tensor.resolve_conj()) if is_complex else tensor


@dataclass
class Tape:
    entries: list[Entry] = field(default_factory=list)
    arguments: list[Value] = field(default_factory=list)
    outputs: dict[str, Value] = field(default_factory=dict)
    seeds: list[Value] = field(default_factory=list)
    surrogates: list[Entry] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # further keys of the format
