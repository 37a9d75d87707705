"""The derivative of a custom forward, and what its backward gives, both from the tape in FP64.

Where the tape holds all of the forward, no code of the user's runs a second time, and a random
mask stays the one that was drawn.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from opdiff.watching.pytorch.places import Place
from opdiff.watching.pytorch.taping import differences
from opdiff.watching.pytorch.taping.entries import Entry, Kind, Value
from opdiff.watching.pytorch.taping.formulas import in_fp64
from opdiff.watching.pytorch.taping.layout import Placement
from opdiff.watching.pytorch.taping.recorder import source_of
from opdiff.watching.pytorch.tensors import Tensor

_STEPS = {
    "round",
    "floor",
    "ceil",
    "trunc",
    "sign",
    "sgn",
    "floor_divide",
    "argmax",
    "argmin",
    "bucketize",
}
# Those of a gradient, by the narrowest type that had a part in it.
_TOLERANCES = {torch.bfloat16: 0.5, torch.float16: 0.1}
_FINE_TOLERANCE = 5e-3
_NEARLY_ALL = 0.9

# The name of an operand, the derivative by it, and what the backward gives for it.
Pair = tuple[str, Tensor, Tensor]


@dataclass
class Forward:
    """One call of a custom function."""

    inputs: list[tuple[str, Value | None]]  # one for each tensor; None if it needs no gradient
    entries: list[Entry] = field(default_factory=list)
    outputs: list[Value | None] = field(default_factory=list)  # likewise, of all its results
    is_whole: bool = True  # the tape saw all that it did
    layout: Any = None  # a weak reference to that of its tape
    probe: differences.Probe | None = None
    communicates: bool = False  # with other ranks, in either direction
    places: list[tuple[Any, Placement, Value]] = field(default_factory=list)  # of its inputs

    @property
    def is_on_the_tape(self) -> bool:
        return self.is_whole and all(x.invocation or "view" in x.fields for x in self.entries)


@dataclass
class Backward:
    forward: Forward
    place: Place
    position: int  # of its first entry on the tape
    incoming: list[Value | None]
    entries: list[Entry] = field(default_factory=list)
    outgoing: list[Value | None] = field(default_factory=list)
    is_whole: bool = True


class _Replay:
    def __init__(self, tensors: dict[Value, Tensor], runs_custom_ops: bool = False) -> None:
        self.tensors = dict(tensors)
        self._runs_custom_ops = runs_custom_ops
        self.tolerance = _FINE_TOLERANCE

    def tensor_of(self, value: Value) -> Tensor:
        if value in self.tensors:
            return self.tensors[value]
        if value.kind in (Kind.RESULT, Kind.VIEW):
            self.tolerance = max(self.tolerance, _TOLERANCES.get(value.data.dtype, 0))
        return in_fp64(value.data)

    def run(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if "view" in entry.fields:
                results = [self._view(entry)]
            elif entry.op == "native_dropout":
                given = entry.fields["arguments"]
                mask = self.tensor_of(given["chosen"].value)
                share = (1 - given["p"] if given.get("train", True) else 1) or 1
                results = [self.tensor_of(given["input"].value) * mask / share, mask]
            elif entry.invocation is None or not self._may_run(entry.invocation.func):
                raise NotImplementedError(entry.op)
            else:
                results = entry.invocation.run(lambda x: self.tensor_of(x).clone(), torch.float64)
            self.tensors |= {x: y for x, y in zip(entry.outputs, results, strict=False) if x}

    def _may_run(self, func: Any) -> bool:
        # Autograd would differentiate a custom op by the very backward that is in question.
        return func.namespace == "aten" or (self._runs_custom_ops and not func._schema.is_mutable)

    def _view(self, entry: Entry) -> Tensor:
        first, *others = zip(entry.fields["places"], map(self.tensor_of, entry.inputs), strict=True)
        memory = first[1].new_zeros(entry.fields["size"])
        for place, tensor in (first, *others):
            memory = memory.as_strided_scatter(tensor, *place)
        return memory.as_strided(*entry.fields["view"])


def _off_the_kinks(tensor: Tensor) -> Tensor:
    """At a tie or at zero, any of several gradients is right."""
    noise = torch.rand(
        tensor.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0), device="cpu"
    )
    sizes = tensor.abs().nan_to_num(0, 0, 0)
    return tensor + 1e-9 * noise * (sizes + sizes.median())


def _expectation(backward: Backward, expected: Tensor, got: Tensor, **fields: object) -> Entry:
    name = f"backward/{backward.place.node.removesuffix('Backward')}"
    return Entry(
        name,
        backward.place.node,
        [Value(name, got.detach(), Kind.RESULT)],
        fields,
        [Value("derivative", expected.detach(), Kind.INPUT)],
        source_of(backward.place),
        backward.place,
    )


def overwritten(backward: Backward, before: Tensor, after: Tensor, victim: str) -> Entry:
    return _expectation(backward, before, after, expects_within=0, victim=victim)


def unjudged(backward: Backward) -> Entry:
    nothing = torch.zeros((), dtype=torch.bool, device="cpu")
    reason = "its forward has no derivative that opdiff can take; opdiff.check_kernel judges it"
    return _expectation(backward, nothing, nothing, opaque=reason)


def _real_tolerance(backward: Backward) -> float:
    values = filter(None, [*backward.outgoing, *backward.incoming])
    return max(_TOLERANCES.get(x.data.dtype, _FINE_TOLERANCE) for x in values)


def _claims(backward: Backward, replay: _Replay) -> dict[Value, tuple[str, Tensor]]:
    """For each operand its name, and what the backward gives it. An operand may be given twice."""
    claims: dict[Value, tuple[str, Tensor]] = {}
    for (name, value), gradient in zip(backward.forward.inputs, backward.outgoing, strict=False):
        if value is not None:
            first, total = claims.get(
                value, (name, torch.zeros_like(value.data, dtype=torch.float64))
            )
            claims[value] = first, total if gradient is None else total + replay.tensor_of(gradient)
    return claims


def _derivatives(
    forward: Forward, replay: _Replay, incoming: dict[int, Tensor]
) -> dict[Value, Tensor]:
    leaves = dict(replay.tensors)
    with torch.enable_grad():
        replay.run(forward.entries)
        results = [
            (replay.tensor_of(y), incoming[at])
            for at, y in enumerate(forward.outputs)
            if y and at in incoming
        ]
        products = [(y * g).sum() for y, g in results if y.requires_grad]
    if not products:
        return {x: torch.zeros_like(leaves[x]) for x in leaves}
    found = torch.autograd.grad(products, list(leaves.values()), materialize_grads=True)
    return dict(zip(leaves, found, strict=True))


def _by_autograd(backward: Backward, incoming: dict[int, Tensor]) -> tuple[list[Pair], float]:
    forward = backward.forward
    replay = _Replay(
        {x: _off_the_kinks(in_fp64(x.data)).requires_grad_() for _, x in forward.inputs if x}
    )
    derivatives = _derivatives(forward, replay, incoming)
    replay.tensors |= {x: incoming[at] for at, x in enumerate(backward.incoming) if x is not None}
    replay.tolerance = _FINE_TOLERANCE
    try:
        if not backward.is_whole:
            raise NotImplementedError
        replay.run(backward.entries)
    # Then what it really gave must do, with its rounding.
    except (NotImplementedError, RuntimeError):
        replay = _Replay({})
        replay.tolerance = _real_tolerance(backward)
    claims = _claims(backward, replay)
    return [(name, derivatives[x], claim) for x, (name, claim) in claims.items()], replay.tolerance


def _by_differences(backward: Backward, incoming: dict[int, Tensor]) -> tuple[list[Pair], float]:
    forward = backward.forward

    def replayed(tensors: dict[Value, Tensor]) -> list[Any]:
        replay = _Replay(tensors, runs_custom_ops=True)
        replay.run(forward.entries)
        return [x and replay.tensor_of(x) for x in forward.outputs]

    probe = replayed if forward.is_on_the_tape else forward.probe
    incoming = {at: g for at, g in incoming.items() if g.is_floating_point()}
    if probe is None or not differences.repeats_itself(probe, forward.outputs, list(incoming)):
        raise NotImplementedError
    pairs = []
    for value, (name, claim) in _claims(backward, _Replay({})).items():
        slopes = differences.slopes(probe, value, incoming, claim)
        if slopes is None:
            raise NotImplementedError
        pairs.append((f"{name}, along a few directions,", *slopes))
    return pairs, max(differences.TOLERANCE, _real_tolerance(backward) / 2)


def _pairs(backward: Backward, incoming: dict[int, Tensor]) -> tuple[list[Pair], float] | None:
    if backward.forward.communicates:
        return None
    for method in (_by_autograd, _by_differences)[not backward.forward.is_on_the_tape :]:
        # The user's own code may raise anything on FP64.
        with contextlib.suppress(Exception):
            return method(backward, incoming)
    return None


def compare(backward: Backward) -> tuple[list[Entry], bool]:
    """Entries that hold each gradient to the derivative, and whether the forward has steps."""
    incoming = {at: in_fp64(x.data) for at, x in enumerate(backward.incoming) if x is not None}
    if not incoming or not all(x.isfinite().all() for x in incoming.values()):
        return [], False
    found = _pairs(backward, incoming)
    if found is None:
        return [unjudged(backward)], False
    pairs, tolerance = found
    has_steps = any(x.op in _STEPS for x in backward.forward.entries)
    # A derivative may cancel to nothing, as that of a softmax under a plain sum does.
    noise = max(float(x.abs().max()) for x in incoming.values()) * (
        1e-7 if tolerance == _FINE_TOLERANCE else tolerance / 100
    )
    entries, is_surrogate = [], False
    for name, derivative, claim in pairs:
        if max(derivative.abs().max(), claim.abs().nan_to_num(1).max()) <= noise:
            continue
        ignored = ((derivative == 0) & (claim != 0)).sum() / (claim != 0).sum()
        if claim.isfinite().all() and (has_steps or ignored > _NEARLY_ALL):
            is_surrogate = True
        else:
            entries.append(
                _expectation(backward, derivative, claim, expects_within=tolerance, operand=name)
            )
    return entries, is_surrogate
