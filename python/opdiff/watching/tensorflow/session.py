"""One watch of a TensorFlow program: a cheap look at each step, and a close one at a few."""

import contextlib
import math
import re
import sys
import traceback
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, record
from tensorflow.python.framework.ops import EagerTensor

from opdiff.tensorflow import kernels
from opdiff.tensorflow.definitions import written_inputs
from opdiff.tensorflow.kernels import Tensor, array_of, name_of_variable
from opdiff.tensorflow.sources import Owner, owner_of
from opdiff.watching.engine import engine
from opdiff.watching.patches import Patches
from opdiff.watching.settings import Settings
from opdiff.watching.tensorflow import checks
from opdiff.watching.tensorflow.entries import (
    Call,
    EagerOp,
    Entry,
    Frames,
    Result,
    origin_of_frames,
)
from opdiff.watching.tensorflow.examiner import Examiner
from opdiff.watching.tensorflow.following import Follower
from opdiff.watching.tensorflow.hooks import Hooks
from opdiff.watching.tensorflow.places import Locator, engine_line
from opdiff.watching.tensorflow.schedule import Schedule
from opdiff.watching.tensorflow.steps import Steps, is_counter, is_loss_scale
from opdiff.watching.tensorflow.tape import Tape
from opdiff.watching.tensorflow.tensors import FLOATS, is_narrow, seems_finite
from opdiff.watching.tensorflow.updates import STEPS_TO_FOLLOW, Updates

# How many elements are kept alive outside a step, and inside one. An entry counts as a few.
_MOST_KEPT = (2**26, 2**31)
_SIZE_OF_AN_ENTRY = 2**11
_SPEAKS_OF_NAN = re.compile(r"\bnans?\b|\binf(s|inity|inite)?\b|finite", re.IGNORECASE)


