"""One watch of a PyTorch program: the dispatch mode and the hooks, wired to the engine."""

import functools
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from opdiff.watching.engine import engine
from opdiff.watching.patches import Patches
from opdiff.watching.pytorch import blind_spots
from opdiff.watching.pytorch.autocast_cache import AutocastCache
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.checker import Checker
from opdiff.watching.pytorch.deferring import Deferrer
from opdiff.watching.pytorch.examiner import Examiner, Sequel
from opdiff.watching.pytorch.following import Follower
from opdiff.watching.pytorch.memory import Memory, poison
from opdiff.watching.pytorch.mode import Mode
from opdiff.watching.pytorch.modules import Modules
from opdiff.watching.pytorch.ops import Op, Role, kernel_op
from opdiff.watching.pytorch.places import Locator, Place, engine_line
from opdiff.watching.pytorch.sinks import Sinks
from opdiff.watching.pytorch.steps import Steps
from opdiff.watching.pytorch.taping.recorder import Finish
from opdiff.watching.pytorch.tensors import (
    FLOATS,
    Tensor,
    Unobserved,
    doubles,
    range_of,
    tensors_in,
)
from opdiff.watching.pytorch.updates import Updates
from opdiff.watching.settings import Settings

_NARROWEST_FIRST = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    """A fault of opdiff's own ends the watch, and not the program."""

    @functools.wraps(method)
    def guarded(session: "Session", *args: Any) -> Any:
        try:
            return method(session, *args)
        except Exception as error:
            session.give_up(error)
            return None

    return guarded


