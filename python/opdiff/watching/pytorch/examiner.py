"""The quick look at every op, which leaves only the doubtful ones to the follower."""

import math
from collections.abc import Callable
from typing import Any

import torch

from opdiff.watching.engine import engine
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.following import Follower
from opdiff.watching.pytorch.marks import Operand
from opdiff.watching.pytorch.memory import Memory
from opdiff.watching.pytorch.ops import Role
from opdiff.watching.pytorch.sinks import Sinks
from opdiff.watching.pytorch.tensors import FLOATS, WHOLES, Tensor, Unobserved, fills_storage

_MOVES = (engine.OpKind.movement, engine.OpKind.fill)

# Fewer elements are read in less time than a forecast takes.
_WORTH_A_FORECAST = 2**16

# Looks at an op's result, once the op has run.
Sequel = Callable[[Any], None]


def _nothing(result: Any) -> None:
    pass


class Examiner:
    """Examines each op at once, which needs its tensors on the host."""

    def __init__(self, watcher: Any, memory: Memory, follower: Follower, sinks: Sinks) -> None:
        self._watcher = watcher
        self._memory = memory
        self._follower = follower
        self._sinks = sinks
        self._node_number = -1
        self.skipped_steps = 0

    def prepare(self, call: Call) -> Sequel:
        """Comes before the op, which may destroy its operands."""
        self._sinks.count_op()
        role = call.op.role
        if role is not Role.COMPUTATION:
            return self._prepare_other(call)
        self._note_forward_values(call)
        if not call.op.takes_lists:
            return self._prepare_computation(call)
        found_inf = call.kwargs.get("found_inf")
        with Unobserved():
            if found_inf is not None and found_inf.item():
                return _nothing
        sequels = [self._prepare_computation(piece) for piece in call.pieces()]

        def all_sequels(result: Any) -> None:
            for at, sequel in enumerate(sequels):
                if not self._watcher.has_diverged:
                    sequel(result and result[at])

        return all_sequels

    def later(self, action: Callable[..., None], *tensors: Tensor) -> None:
        """Acts on these tensors when their turn to be examined comes, which is now."""
        with Unobserved():
            action(*tensors)

    def add_range(self, name: str, step: int, tensor: Tensor) -> None:
        record = self._memory.record(tensor)
        found = record.range if self._is_exact(tensor) else self._memory.measure(tensor, record)
        self._watcher.add_range(name, step, FLOATS[tensor.dtype], found)

    def _is_exact(self, tensor: Tensor) -> bool:
        """Whether its recorded range is that of its values, and so fit to plot."""
        is_known = self._memory.has_range(tensor) and not self._memory.record(tensor).is_forecast
        return is_known and fills_storage(tensor) and not tensor.is_leaf

    def flush(self) -> None:
        pass

    def _note_forward_values(self, call: Call) -> None:
        values = self._follower.forward_values
        if call.place.node_number != self._node_number:
            self._node_number = call.place.node_number
            values.clear()
        if call.place.node:
            for tensor in call.reads:
                place = self._memory.record(tensor).place
                is_forward = place is not None and place.phase is engine.Phase.forward
                is_seed = is_forward and place.op.stem == "ones_like"
                is_new = is_forward and not is_seed and not any(x is tensor for x in values)
                if is_new and tensor.dtype in FLOATS and len(values) < 3:
                    values.append(tensor)

    def _is_marked(self, call: Call) -> bool:
        for tensor in call.reads + call.writes:
            record = self._memory.record(tensor)
            if record.mark is not None or record.delivery is not None:
                return True
        return False

    def _prepare_computation(self, call: Call) -> Sequel:
        is_marked = self._is_marked(call)
        if call.place.phase is engine.Phase.optimizer and self._watcher.has_ruined_number:
            is_marked = True
        if not call.writes:
            if call.op.formula is not None and not is_marked:
                return lambda result: self._foresee_or_check(call, result)
            return lambda result: self._check(call, result, None, is_marked)
        if not is_marked and not call.lost_constants(call.writes[0].dtype):
            if self._only_moves(call):
                return lambda result: self._note_writes(call, None)
            expected = self._forecast(call)
            if expected is not None and call.op.formula is not engine.Formula.adaptive_update:
                return lambda result: self._note_writes(call, expected)
            if expected is not None:
                return lambda result: self._check(call, result, None, False)
            if call.op.kind is engine.OpKind.normalisation:
                return self._prepare_normalisation(call)
        with Unobserved():
            operands = self._follower.operands(call)
        return lambda result: self._check(call, result, operands, is_marked)

    def _prepare_normalisation(self, call: Call) -> Sequel:
        """It writes only its small statistics, so its large input can be read afterwards."""
        with Unobserved():
            before = {id(each): each.clone() for each in call.writes}

        def check(result: Any) -> None:
            self._check(call, result, None, False, before)

        return check

    def _foresee_or_check(self, call: Call, result: Any) -> None:
        """A large result need not be read if its operands' ranges prove it finite."""
        output = result[0] if call.op.takes_lists and isinstance(result, list) else result
        is_large = isinstance(output, torch.Tensor) and output.numel() >= _WORTH_A_FORECAST
        if is_large and call.is_dense and output.dtype in FLOATS and output.layout is torch.strided:
            is_known = all(x.dtype in FLOATS and self._memory.has_range(x) for x in call.reads)
            if is_known and not call.lost_constants(output.dtype):
                terms = call.terms(self._memory.bounds)
                expected = engine.forecast(call.op.formula, *terms, FLOATS[output.dtype])
                if expected is not None:
                    self._note_range(call, output, expected)
                    return
        self._check(call, result, None, False)

    def _only_moves(self, call: Call) -> bool:
        """Whether it writes in place only what it was given, so that it can be no suspect."""
        if call.op.is_random and not call.reads and not call.op.is_foreign:
            return True
        if call.op.kind not in _MOVES or call.argument("accumulate") or call.argument("reduce"):
            return False
        target = call.writes[0]
        if target.dtype not in FLOATS or any(math.isnan(x) for _, x in call.numbers()):
            return target.dtype in WHOLES
        sources = [x for x in call.reads if x is not target and x.dtype not in WHOLES]
        if any(self._memory.record(each).allocation is not None for each in sources):
            sources_are_finite = all(self._memory.bounds(each).is_finite for each in sources)
            if not sources_are_finite:
                return False
        return all(
            not (found := self._memory.bounds(each)).has_nan
            and (each.dtype is target.dtype or self._fits(found, target))
            for each in sources
        ) and (target.dtype is not torch.float16 or len(sources) > 0 or call.op.stem != "copy")

    @staticmethod
    def _fits(found: Any, target: Tensor) -> bool:
        dtype = FLOATS[target.dtype]
        return bool(engine.only_passes_infinities(engine.Formula.same, [found], 1, dtype))

    def _forecast(self, call: Call) -> Any:
        """A range that holds the result, if that is sure to be finite."""
        dtype = FLOATS.get(call.writes[0].dtype)
        if call.op.formula is None or dtype is None:
            return None
        expected = engine.forecast(call.op.formula, *call.terms(self._memory.bounds), dtype)
        if expected is not None:
            return expected
        # Forecasts that rest on forecasts widen, until they are measured again.
        memory = self._memory
        terms = call.terms(lambda tensor: memory.measure(tensor, memory.record(tensor)))
        return engine.forecast(call.op.formula, *terms, dtype)

    def _note_writes(self, call: Call, expected: Any) -> None:
        for tensor in call.writes:
            self._note_range(call, tensor, expected)

    def _note_range(self, call: Call, tensor: Tensor, expected: Any) -> None:
        is_exact = call.op.stem == "relu" and expected is not None and self._is_exact(call.args[0])
        if is_exact:
            before = self._memory.bounds(call.args[0])
            expected = engine.Range(max(before.low, 0), max(before.high, 0), False, False)
        record = self._memory.record(tensor)
        record.place = call.place
        record.range = expected if fills_storage(tensor) else None
        record.dtype, record.is_forecast = tensor.dtype, not is_exact

    def _check(
        self,
        call: Call,
        result: Any,
        operands: list[Operand] | None,
        is_marked: bool,
        before: dict[int, Tensor] | None = None,
    ) -> None:
        outputs = call.outputs(result)
        is_doubtful, swallows_nan = is_marked, False
        lost: list[Any] = []
        records = [self._memory.record(each) for each in outputs]
        for output, record in zip(outputs, records, strict=True):
            record.range = None
            if output.dtype not in WHOLES:
                found = self._memory.measure(output, record)
                if found.has_nan or (found.has_inf and not self._passes_infinities(call, output)):
                    is_doubtful = True
                if found.low <= 1 and found.high >= -1:
                    constants = call.lost_constants(output.dtype)
                    lost += [each for each in constants if found.low <= each.stored <= found.high]
            elif any(
                self._memory.bounds(each).has_nan for each in self._memory.allocated(call.reads)
            ):
                is_doubtful = swallows_nan = True
        if is_doubtful or lost:
            with Unobserved():
                if operands is None:
                    operands = self._operands_afterwards(call, before)
                for operand in operands if swallows_nan else ():
                    self._follower.claim(operand, call.place, call)
                self._follower.follow(call, operands, outputs, lost)
                if outputs and outputs[0].dtype is torch.bool:
                    self._sinks.note_test(call.op.type, operands, call.place)
                self._sinks.judge_ruined_weights(call)
        for record in records:
            record.place = call.place

    def _operands_afterwards(self, call: Call, before: dict[int, Tensor] | None) -> list[Operand]:
        operands = self._follower.operands(call)
        for operand in operands:
            if before and id(operand.tensor) in before:
                operand.value = before[id(operand.tensor)]
                operand.range = self._memory.bounds(operand.value)
        if call.writes and not before:
            # The forecast rested on a range that code outside PyTorch had outdated.
            return [each for each in operands if not any(each.tensor is x for x in call.writes)]
        return operands

    def _passes_infinities(self, call: Call, output: Tensor) -> bool:
        """Whether the infinities in its result are only a mask's, handed on."""
        op = call.op
        if call.writes or output.dtype not in FLOATS:
            return False
        if self._memory.allocated(call.reads):
            return False
        is_given = any(math.isinf(x) for _, x in call.numbers())
        if not is_given and not any(self._memory.bounds(each).has_inf for each in call.reads):
            return False
        if op.formula is not None:
            terms = call.terms(self._memory.bounds)
            return bool(engine.only_passes_infinities(op.formula, *terms, FLOATS[output.dtype]))
        is_same_type = all(x.dtype is output.dtype or x.dtype in WHOLES for x in call.reads)
        limit = torch.finfo(output.dtype).max
        numbers_fit = all(math.isinf(x) or abs(x) <= limit for _, x in call.numbers())
        return (
            op.kind in _MOVES and is_same_type and numbers_fit and not call.argument("accumulate")
        )

    def _prepare_other(self, call: Call) -> Sequel:
        role = call.op.role
        if role is Role.NUMBER:
            if call.reads and self._is_marked(call):
                self.later(lambda tensor: self._sinks.escape(tensor, call.place), call.reads[0])
            return _nothing
        if role is Role.COLLECTIVE:
            return self._prepare_collective(call)
        if role is Role.UNSCALE:
            return self._prepare_unscale(call)
        return lambda result: self._update_scale(call)

    def _prepare_collective(self, call: Call) -> Sequel:
        with Unobserved():
            taint, offset = self._follower.send(call) if self._is_marked(call) else (None, None)

        def expect(result: Any) -> None:
            for tensor in call.outputs(result):
                self._follower.expect(tensor, call.place, taint, offset)

        return expect

    def _prepare_unscale(self, call: Call) -> Sequel:
        gradients = call.writes[:-1]
        records = [self._memory.record(each) for each in gradients]
        with Unobserved():
            for record in records:
                self._follower.receive(record)

        def unscale(result: Any) -> None:
            with Unobserved():
                is_skipped = bool(call.argument("found_inf").item())
                factor = call.argument("inv_scale").item()
                marks = {id(x.mark): x.mark for x in records if x.mark is not None}.values()
                if is_skipped:
                    self._watcher.skip_step([each.taint for each in marks])
                for record in records:
                    record.range = None
                    if is_skipped:
                        self._follower.marks.drop_shadow(record)
                for mark in marks:
                    if mark.shadow is not None:
                        mark.shadow = mark.shadow * factor

        return unscale

    def _update_scale(self, call: Call) -> None:
        self._note_writes(call, None)
        with Unobserved():
            self.skipped_steps += bool(call.argument("found_inf").item())
            self._watcher.set_loss_scale(call.args[0].item(), max(call.place.step - 1, 0))
