"""What is known of each storage. Views and in-place ops therefore need no rules of their own."""

import weakref
from dataclasses import dataclass
from typing import Any

import torch

from opdiff.watching.pytorch.tensors import Tensor, Unobserved, fills_storage, over, range_of

# NaNs that arithmetic never makes, so that unwritten memory can be told from any other NaN.
_POISONS = {
    torch.float16: (torch.int16, 0x7EAD),
    torch.bfloat16: (torch.int16, 0x7FED),
    torch.float32: (torch.int32, 0x7FEDEAD5),
    torch.float64: (torch.int64, 0x7FFDEAD5DEAD5EAD),
}
# Filling a larger allocation could claim memory that the program never meant to touch.
_MOST_POISONED_BYTES = 2**30


@dataclass(slots=True)
class Mark:
    """A suspect's values are in this storage."""

    taint: Any
    dtype: Any
    shadow: Tensor | None = None  # all of the storage, as FP64 would have it
    before: Tensor | None = None  # what it held before the marked update


@dataclass(slots=True)
class Delivery:
    """A collective writes this storage in its own time, so it is examined at its next read."""

    place: Any
    dtype: Any
    taint: Any = None  # of what this rank put in
    offset: Tensor | None = None  # of that from its shadow, which a sum keeps


class Record:
    __slots__ = (
        *("allocation", "born", "casts", "delivery", "dtype", "is_forecast", "mark", "moves"),
        *("place", "range", "sample", "source", "storage"),
    )

    def __init__(self, storage: Any, born: int) -> None:
        self.storage = storage  # a weak reference
        self.born = born
        self.dtype: Any = None
        self.range: Any = None  # holds all of its values, when they are read as `dtype`
        self.is_forecast = False  # the range may be wider than the values
        self.place: Any = None  # of its latest write
        self.allocation: Any = None  # the place of the `empty` that made it
        self.mark: Mark | None = None
        self.delivery: Delivery | None = None
        self.sample: Any = None  # see updates.py
        self.moves = False  # the same
        self.casts: list[Record] | None = None  # see autocast_cache.py
        self.source: Any = None


class Memory:
    def __init__(self) -> None:
        self._records: dict[int, Record] = {}
        self._marked: set[int] = set()

    @property
    def has_marks(self) -> bool:
        return bool(self._marked)

    def record(self, tensor: Tensor, born: int = -1) -> Record:
        storage = tensor.untyped_storage()
        return self._records.get(storage._cdata) or self.record_of_storage(storage, born)

    def record_of_storage(self, storage: Any, born: int = -1) -> Record:
        key = storage._cdata
        record = self._records.get(key)
        if record is None:
            reference = weakref.KeyedRef(storage, self._forget, key)
            record = self._records[key] = Record(reference, born)
        return record

    def _forget(self, reference: Any) -> None:
        self._records.pop(reference.key, None)
        self._marked.discard(reference.key)

    def set_mark(self, record: Record, mark: Mark | None) -> None:
        record.mark = mark
        if mark is None:
            self._marked.discard(record.storage.key)
        else:
            self._marked.add(record.storage.key)

    def marked_tensors(self) -> list[Tensor]:
        records = list(self._records.values())
        return [over(each.storage(), each.mark.dtype) for each in records if each.mark]

    def allocated(self, tensors: list[Tensor]) -> list[Tensor]:
        """Those whose memory began as poison."""
        return [each for each in tensors if self.record(each).allocation is not None]

    def clear(self) -> None:
        self._records.clear()
        self._marked.clear()

    def has_range(self, tensor: Tensor) -> bool:
        record = self.record(tensor)
        return record.range is not None and record.dtype is tensor.dtype

    def bounds(self, tensor: Tensor) -> Any:
        """A range that holds the tensor's values, from memory where possible."""
        record = self.record(tensor)
        if record.range is not None and record.dtype is tensor.dtype:
            return record.range
        return self.measure(tensor, record)

    @staticmethod
    def measure(tensor: Tensor, record: Record) -> Any:
        found = range_of(tensor)
        if fills_storage(tensor):
            record.range, record.dtype, record.is_forecast = found, tensor.dtype, False
        return found


def poison(tensor: Tensor) -> bool:
    storage = tensor.untyped_storage()
    if tensor.dtype not in _POISONS or not 0 < storage.nbytes() <= _MOST_POISONED_BYTES:
        return False
    word, pattern = _POISONS[tensor.dtype]
    with Unobserved():
        over(storage, word).fill_(pattern)
    return True


def has_only_poison(tensor: Tensor) -> bool:
    """Whether it holds poison, and no other NaN."""
    if tensor.dtype not in _POISONS:
        return False
    word, pattern = _POISONS[tensor.dtype]
    is_poison = tensor.view(word) == pattern
    return bool(is_poison.any()) and not (tensor.isnan() & ~is_poison).any()
