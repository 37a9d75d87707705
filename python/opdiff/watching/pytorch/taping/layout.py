"""Which value lies where in each storage. Views and writes in place need no rules of their own.

Every read is checked against the tensor's real content. So what NumPy or an unseen kernel has
written becomes a constant, and no op is ever judged on operands that it did not have.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from opdiff.watching.pytorch.taping.entries import Entry, Kind, Operand, Value
from opdiff.watching.pytorch.taping.store import Store
from opdiff.watching.pytorch.tensors import Tensor, over

_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Placement(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Tensor) -> Placement:
        shape = tuple(tensor.shape)
        strides = tuple(
            x if size > 1 else 0 for size, x in zip(shape, tensor.stride(), strict=True)
        )
        return cls(shape, strides, tensor.storage_offset())

    @property
    def end(self) -> int:
        reach = sum((size - 1) * x for size, x in zip(self.shape, self.strides, strict=True))
        return self.offset + reach + 1

    @property
    def is_dense(self) -> bool:
        expected = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride != expected:
                return False
            expected *= size
        return True

    @property
    def repeats_elements(self) -> bool:
        return math.prod(self.shape) > self.end - self.offset

    def moved(self, distance: int) -> Placement:
        return self._replace(offset=self.offset - distance)

    def part_of(self, memory: Tensor) -> Tensor:
        return memory.as_strided(self.shape, self.strides, memory.storage_offset() + self.offset)


class Piece(NamedTuple):
    place: Placement
    end: int
    is_dense: bool
    value: Value


@dataclass(slots=True)
class Contents:
    pieces: list[Piece] = field(default_factory=list)  # the latest last
    unexplained: dict[Placement, Value] = field(default_factory=dict)  # no op on the tape made them
    kind: Kind = Kind.CONSTANT


def same_bits(copy: Tensor, tensor: Tensor) -> bool:
    if copy.dtype != tensor.dtype:
        return False
    if not tensor.is_cpu:
        tensor = tensor.cpu()
    if copy.stride() == tensor.stride() and not copy.is_contiguous():
        order = sorted(range(copy.dim()), key=copy.stride, reverse=True)
        copy, tensor = copy.permute(order), tensor.permute(order)
    word = _WORDS[copy.itemsize]
    return bool((copy.view(word).numpy() == tensor.view(word).numpy()).all())


def view_entry(
    name: str, pieces: list[tuple[Placement, Value]], place: Placement, data: Tensor
) -> Entry:
    fields = {"view": place, "places": [x for x, _ in pieces], "size": pieces[0][0].end}
    return Entry(name, "view", [Value(name, data, Kind.VIEW)], fields, [x for _, x in pieces])


class Layout:
    def __init__(self, store: Store, add: Callable[[Entry], None]) -> None:
        self._store = store
        self._add = add
        self._contents: weakref.WeakKeyDictionary[Any, Contents] = weakref.WeakKeyDictionary()
        self.names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        # For a weight that was converted for this run, the memory that it was made from.
        self.originals: weakref.WeakKeyDictionary[Any, Tensor] = weakref.WeakKeyDictionary()
        self.unexplained_count = 0

    def _contents_of(self, tensor: Tensor) -> Contents:
        storage = tensor.untyped_storage()
        contents = self._contents.get(storage)
        if contents is None:
            contents = self._contents[storage] = Contents()
        return contents

    def read(self, tensor: Tensor, may_transpose: bool = False) -> Operand:
        if tensor.is_complex():
            return Operand(self.read(torch.view_as_real(tensor.resolve_conj())).value, False, True)
        if tensor.numel() == 0 or tensor.is_neg():
            return Operand(Value("constant", self._store.copy(tensor.resolve_neg()), Kind.CONSTANT))
        if (
            may_transpose
            and tensor.dim() > 1
            and not tensor.is_contiguous()
            and tensor.mT.is_contiguous()
        ):
            return Operand(self.read(tensor.mT).value, True)
        contents, place = self._contents_of(tensor), Placement.of(tensor)
        end = place.end
        touched = [x for x in contents.pieces if x.place.offset < end and place.offset < x.end]
        if touched:
            value = self._from_pieces(contents, touched, tensor, place)
            if value is not None:
                return Operand(value)
            contents.pieces = [x for x in contents.pieces if not any(x is each for each in touched)]
        return Operand(self._unexplained(contents, tensor, place))

    def _from_pieces(
        self, contents: Contents, touched: list[Piece], tensor: Tensor, place: Placement
    ) -> Value | None:
        piece = touched[-1]
        if any(x.value.data.dtype != tensor.dtype for x in touched):
            return None
        if piece.place == place:
            return piece.value if same_bits(piece.value.data, tensor) else None
        if not (piece.is_dense and piece.place.offset <= place.offset and place.end <= piece.end):
            piece = self._assemble(contents, tensor, place)
        start = piece.place.offset
        data = place.moved(start).part_of(piece.value.data)
        if not same_bits(data, tensor):
            return None
        entry = view_entry(
            "view", [(piece.place.moved(start), piece.value)], place.moved(start), data
        )
        self._add(entry)
        return entry.outputs[0]

    def _assemble(self, contents: Contents, tensor: Tensor, place: Placement) -> Piece:
        """One piece of all those that the place touches, and that those touch in turn."""
        start, end, count = place.offset, place.end, -1
        parts: list[Piece] = []
        while len(parts) != count:
            count = len(parts)
            parts = [x for x in contents.pieces if x.place.offset < end and start < x.end]
            start = min(start, *(x.place.offset for x in parts))
            end = max(end, *(x.end for x in parts))
        contents.pieces = [x for x in contents.pieces if x.end <= start or end <= x.place.offset]
        layers = [
            (x.place.moved(start), x.value) for x in parts if x.value.data.dtype == tensor.dtype
        ]
        whole = Placement((end - start,), (int(end - start > 1),), 0)
        memory = self._store.copy(over(tensor.untyped_storage(), tensor.dtype)[start:end])
        if not (
            layers[0][0].is_dense and (layers[0][0].offset, layers[0][0].end) == (0, end - start)
        ):
            rest = self._store.copy(memory)
            for layer, _ in layers:
                layer.part_of(rest).zero_()
            layers.insert(0, (whole, Value("memory", rest, Kind.INPUT)))
        else:
            layers[0][0].part_of(memory).copy_(layers[0][1].data)
        for layer, value in layers[1:]:
            layer.part_of(memory).copy_(value.data)
        entry = view_entry("view", layers, whole, memory)
        self._add(entry)
        return self._lay(contents, whole.moved(-start), entry.outputs[0])

    def _unexplained(self, contents: Contents, tensor: Tensor, place: Placement) -> Value:
        value = contents.unexplained.get(place)
        if value is not None and same_bits(value.data, tensor):
            return value
        storage = tensor.untyped_storage()
        name = self.names.get(storage, "random" if contents.kind is Kind.INPUT else "constant")
        value = contents.unexplained[place] = Value(name, self._store.copy(tensor), contents.kind)
        if storage in self.originals:
            value.before_conversion = place.part_of(self.originals[storage]).cpu()
        elif name == "constant" and tensor.is_floating_point() and tensor.numel() > 1:
            self.unexplained_count += 1
        return value

    @staticmethod
    def _lay(contents: Contents, place: Placement, value: Any) -> Piece:
        piece = Piece(place, place.end, place.is_dense, value)
        contents.pieces = [
            x
            for x in contents.pieces
            if x.place != place
            and not (piece.is_dense and place.offset <= x.place.offset and x.end <= piece.end)
        ]
        contents.pieces.append(piece)
        return piece

    def write(self, tensor: Tensor, name: str, kind: Kind = Kind.RESULT) -> Value:
        """The tensor's content becomes a new value."""
        value = Value(name, self._store.copy(tensor), kind)
        self.pin(tensor, value)
        return value

    def pin(self, tensor: Tensor, value: Value) -> bool:
        """Later reads of the tensor come from this value. False if its elements overlap."""
        place = Placement.of(tensor)
        if tensor.numel() == 0:
            return False
        if place.repeats_elements:
            self._contents_of(tensor).unexplained[place] = value
            return False
        self._lay(self._contents_of(tensor), place, value)
        return True

    def pin_again(self, storage: Any, place: Placement, value: Value) -> None:
        """Unless that memory has changed since."""
        if place.end * value.data.itemsize <= storage.nbytes():
            tensor = place.part_of(over(storage, value.data.dtype))
            if same_bits(value.data, tensor):
                self.pin(tensor, value)

    def forget(self, tensor: Tensor, kind: Kind = Kind.CONSTANT) -> None:
        """Something that the tape does not hold has written it."""
        contents, place = self._contents_of(tensor), Placement.of(tensor)
        end = place.end
        contents.pieces = [
            x for x in contents.pieces if x.place.offset < place.offset or x.end > end
        ]
        contents.kind = kind

    def frozen(self, tensor: Tensor, name: str) -> Operand:
        """Both sides take it as the program had it."""
        return Operand(Value(name, self._store.copy(tensor), Kind.INPUT))
