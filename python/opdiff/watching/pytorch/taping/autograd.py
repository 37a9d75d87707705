"""Follows backward passes: where they begin and end, and what custom functions do in them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch.autograd.function import BackwardCFunction, Function, FunctionMeta

from opdiff.watching.patches import Patches
from opdiff.watching.pytorch.places import Place
from opdiff.watching.pytorch.taping import derivatives, differences
from opdiff.watching.pytorch.taping.derivatives import Backward, Forward
from opdiff.watching.pytorch.taping.entries import Entry, Value
from opdiff.watching.pytorch.taping.formulas import apart_from_the_program
from opdiff.watching.pytorch.taping.layout import Placement, same_bits
from opdiff.watching.pytorch.taping.recorder import Recorder, is_plain, source_of
from opdiff.watching.pytorch.tensors import Tensor, Unobserved

# Calls whose backward has not come. A program that never calls it must not fill the memory.
_MOST_OPEN_CALLS = 10_000


@dataclass
class Pass:
    losses: list[Value] = field(default_factory=list)
    gradients: list[tuple[Tensor, Value]] = field(default_factory=list)  # of each leaf
    customs: list[Backward] = field(default_factory=list)
    faults: list[tuple[int, Entry]] = field(default_factory=list)


class Owner(Protocol):
    def active_recorder(self) -> Recorder | None: ...
    def place_here(self, name: str) -> Place: ...
    def allows(self, function: str) -> bool: ...
    def end_backward(self, finished: Pass) -> None: ...
    def guarded(self, action: Callable[..., None]) -> Callable[..., None]: ...


def nodes_behind(roots: Any) -> Iterator[Any]:
    waiting = [getattr(x, "grad_fn", None) or getattr(x, "node", None) for x in roots]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
            yield node


def _is_users(kind: Any) -> bool:
    return not kind.__module__.startswith("torch.") or kind.__module__.startswith("torch._library")


def _descendants(kind: Any) -> Iterator[Any]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


class Follower:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._forwards: dict[int, Forward] = {}
        self._pass: Pass | None = None
        # The gradients that wait for their node. None once a second has been added to the first.
        self._waiting: dict[Any, dict[int, Tensor | None]] = {}
        self.custom_depth = 0

    def install(self, patches: Patches) -> None:
        for kind in set(_descendants(Function)):
            self._wrap(patches, kind)
        patches.precede(FunctionMeta, "__init__", lambda kind, *_: self._wrap(patches, kind))
        run = functools.partial(self._run_backward, torch.autograd._engine_run_backward)
        patches.replace(torch.autograd, "_engine_run_backward", run)

    def forget_calls(self) -> None:
        self._forwards.clear()

    def _wrap(self, patches: Patches, kind: Any) -> None:
        written = vars(kind).get("forward")
        if written is None or not _is_users(kind):
            return
        forward = kind.forward

        @functools.wraps(forward)
        def taped(*args: Any, **kwargs: Any) -> Any:
            recorder = self._owner.active_recorder()
            if (
                recorder is None
                or torch.compiler.is_compiling()
                or self._owner.allows(kind.__name__)
            ):
                return forward(*args, **kwargs)
            with self._noting_forward(recorder, forward, args) as results:
                results.append(forward(*args, **kwargs))
            return results[0]

        patches.callback(setattr, kind, "forward", written)
        kind.forward = staticmethod(taped)

    @contextlib.contextmanager
    def _noting_forward(self, recorder: Recorder, forward: Any, args: Any) -> Iterator[list[Any]]:
        number = torch._C._autograd._get_sequence_nr() - 1
        call, results = Forward([], layout=weakref.ref(recorder.layout)), list[Any]()
        self._owner.guarded(self._note_inputs)(recorder, call, forward, args)
        start, unexplained = len(recorder.tape.entries), recorder.layout.unexplained_count
        collectives = recorder.collective_count
        self.custom_depth += 1
        try:
            yield results
        finally:
            self.custom_depth -= 1

        def note_outputs() -> None:
            given = results[0] if isinstance(results[0], tuple) else results
            call.outputs = [
                recorder.value_of(x) if isinstance(x, torch.Tensor) else None for x in given
            ]
            call.entries = recorder.tape.entries[start:]
            call.is_whole &= recorder.layout.unexplained_count == unexplained
            call.communicates = recorder.collective_count > collectives
            if any(value for _, value in call.inputs) and len(self._forwards) < _MOST_OPEN_CALLS:
                self._forwards[number] = call

        self._owner.guarded(note_outputs)()

    @staticmethod
    def _note_inputs(recorder: Recorder, call: Forward, forward: Any, args: Any) -> None:
        names = list(inspect.signature(forward).parameters)
        tensors = [(at, x) for at, x in enumerate(args) if isinstance(x, torch.Tensor)]
        values = [recorder.value_of(x) for _, x in tensors]
        call.probe = differences.probe_of(forward, args, values)
        for (at, tensor), value in zip(tensors, values, strict=True):
            # From here on its ops must read this very value, and not what it is a view of.
            with Unobserved():
                is_pinned = (
                    value is not None
                    and is_plain(tensor)
                    and not tensor.is_complex()
                    and recorder.layout.pin(tensor, value)
                )
            call.is_whole &= is_pinned or not tensor.requires_grad
            if is_pinned and value is not None:
                call.places.append(
                    (weakref.ref(tensor.untyped_storage()), Placement.of(tensor), value)
                )
            name = names[at] if at < len(names) - 1 or len(names) == len(args) else f"argument {at}"
            call.inputs.append((name, value if tensor.requires_grad else None))

    def _run_backward(self, run: Any, roots: Any, seeds: Any, *args: Any, **kwargs: Any) -> Any:
        recorder = self._owner.active_recorder()
        if recorder is None:
            return run(roots, seeds, *args, **kwargs)
        is_outermost = self._pass is None
        current = self._pass = self._pass or Pass()
        try:
            with Patches() as hooks:
                self._owner.guarded(self._begin)(
                    recorder, hooks, current, roots, seeds if is_outermost else None
                )
                found = run(roots, seeds, *args, **kwargs)
        finally:
            if is_outermost:
                self._pass, self._waiting = None, {}
        if is_outermost:
            leaves = args[2] if found and len(args) > 2 else ()
            self._owner.guarded(self._end)(
                recorder, current, list(zip(leaves, found or (), strict=False))
            )
            self._owner.end_backward(current)
        return found

    def _begin(
        self, recorder: Recorder, hooks: Patches, current: Pass, roots: Any, seeds: Any
    ) -> None:
        def values(tensors: Any) -> list[Value]:
            found = (recorder.value_of(x) for x in tensors if isinstance(x, torch.Tensor))
            return [x for x in found if x is not None]

        if seeds is not None:
            current.losses = values(roots)
            recorder.tape.seeds += values(seeds)
        guarded = self._owner.guarded
        nodes = list(nodes_behind(roots))
        customs = {
            x
            for x in nodes
            if isinstance(x, BackwardCFunction) and x._sequence_nr() in self._forwards
        }
        for node in nodes:
            if hasattr(node, "variable"):
                arrive = functools.partial(self._note_gradient, recorder, current, node.variable)
                hooks.callback(node.register_prehook(guarded(arrive)).remove)
            if node in customs:
                enter = functools.partial(self._enter_custom, recorder, hooks, current, node)
                hooks.callback(node.register_prehook(guarded(enter)).remove)
            if customs:
                hooks.callback(
                    node.register_prehook(functools.partial(self._take_waiting, node)).remove
                )
            if customs and node not in customs:
                hooks.callback(node.register_hook(functools.partial(self._hand_on, node)).remove)

    @staticmethod
    def _note_gradient(recorder: Recorder, current: Pass, leaf: Tensor, incoming: Any) -> None:
        value = None if incoming[0] is None else recorder.value_of(incoming[0])
        if value is not None:
            current.gradients.append((leaf, value))

    def _take_waiting(self, node: Any, incoming: Any) -> None:
        self._waiting.pop(node, None)

    def _hand_on(self, node: Any, outgoing: Any, incoming: Any) -> None:
        for (receiver, slot), gradient in zip(node.next_functions, outgoing, strict=False):
            if receiver is not None and gradient is not None:
                slots = self._waiting.setdefault(receiver, {})
                slots[slot] = None if slot in slots else gradient

    def _enter_custom(
        self, recorder: Recorder, hooks: Patches, current: Pass, node: Any, incoming: Any
    ) -> None:
        forward = self._forwards.pop(node._sequence_nr(), None)
        if forward is None:
            return
        is_on_this_tape = forward.layout() is recorder.layout
        values = [None if x is None else recorder.value_of(x) for x in incoming]
        plain = [
            (x, value) for x, value in zip(incoming, values, strict=True) if value and is_plain(x)
        ]
        backward = Backward(forward, self._owner.place_here(node.name()), 0, values)
        with Unobserved():
            for reference, place, saved in forward.places if is_on_this_tape else ():
                if (storage := reference()) is not None:
                    recorder.layout.pin_again(storage, place, saved)
            for tensor, value in plain:
                if not Placement.of(tensor).repeats_elements:
                    recorder.layout.pin(tensor, value)
            storages = [x.untyped_storage() for x, _ in plain]
            shared = [
                (receiver.name(), x, x.to("cpu", copy=True))
                for receiver, slots in self._waiting.items()
                for x in slots.values()
                if receiver is not node
                and x is not None
                and is_plain(x)
                and x.untyped_storage() in storages
            ]
        backward.position = len(recorder.tape.entries)
        unexplained, collectives = recorder.layout.unexplained_count, recorder.collective_count

        def leave(outgoing: Any, incoming: Any) -> None:
            backward.outgoing = [None if x is None else recorder.value_of(x) for x in outgoing]
            backward.entries = recorder.tape.entries[backward.position :]
            backward.is_whole = is_on_this_tape and recorder.layout.unexplained_count == unexplained
            forward.communicates |= recorder.collective_count > collectives
            places = [x.place for x in backward.entries if x.place is not None]
            if places:
                backward.place = backward.place._replace(origin=places[-1].origin)
            current.customs.append(backward)
            with Unobserved():
                current.faults += [
                    (
                        backward.position,
                        derivatives.overwritten(
                            backward, before, x.to("cpu", copy=True), name.rpartition("::")[2]
                        ),
                    )
                    for name, x, before in shared
                    if not same_bits(before, x)
                ]
            self._hand_on(node, outgoing, incoming)

        hooks.callback(node.register_hook(self._owner.guarded(leave)).remove)

    def _end(self, recorder: Recorder, current: Pass, returned: list[tuple[Any, Any]]) -> None:
        for leaf, gradient in returned:
            self._note_gradient(recorder, current, leaf, [gradient])
        with apart_from_the_program():
            probed: set[str] = set()
            for backward in current.customs:
                # Probing takes many calls, so one call of each function stands for the others.
                if not backward.forward.is_on_the_tape:
                    if backward.place.node in probed:
                        continue
                    probed.add(backward.place.node)
                entries, is_surrogate = derivatives.compare(backward)
                current.faults += [(backward.position, entry) for entry in entries]
                place = backward.place
                if is_surrogate and all(x.op != place.node for x in recorder.tape.surrogates):
                    recorder.tape.surrogates.append(
                        Entry(place.node, place.node, [], source=source_of(place), place=place)
                    )
        # Each stands before its backward's own ops, whose NaN would otherwise get the blame.
        for position, entry in sorted(current.faults, key=lambda x: -x[0]):
            entry.name = recorder.name_for(entry.name, None)
            recorder.tape.entries.insert(position, entry)
