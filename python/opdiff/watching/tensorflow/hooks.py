"""All the places at which TensorFlow and Keras are intercepted."""

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

import tensorflow as tf
from tensorflow.python.client import session as sessions
from tensorflow.python.eager import context, record
from tensorflow.python.framework import constant_op, op_callbacks

from opdiff.tensorflow.definitions import is_backward, written_inputs
from opdiff.tensorflow.kernels import AttrValue
from opdiff.tensorflow.sources import Owner, owner_of
from opdiff.watching.block import Diverged
from opdiff.watching.engine import engine
from opdiff.watching.patches import Patches
from opdiff.watching.tensorflow.backward import BackwardPass
from opdiff.watching.tensorflow.entries import Constant, EagerOp, Frames, Seed, origin_of_frames
from opdiff.watching.tensorflow.following import WANTED
from opdiff.watching.tensorflow.function_calls import WatchedFunction
from opdiff.watching.tensorflow.graph_runs import WatchedSession
from opdiff.watching.tensorflow.places import IN_BACKWARD_PASS
from opdiff.watching.tensorflow.tensors import is_narrow

if TYPE_CHECKING:
    from opdiff.watching.tensorflow.session import Session

_KERAS_CLASSES = {
    "keras.src.layers.layer": ("Layer", engine.Sink.result),
    "keras.src.losses.loss": ("Loss", engine.Sink.loss),
    "tf_keras.src.engine.base_layer": ("Layer", engine.Sink.result),
}
_UNDO = BackwardPass.undo.__code__
_FRAMEWORK, _PROGRAM = Owner.FRAMEWORK, Owner.PROGRAM


