"""Watching that waits for a device once a step, and not once an op.

Each result is reduced to its two ends on the device, and these are fetched together. Meanwhile the
deferrer keeps what it takes to run the step again: its ops, and the memory that it began with. Only
if an end is not finite does the step run again, on copies, before the examiner.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from opdiff.watching.engine import engine
from opdiff.watching.pytorch.calls import Call, mapped
from opdiff.watching.pytorch.examiner import Examiner, Sequel
from opdiff.watching.pytorch.memory import Memory, Record
from opdiff.watching.pytorch.ops import Role
from opdiff.watching.pytorch.places import Place, engine_line
from opdiff.watching.pytorch.tensors import FLOATS, WHOLES, Tensor, Unobserved, range_of

_MOST_ENTRIES = 100_000

Ends = tuple[float, float]


@dataclass(slots=True)
class Handle:
    """Stands for a tensor without keeping its memory."""

    record: Record
    dtype: Any
    layout: tuple[Any, ...]


@dataclass(slots=True)
class Load:
    """Memory that no op of the step has made."""

    record: Record
    storage: Any
    place: Place | None


@dataclass(slots=True)
class Entry:
    """An op, or an action on tensors."""

    args: Any
    kwargs: dict[str, Any]
    place: Place | None = None
    action: Callable[..., None] | None = None
    outputs: list[Handle] = field(default_factory=list)
    slots: list[int | None] = field(default_factory=list)
    copies: list[Tensor] | None = None  # of the results, if the op must not run twice


def fetch(ends: list[tuple[Tensor, Tensor]]) -> list[Ends]:
    """The one wait for each device."""
    groups: dict[Any, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    for slot, (low, _) in enumerate(ends):
        groups[low.device][low.dtype].append(slot)
    fetched: list[Ends] = [(0, 0)] * len(ends)
    for by_type in groups.values():
        # `cat` promotes them to a type that holds them all.
        rows = torch.cat([torch.stack([x for at in s for x in ends[at]]) for s in by_type.values()])
        slots = [slot for group in by_type.values() for slot in group]
        for slot, (low, high) in zip(slots, rows.view(-1, 2).tolist(), strict=True):
            fetched[slot] = low, high
    return fetched


def _signature(place: Place, ends: Ends) -> tuple[Any, ...]:
    return place.op, place.origin.source, place.phase, ends[0] == -math.inf, ends[1] == math.inf


def _is_finite(ends: Ends) -> bool:
    return math.isfinite(ends[0]) and math.isfinite(ends[1])


class Deferrer:
    def __init__(self, watcher: Any, memory: Memory, examiner: Examiner) -> None:
        self._watcher = watcher
        self._memory = memory
        self._examiner = examiner
        self._masks: set[tuple[Any, ...]] = set()  # where infinities have proved to be meant
        self._reset()

    def _reset(self) -> None:
        self._entries: list[Load | Entry] = []
        self._known: dict[Record, Load | None] = {}  # with the load that still shares its memory
        self._ends: list[tuple[Tensor, Tensor]] = []
        self._ranges: list[tuple[str, int, Any, int]] = []
        self._lost: list[tuple[int, list[Any]]] = []
        self.must_replay = False

    def _handle(self, item: Any) -> Any:
        if not isinstance(item, torch.Tensor):
            return item
        record = self._memory.record(item)
        if record not in self._known:
            load = self._known[record] = Load(record, item.untyped_storage(), record.place)
            self._entries.append(load)
            self.must_replay = self.must_replay or record.mark is not None
        return Handle(record, item.dtype, (item.storage_offset(), item.shape, item.stride()))

    def _protect(self, tensor: Tensor) -> None:
        record = self._memory.record(tensor)
        record.range = None
        load = self._known.get(record)
        if load is not None:
            load.storage = load.storage.clone()
            self._known[record] = None

    def _measure(self, tensor: Tensor) -> int | None:
        if tensor.dtype in WHOLES or tensor.numel() == 0:
            return None
        self._ends.append(torch.aminmax(tensor if tensor.dtype in FLOATS else tensor.float()))
        return len(self._ends) - 1

    def prepare(self, call: Call) -> Sequel:
        if len(self._entries) >= _MOST_ENTRIES:
            self.flush()
        entry = None
        if call.is_dense:
            kwargs = {name: mapped(x, self._handle) for name, x in call.kwargs.items()}
            entry = Entry(mapped(call.args, self._handle), kwargs, call.place)
        if call.op.role is Role.UPDATE_SCALE and self._watcher.has_skipped_step:
            self.must_replay = True
        with Unobserved():
            for tensor in call.writes:
                self._protect(tensor)
        return lambda result: self._add(call, entry, call.outputs(result))

    def _add(self, call: Call, entry: Entry | None, outputs: list[Tensor]) -> None:
        op = call.op
        is_repeatable = call.is_dense and op.role is not Role.COLLECTIVE
        for output in outputs:
            record = self._memory.record(output)
            record.place = call.place
            if is_repeatable:
                self._known.setdefault(record, None)
            else:
                self._known.pop(record, None)
        if entry is None or not call.is_dense:
            return
        self._entries.append(entry)
        if not is_repeatable:
            return
        entry.outputs = [self._handle(each) for each in outputs]
        with Unobserved():
            entry.slots = [self._measure(each) for each in outputs]
            if None in entry.slots:
                # A comparison or a choice leaves no trace of the unwritten memory that it read.
                for each in self._memory.allocated(call.reads):
                    self._measure(each)
            if op.is_foreign or op.is_random:
                entry.copies = [each.clone() for each in outputs]
        for output, slot in zip(outputs, entry.slots, strict=True):
            if slot is not None and (lost := call.lost_constants(output.dtype)):
                self._lost.append((slot, lost))

    def later(self, action: Callable[..., None], *tensors: Tensor) -> None:
        self._entries.append(Entry(mapped(tensors, self._handle), {}, action=action))

    def add_range(self, name: str, step: int, tensor: Tensor) -> None:
        with Unobserved():
            slot = self._measure(tensor)
        if slot is not None:
            self._ranges.append((name, step, FLOATS[tensor.dtype], slot))

    def flush(self) -> None:
        with Unobserved():
            ends = fetch(self._ends) if self._ends else []
            for name, step, dtype, slot in self._ranges:
                low, high = (x if math.isfinite(x) else 0 for x in ends[slot])
                self._watcher.add_range(name, step, dtype, engine.Range(low, high, False, False))
            entries, is_doubtful = self._entries, self.must_replay or self._is_doubtful(ends)
            self._reset()
            if is_doubtful:
                Replay(self._watcher, self._memory, self._examiner, self._masks).run(entries, ends)

    def _is_doubtful(self, ends: list[Ends]) -> bool:
        for slot, lost in self._lost:
            if any(ends[slot][0] <= each.stored <= ends[slot][1] for each in lost):
                return True
        if any(math.isnan(low) for low, _ in ends):
            return True
        return any(
            not _is_finite(ends[slot]) and _signature(entry.place, ends[slot]) not in self._masks
            for entry in self._entries
            if isinstance(entry, Entry) and entry.place is not None
            for slot in entry.slots
            if slot is not None
        )


class Replay:
    """Runs a step again. Each storage of the program has a twin here."""

    def __init__(
        self, watcher: Any, memory: Memory, examiner: Examiner, masks: set[tuple[Any, ...]]
    ) -> None:
        self._watcher = watcher
        self._memory = memory
        self._examiner = examiner
        self._masks = masks
        self._twins: dict[Record, Any] = {}

    def run(self, entries: list[Load | Entry], ends: list[Ends]) -> None:
        last_uses = {record: at for at, each in enumerate(entries) for record in _records(each)}
        for at, entry in enumerate(entries):
            if isinstance(entry, Load):
                self._load(entry)
            elif entry.action is not None:
                entry.action(*mapped(entry.args, self._tensor))
            elif entry.place is not None:
                self._repeat(entry, entry.place, ends)
            if self._watcher.has_diverged:
                return
            for record in _records(entry):
                if last_uses[record] == at and record in self._twins:
                    twin = self._twins.pop(record)
                    if record.storage() is not None:
                        self._hand_over(self._memory.record_of_storage(twin), record)

    def _hand_over(self, old: Record, new: Record) -> None:
        if old is not new:
            new.delivery, old.delivery = old.delivery, None
            self._memory.set_mark(new, old.mark)
            self._memory.set_mark(old, None)

    def _load(self, load: Load) -> None:
        earlier = self._twins.get(load.record)
        twin = self._memory.record_of_storage(load.storage)
        old = load.record if earlier is None else self._memory.record_of_storage(earlier)
        self._hand_over(old, twin)
        twin.place, twin.allocation, twin.range = load.place, load.record.allocation, None
        self._twins[load.record] = load.storage

    def _tensor(self, item: Any) -> Any:
        if not isinstance(item, Handle):
            return item
        storage = self._twins[item.record]
        return torch.empty(0, dtype=item.dtype, device=storage.device).set_(storage, *item.layout)

    def _repeat(self, entry: Entry, place: Place, ends: list[Ends]) -> None:
        kwargs = {name: mapped(x, self._tensor) for name, x in entry.kwargs.items()}
        call = Call(place.op, mapped(entry.args, self._tensor), kwargs, place)
        sequel = self._examiner.prepare(call)
        if place.op.role is Role.COLLECTIVE:
            sequel(None)
            return
        result = call.run() if entry.copies is None else self._restore(call, entry, entry.copies)
        outputs = call.outputs(result)
        for handle, output in zip(entry.outputs, outputs, strict=True):
            self._twins.setdefault(handle.record, output.untyped_storage())
        sequel(result)
        for slot, output in zip(entry.slots, outputs, strict=True):
            if slot is None or _is_finite(ends[slot]):
                continue
            mark = self._memory.record(output).mark
            if range_of(output).is_finite:
                source = engine_line(place.origin.source)
                self._watcher.add_gap(engine.GapKind.not_reproduced, place.op.type, source)
            elif mark is None or mark.taint.is_mask:
                self._masks.add(_signature(place, ends[slot]))

    @staticmethod
    def _restore(call: Call, entry: Entry, copies: list[Tensor]) -> list[Tensor]:
        count = len(copies) - len(call.writes)
        made = []
        for handle, copy in zip(entry.outputs[:count], copies, strict=False):
            storage = torch.UntypedStorage(0, device=copy.device)
            made.append(copy.new_empty(0).set_(storage, *handle.layout).copy_(copy))
        for tensor, copy in zip(call.writes, copies[count:], strict=True):
            if not torch.equal(tensor, copy):
                tensor.resize_(copy.shape).copy_(copy)
        return made


def _records(entry: Load | Entry) -> list[Record]:
    if isinstance(entry, Load):
        return [entry.record]
    items: list[Any] = []
    mapped([entry.args, list(entry.kwargs.values()), entry.outputs], items.append)
    return [each.record for each in items if isinstance(each, Handle)]