class Session:
    def __init__(self, settings: Settings, on_divergence: Callable[[bool], None]) -> None:
        """`on_divergence` is told whether inf or NaN has arrived, and may raise."""
        self._settings = settings
        self._on_divergence = on_divergence
        self.watcher = engine.Watcher()
        self.locator = Locator(settings.allow)
        self.is_busy = False  # the ops that run now are opdiff's own
        self._follower = Follower(self.watcher, self.locator)
        self._updates = Updates(self.watcher, self.locator)
        self._steps = Steps()
        self._schedule = Schedule()
        self._hooks = Hooks(self, bool(settings.allow))
        self._patches = Patches()
        self._is_examining = True
        self._has_reported = False
        self._is_ruined = False  # NaN has followed a fault that was finite
        self._op_count = 0
        self._sink_count = 0
        self._types: set[Any] = set()
        self._devices: set[str] = set()
        self._narrow_steps = 0
        self._trace: tuple[Tape, int] | None = None
        # Of the step so far.
        self._log: list[Entry] = []
        self._kept = 0
        self._examiner: Examiner | None = None
        self._is_in_step = False  # a tape has been opened
        self._has_gradients = False
        self._writes_narrow = False
        # By their handles, the variables that eager ops wrote in this step, and in the last.
        self._written: dict[int, tuple[str, Tensor]] = {}
        self._written_before: dict[int, tuple[str, Tensor]] = {}

    def open(self) -> None:
        self._hooks.install(self._patches)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """For opdiff's own work. A fault in it ends the watch, and not the program."""
        was_busy, self.is_busy = self.is_busy, True
        try:
            with context.eager_mode(), record.stop_recording():
                yield
        except Exception as error:
            self.give_up(error)
        finally:
            self.is_busy = was_busy

    def give_up(self, error: Exception) -> None:
        self._is_examining = False
        frame = traceback.extract_tb(error.__traceback__)[-1]
        text = f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}: {error}"
        self.add_gap(engine.GapKind.failure, text, self._hooks.frames())

    def add_gap(self, kind: Any, name: str, frames: Frames) -> None:
        origin = origin_of_frames(frames)
        self.watcher.add_gap(kind, name, engine_line(origin.caller or origin.source))

    @property
    def _looks(self) -> bool:
        return self._is_examining and self._steps.step >= self._settings.from_step

    # What the program does

    def note(self, entry: Entry, size: int = 0) -> None:
        self._log.append(entry)
        self._kept += size + _SIZE_OF_AN_ENTRY

    def note_op(self, entry: EagerOp) -> None:
        self._op_count += 1
        self.note(entry, entry.outputs[0]._num_elements() if entry.outputs else 0)
        if self._kept > _MOST_KEPT[self._is_in_step]:
            self._flush(None)

    def note_write(self, entry: EagerOp) -> None:
        named = dict(zip(entry.attributes[::2], entry.attributes[1::2], strict=True))
        dtype = named.get("dtype") or named.get("T") or tf.int64
        written = []
        for handle in entry.inputs[: written_inputs(entry.type)]:
            known = self._written.get(handle._id) or self._written_before.get(handle._id)
            name, before = known or (name_of_variable(handle), None)
            after = kernels.read_variable(handle, dtype)
            self._written[handle._id] = name, after
            written.append((name, before, after))
            self._kept += after._num_elements()
        self._writes_narrow |= self._has_gradients and is_narrow(after)
        self.note_op(entry._replace(written=written))
        if after._num_elements() == 1:
            self._note_scalar(entry, name, before, after)

    def _note_scalar(self, entry: EagerOp, name: str, before: Tensor | None, after: Tensor) -> None:
        if is_loss_scale(name):
            self._follower.has_scaler = True
            if self._has_gradients if before is None else array_of(after) < array_of(before):
                self._steps.skipped += 1
                self._end_step("eager", float(array_of(after)))
                self._steps.count_steps()
        elif is_counter(name) and array_of(after) > 0:
            is_optimizers = any(owner_of(x.co_filename) is Owner.OPTIMIZER for x, _ in entry.frames)
            if is_optimizers:
                self._steps.is_training = self._steps.has_optimizer = True
                self._end_step("eager")
                self._steps.count_turn(entry.inputs[0]._id)

    def note_tape(self) -> None:
        """An outermost one has been opened, so the step before it is over."""
        if self._has_gradients:
            self._end_step("eager")
            self._steps.count_steps(int(not self._steps.has_optimizer))
        self._steps.is_training = self._is_in_step = True

    def note_results(self, results: Any, sink: Any, name: str, frames: Frames) -> None:
        """With no sink they are gradients."""
        leaves = [getattr(x, "values", x) for x in tf.nest.flatten(results)]
        tensors = [each for each in leaves if isinstance(each, EagerTensor)]
        for tensor in tensors:
            self.note(Result(tensor, sink, name, frames))
        self._sink_count += 1
        self._has_gradients |= sink is None
        if not all(map(seems_finite, tensors)):
            self._doubt((name, *frames[:1]), sink is not None)
        if tensors and sink is engine.Sink.result and not self._is_in_step:
            self._flush(name)
            self._steps.count_call()

    def note_call(self, call: Call) -> None:
        steps = self._steps
        self._op_count += call.op_count
        self._sink_count += 1
        self.note(call, call.size)
        # What eager ops last wrote into those variables no longer holds.
        for written in (self._written, self._written_before) if call.written else ():
            for key in [key for key in written if key in call.written]:
                del written[key]
        self._has_gradients |= call.has_gradients
        trains = call.steps is not None or (
            call.written and self._has_gradients and not call.is_part
        )
        steps.is_training |= bool(trains)
        steps.has_optimizer |= call.steps is not None
        self._writes_narrow |= call.writes_narrow and bool(trains)
        self._follower.has_scaler |= call.loss_scale is not None
        if call.non_finite:
            self._doubt((call.key, call.non_finite), True)
        if trains:
            self._end_training_call(call)
        elif not self._is_in_step and not self._hooks.layer_depth and not call.has_gradients:
            self._flush(call.key)
            steps.count_call()
        elif call.has_gradients and not self._is_in_step and self._kept > _MOST_KEPT[0]:
            self._flush(call.key)

    def _end_training_call(self, call: Call) -> None:
        steps = self._steps
        before, after = call.loss_scale or (1.0, 1.0)
        skipped = round(math.log2(before / after)) if 0 < after < before else 0
        steps.skipped += skipped
        self._end_step(call.key, after if skipped else None)
        if (call.steps or 0) + skipped > 1:
            steps.count_steps((call.steps or 0) + skipped)
        elif call.steps is not None or not steps.has_optimizer:
            steps.count_turn(call.written)

    # Looking

    def _doubt(self, key: Hashable, is_sink: bool) -> None:
        """Something is not finite."""
        if self._looks and self._schedule.is_due_for_doubt(key):
            self._examine(False)
        self._is_ruined |= self._has_reported and is_sink
        self._react()

    def _examine(self, is_sample: bool) -> None:
        step = self._steps.step
        with self.guarded():
            if self._examiner is None:
                keeps = self._settings.checks(step) or self._settings.trace is not None
                tape = Tape(self.locator) if keeps else None
                self._examiner = Examiner(self.watcher, self.locator, self._follower, step, tape)
            examiner = self._examiner
            examiner.is_sample = is_sample
            follows_updates = self._writes_narrow and self._narrow_steps < STEPS_TO_FOLLOW
            examiner.updates = self._updates if follows_updates else None
            entries, self._log = self._log, []
            for entry in entries:
                examiner.take(entry)
            examiner.judge_variables()
            # An entry's attributes must outlive it, since they are known by their identity.
            examiner.examined += [x.attributes for x in entries if isinstance(x, EagerOp)]
            self._types |= examiner.types
            self._devices |= examiner.devices
            if examiner.tape and self._settings.trace is not None:
                self._trace = examiner.tape, step
            if self.watcher.has_diverged:
                self._check(False)

    def _check(self, has_skipped: bool) -> None:
        examiner = self._examiner
        if examiner and examiner.tape and self._settings.checks(examiner.place.step):
            tape, examiner.tape = examiner.tape, None
            checks.check_tape(
                self.watcher, self.locator, self._settings, tape, examiner.place, has_skipped
            )

    def _end_step(self, key: Hashable, lowered_scale: float | None = None) -> None:
        self._is_in_step = self._has_gradients = False
        self._flush(("step", key), lowered_scale)

    def _flush(self, key: Hashable, lowered_scale: float | None = None) -> None:
        """Looks at what is left of the log if there is a reason to, and drops it."""
        step = self._steps.step
        spoilt = [name for name, value in self._written.values() if not seems_finite(value)]
        self._is_ruined |= self._has_reported and bool(spoilt)
        if self._looks:
            is_doubtful = bool(spoilt) and self._schedule.is_due_for_doubt(tuple(spoilt))
            is_wanted = is_doubtful or self._settings.checks(step) or (lowered_scale or 1) < 1
            is_sample = key is not None and self._schedule.is_due_for_sample(key)
            is_sample |= self._writes_narrow and self._narrow_steps < STEPS_TO_FOLLOW
            if is_wanted or is_sample or self._examiner:
                self._examine(not is_wanted)
                self._finish_examining(lowered_scale)
        self._narrow_steps += self._writes_narrow
        if self._written:
            self._written_before, self._written = self._written, {}
        self._log, self._kept, self._examiner, self._writes_narrow = [], 0, None, False
        self._follower.end_step()
        self.locator.end_step()
        self._react()

    def _finish_examining(self, lowered_scale: float | None) -> None:
        with self.guarded():
            tested = self._follower.tested
            if lowered_scale is not None:
                self.watcher.skip_step([mark.taint for mark, _ in tested])
                self.watcher.set_loss_scale(lowered_scale, self._steps.step)
            # A loss scaler of the program's own is known by its test of the gradients.
            self._check(lowered_scale is not None or any(x.may_be_scaled for x, _ in tested))
            self.watcher.end_step()

    def _react(self) -> None:
        if self._is_ruined:
            self._is_ruined = False
            self._on_divergence(True)
        if not self._has_reported and self.watcher.has_diverged:
            self._has_reported, self._is_examining = True, False
            self._on_divergence(self.watcher.has_met_non_finite)

    # The end

    def culprit_frame(self) -> tuple[FrameType, int] | None:
        """The program's current one. A graph's ops have none of their own."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and owner_of(frame.f_code.co_filename) is not Owner.PROGRAM:
            frame = frame.f_back
        return frame and (frame, frame.f_lineno)

    def trace(self) -> bytes | None:
        """The last step that was looked at closely, which is the culprit's if there is one."""
        was_busy, self.is_busy = self.is_busy, True
        try:
            return self._trace and checks.capture_of(*self._trace)
        finally:
            self.is_busy = was_busy

    def close(self, error: BaseException | None) -> None:
        self._on_divergence = lambda _: None
        is_about_nan = isinstance(error, Exception) and bool(_SPEAKS_OF_NAN.search(str(error)))
        if self._looks and (is_about_nan or isinstance(error, AssertionError)):
            self._examine(False)
            with self.guarded():
                if self._examiner:
                    self._examiner.judge_failure()
        if self._has_gradients and self._written and not self._steps.has_optimizer:
            self.note_tape()
        else:
            self._flush("end")
        with self.guarded():
            self._updates.finish()
        self._patches.close()

    def report(self, run: Any) -> Any:
        """Completes what the caller knows of the run."""
        run.from_step = self._settings.from_step
        run.steps = self._steps.step
        run.skipped_steps = self._steps.skipped
        run.ops = self._op_count
        run.devices = sorted(name.lower() for name in self._devices)
        run.is_deferred = True
        run.precision = FLOATS[next((x for x in FLOATS if x in self._types), tf.float32)]
        return self.watcher.report(run, self._sink_count)

    def release(self) -> None:
        self._written_before.clear()
        self._trace = None
