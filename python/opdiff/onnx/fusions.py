"""Keeps the fault of a fused kernel in a recording.

ONNX Runtime cannot fuse ops across a tensor that it must give out, so a recording of every tensor
may come from other kernels than the user's session runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from opdiff.case import Tensors

# Each opens a session. One span among 4,000 tensors takes about 30.
MOST_TRIALS = 64
# Two sound runs of a quantised model land on different steps, and end up to this far apart.
QUANTISATION_NOISE = 0.2


def distance(values: NDArray[Any], others: NDArray[Any]) -> float:
    if values.shape != others.shape:
        return np.inf
    differ = (values != others) & ~(np.isnan(values) & np.isnan(others))
    norm = float(np.linalg.norm(values[differ].astype(float) - others[differ]))
    return np.inf if np.isnan(norm) else norm


def size_of(values: NDArray[Any]) -> float:
    return float(np.linalg.norm(values[np.isfinite(values)].astype(float)))


def most_exposed(
    names: Sequence[str],
    record: Callable[[list[str]], Tensors],
    keeps_fault: Callable[[Tensors], bool],
) -> list[str]:
    """As many of the tensors as can be given out without curing the fault."""
    exposed: list[str] = []
    pending = [list(names)]
    for trial in range(MOST_TRIALS + 1):
        if not pending:
            break
        # The later half goes first, so that of several faults the earliest stays.
        part = pending.pop()
        if trial > 0 and keeps_fault(record(exposed + part)):
            exposed += part
        elif len(part) > 1:
            pending += [part[: len(part) // 2], part[len(part) // 2 :]]
    return exposed


def faithful_recording(
    own: Tensors,
    full: Tensors,
    record: Callable[[list[str]], Tensors],
    diverges: Callable[[Tensors], bool],
    is_quantised: bool,
) -> Tensors:
    """The full recording, unless only the outputs of the user's own session are wrong.

    `record` runs a new session that gives out these tensors besides the outputs.
    """
    gaps = {name: distance(own[name], full[name]) for name in own}
    noise = QUANTISATION_NOISE if is_quantised else 0
    differs = any(gap > noise * size_of(full[name]) for name, gap in gaps.items())
    if not differs or not diverges(own) or diverges(full):
        return full

    def keeps_fault(now: Tensors) -> bool:
        # A tenth, since the same fault may lie in every layer, and one is enough.
        return any(gap > 0 and distance(now[x], full[x]) >= gap / 10 for x, gap in gaps.items())

    def also_diverges(now: Tensors) -> bool:
        return keeps_fault(now) and diverges(now)

    inner = [name for name in full if name not in own]
    # The engine is the slower test, and is asked at each trial only if the quick one misleads.
    for test in (keeps_fault, also_diverges):
        narrowed = record(most_exposed(inner, record, test))
        if diverges(narrowed):
            return narrowed
    # The fault needs something of the user's session that a new one lacks.
    return own
