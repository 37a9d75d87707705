"""The derivative of a custom forward, and what its backward gives, both from the tape in FP64.

No code of the user's runs a second time, and a random mask stays the one that was drawn.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from opdiff.watching.pytorch.places import Place
from opdiff.watching.pytorch.taping.entries import Entry, Kind, Value
from opdiff.watching.pytorch.taping.formulas import in_fp64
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


@dataclass
class Forward:
    """One call of a custom function."""

    inputs: list[tuple[str, Value | None]]  # one for each tensor; None if it needs no gradient
    entries: list[Entry] = field(default_factory=list)
    outputs: list[Value | None] = field(default_factory=list)  # likewise, of all its results
    is_whole: bool = True  # the tape saw all that it did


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
    def __init__(self) -> None:
        self.tensors: dict[Value, Tensor] = {}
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
            elif entry.invocation is None or entry.invocation.func.namespace != "aten":
                raise NotImplementedError(entry.op)
            else:
                results = entry.invocation.run(lambda x: self.tensor_of(x).clone(), torch.float64)
            self.tensors |= {x: y for x, y in zip(entry.outputs, results, strict=False) if x}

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


def _claims(backward: Backward, replay: _Replay) -> list[Tensor | None]:
    """What the backward gives: in FP64 if its ops can be run so, and else as it really did."""
    try:
        if backward.is_whole:
            replay.run(backward.entries)
    except (NotImplementedError, RuntimeError):
        backward.is_whole = False
    given = [x for x in backward.outgoing if x is not None]
    if not backward.is_whole:
        replay.tolerance = max(
            _TOLERANCES.get(x.data.dtype, _FINE_TOLERANCE)
            for x in [*given, *filter(None, backward.incoming)]
        )
    return [x and replay.tensor_of(x) for x in backward.outgoing]


def compare(backward: Backward) -> tuple[list[Entry], bool]:
    """Entries that hold each gradient to the derivative, and whether the forward has steps."""
    forward, replay = backward.forward, _Replay()
    incoming = {at: in_fp64(x.data) for at, x in enumerate(backward.incoming) if x is not None}
    if not all(x.isfinite().all() for x in incoming.values()):
        return [], False
    leaves = {x: _off_the_kinks(in_fp64(x.data)).requires_grad_() for _, x in forward.inputs if x}
    replay.tensors = dict(leaves)
    try:
        if not forward.is_whole:
            raise NotImplementedError
        with torch.enable_grad():
            replay.run(forward.entries)
            results = [
                (replay.tensor_of(y), incoming[at])
                for at, y in enumerate(forward.outputs)
                if y and at in incoming
            ]
            products = [(y * g).sum() for y, g in results if y.requires_grad]
            found = (
                torch.autograd.grad(products, list(leaves.values()), materialize_grads=True)
                if products
                else [torch.zeros_like(x) for x in leaves.values()]
            )
    except (NotImplementedError, RuntimeError):
        return [unjudged(backward)], False
    replay.tensors |= {x: incoming[at] for at, x in enumerate(backward.incoming) if x is not None}
    replay.tolerance = _FINE_TOLERANCE
    claims = _claims(backward, replay)
    has_steps = any(x.op in _STEPS for x in forward.entries)
    noise = (
        1e-10
        if backward.is_whole and replay.tolerance == _FINE_TOLERANCE
        else replay.tolerance / 100
    )
    noise *= max((float(x.abs().max()) for x in incoming.values()), default=0)
    entries, is_surrogate = [], False
    for (value, leaf), derivative in zip(leaves.items(), found, strict=True):
        own = [
            (name, x)
            for (name, each), x in zip(forward.inputs, claims, strict=False)
            if each is value
        ]
        claim = sum((x for _, x in own if x is not None), torch.zeros_like(leaf))
        if max(derivative.abs().max(), claim.abs().nan_to_num(1).max()) <= noise:
            continue
        ignored = ((derivative == 0) & (claim != 0)).sum() / (claim != 0).sum()
        if claim.isfinite().all() and (has_steps or ignored > _NEARLY_ALL):
            is_surrogate = True
        else:
            entries.append(
                _expectation(
                    backward, derivative, claim, expects_within=replay.tolerance, operand=own[0][0]
                )
            )
    return entries, is_surrogate
