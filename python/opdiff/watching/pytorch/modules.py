"""The program's modules: their names, and which of them are running."""

import collections
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from opdiff.watching.engine import engine
from opdiff.watching.pytorch.tensors import Tensor


class Name(NamedTuple):
    path: str  # "blocks.2", or the class of an outermost module
    label: str  # unlike the path, it differs between the parts of two models


class Modules:
    def __init__(self) -> None:
        self._names: weakref.WeakKeyDictionary[Any, Name] = weakref.WeakKeyDictionary()
        self._roots: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        # They have no weights and several callers, as an activation that all blocks share.
        self._shared: weakref.WeakSet[Any] = weakref.WeakSet()
        self._running: list[tuple[Any, Name]] = []
        self.leaves: list[Tensor] = []  # of the latest loss
        self.current = ""

    @property
    def is_running(self) -> bool:
        return bool(self._running)

    def names_in_progress(self) -> list[str]:
        return [x for module, name in self._running for x in (name.path, type(module).__name__)]

    def name_of(self, module: Any) -> Name:
        return self._names.get(module) or self._adopt(module)

    def enter(self, module: Any) -> None:
        name = self.name_of(module)
        if self._running and module in self._shared:
            name = self._name_in_caller(module) or name
        self._running.append((module, name))
        self.current = name.path

    def leave(self, module: Any) -> Name | None:
        """None if the call began before the watch did."""
        if not any(each is module for each, _ in reversed(self._running)):
            return None
        each, name = self._running.pop()
        while each is not module:
            each, name = self._running.pop()
        self.current = self._running[-1][1].path if self._running else ""
        return name

    def _name_in_caller(self, module: Any) -> Name | None:
        caller, outer = self._running[-1]
        key = next((key for key, x in caller._modules.items() if x is module), None)
        if key is None and module not in self._roots:
            return None
        is_in_top = key is not None and len(self._running) == 1 and caller in self._roots
        part = key or type(module).__name__
        return Name(part if is_in_top else f"{outer.path}.{part}", f"{outer.label}.{part}")

    def _note_shared(self, root: Any) -> None:
        counts = collections.Counter(id(x) for _, x in root.named_modules(remove_duplicate=False))
        for module in root.modules():
            is_borrowed = counts[id(module)] > 1 or self._running
            if is_borrowed and next(module.parameters(), None) is None:
                self._shared.add(module)

    def _adopt(self, root: Any) -> Name:
        self._note_shared(root)
        kind = type(root).__name__
        if self._running:
            parent = self._running[-1][1]
            top = Name(f"{parent.path}.{kind}", f"{parent.label}.{kind}")
        else:
            namesakes = sum(type(each) is type(root) for each in self._roots)
            has_state = next(root.parameters(), None) is not None or bool(root._buffers)
            top = Name(kind, f"{kind} {namesakes + 1}" if namesakes and has_state else kind)
        for path, module in root.named_modules():
            # These wrappers are no part of the names that their users know.
            short = ".".join(x for x in path.split(".") if x != "_orig_mod")
            whole = f"{top.path}.{short}" if self._running else short
            self._names[module] = Name(whole, f"{top.label}.{short}") if short else top
        self._roots[root] = top.label
        return top

    def adopt_leaves(self, loss: Tensor) -> None:
        """The weights of a program that has no modules are what its loss depends on."""
        self.leaves, waiting, seen = [], [loss.grad_fn], set()
        while waiting:
            node = waiting.pop()
            if node is not None and node not in seen:
                seen.add(node)
                waiting += [each for each, _ in node.next_functions]
                if hasattr(node, "variable"):
                    self.leaves.append(node.variable)

    def weights_and_buffers(self) -> Iterator[tuple[Any, str, Tensor]]:
        for leaf in self.leaves:
            yield engine.Sink.weight, f"of shape {list(leaf.shape)}", leaf
        for root in list(self._roots):
            for name, weight in root.named_parameters():
                yield engine.Sink.weight, name, weight
            for name, buffer in root.named_buffers():
                yield engine.Sink.buffer, name, buffer
