"""Ties each op of a backward pass to the forward op that it undoes."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tensorflow.python import pywrap_tfe
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.eager import backprop, execute
from tensorflow.python.util import tf_stack

from opdiff.watching.patches import Patches


class BackwardPass:
    """A tape hands a gradient function the very tuple of attributes that its forward op had."""

    def __init__(self, on_start: Callable[[Sequence[Any]], None]) -> None:
        """`on_start` is given the seeds."""
        self._on_start = on_start
        # In a backward pass, the attributes of the op that is being undone, or an empty tuple.
        self.undoing: Sequence[Any] | None = None
        self.has_started = True
        self._stacks: weakref.WeakKeyDictionary[Any, dict[int, Any]] = weakref.WeakKeyDictionary()

    def install(self, patches: Patches) -> None:
        patches.precede(execute, "record_gradient", self._note_forward_op)
        register = pywrap_tfe.TFE_Py_RegisterGradientFunction
        register(self.undo)
        patches.callback(register, backprop._gradient_function)

    def _note_forward_op(self, kind: str, inputs: Any, attributes: Any, outputs: Any) -> None:
        op = getattr(outputs[0], "_op", None) if outputs else None
        if op is not None:
            stack = tf_stack.extract_stack()
            self._stacks.setdefault(op.graph, {})[id(attributes)] = attributes, stack

    def undo(self, kind: str, attributes: Any, *rest: Any) -> Any:
        if not self.has_started:
            self.has_started = True
            self._on_start([each for each in rest[3] if each is not None])
        outer, self.undoing = self.undoing, attributes or ()
        try:
            return backprop._gradient_function(kind, attributes, *rest)
        finally:
            self.undoing = outer

    def hand_on_stack(self, op: Any) -> None:
        """In a graph, a backward op takes over the stack trace of its forward op."""
        known = self._stacks.get(op.graph, {}).get(id(self.undoing))
        if known is not None:
            pywrap_tf_session.TF_SetOpStackTrace(op._c_op, known[1])