class Hooks:
    def __init__(self, session: "Session", keeps_all_frames: bool) -> None:
        self._session = session
        self._keeps_all_frames = keeps_all_frames
        self._thread = threading.get_ident()
        self._backward = BackwardPass(self._note_seeds)
        self._functions: dict[bytes, WatchedFunction | None] = {}
        self._sessions: weakref.WeakKeyDictionary[Any, WatchedSession] = weakref.WeakKeyDictionary()
        self._owners: dict[str, Owner] = {}
        self._context: Any = None
        self.layer_depth = 0

    def install(self, patches: Patches) -> None:
        def wrap(owner: Any, name: str, hook: Callable[..., Any]) -> None:
            original = getattr(owner, name)

            # It keeps the original's module, so AutoGraph leaves it alone too.
            @functools.wraps(original)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                return hook(original, *args, **kwargs)

            patches.replace(owner, name, wrapper)

        def wrap_keras(name: str, sink: Any, module: Any) -> None:
            wrap(getattr(module, name), "__call__", functools.partial(self._call_layer, sink))

        self._context = context.context()
        patches.callback(self._release_functions)
        op_callbacks.add_op_callback(self._after_op)
        patches.callback(op_callbacks.remove_op_callback, self._after_op)
        self._backward.install(patches)
        wrap(context.Context, "call_function", self._call_function)
        patches.precede(context.Context, "remove_function", self._release_function)
        wrap(sessions.BaseSession, "run", self._run_session)
        wrap(constant_op, "_constant_impl", self._make_constant)
        wrap(tf.GradientTape, "__enter__", self._enter_tape)
        wrap(tf.GradientTape, "gradient", self._take_gradient)
        for module, (name, sink) in _KERAS_CLASSES.items():
            patches.once_imported(module, functools.partial(wrap_keras, name, sink))

    @property
    def _is_in_program(self) -> bool:
        return not self._session.is_busy and threading.get_ident() == self._thread

    @property
    def _is_eager_program(self) -> bool:
        return self._is_in_program and context.executing_eagerly()

    def frames(self) -> Frames:
        """Up to the program's own line. In a backward pass, only those of a custom gradient."""
        frame: FrameType | None = sys._getframe(1)
        found, owners = [], self._owners
        # This loop runs for every frame of every eager op.
        while frame is not None and (code := frame.f_code) is not _UNDO:
            owner = owners.get(code.co_filename)
            if owner is not _FRAMEWORK:
                if owner is None:
                    owner = owners[code.co_filename] = owner_of(code.co_filename)
                found.append((code, frame.f_lineno))
                if owner is _PROGRAM and not self._keeps_all_frames:
                    break
            frame = frame.f_back
        return found

    def _after_op(
        self,
        kind: str | bytes,
        inputs: Sequence[Any],
        attributes: Sequence[Any],
        outputs: Sequence[Any],
        op_name: str | None = None,
        graph: Any = None,
    ) -> None:
        session, undoing = self._session, self._backward.undoing
        if session.is_busy:
            return
        try:
            if graph is None:
                kind = kind if isinstance(kind, str) else kind.decode()
                scope = self._context.scope_name
                entry = EagerOp(kind, inputs, attributes, outputs, self.frames(), scope, undoing)
                (session.note_write if written_inputs(kind) else session.note_op)(entry)
            elif undoing is not None and outputs:
                self._note_backward_op(outputs[0].op)
        except Diverged:
            raise
        except Exception as error:
            session.give_up(error)

    def _note_backward_op(self, op: Any) -> None:
        if not self._backward.undoing:
            if not is_backward(op.name) and op.inputs:
                op._set_attr(IN_BACKWARD_PASS, AttrValue(b=True))
        elif not origin_of_frames(self.frames()).source:
            self._backward.hand_on_stack(op)

    def _make_constant(self, original: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Python's numbers are rounded before any op sees them."""
        tensor = original(value, *args, **kwargs)
        if not isinstance(value, float) or not is_narrow(tensor) or not self._is_in_program:
            return tensor
        dtype = getattr(engine.ElementType, tensor.dtype.name)
        if engine.lost_constant(value, dtype, True) is not None:
            if context.executing_eagerly():
                self._session.note(Constant(tensor, value))
            else:
                tensor.op._set_attr(WANTED, AttrValue(f=value))
        return tensor

    def _call_layer(self, sink: Any, original: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_eager_program:
            return original(layer, *args, **kwargs)
        self.layer_depth += 1
        try:
            result = original(layer, *args, **kwargs)
        finally:
            self.layer_depth -= 1
        if self.layer_depth == 0:
            self._session.note_results(result, sink, layer.name, self.frames())
        return result

    def _enter_tape(self, original: Any, tape: Any) -> Any:
        if self._is_eager_program and not record.could_possibly_record():
            self._session.note_tape()
        return original(tape)

    def _note_seeds(self, seeds: Sequence[Any]) -> None:
        for seed in filter(tf.is_tensor, seeds):
            self._session.note(Seed(seed))

    def _take_gradient(
        self, original: Any, tape: Any, target: Any, *args: Any, **named: Any
    ) -> Any:
        if not self._is_in_program:
            return original(tape, target, *args, **named)
        is_eager = context.executing_eagerly()
        if is_eager:
            self._session.note_results(target, engine.Sink.loss, "", self.frames())
        backward = self._backward
        outer, backward.undoing, backward.has_started = backward.undoing, (), not is_eager
        try:
            gradients = original(tape, target, *args, **named)
        finally:
            backward.undoing, backward.has_started = outer, True
        if is_eager:
            self._session.note_results(gradients, None, "gradients", self.frames())
        return gradients

    def _release_function(self, _: Any, name: Any) -> None:
        if function := self._functions.pop(tf.compat.as_bytes(name), None):
            function.instrument.undo.close()

    def _release_functions(self) -> None:
        for name in list(self._functions):
            self._release_function(None, name)

    def _watched(self, name: bytes, inputs: Sequence[Any]) -> WatchedFunction | None:
        if name not in self._functions:
            self._functions[name] = None
            with self._session.guarded():
                function = WatchedFunction(name.decode(), inputs)
                if function.is_worth_watching:
                    self._functions[name] = function
                else:
                    function.instrument.undo.close()
        return self._functions[name]

    def _call_function(
        self, original: Any, runtime: Any, name: bytes, inputs: list[Any], count: int
    ) -> Any:
        session = self._session
        if session.is_busy and threading.get_ident() == self._thread:
            return original(runtime, name, inputs, count)
        if threading.get_ident() != self._thread:
            if any(each.dtype == tf.resource for each in inputs):
                session.add_gap(engine.GapKind.thread, "a function", self.frames())
            return original(runtime, name, inputs, count)
        function = self._watched(name, inputs)
        if function is None:
            return original(runtime, name, inputs, count)
        frames = self.frames()
        session.is_busy = True
        try:
            results, call = function.call(
                functools.partial(original, runtime), inputs, count, frames
            )
        except tf.errors.OpError:
            with session.guarded():
                session.note(function.failed_call(inputs, frames))
            raise
        finally:
            session.is_busy = False
        session.note_call(call)
        return results or None

    def _run_session(
        self,
        original: Any,
        owner: Any,
        fetches: Any,
        feed_dict: Any = None,
        *args: Any,
        **named: Any,
    ) -> Any:
        def run(wanted: Any, is_whole: bool) -> Any:
            return (
                original(owner, wanted, feed_dict, *args, **named)
                if is_whole
                else original(owner, wanted)
            )

        watched = self._sessions.setdefault(owner, WatchedSession(owner.graph))
        feeds = feed_dict or {}
        try:
            plan = watched.plan(fetches, feeds)
        except Exception as error:
            # If the call itself is wrong, the session will say so.
            watched.forget()
            fetched = run(fetches, True)
            self._session.give_up(error)
            return fetched
        before = None
        if self._is_in_program and plan.computes and not plan.only_sets:
            # A variable has no value until it is initialised.
            with contextlib.suppress(tf.errors.FailedPreconditionError):
                before = watched.read_variables(plan, run)
        if before is None:
            if plan.written:
                watched.forget()
            if plan.has_gradients and threading.get_ident() != self._thread:
                self._session.add_gap(engine.GapKind.thread, "session.run", self.frames())
            return run(fetches, True)
        try:
            fetched, *outcome = run((fetches, plan.results, plan.drawn), True)
        except tf.errors.OpError:
            watched.forget()
            self._session.note(watched.entry(plan, run, feeds, before, None, self.frames()))
            raise
        results, drawn = outcome
        self._session.note_call(
            watched.entry(plan, run, feeds, before, (results, drawn), self.frames())
        )
        return fetched
