"""Reads PyTorch's tensors, and hands them to the engine."""

from typing import Any

import torch

from opdiff.watching.engine import engine

Tensor = Any

FLOATS = {
    torch.float16: engine.ElementType.float16,
    torch.bfloat16: engine.ElementType.bfloat16,
    torch.float32: engine.ElementType.float32,
    torch.float64: engine.ElementType.float64,
}
WHOLES = {
    getattr(torch, name): getattr(engine.ElementType, name)
    for name in ("bool", "int8", "uint8", "int16", "int32", "int64")
}
# These are read through a copy in FP32.
SMALL_FLOATS = {
    torch.float8_e4m3fn,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2,
    torch.float8_e5m2fnuz,
}
ELEMENT_TYPES = FLOATS | WHOLES | dict.fromkeys(SMALL_FLOATS, engine.ElementType.float32)

# Reads a tensor that requires a gradient too, which `__dlpack__` refuses.
export = torch.utils.dlpack.to_dlpack

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__
_NO_RANGE = engine.Range(0, 0, False, False)


class Unobserved:
    """Keeps opdiff's own arithmetic from autograd, autocast and every mode, its own among them."""

    def __enter__(self) -> None:
        self.guards = (
            torch._C.DisableTorchFunction(),
            torch._C._DisableTorchDispatch(),
            torch._C._DisableFuncTorch(),
            torch._C._DisableAutocast(),
            torch._C._InferenceMode(True),
        )
        for guard in self.guards:
            guard.__enter__()

    def __exit__(self, *error: object) -> None:
        for guard in reversed(self.guards):
            guard.__exit__(None, None, None)


def dense_part(tensor: Tensor) -> Tensor | None:
    """The tensor itself, the plain tensor that holds its values, or None if there is none."""
    if type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH:
        local = getattr(tensor, "_local_tensor", None)
        return None if local is None else dense_part(local)
    if tensor.is_nested:
        with Unobserved():
            return dense_part(tensor.values())
    if tensor.layout is not torch.strided:
        with Unobserved():
            return dense_part(tensor._values()) if tensor.is_sparse else None
    if tensor.is_meta or tensor._is_zerotensor():
        return None
    if tensor.dtype in ELEMENT_TYPES:
        return tensor
    with Unobserved():
        is_pairs = tensor.is_complex() and not tensor.is_conj()
        return torch.view_as_real(tensor) if is_pairs else None


def tensors_in(value: Any) -> list[Tensor]:
    """Those that a module takes or returns, however they are nested."""
    if isinstance(value, torch.Tensor):
        part = dense_part(value) if torch._C._has_storage(value) else None
        is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(value)
        return [] if part is None or is_wrapped else [part]
    if isinstance(value, dict):
        value = list(value.values())
    elif hasattr(type(value), "__dataclass_fields__"):
        value = [getattr(value, name, None) for name in type(value).__dataclass_fields__]
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def fills_storage(tensor: Tensor) -> bool:
    return bool(tensor.nbytes == tensor.untyped_storage().nbytes())


def over(storage: Any, dtype: Any) -> Tensor:
    """All of a storage, as one row."""
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def part_like(flat: Tensor, tensor: Tensor) -> Tensor:
    """The elements of `flat` at the places that `tensor` takes in its own storage."""
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def on_host(tensor: Tensor) -> Tensor:
    if tensor.is_cpu and tensor.dtype in FLOATS:
        return tensor
    with Unobserved():
        return tensor.to("cpu", tensor.dtype if tensor.dtype in FLOATS else torch.float64)


def range_of(tensor: Tensor) -> Any:
    if tensor.dtype in WHOLES:
        return _NO_RANGE
    return engine.scan(export(on_host(tensor)))


def statistics_of(tensor: Tensor) -> Any:
    return engine.summarise(export(on_host(tensor)))


def doubles(tensor: Tensor) -> Tensor:
    """Its values as the engine compares them: in FP64, on the host, in row-major order."""
    return tensor.to("cpu", torch.float64).contiguous()
