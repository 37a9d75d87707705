"""Runs an op again in FP64."""

from collections.abc import Mapping
from typing import Any

import torch

from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.tensors import FLOATS, Tensor, doubles

# A fused optimiser takes these only in FP32.
_KEPT_AS_THEY_ARE = ("grad_scale", "found_inf")


def can_rerun(call: Call) -> bool:
    if call.op.is_foreign or not call.is_dense:
        return False
    is_attention = "attention" in call.op.stem and not call.argument("dropout_p")
    return not call.op.is_random or is_attention or call.op.stem == "native_dropout"


def widened(call: Call, values: Mapping[int, Tensor], wide: Any = torch.float64) -> Call:
    """The call on copies of its tensors, or of what `values` holds for their ids."""
    kept = {id(call.kwargs.get(name)) for name in _KEPT_AS_THEY_ARE}
    copies: dict[int, Tensor] = {}

    def widen(item: Any) -> Any:
        if isinstance(item, torch.dtype):
            return wide if item in FLOATS else item
        if not isinstance(item, torch.Tensor) or id(item) in kept:
            return item
        if id(item) not in copies:
            dtype = wide if item.is_floating_point() else item.dtype
            copies[id(item)] = values.get(id(item), item).to(item.device, dtype, copy=True)
        return copies[id(item)]

    again = call.with_items(widen)
    if "half_to_float" in call.op.names:
        again.args[call.op.names.index("half_to_float")] = False
    return again


def rerun(
    call: Call, values: Mapping[int, Tensor], outputs: list[Tensor], wide: Any
) -> list[Tensor] | None:
    """None if the op refuses that type or those values, or yields other shapes."""
    try:
        again = widened(call, values, wide)
        if call.op.stem == "native_dropout":
            share = 1 - call.argument("p") if call.argument("train") is not False else 1
            results = [again.args[0] * outputs[1] / (share or 1), outputs[1]]
        else:
            results = again.outputs(again.run())
    except (RuntimeError, IndexError):
        return None
    if [each.shape for each in results] != [each.shape for each in outputs]:
        return None
    return [doubles(each) for each in results]
