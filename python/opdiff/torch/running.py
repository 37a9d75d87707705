"""Runs a callable once, on its own kernels, and tapes it."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from opdiff.torch.state import State
from opdiff.watching.engine import engine
from opdiff.watching.patches import Patches
from opdiff.watching.pytorch import blind_spots
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.memory import Memory
from opdiff.watching.pytorch.mode import Mode
from opdiff.watching.pytorch.modules import Modules
from opdiff.watching.pytorch.ops import Op, Role, kernel_op
from opdiff.watching.pytorch.places import Locator, Place
from opdiff.watching.pytorch.steps import Steps
from opdiff.watching.pytorch.taping.autograd import Follower, Pass
from opdiff.watching.pytorch.taping.entries import Kind, Value, as_pairs
from opdiff.watching.pytorch.taping.recorder import Recorder
from opdiff.watching.pytorch.tensors import Tensor, Unobserved, tensors_in


class Taping:
    def __init__(self, root: Any, state: State, most_bytes: int) -> None:
        """`root` is the module that the callable belongs to, if there is one."""
        self.recorder = Recorder(most_bytes)
        self.gradients: list[tuple[Tensor, Value]] = []
        self.has_compiled_code = False
        self.is_examining = True
        self.modules = Modules()
        self.root_name = "" if root is None else self.modules.name_of(root).path
        self._state = state
        self._locator = Locator(
            Memory(), self.modules, Steps(lambda: None, lambda: None), (), False
        )
        self._mode = Mode(self)

    def take_argument(self, name: str, tensor: Tensor, before_conversion: Tensor = None) -> None:
        with Unobserved():
            value = self.recorder.layout.write(as_pairs(tensor), name, Kind.INPUT)
            if before_conversion is not None:
                value.before_conversion = before_conversion.detach().cpu()
        self.recorder.tape.arguments.append(value)

    @contextlib.contextmanager
    def on(self) -> Iterator[None]:
        with Patches() as patches, warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", r"Using `torch.compile\(module\)` when there are global"
            )
            patches.callback(register_module_forward_pre_hook(self._enter_module).remove)
            patches.callback(
                register_module_forward_hook(self._leave_module, always_call=True).remove
            )
            if not torch.cuda.is_available():
                patches.precede(torch.autocast, "__init__", self._note_autocast)
            Follower(self).install(patches)
            blind_spots.cover(patches, self._note_gap, self._run_kernel)
            patches.enter_context(self._mode)
            yield

    def _enter_module(self, module: Any, args: Any) -> None:
        if not self.modules.is_running:
            self.recorder.name_weights(module)
        self.modules.enter(module)

    def _leave_module(self, module: Any, *_: Any) -> None:
        self.modules.leave(module)

    def _note_autocast(
        self,
        _: Any,
        device_type: str,
        dtype: Any = None,
        enabled: bool = True,
        *__: Any,
        **___: Any,
    ) -> None:
        if device_type == "cuda" and enabled:
            self.recorder.tape.facts["caveat"] = "autocast"

    def _note_gap(self, kind: Any, name: str) -> None:
        self.has_compiled_code |= kind is engine.GapKind.compiled

    def _run_kernel(self, name: str, arguments: dict[str, Any], launch: Callable[[], Any]) -> Any:
        if not self._mode.is_next():
            return launch()
        tensors = {key: x for key, x in arguments.items() if isinstance(x, torch.Tensor)}
        with torch._C._DisableTorchDispatch():
            return self.run(
                kernel_op(name, tuple(tensors), True), list(tensors.values()), {}, launch
            )

    # For the dispatch mode

    def note_view(self, op: Op) -> None:
        self._locator.note_view(op)

    def run(self, op: Op, args: Any, kwargs: dict[str, Any], perform: Callable[[], Any]) -> Any:
        call = Call(op, args, kwargs)
        call.place = self._locator.place(call)
        self._state.note_op(call)
        finish = self.recorder.begin(call)
        result = perform()
        finish(result)
        # An adopted tensor may be NumPy's memory, which the user still has.
        if op.role is not Role.ADOPTION:
            for tensor in tensors_in(result):
                self._state.note_new(tensor)
        return result

    # For the follower of backward passes

    def active_recorder(self) -> Recorder | None:
        return self.recorder if self._mode.is_next() else None

    def place_here(self, name: str) -> Place:
        return self._locator.place(Call(kernel_op(name, (), False), (), {}))

    def allows(self, function: str) -> bool:
        return False

    def end_backward(self, finished: Pass) -> None:
        # Later passes of a fit have gradients that have shrunk to their rounding.
        known = {id(leaf) for leaf, _ in self.gradients}
        self.gradients += [x for x in finished.gradients if id(x[0]) not in known]

    def guarded(self, action: Callable[..., None]) -> Callable[..., None]:
        return action
