"""Counts steps: the optimiser's, skipped ones too, or with no optimiser the model's calls."""

import re
from collections.abc import Hashable

# TensorFlow's optimisers share no class, but each keeps a variable of such a name.
_COUNTER = re.compile(r"(^|/)(iter|iterations?|global_step)(_\d+)?$")
_LOSS_SCALE = re.compile(r"(^|/)(dynamic_scale|current_loss_scale)(_\d+)?$")


def is_counter(variable: str) -> bool:
    return bool(_COUNTER.search(variable))


def is_loss_scale(variable: str) -> bool:
    return bool(_LOSS_SCALE.search(variable))


class Steps:
    def __init__(self) -> None:
        self.skipped = 0
        self.is_training = False
        self.has_optimizer = False
        self._calls = 0
        self._updates = 0
        # Several optimisers may take turns. A step ends when all those of the last one have.
        self._awaited: set[Hashable] = set()
        self._done: set[Hashable] = set()
        self._known: set[Hashable] = set()

    @property
    def step(self) -> int:
        return self._updates if self.is_training else self._calls

    def count_call(self) -> None:
        self._calls += 1

    def count_steps(self, count: int = 1) -> None:
        """Whole ones, whoever took them."""
        self._updates += count
        self._done = set()

    def count_turn(self, optimizer: Hashable) -> None:
        is_new = optimizer not in self._known
        self._known.add(optimizer)
        if is_new and self._awaited and not self._done:
            # In the first step there was no telling that this one was still to come.
            self._awaited.add(optimizer)
            return
        if optimizer in self._done:
            self._awaited = self._done
            self.count_steps()
        self._done.add(optimizer)
        if self._awaited <= self._done:
            self._awaited = self._done
            self.count_steps()
