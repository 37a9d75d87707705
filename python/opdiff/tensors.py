"""From any framework's tensors to NumPy's, over the same memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from opdiff.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from opdiff.case import Request, Tensors


def as_array(value: Any, name: str) -> NDArray[Any]:
    """It copies only what is not in the host's memory, or not in the host's byte order."""
    if hasattr(value, "detach"):
        import torch

        value = value.detach().cpu().resolve_neg()
        if value.dtype == torch.bfloat16:
            import ml_dtypes

            value = np.asarray(value.view(torch.int16)).view(ml_dtypes.bfloat16)
    array = np.asarray(value)
    if not holds_numbers(array):
        raise InputError(f"{name} is {array.dtype}, but opdiff takes booleans, integers and floats")
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def holds_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and (
        value.dtype.type in (np.float16, np.float32, np.float64)
        or value.dtype.kind in "biu"
        or value.dtype.name == "bfloat16"
    )


def plain_inputs(request: Request) -> Tensors:
    """For a graph that has its own names. Those by position are named as numpy.savez does it."""
    args, named = request.arguments()
    if args and named:
        raise TypeError("give a graph's inputs either by position or by name")
    given = named or dict(zip(positional_names(len(args)), args, strict=True))
    return {name: as_array(value, name) for name, value in given.items()}


def positional_names(count: int) -> list[str]:
    return [f"arr_{index}" for index in range(count)]