class Session:
    def __init__(self, settings: Settings, on_divergence: Callable[[bool], None]) -> None:
        """`on_divergence` is told whether inf or NaN has arrived, and may raise."""
        self._settings = settings
        self._on_divergence = on_divergence
        self.watcher = engine.Watcher()
        self._memory = Memory()
        self._modules = Modules()
        self._steps = Steps(self._after_update, self._after_step)
        self.locator = Locator(
            self._memory, self._modules, self._steps, settings.allow, settings.breaks
        )
        self._follower = Follower(self.watcher, self._memory, settings.trace is not None)
        self.sinks = Sinks(self.watcher, self._memory, self._follower, self._modules, self._steps)
        self._examiner = Examiner(self.watcher, self._memory, self._follower, self.sinks)
        self._judge: Examiner | Deferrer = self._examiner
        self._updates = Updates(self.watcher, self._memory, self._steps, self.sinks.lasting_tensors)
        self._autocast = AutocastCache(self._memory, lambda: self.place_here("autocast"))
        self._checker = (
            Checker(self, settings, self._steps, self._modules) if settings.check else None
        )
        self._patches = Patches()
        self._module_hooks = Patches()
        self._mode = Mode(self)
        self._thread = threading.get_ident()
        self._process = os.getpid()
        self.is_examining = False
        self._has_begun = False
        self._has_reported = False
        self._awaits_batch = False
        self._is_ruined = False  # NaN has followed a fault that was finite
        self._op_count = 0
        self._sink_count = 0
        self._types: set[Any] = set()
        self._devices: set[Any] = set()

    def open(self) -> None:
        self._steps.install(self._patches)
        self._hook_modules()
        reference = weakref.WeakMethod(self._stop_examining)
        os.register_at_fork(after_in_child=lambda: (stop := reference()) and stop())
        if self._settings.once_a_step:
            self._defer()
        if self._settings.from_step == 0:
            self._begin()

    def _hook_modules(self) -> None:
        self._module_hooks.close()
        self._module_hooks.callback(register_module_forward_pre_hook(self._enter_module).remove)
        hook = register_module_forward_hook(self._leave_module, with_kwargs=True, always_call=True)
        self._module_hooks.callback(hook.remove)

    def _begin(self) -> None:
        self._has_begun = self.is_examining = True
        self._autocast.install(self._patches)
        blind_spots.cover(self._patches, self.add_gap, self._run_kernel)
        if self._checker is not None:
            self._checker.install(self._patches)
        self._patches.enter_context(self._mode)

    def _defer(self) -> None:
        self._judge = Deferrer(self.watcher, self._memory, self._examiner)

    def _stop_examining(self) -> None:
        self.is_examining = False

    def give_up(self, error: Exception) -> None:
        self._stop_examining()
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(frame.filename)}:{frame.lineno}"  # noqa: PTH119
        self.add_gap(engine.GapKind.failure, f"{type(error).__name__} in {where}: {error}")

    def add_gap(self, kind: Any, name: str) -> None:
        self.watcher.add_gap(kind, name, engine_line(self.locator.here()))

    def place_here(self, name: str) -> Place:
        return self.locator.place(Call(kernel_op(name, (), False), (), {}))

    # Ops

    @property
    def sees_ops(self) -> bool:
        return self.is_examining and self._mode.is_next()

    def note_view(self, op: Op) -> None:
        self.locator.note_view(op)

    def run(self, op: Op, args: Any, kwargs: dict[str, Any], perform: Callable[[], Any]) -> Any:
        prepared = self._before_op(op, args, kwargs)
        if prepared is None:
            return perform()
        finish_taping = self._checker and self._begin_taping(prepared[0])
        try:
            result = perform()
        except Exception as error:
            self._after_refusal(prepared[0], error)
            raise
        if finish_taping:
            self._finish_taping(finish_taping, result)
        self._after_op(*prepared, result)
        self.react()
        return result

    @_guarded
    def _begin_taping(self, call: Call) -> Finish | None:
        return None if self._checker is None else self._checker.begin_op(call)

    @_guarded
    def _finish_taping(self, finish: Finish, result: Any) -> None:
        finish(result)

    @_guarded
    def _check(self, action: Callable[[Checker], None]) -> None:
        if self._checker is not None and self.is_examining:
            action(self._checker)

    def _run_kernel(self, name: str, arguments: dict[str, Any], launch: Callable[[], Any]) -> Any:
        if not self.sees_ops:
            return launch()
        tensors = {key: x for key, x in arguments.items() if isinstance(x, torch.Tensor)}
        with torch._C._DisableTorchDispatch():
            op = kernel_op(name, tuple(tensors), True)
            return self.run(op, list(tensors.values()), {}, launch)

    @_guarded
    def _before_op(self, op: Op, args: Any, kwargs: dict[str, Any]) -> tuple[Call, Sequel | None]:
        call = Call(op, args, kwargs)
        followed_backward = self.locator.follows_backward
        call.place = self.locator.place(call)
        if followed_backward and not self.locator.follows_backward and self._steps.is_by_hand:
            self._settle()
            self._steps.count_update_by_hand()
            call.place = call.place._replace(step=self._steps.step)
        if op.role in (Role.ALLOCATION, Role.ADOPTION):
            return call, None
        self._op_count += 1
        if self._judge is self._examiner and not all(each.is_cpu for each in call.reads):
            self._defer()
        # FSDP's own kernels only copy, so their results are all there is to see.
        if op.kind is engine.OpKind.kernel and not op.name.startswith("fsdp."):
            source = engine_line(call.place.origin.source)
            self.watcher.add_gap(engine.GapKind.kernel, op.name, source)
        elif op.stem == "ones_like" and self._is_seeding_backward():
            self._judge_loss(args[0], call.place)
        for copy, weight in self._autocast.outdated_reads(call):
            self._judge.later(functools.partial(self._mark_stale, call.place), copy, weight)
            if isinstance(self._judge, Deferrer):
                self._judge.must_replay = True
        if call.writes:
            self._updates.before(call)
        return call, self._judge.prepare(call)

    @_guarded
    def _after_op(self, call: Call, sequel: Sequel | None, result: Any) -> None:
        if sequel is None:
            self._note_new_memory(call, result)
            return
        for output in () if call.writes else call.outputs(result):
            self._memory.record(output, self._steps.clock)
            self._types.add(output.dtype)
            self._devices.add(output.device)
        sequel(result)
        if not call.writes:
            self._updates.after(call, result)
        if call.op.stem == "_to_copy":
            self._autocast.note_cast(call, result)

    def _note_new_memory(self, call: Call, result: Any) -> None:
        for tensor in tensors_in(result):
            record = self._memory.record(tensor, self._steps.clock)
            if record.place is None:
                record.place = call.place
            if call.op.role is Role.ALLOCATION and poison(tensor):
                record.allocation = call.place

    @_guarded
    def _after_refusal(self, call: Call, error: Exception) -> None:
        self._judge.flush()
        with Unobserved():
            self.sinks.note_refusal(call, error)

    @staticmethod
    def _is_seeding_backward() -> bool:
        """`backward` begins by making a gradient of ones for the loss."""
        frame: Any = sys._getframe(1)
        while frame.f_code.co_name != "__torch_dispatch__":
            frame = frame.f_back
        return frame.f_back is not None and frame.f_back.f_code.co_name == "_make_grads"

    def _judge_loss(self, loss: Tensor, place: Place) -> None:
        self._sink_count += 1
        self._follower.has_scaler = bool(self._steps.scalers)
        if self._steps.is_by_hand:
            self._modules.adopt_leaves(loss)
        self._judge.later(self.watcher.end_step)
        judge = functools.partial(self.sinks.judge, sink=engine.Sink.loss, name="", place=place)
        for part in tensors_in(loss):
            self._judge.later(judge, part)

    def _mark_stale(self, place: Place, copy: Tensor, weight: Tensor) -> None:
        names = (name for _, name, each in self.sinks.lasting_tensors() if each is weight)
        current = doubles(weight).clone()
        event = engine.Event.stale_copy
        taint = self._follower.mark(event, place, next(names, "a weight"), copy, current)
        block = self._autocast.block
        taint.describe([], [], block and block.site())
        self._follower.marks.write(copy, taint, current)

    # Modules and steps

    def _is_in_program(self) -> bool:
        is_ours = threading.get_ident() == self._thread or torch._C._current_autograd_node()
        return bool(is_ours) and not torch.compiler.is_compiling()

    def _enter_module(self, module: Any, args: Any) -> None:
        if not self._has_begun and self._steps.has_optimizer:
            self._module_hooks.close()
        elif self._is_in_program():
            self._note_entry(module, args)
        elif self.is_examining and not torch.compiler.is_compiling():
            self.add_gap(engine.GapKind.thread, "a module")

    @_guarded
    def _note_entry(self, module: Any, args: Any) -> None:
        if self._has_begun and not self._modules.is_running:
            self._mode.reassert()
        if not self._modules.is_running:
            self._check(lambda checker: checker.note_call(module))
            is_loss = isinstance(module, torch.nn.modules.loss._Loss)
            self._awaits_batch = not is_loss and torch._C._current_autograd_node() is None
        # This hook is not shown keyword arguments, so a submodule may be the first to tell.
        if self._awaits_batch and (inputs := tensors_in(args)):
            self._awaits_batch = False
            self._set_batch(tuple(inputs[0].shape))
        self._modules.enter(module)

    def _set_batch(self, shape: tuple[int, ...]) -> None:
        self._judge.later(lambda: setattr(self._follower, "batch", shape))

    def _leave_module(self, module: Any, args: Any, *rest: Any) -> None:
        """After an error in the module, PyTorch leaves the keyword arguments out."""
        if not self._is_in_program() or (name := self._modules.leave(module)) is None:
            return
        if torch._C._current_autograd_node() is not None or len(rest) < 2:
            return
        if self._has_begun and os.getpid() == self._process:
            self._note_result(name, rest[-1])
        if not self._modules.is_running:
            self._check(lambda checker: checker.note_result(name.path, *rest))
            self.react()
            self._steps.count_call(module)

    @_guarded
    def _note_result(self, name: Any, result: Any) -> None:
        is_outermost = not self._modules.is_running
        with Unobserved():
            tensors = tensors_in(result)
        floats = [each for each in tensors if each.dtype in FLOATS]
        if not self.is_examining:
            if is_outermost and self._has_reported:
                self._is_ruined = any(range_of(each).has_nan for each in floats)
            return
        for tensor in floats:
            self._judge.add_range(name.label, self._steps.step, tensor)
        if not is_outermost:
            return
        self._sink_count += 1
        place = self.place_here(name.path)
        judge = functools.partial(
            self.sinks.judge, sink=engine.Sink.result, name=name.path, place=place
        )
        for at, tensor in enumerate(tensors):
            self._judge.later(functools.partial(judge, may_be_a_cache=at > 0), tensor)
        is_training = self._steps.has_optimizer and torch.is_grad_enabled()
        if self._judge is self._examiner or not is_training:
            self._settle()

    def _settle(self) -> None:
        self._judge.flush()
        with Unobserved():
            self.sinks.judge_state()

    def _after_update(self) -> None:
        if self.is_examining:
            self._sink_count += 1
            self._mode.reassert()
            _guarded(Session._settle)(self)
            self._check(Checker.end_step)
            self.react()

    def _after_step(self) -> None:
        if self.is_examining:
            self._end_step()
        elif not self._has_begun and self._steps.step >= self._settings.from_step:
            if self._steps.has_optimizer:
                self._hook_modules()
            self._begin()

    @_guarded
    def _end_step(self) -> None:
        self.watcher.end_step()
        self.locator.end_step()
        with Unobserved():
            if self._judge is self._examiner:
                self._updates.release_moving_weights()
            self._updates.end_step()

    def react(self) -> None:
        if self._is_ruined:
            self._is_ruined = False
            self._on_divergence(True)
        if self._has_reported or not self.watcher.has_diverged:
            return
        # The NaN may come from a faulty kernel, which only the check can tell.
        self._check(Checker.judge)
        self._has_reported = True
        self._stop_examining()
        self._on_divergence(self.watcher.has_met_non_finite)

    # The end

    def judge_replay(self) -> None:
        """Whatever the ops so far have marked counts as the program's result."""
        place = self.place_here("replay")
        self._sink_count += 1
        self._judge.flush()
        with Unobserved():
            for tensor in reversed(self._memory.marked_tensors()):
                self.sinks.judge(tensor, engine.Sink.replay, "", place)

    def culprit_frame(self) -> tuple[FrameType, int] | None:
        """With the line that it ran then. If it is gone, the program's current frame."""
        evidence, frames = self.watcher.evidence, self.locator.frames
        if evidence is not None and frames is not None and evidence.place.origin.source:
            frame = frames.get(evidence.place.origin.frame_key)
            if frame is not None:
                return frame, evidence.place.origin.source[1]
        frame = self.locator.user_frame()
        return frame and (frame, frame.f_lineno)

    @_guarded
    def _judge_the_rest(self, error: BaseException | None) -> None:
        self._settle()
        self._check(Checker.judge)
        with Unobserved():
            self.sinks.judge_ending(error)
            self._updates.finish()

    def close(self, error: BaseException | None) -> None:
        self._module_hooks.close()
        self._patches.close()
        if self.is_examining:
            self._judge_the_rest(error)
        self._stop_examining()

    def report(self, run: Any) -> Any:
        """Completes what the caller knows of the run."""
        run.from_step = self._settings.from_step
        run.steps = self._steps.step
        run.skipped_steps = self._examiner.skipped_steps
        run.ops = self._op_count
        run.devices = sorted(map(str, self._devices))
        run.is_deferred = self._judge is not self._examiner
        narrowest = (each for each in _NARROWEST_FIRST if each in self._types)
        run.precision = FLOATS[next(narrowest, torch.float32)]
        return self.watcher.report(run, self._sink_count)

    def release(self) -> None:
        self._autocast.clear()
        self._modules.leaves.clear()
        self._memory.clear()
