"""Repeats in-place updates in FP64 on a sample of each tensor, to find those that are lost."""

import functools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from opdiff.watching.engine import engine
from opdiff.watching.pytorch import fp64
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.memory import Memory, Record
from opdiff.watching.pytorch.ops import BATCH_NORMS
from opdiff.watching.pytorch.steps import Steps
from opdiff.watching.pytorch.tensors import (
    FLOATS,
    Tensor,
    Unobserved,
    doubles,
    export,
    fills_storage,
    over,
)

_SAMPLE_SIZE = 256
_AVERAGING = ("mul", "add", "sub", "lerp")
_TALLIED = (torch.float16, torch.bfloat16, torch.float32)


@dataclass(eq=False, slots=True)
class Tally:
    """The updates of one tensor."""

    record: Record
    dtype: Any
    shape: Any
    start: Tensor
    place: Any
    steps: int = 0
    name: str = ""
    is_rebound: bool = False  # each update may make a new tensor
    real: Tensor = None
    reference: Tensor = None


@dataclass(slots=True)
class Sample:
    """Some elements of a tensor, as they would be had every update been made in FP64.

    What is computed from a sample has one too, so that `average.copy_(0.9 * average + x)` counts
    as an update, and a compensated sum does not count as a lost one.
    """

    values: Tensor
    layout: tuple[Any, ...]
    clock: int
    ancestors: frozenset[Tally]
    tally: Tally | None = None


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype


@functools.lru_cache(maxsize=1024)
def _positions(count: int, device: Any) -> Tensor:
    chosen = random.Random(count).sample(range(count), min(count, _SAMPLE_SIZE))
    return torch.tensor(sorted(chosen), dtype=torch.int64, device=device)


def _take(tensor: Tensor) -> Tensor:
    values = tensor.take(_positions(tensor.numel(), tensor.device))
    return values.double() if tensor.is_floating_point() else values


