"""The dispatch mode, through which every op of the program passes."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opdiff.watching.pytorch.ops import Op, Role, describe

_KEYS = torch._C.DispatchKey
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


class Observer(Protocol):
    is_examining: bool

    def note_view(self, op: Op) -> None: ...
    def run(self, op: Op, args: Any, kwargs: dict[str, Any], perform: Callable[[], Any]) -> Any: ...


class Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, session: Observer) -> None:
        super().__init__()
        self._session = session
        self._ops: dict[Any, Op] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # The compiler is off while a program is watched, and asking for this would import it.
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # `torch.cond` has no backward pass unless the compiler may trace its branches.
        return True

    def __exit__(self, *error: object) -> None:
        # A program that failed may have left modes of its own above this one.
        while self.is_next() and torch._C._get_dispatch_stack_at(self._depth() - 1) is not self:
            torch._C._pop_torch_dispatch_stack(None)
        if self.is_next():
            super().__exit__(*error)

    @staticmethod
    def _depth() -> int:
        return int(torch._C._len_torch_dispatch_stack())

    def is_next(self) -> bool:
        """Whether an op would come here. Inside an op, or in another thread, none would."""
        return any(torch._C._get_dispatch_stack_at(at) is self for at in range(self._depth()))

    def reassert(self) -> None:
        """If the watch began inside `inference_mode`, the end of that block has muted it."""
        if self._depth() == 1 and not torch._C._dispatch_tls_is_dispatch_key_included(_KEYS.Python):
            torch._C._push_on_torch_dispatch_stack(torch._C._pop_torch_dispatch_stack(None))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        session = self._session
        if not session.is_examining:
            return func(*args, **kwargs)
        op = self._ops.get(func)
        if op is None:
            op = self._ops[func] = describe(func)
        if types and any(each.__torch_dispatch__ is not _PLAIN_DISPATCH for each in types):
            # A subclass such as DTensor comes back with ops on plain tensors.
            is_fake = any(issubclass(each, torch._subclasses.FakeTensor) for each in types)
            if not is_fake and op.func is not None:
                session.note_view(op)
                return NotImplemented
        if op.role is Role.VIEW:
            session.note_view(op)
            return func(*args, **kwargs)
        if op.role is Role.COMPOSITE:
            return self._run_in_pieces(func, args, kwargs)
        return session.run(op, args, kwargs, lambda: func(*args, **kwargs))

    def _run_in_pieces(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Under `inference_mode` an op like `linear` arrives before it has been taken apart."""
        if any(isinstance(each, torch.Tensor) and each.is_nested for each in args):
            return func(*args, **kwargs)
        with self.inside_an_op():
            return func._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)

    @contextlib.contextmanager
    def inside_an_op(self) -> Iterator[None]:
        """Lets it see the parts of the op that it is handling."""
        torch._C._push_on_torch_dispatch_stack(self)
        try:
            yield
        finally:
            torch._C._pop_torch_dispatch_stack(None)
