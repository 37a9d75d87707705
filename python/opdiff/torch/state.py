"""Puts back all that running a user's code has changed."""

import contextlib
import random
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook

from opdiff.watching.patches import Patches
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.taping.autograd import nodes_behind
from opdiff.watching.pytorch.tensors import Tensor, Unobserved


def _refill(container: Any, items: Any) -> None:
    container.clear()
    container.update(items)


class State:
    """It guards several runs. A later one may be unseen, if it writes what the first did."""

    def __init__(self) -> None:
        self.written: dict[Any, Tensor] = {}  # a tensor of each older storage that was written
        self._contents: dict[Any, Any] = {}
        self._new: weakref.WeakSet[Any] = weakref.WeakSet()
        self._undo = contextlib.ExitStack()
        self._saved: set[int] = set()

    def note_op(self, call: Call) -> None:
        for tensor in call.writes:
            storage = tensor.untyped_storage()
            if storage not in self._new and storage not in self._contents:
                with Unobserved():
                    self._contents[storage] = storage.clone()
                self.written[storage] = tensor

    def note_new(self, tensor: Tensor) -> None:
        if tensor.untyped_storage() not in self._contents:
            self._new.add(tensor.untyped_storage())

    def _is_first_sight(self, thing: object) -> bool:
        is_new = id(thing) not in self._saved
        self._saved.add(id(thing))
        return is_new

    def save_gradient(self, leaf: Tensor) -> None:
        if leaf.is_leaf and self._is_first_sight(leaf):
            self._undo.callback(setattr, leaf, "grad", leaf.grad)

    def save_module(self, root: Any, *_: Any) -> None:
        if id(root) in self._saved or torch.compiler.is_compiling():
            return
        for module in root.modules():
            tensors = [*module.parameters(False), *module.buffers(False)]
            # A lazy module becomes another in its first call, and has no earlier state to keep.
            if any(map(torch.nn.parameter.is_lazy, tensors)):
                self._undo.callback(self._keep_as_it_is, module)
            elif self._is_first_sight(module):
                for container in (vars(module), module._parameters, module._buffers):
                    self._undo.callback(_refill, container, dict(container))
                for weight in module.parameters(False):
                    self.save_gradient(weight)

    def _keep_as_it_is(self, module: Any) -> None:
        for tensor in [*module.parameters(False), *module.buffers(False)]:
            if not torch.nn.parameter.is_lazy(tensor):
                self._contents.pop(tensor.untyped_storage(), None)

    def _save_optimizer(self, optimizer: Any, *_: Any, **__: Any) -> None:
        if self._is_first_sight(optimizer):
            states = {weight: dict(state) for weight, state in optimizer.state.items()}
            self._undo.callback(_refill, optimizer.state, states)
            for group in optimizer.param_groups:
                self._undo.callback(_refill, group, dict(group))
                for weight in group["params"]:
                    self.save_gradient(weight)

    def _save_leaves(self, roots: Any, *_: Any, **__: Any) -> None:
        for node in nodes_behind(roots):
            if hasattr(node, "variable"):
                self.save_gradient(node.variable)

    @contextlib.contextmanager
    def kept(self, root: Any, sees_modules: bool = True) -> Iterator[None]:
        devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
        with Patches() as patches, torch.random.fork_rng(devices):
            patches.callback(self._restore)
            patches.callback(random.setstate, random.getstate())
            patches.callback(np.random.set_state, np.random.get_state())
            if root is not None:
                self.save_module(root)
            if sees_modules:
                patches.callback(register_module_forward_pre_hook(self.save_module).remove)
            patches.callback(register_optimizer_step_pre_hook(self._save_optimizer).remove)
            patches.precede(torch.optim.Optimizer, "zero_grad", self._save_optimizer)
            patches.precede(torch.nn.Module, "zero_grad", lambda x, *_, **__: self.save_module(x))
            patches.precede(torch.autograd, "_engine_run_backward", self._save_leaves)
            yield

    def _restore(self) -> None:
        self._undo.close()
        self._saved.clear()
        with Unobserved():
            for storage, content in self._contents.items():
                storage[: content.nbytes()].copy_(content)