class Updates:
    """Only `finish` and `release_moving_weights` wait for a device while the tensors are in use."""

    def __init__(
        self,
        watcher: Any,
        memory: Memory,
        steps: Steps,
        lasting_tensors: Callable[[], Iterator[tuple[Any, str, Tensor]]],
    ) -> None:
        self._watcher = watcher
        self._memory = memory
        self._steps = steps
        self._lasting_tensors = lasting_tensors
        self._updated: dict[Tally, Tensor] = {}  # in this step
        self._heirs: dict[Tally, list[tuple[Record, Any]]] = {}  # made from it in this step
        self._long: dict[Tally, None] = {}  # those with enough steps to be judged

    def before(self, call: Call) -> None:
        """For an op that writes in place."""
        for piece in call.pieces():
            if any(self._is_wanted(piece, each) for each in piece.writes):
                with Unobserved():
                    self._update(piece)
            else:
                for tensor in piece.writes:
                    self.forget(self._memory.record(tensor))

    def after(self, call: Call, result: Any) -> None:
        """For an op that makes new tensors."""
        if not self._is_plain(call):
            return
        if call.op.stem in _AVERAGING and not call.op.takes_lists and result.itemsize == 2:
            self._suspect_of_averaging(call, result)
        if not any(self._sample_of(each) for each in call.reads):
            return
        results = result if call.op.takes_lists else [result]
        for piece, output in zip(call.pieces(), results, strict=True):
            if isinstance(output, torch.Tensor) and output.dtype in FLOATS:
                with Unobserved():
                    values, ancestors = self._repeat(piece, output)
                if values and ancestors:
                    sample = Sample(values[0], _layout(output), self._steps.clock, ancestors)
                    record = self._memory.record(output)
                    record.sample = sample
                    for tally in ancestors:
                        if tally.is_rebound:
                            self._heirs.setdefault(tally, []).append((record, call.place))

    def _suspect_of_averaging(self, call: Call, result: Tensor) -> None:
        """`average = 0.99 * average + x` is an update too, which shows once the old one is gone."""
        for tensor in call.reads:
            record = self._memory.record(tensor)
            is_alike = tensor.shape == result.shape and tensor.dtype is result.dtype
            is_old = record.born < self._steps.clock and not tensor.requires_grad
            if is_alike and is_old and record.sample is None and self._is_lasting(tensor):
                with Unobserved():
                    start = _take(tensor)
                tally = Tally(
                    record, tensor.dtype, tensor.shape, start, call.place, is_rebound=True
                )
                record.sample = Sample(
                    start, _layout(tensor), record.born, frozenset([tally]), tally
                )

    def _follow_rebinding(self) -> None:
        for tally, heirs in self._heirs.items():
            if tally.record.storage() is not None:
                continue
            layout = tally.record.sample and tally.record.sample.layout
            living = [
                (record, place)
                for record, place in heirs
                if record.storage() is not None and record.sample and record.sample.layout == layout
            ]
            if len(living) == 1:
                tally.record, tally.place = living[0]
                tally.record.sample.tally, tally.record.sample.ancestors = tally, frozenset([tally])
                whole = over(tally.record.storage(), tally.dtype)
                self._updated[tally] = whole.as_strided(*layout[:2])
        self._heirs.clear()

    @staticmethod
    def _is_plain(call: Call) -> bool:
        op = call.op
        if not op.is_pointwise or op.is_random or op.is_foreign or call.place.node:
            return False
        is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in call.reads)
        return call.is_dense and not is_recorded

    def _sample_of(self, tensor: Tensor) -> Sample | None:
        sample: Sample | None = self._memory.record(tensor).sample
        if sample is None or sample.layout != _layout(tensor):
            return None
        return sample if sample.tally or sample.clock == self._steps.clock else None

    def _is_lasting(self, tensor: Tensor) -> bool:
        """What is written in the step that made it is being initialised, or is an activation."""
        if tensor.dtype not in _TALLIED or not fills_storage(tensor) or tensor.numel() == 0:
            return False
        is_old = self._memory.record(tensor).born < self._steps.clock
        if not self._steps.is_in_optimizer:
            return is_old
        # An optimiser's own averages have digits to spare in FP32.
        return bool(tensor.requires_grad) or (is_old and tensor.dtype is not torch.float32)

    def _is_wanted(self, call: Call, tensor: Tensor) -> bool:
        if call.place.origin.is_allowed or self._memory.record(tensor).moves:
            return False
        if call.op.stem in BATCH_NORMS:
            return tensor.dtype is not torch.float32 and self._is_lasting(tensor)
        if not self._is_plain(call):
            return False
        return self._is_lasting(tensor) or any(self._sample_of(each) for each in call.reads)

    def _repeat(self, call: Call, like: Tensor) -> tuple[list[Tensor], frozenset[Tally]]:
        """The samples of the op's results, and the tallies that they descend from."""
        ancestors: frozenset[Tally] = frozenset()
        values = {}
        try:
            for tensor in {id(each): each for each in call.reads + call.writes}.values():
                sample = self._sample_of(tensor) if tensor.shape == like.shape else None
                if sample is not None:
                    values[id(tensor)] = sample.values
                    ancestors |= sample.ancestors if any(tensor is x for x in call.reads) else set()
                elif tensor.dim() > 0 or like.dim() == 0:
                    values[id(tensor)] = _take(tensor.expand(like.shape))
            if not ancestors and not call.writes:
                return [], ancestors
            again = fp64.widened(call, values)
            return again.outputs(again.run()), ancestors
        except RuntimeError:
            return [], ancestors

    def _averaged(self, call: Call) -> list[Tensor]:
        """The samples of a batch norm's running mean and variance."""
        batch = call.args[0].float()
        variance, mean = torch.var_mean(batch, [axis for axis in range(batch.dim()) if axis != 1])
        momentum = call.args[6]
        return [
            torch.lerp(
                old.values if (old := self._sample_of(x)) else _take(x), _take(new), momentum
            )
            for x, new in zip(call.writes, (mean, variance), strict=True)
        ]

    def _update(self, call: Call) -> None:
        if call.op.stem in BATCH_NORMS:
            results, ancestors = self._averaged(call), frozenset[Tally]()
        else:
            results, ancestors = self._repeat(call, call.writes[0])
        for at, tensor in enumerate(call.writes):
            record = self._memory.record(tensor)
            if not results or tensor.dtype not in FLOATS or not fills_storage(tensor):
                self.forget(record)
            elif self._is_lasting(tensor):
                self._tally(call, tensor, results[at], ancestors)
            else:
                self.forget(record)
                if record.born == self._steps.clock:
                    record.sample = Sample(results[at], _layout(tensor), record.born, ancestors)

    def _tally(
        self, call: Call, tensor: Tensor, values: Tensor, ancestors: frozenset[Tally]
    ) -> None:
        record = self._memory.record(tensor)
        old = self._sample_of(tensor)
        tally = old.tally if old else None
        is_read = any(tensor is each for each in call.reads)
        if tally is None or not (is_read or tally in ancestors):
            self.forget(record)
            if not is_read:
                # Other values take its place, as when a weight is copied from its master.
                values = values.to(tensor.dtype).double()
            start = _take(tensor) if is_read else values
            tally = Tally(record, tensor.dtype, tensor.shape, start, call.place)
        tally.place = call.place
        record.sample = Sample(
            values, _layout(tensor), self._steps.clock, frozenset([tally]), tally
        )
        self._updated[tally] = tensor

    def forget(self, record: Record) -> None:
        """Something other than an update is about to write there."""
        tally = record.sample and record.sample.tally
        if tally is not None and tally in self._long:
            with Unobserved():
                self._judge(tally)
        self._updated.pop(tally, None)
        record.sample = None

    def release_moving_weights(self) -> None:
        """An FP32 weight that has been seen to move is not worth the cost of its tally."""
        for tally, tensor in list(self._updated.items()):
            is_weight = tensor.requires_grad and tensor.dtype is torch.float32
            if is_weight and tally.steps < engine.least_steps_of_updates:
                changed = (_take(tensor) != tally.start).sum().item()
                if 2 * changed > len(tally.start):
                    self.forget(tally.record)
                    tally.record.moves = True

    def end_step(self) -> None:
        """Runs under `Unobserved`."""
        self._follow_rebinding()
        unnamed = {}
        for tally, tensor in self._updated.items():
            tally.steps += 1
            if tally.steps >= engine.least_steps_of_updates:
                tally.real, tally.reference = _take(tensor), tally.record.sample.values
                if tally not in self._long:
                    self._long[tally] = None
                    unnamed[tally.record] = tally
        self._updated.clear()
        for _, name, tensor in self._lasting_tensors() if unnamed else ():
            if (named := unnamed.pop(self._memory.record(tensor), None)) is not None:
                named.name = name
        for tally in [each for each in self._long if each.record.storage() is None]:
            self._judge(tally)

    def finish(self) -> None:
        self.end_step()
        for tally in list(self._long):
            self._judge(tally)

    def _judge(self, tally: Tally) -> None:
        del self._long[tally]
        self._watcher.judge_updates(
            tally.place.site(),
            tally.name or f"a tensor of shape {list(tally.shape)}",
            FLOATS[tally.dtype],
            tally.shape,
            tally.steps,
            *(export(doubles(each)) for each in (tally.start, tally.real, tally.reference)),
        )
