"""Finite differences, for a custom forward that launches code which autograd cannot follow."""

from __future__ import annotations

import contextlib
import io
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd.function import FunctionCtx

from opdiff.watching.pytorch.taping.entries import Value, items_in
from opdiff.watching.pytorch.taping.formulas import in_fp64
from opdiff.watching.pytorch.tensors import Tensor

# Calls a forward again, with these tensors in the place of some of its operands.
Probe = Callable[[dict[Value, Tensor]], Sequence[Any]]

# A kernel may work in FP32 whatever it is given, so a smaller step would measure its rounding.
_STEP = 1e-3
_DIRECTIONS = 6
# Kinks within a step of an operand cost about a fifth of this.
TOLERANCE = 0.05
_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device)


def probe_of(forward: Any, args: Sequence[Any], values: Sequence[Value | None]) -> Probe | None:
    """`values` are those of its tensors. None if it is given an object that it might change."""
    has_context = bool(args) and isinstance(args[0], FunctionCtx)
    given = iter(values)
    operands = [
        (next(given), x.device) if isinstance(x, torch.Tensor) else (None, x)
        for x in args[has_context:]
    ]
    others = [x for x in args[has_context:] if not isinstance(x, torch.Tensor)]
    if None in values or not all(isinstance(x, _PLAIN) for x in items_in(others)):
        return None
    needs = tuple(getattr(x, "requires_grad", False) for x in args[has_context:])

    def probe(tensors: dict[Value, Tensor]) -> Sequence[Any]:
        idle = (
            "save_for_backward",
            "save_for_forward",
            "mark_dirty",
            "mark_non_differentiable",
            "set_materialize_grads",
        )
        context = types.SimpleNamespace(
            needs_input_grad=needs, **dict.fromkeys(idle, lambda *_: None)
        )
        again = [
            x if value is None else in_fp64(tensors.get(value, value.data)).to(x)
            for value, x in operands
        ]
        devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
        with torch.random.fork_rng(devices), contextlib.redirect_stdout(io.StringIO()):
            result = forward(*[context][:has_context], *again)
        return result if isinstance(result, tuple) else [result]

    return probe


def slopes(
    probe: Probe, operand: Value, incoming: dict[int, Tensor], claim: Tensor
) -> tuple[Tensor, Tensor] | None:
    """Along a few directions: what the forward shows, and what the backward claims. None if two
    sizes of step disagree."""
    x = in_fp64(operand.data)
    generator = torch.Generator().manual_seed(0)
    sizes = x.abs().nan_to_num(0, 0, 0)
    sizes = sizes + (sizes == 0) * (sizes.mean() if sizes.any() else 1)

    def height(point: Tensor) -> Tensor:
        results = probe({operand: point})
        return sum((results[at].cpu() * g).sum() for at, g in incoming.items())

    def slope(direction: Tensor, step: float) -> Tensor:
        return (height(x + step * direction) - height(x - step * direction)) / (2 * step)

    directions = [
        sizes * (2 * torch.rand(x.shape, generator=generator, device="cpu") - 1)
        for _ in range(_DIRECTIONS)
    ]
    fine, coarse = (
        torch.stack([slope(each, step) for each in directions]) for step in (_STEP, 2 * _STEP)
    )
    if not (fine - coarse).norm() <= TOLERANCE / 5 * fine.norm():
        return None
    return fine, torch.stack([(claim * each).sum() for each in directions])


def repeats_itself(probe: Probe, outputs: Sequence[Value | None], wanted: Sequence[int]) -> bool:
    """Whether it gives in FP64 about what it really gave."""
    results = probe({})
    pairs = [(results[at].cpu(), outputs[at]) for at in wanted]
    return all(
        real is not None and y.dtype == torch.float64 and (y - real.data).norm() <= 0.1 * y.norm()
        for y, real in pairs
    )
