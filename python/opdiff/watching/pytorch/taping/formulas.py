"""How the engine gets a reference for an op that it does not lower itself.

First choice is a formula of simpler ops, which has a derived bound and shares no code with the
kernel. Otherwise PyTorch computes the op in FP64 whenever the engine asks.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.mode import Mode
from opdiff.watching.pytorch.ops import Op, Role
from opdiff.watching.pytorch.taping.entries import Entry, Invocation, Kind, Tape, Value, items_in
from opdiff.watching.pytorch.taping.recorder import Recorder, is_lowered
from opdiff.watching.pytorch.taping.store import default_limit
from opdiff.watching.pytorch.tensors import Tensor, Unobserved

# From the operands, in the order of an entry's inputs, to its outputs.
Foreign = Callable[[Sequence[Tensor]], list[Any]]

_DEEPEST = 12
_MOST_OPS = 5000
# Their decompositions work otherwise than their kernels, and would have too narrow a bound.
_NOT_DECOMPOSED = (
    "grid_sampler",
    "upsample",
    "_upsample",
    "linspace",
    "logspace",
    "_fused_",
    "_weight_norm",
    "affine_grid",
)
# Their kernels add into the result itself.
_NARROW_SUMS = (
    "index_add",
    "index_reduce",
    "_backward",
    "col2im",
    "multi",
    "_unsafe_masked_index_put",
)


class NoFormula(Exception):
    pass


@contextlib.contextmanager
def apart_from_the_program() -> Iterator[None]:
    with (
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableAutocast(),
        torch.inference_mode(False),
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _decomposition(func: Any) -> Any:
    from torch._decomp import decomposition_table

    stem = func._schema.name.partition("::")[2]
    if func.namespace != "aten" or stem.startswith(_NOT_DECOMPOSED):
        return None
    return decomposition_table.get(func)


class _Tracer:
    """Observes a dispatch mode, and takes every op apart until the engine knows the parts."""

    def __init__(self) -> None:
        self.recorder = Recorder(default_limit())
        self.mode = Mode(self)
        self.is_examining = True
        self._open: list[Any] = []

    def note_view(self, op: Op) -> None:
        pass

    def run(self, op: Op, args: Any, kwargs: dict[str, Any], perform: Callable[[], Any]) -> Any:
        call = Call(op, args, kwargs)
        if op.func is None or op.is_random or len(self.recorder.tape.entries) > _MOST_OPS:
            raise NoFormula
        if op.role is not Role.COMPUTATION or is_lowered(call):
            finish = self.recorder.begin(call)
            result = perform()
            finish(result)
            return result
        with self.mode.inside_an_op():
            return self.take_apart(op.func, args, kwargs)

    def take_apart(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        formula = getattr(func, "prim_impl", None) or _decomposition(func)
        if formula is None or func in self._open or len(self._open) > _DEEPEST:
            raise NoFormula
        self._open.append(func)
        try:
            return formula(*args, **kwargs)
        finally:
            self._open.pop()


def trace(inputs: Sequence[Value], function: Callable[[_Tracer, list[Tensor]], list[Any]]) -> Tape:
    """Raises whatever the function does, or NoFormula."""
    tracer = _Tracer()
    recorder = tracer.recorder
    tensors = [x.data.clone(memory_format=torch.contiguous_format) for x in inputs]
    with Unobserved():
        recorder.tape.arguments = [recorder.layout.write(x, "operand", Kind.INPUT) for x in tensors]
    with tracer.mode:
        results = function(tracer, tensors)
    if any("arguments" not in x.fields and "view" not in x.fields for x in recorder.tape.entries):
        raise NoFormula
    for at, result in enumerate(results):
        value = recorder.value_of(result) if isinstance(result, torch.Tensor) else None
        if value is not None:
            recorder.tape.outputs[str(at)] = value
    return recorder.tape


def _fits(outputs: Sequence[Value | None], shapes: dict[int, Any]) -> bool:
    return all(x is None or shapes.get(at) == x.data.shape for at, x in enumerate(outputs))


def formula_of(entry: Entry, invocation: Invocation) -> dict[str, Any] | None:
    if _decomposition(invocation.func) is None or any(x.is_complex for x in invocation.operands()):
        return None

    def decomposed(tracer: _Tracer, tensors: list[Tensor]) -> list[Any]:
        given = iter(tensors)
        args, kwargs = invocation.arguments(lambda _: next(given))
        return invocation.outputs_of(tracer.take_apart(invocation.func, args, kwargs), args, kwargs)

    try:
        formula = trace(entry.inputs, decomposed)
    # A decomposition may raise anything on arguments that it was not written for.
    except Exception:
        return None
    if not _fits(entry.outputs, {int(at): x.data.shape for at, x in formula.outputs.items()}):
        return None
    return {"formula": formula, "narrow_sums": any(word in entry.op for word in _NARROW_SUMS)}


def in_fp64(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _in_pytorch(invocation: Invocation, tensors: Sequence[Tensor]) -> list[Any]:
    given = iter(tensors)
    return invocation.run(lambda _: next(given), torch.float64)


def _is_near(real: Tensor, exact: Tensor) -> bool:
    """The kernel of a custom op may take FP64 without a word, and read it as something else."""
    if not real.is_floating_point():
        return bool(real.dtype == exact.dtype)
    finite = real.isfinite()
    error = (real.double() - exact)[finite].norm()
    return exact.dtype == torch.float64 and bool(error <= 0.5 * exact[finite].norm())


def foreign_of(entry: Entry, compute: Foreign, is_pytorchs: bool) -> dict[str, Any]:
    try:
        results = list(items_in(compute([in_fp64(x.data) for x in entry.inputs])))
    # So may a kernel.
    except Exception:
        return {"opaque": "it does not run in FP64 on the CPU"}
    shapes = {at: x.shape for at, x in enumerate(results) if isinstance(x, torch.Tensor)}
    pairs = zip(entry.outputs, results, strict=False)
    if not _fits(entry.outputs, shapes) or not (
        is_pytorchs or all(x is None or _is_near(x.data, y) for x, y in pairs)
    ):
        return {"opaque": "it gives something else in FP64"}
    return {"foreign": compute, "unbounded": not is_pytorchs}


def decide(entry: Entry) -> None:
    """Gives an entry the fields that it still lacks."""
    invocation = entry.invocation
    if invocation is None or entry.fields.keys() & {"arguments", "opaque", "formula", "foreign"}:
        return
    is_pytorchs = invocation.func.namespace in ("aten", "prims", "mkldnn")
    with apart_from_the_program():
        if is_pytorchs or not invocation.func._schema.is_mutable:
            compute = functools.partial(_in_pytorch, invocation)
            entry.fields |= formula_of(entry, invocation) or foreign_of(entry, compute, is_pytorchs)
        else:
            entry.fields["opaque"] = "it is not PyTorch's own, and writes in place"
