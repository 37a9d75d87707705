"""Counts steps: the optimiser's, skipped ones too, or with no optimiser the model's calls."""

import functools
import gc
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from opdiff.watching.patches import Patches


def _is_nested(step: FrameType) -> bool:
    """Whether one optimiser's step is part of another's."""
    frame = step.f_back
    while frame is not None and frame.f_code is not step.f_code:
        frame = frame.f_back
    return frame is not None


class Steps:
    def __init__(self, after_update: Callable[[], None], after_step: Callable[[], None]) -> None:
        self.step = 0
        self.clock = 0  # unlike the step, it never starts again
        self.has_optimizer = False
        self.is_in_optimizer = False
        self._has_model = False
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.scalers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._after_update = after_update
        self._after_step = after_step
        self._updates = 0
        # Several optimisers may take turns. A step ends when all those of the last one have.
        self._awaited: weakref.WeakSet[Any] = weakref.WeakSet()
        self._done: weakref.WeakSet[Any] = weakref.WeakSet()
        self._stepped: weakref.WeakSet[Any] = weakref.WeakSet()

    @property
    def is_by_hand(self) -> bool:
        """With neither an optimiser nor a model, a step lasts from one forward pass to the next."""
        return not (self.has_optimizer or self._has_model)

    def count_update_by_hand(self) -> None:
        self._advance()

    def install(self, patches: Patches) -> None:
        kind = torch.optim.Optimizer
        self.optimizers.update(each for each in gc.get_objects() if issubclass(type(each), kind))
        patches.precede(torch.optim.Optimizer, "__init__", self._add_optimizer)
        patches.callback(register_optimizer_step_pre_hook(self._enter_optimizer).remove)
        patches.callback(register_optimizer_step_post_hook(self._leave_optimizer).remove)
        scaler_step, scale = torch.amp.GradScaler.step, torch.amp.GradScaler.scale

        @functools.wraps(scaler_step)
        def step_or_skip(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            updates = self._updates
            result = scaler_step(scaler, optimizer, *args, **kwargs)
            if self._updates == updates:
                self._count(optimizer)
            return result

        @functools.wraps(scale)
        def note_and_scale(scaler: Any, outputs: Any) -> Any:
            if scaler.is_enabled():
                self.scalers.add(scaler)
            return scale(scaler, outputs)

        patches.replace(torch.amp.GradScaler, "step", step_or_skip)
        patches.replace(torch.amp.GradScaler, "scale", note_and_scale)

    def _add_optimizer(self, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        self.optimizers.add(optimizer)
        if not self.has_optimizer:
            self.has_optimizer = True
            self.step = 0

    def _enter_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._add_optimizer(optimizer)
        self.is_in_optimizer = True

    def _leave_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not _is_nested(sys._getframe(1)):
            self.is_in_optimizer = False
            self._count(optimizer)

    def _count(self, optimizer: Any) -> None:
        self._updates += 1
        self._after_update()
        if optimizer not in self._stepped and self._awaited and not self._done:
            # In the first step there was no telling that this one was still to come.
            self._awaited.add(optimizer)
        elif optimizer in self._done:
            self._awaited, self._done = self._done, weakref.WeakSet()
            self._advance()
            self._take_turn(optimizer)
        else:
            self._take_turn(optimizer)
        self._stepped.add(optimizer)

    def _take_turn(self, optimizer: Any) -> None:
        self._done.add(optimizer)
        if self._awaited <= self._done:
            self._awaited, self._done = self._done, weakref.WeakSet()
            self._advance()

    def count_call(self, module: Any) -> None:
        if self.has_optimizer or isinstance(module, torch.nn.modules.loss._Loss):
            return
        self._has_model = True
        # An optimiser from before the watch counts only if this is its model in training.
        if torch.is_grad_enabled() and self.optimizers:
            weights = {id(each) for each in module.parameters()}
            for optimizer in list(self.optimizers):
                groups = getattr(optimizer, "param_groups", [])
                if any(id(x) in weights for group in groups for x in group["params"]):
                    self._add_optimizer(optimizer)
                    return
        self._advance()

    def _advance(self) -> None:
        self.step += 1
        self.clock += 1
        self._after_step()
