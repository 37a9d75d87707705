"""Goes through a step's entries op by op. A function's call is run again for that."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from opdiff.tensorflow import kernels
from opdiff.tensorflow.definitions import READS, op_definition
from opdiff.tensorflow.events import Cell, Event, Link, Op
from opdiff.tensorflow.kernels import Tensor, name_of_variable
from opdiff.tensorflow.lists import Lists
from opdiff.tensorflow.replay import Lost, Scope
from opdiff.watching.engine import engine
from opdiff.watching.tensorflow.entries import (
    Call,
    Constant,
    EagerOp,
    Entry,
    Rerun,
    Result,
    Seed,
    origin_of_frames,
)
from opdiff.watching.tensorflow.following import Follower
from opdiff.watching.tensorflow.places import FORWARD, Locator
from opdiff.watching.tensorflow.sinks import Sinks
from opdiff.watching.tensorflow.steps import is_counter, is_loss_scale
from opdiff.watching.tensorflow.tape import Tape
from opdiff.watching.tensorflow.tensors import (
    distance,
    doubles,
    is_float,
    is_number,
    seems_finite,
)
from opdiff.watching.tensorflow.updates import Updates

# One call may hold a whole epoch. Without a reason to look, only its beginning is looked at.
_MOST_OPS_OF_A_SAMPLE = 50_000
_MOST_TENSORS_OF_A_TAPE = 500_000


class Examiner:
    """It lasts for one step."""

    def __init__(
        self, watcher: Any, locator: Locator, follower: Follower, step: int, tape: Tape | None
    ) -> None:
        self._watcher = watcher
        self._locator = locator
        self._follower = follower
        self.sinks = Sinks(watcher, follower)
        self.tape = tape
        self.updates: Updates | None = None
        self.is_sample = False
        self.types: set[Any] = set()
        self.examined: list[Any] = []
        self.devices: set[str] = set()
        self.place = Op("the program", "the program", {}, [], [], phase=FORWARD, step=step)
        self._step = step
        self._op_count = 0
        self._lists = Lists()
        self._cells: dict[int, Cell] = {}  # of eager ops, by their handles
        self._forward: dict[int, Op] = {}  # by the identity of their attributes
        self._ruined: set[Cell] = set()  # that the running call has left with inf or NaN
        self._counter: Cell | None = None

    def take(self, entry: Entry) -> None:
        if isinstance(entry, EagerOp):
            self._take_eager_op(entry)
        elif isinstance(entry, Call):
            self._take_call(entry)
        elif isinstance(entry, Constant):
            self._follower.wanted[entry.tensor._id] = entry.wanted
        elif isinstance(entry, Seed) and self.tape:
            self.tape.label(entry.tensor, "ones")
        elif isinstance(entry, Result):
            self.place = replace(self.place, origin=origin_of_frames(entry.frames))
            self._judge_result(entry.tensor, entry.sink, entry.name)

    def judge_variables(self) -> None:
        written = [x for x in self._cells.values() if x.value is not x.first_value]
        self.sinks.judge_variables(written, self.place)

    def judge_failure(self) -> None:
        """The program has stopped over inf or NaN: in what it tested, or else made last."""
        tested = self._follower.tested
        for mark, tensor in tested[:1] or filter(None, [self._follower.latest]):
            self.sinks.judge_refused(mark, tensor, self.place.step)

    def _judge_result(self, tensor: Tensor, sink: Any, name: str) -> None:
        if sink is not None:
            self.sinks.judge(tensor, sink, name, self.place)
        if self.tape:
            self.tape.add_output(tensor)

    # Events

    def _emit(self, event: Event) -> None:
        if isinstance(event, Link):
            self._link(event)
        elif any(each.dtype == tf.variant for each in event.inputs + event.outputs):
            self._locator.place(event, self._step)
            for each in self._lists.explain(event):
                self._emit(each)
        else:
            self._take_op(event)

    def _link(self, link: Link) -> None:
        self._lists.link(link)
        if is_number(link.source) and is_number(link.result):
            self._locator.follow_link(link)
            self._follower.follow_link(link)
            if self.tape:
                self.tape.add_link(link)

    def _take_op(self, op: Op) -> None:
        self._locator.place(op, self._step)
        for cell in op.written:
            cell.is_trained |= op.phase is not FORWARD
        for tensor in op.outputs[:1]:
            self.types.add(tensor.dtype)
            self.devices.add(tensor.device.rpartition("device:")[2])
        self._follower.follow(op)
        if self.tape:
            self.tape.add(op)
        if self.updates:
            self.updates.add(op)

    # Eager ops

    def _cell(self, handle: Tensor, value: Tensor) -> Cell:
        if handle._id not in self._cells:
            self._cells[handle._id] = Cell(name_of_variable(handle), value, value, handle._id)
            if self.tape:
                self.tape.label(value, self._cells[handle._id].name)
        return self._cells[handle._id]

    def _take_eager_op(self, entry: EagerOp) -> None:
        inputs, outputs = list(entry.inputs), list(entry.outputs or [])
        if op_definition(entry.type) is None or not all(map(tf.is_tensor, inputs)):
            return
        attributes = kernels.attributes_of_eager_op(entry.type, entry.attributes or ())
        op = Op(entry.scope + entry.type, entry.type, attributes, inputs, outputs)
        op.origin = origin_of_frames(entry.frames)
        if entry.undoes is None:
            self._forward[id(entry.attributes)] = replace(op, inputs=[], outputs=[])
        else:
            forward = self._forward.get(id(entry.undoes), self.place)
            op.name = f"gradient_tape/{forward.name.rpartition('/')[0]}/{op.type}".replace(
                "//", "/"
            )
            op.origin = op.origin if op.origin.source else forward.origin
        if entry.type in READS:
            self._take_read(op)
        elif entry.written:
            self._take_write(op, entry)
        else:
            is_seeded = entry.type.startswith("Stateless")
            op.is_opaque = is_seeded or (op_definition(op.type).is_stateful and bool(outputs))
            op.is_opaque &= not entry.type.startswith("CheckNumerics")
            self._emit(op)
            if entry.type.startswith("CheckNumerics") and outputs:
                self._link(Link(inputs[0], outputs[0]))

    def _take_read(self, op: Op) -> None:
        handle, value = op.inputs[0], op.outputs[0]
        if op.type == "ReadVariableOp":
            cell = self._cell(handle, value)
            cell.is_weight |= not op.origin.is_in_optimizer
            if cell.value is not value:
                self._link(Link(cell.value, value))

    def _take_write(self, op: Op, entry: EagerOp) -> None:
        for at, (_, before, after) in enumerate(entry.written):
            is_known = before is not None or op.inputs[at]._id in self._cells
            cell = self._cell(op.inputs[at], tf.zeros_like(after) if before is None else before)
            op.is_opaque |= not is_known and op.type != "AssignVariableOp"
            op.inputs[at], cell.value = cell.value, after
            op.written.append(cell)
        op.outputs = [after for _, _, after in entry.written] + op.outputs
        self._emit(op)

    # Calls

    def _take_replayed(self, op: Op) -> None:
        self._op_count += 1
        if self.is_sample and self._op_count > _MOST_OPS_OF_A_SAMPLE:
            raise Lost("it is too long")
        if self.tape and self.tape.size > _MOST_TENSORS_OF_A_TAPE:
            raise Lost(f"it has over {_MOST_TENSORS_OF_A_TAPE} tensors")
        self._emit(op)
        if op.written and op.iterations:
            self._follow_steps_in_loop(op)

    def _follow_steps_in_loop(self, op: Op) -> None:
        cell = op.written[0]
        if self._counter is None and is_counter(cell.name):
            self._counter = cell
        is_skip = is_loss_scale(cell.name) and doubles(op.outputs[0]) < doubles(op.inputs[0])
        self._step += int(cell is self._counter or is_skip)
        # The rest of the loop would only carry the NaN on.
        mark = self._follower.marks.get(op.outputs[0]._id)
        if cell in self._ruined and mark and mark.taint.has_nan:
            self.sinks.judge_variables([replace(cell, value=op.outputs[0])], op)
            if self._watcher.has_diverged:
                raise Lost("it has diverged")

    def _take_call(self, call: Call) -> None:
        rerun = call.rerun()
        origin = origin_of_frames(call.frames)
        kind = f"the compiled {call.name}" if call.is_compiled else call.name
        self.place = replace(self.place, name=call.name, type=kind, origin=origin)
        self._prepare(rerun)
        start = self.tape.size if self.tape else 0
        replay, replayed = rerun.start(self._take_replayed), None
        self._step = self.place.step
        try:
            replayed = rerun.run(replay, Scope(origin=origin))
        except Lost as lost:
            if self.tape and not self._watcher.has_diverged:
                reason = f"{call.name} could not be followed, since {lost}"
                self._watcher.add_gap(engine.GapKind.unchecked_step, reason, None)
        if call.has_failed or self._watcher.has_diverged:
            return
        values = [x.value if isinstance(x, Cell) else x for x in replayed or []]
        results = list(zip(values or [None] * len(rerun.results), rerun.results, strict=True))
        if self.tape and replayed is not None and not self._is_borne_out(results, rerun):
            self._record_what_was_returned(call, replay.is_faithful, start, results, rerun)
        for source, real in results:
            self._adopt(source, real, call.is_part)
        for cell, real in rerun.written.items():
            self._adopt(cell.value if replayed is not None else None, real, False)
            cell.value = real
        self._judge_call(call, rerun)

    def _prepare(self, rerun: Rerun) -> None:
        self._ruined = {cell for cell, real in rerun.written.items() if not seems_finite(real)}
        shapes = [x.shape for x in rerun.arguments if is_number(x) and x.shape.rank]
        self._follower.batch = tuple(shapes[0].as_list()) if shapes else ()
        for cell in rerun.cells:
            if self.tape and is_number(cell.value):
                self.tape.label(cell.value, cell.name)
            known = self._cells.get(cell.key)
            if known is not None:
                cell.is_weight = known.is_weight
                self._link(Link(known.value, cell.value))

    def _adopt(self, replayed: Any, real: Any, is_part: bool) -> None:
        """The program is judged by what it really got, whatever the replay made of it."""
        if not tf.is_tensor(real):
            return
        if tf.is_tensor(replayed):
            self._link(Link(replayed, real))
        if is_part or real._id in self._follower.marks or seems_finite(real):
            return
        has_recurred = is_float(replayed) and not seems_finite(replayed)
        if not has_recurred and not self._follower.range_of(real).is_finite:
            self._follower.mark(engine.Event.kernel, self.place, "result", real)

    def _judge_call(self, call: Call, rerun: Rerun) -> None:
        for real in [] if call.is_part else filter(is_number, rerun.results):
            is_loss = call.has_gradients and call.written and real.shape.rank == 0
            is_loss = is_loss and not self._locator.is_gradient(real)
            sink = engine.Sink.loss if is_loss else engine.Sink.result
            self._judge_result(real, sink, call.name)
        self.sinks.judge_variables(rerun.written, self.place)
        self._cells.update(
            (cell.key, replace(cell, first_value=cell.value)) for cell in rerun.cells
        )

    def _is_borne_out(self, results: list[tuple[Any, Any]], rerun: Rerun) -> bool:
        """Whether the call gave what its ops give one by one, so that those can stand for it."""
        tolerance = 1e-2 if {tf.float16, tf.bfloat16} & self.types else 5e-4
        for replayed, real in results:
            if (
                is_float(replayed)
                and is_float(real)
                and self.tape
                and self.tape.is_smooth(replayed)
            ):
                values = doubles(real)
                size = np.linalg.norm(values[np.isfinite(values)])
                allowance = 5 if self._locator.is_gradient(replayed) else 1
                if distance(doubles(replayed), values) > allowance * tolerance * size:
                    return False
                self.tape.add_output(replayed)
        apart = moved = 0.0
        for cell, real in rerun.written.items():
            if cell.is_trained and is_float(cell.value) and real.shape.rank:
                apart = math.hypot(apart, distance(doubles(cell.value), doubles(real)))
                moved = math.hypot(moved, distance(doubles(real), doubles(cell.first_value)))
        return apart <= moved / 2

    def _record_what_was_returned(
        self, call: Call, is_faithful: bool, start: int, results: list[Any], rerun: Rerun
    ) -> None:
        assert self.tape is not None
        if not is_faithful and not call.is_compiled:
            # These were the program's own kernels, only on other random numbers.
            for replayed, _ in results:
                if is_number(replayed):
                    self.tape.add_output(replayed)
            return
        self.tape.forget_recording(start)
        if not is_faithful:
            reason = f"the random numbers that {call.name} drew are unknown"
            self._watcher.add_gap(engine.GapKind.unchecked_step, reason, None)
            return
        for replayed, real in results:
            if is_number(replayed) and is_number(real):
                self.tape.record_result(replayed, real)
        for cell, real in rerun.written.items():
            self.tape.record_update(cell, real)
