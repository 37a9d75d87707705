"""The trace of a watch: an HDF5 file with the report, and the culprit's op and operands.

It holds data alone, so opening one runs no code but the PyTorch op that it names.
"""

import io
import json
from dataclasses import dataclass
from typing import Any

import h5py
import torch

from opdiff.errors import InputError
from opdiff.paths import StrPath
from opdiff.watching.pytorch.calls import Call, mapped
from opdiff.watching.pytorch.tensors import Unobserved

FORMAT_VERSION = 1
_VERSION_KEY = "opdiff_watch_format"
_NAMED_TYPES = (torch.dtype, torch.layout, torch.memory_format)


@dataclass(frozen=True)
class Reproducer:
    op: str  # "aten.mul.Tensor"
    args: list[Any]
    kwargs: dict[str, Any]

    def run(self) -> Any:
        """An op that writes in place changes its operand here too."""
        namespace, name, overload = [*self.op.split("."), "", ""][:3]
        func = getattr(getattr(torch.ops.aten, name, None), overload, None)
        takes_text = any(
            isinstance(x, str) and "/" in x for x in (*self.args, *self.kwargs.values())
        )
        if namespace != "aten" or func is None or takes_text or name in ("from_file", "save"):
            raise InputError(
                f"{self.op} is no op of PyTorch's own, so only its operands can be read"
            )
        return func(*self.args, **self.kwargs)


def _store(group: Any, tensor: Any) -> dict[str, str]:
    dense = tensor if tensor.layout is torch.strided else tensor.to_dense()
    name = str(len(group))
    # NumPy lacks BF16 and FP8, whose values FP32 holds exactly.
    is_foreign = dense.is_floating_point() and dense.itemsize < 4 and dense.dtype != torch.float16
    group[name] = (dense.float() if is_foreign else dense).numpy(force=True)
    return {"tensor": name, "dtype": str(dense.dtype).removeprefix("torch.")}


def _encoded(group: Any, item: Any) -> Any:
    if isinstance(item, torch.Tensor):
        return _store(group, item)
    if isinstance(item, _NAMED_TYPES):
        return {"torch": str(item).removeprefix("torch.")}
    if isinstance(item, torch.device):
        return "cpu"
    if isinstance(item, float):
        return {"float": repr(item)}
    return item if isinstance(item, (int, str)) else None


def _named(name: str) -> Any:
    value = vars(torch).get(name)
    if not isinstance(value, _NAMED_TYPES):
        raise ValueError(f"{name!r} is no type or layout")
    return value


def _decoded(group: Any, item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    if "tensor" in item:
        return torch.as_tensor(group[item["tensor"]][...]).to(_named(item["dtype"]))
    return float(item["float"]) if "float" in item else _named(item["torch"])


def encoded(facts: Any, call: Call | None) -> bytes:
    content = io.BytesIO()
    with h5py.File(content, "w") as file, Unobserved():
        file.attrs[_VERSION_KEY] = FORMAT_VERSION
        file["report"] = facts.json()
        if call is not None:
            group = file.create_group("tensors")
            args = mapped(call.args, lambda item: _encoded(group, item))
            kwargs = {
                name: mapped(value, lambda item: _encoded(group, item))
                for name, value in call.kwargs.items()
            }
            file["call"] = json.dumps({"op": call.op.name, "args": args, "kwargs": kwargs})
    return content.getvalue()


def load(path: StrPath) -> Reproducer:
    try:
        with h5py.File(path, "r") as file:
            version = file.attrs.get(_VERSION_KEY)
            if version != FORMAT_VERSION:
                found = "none" if version is None else version
                raise ValueError(f"expected format version {FORMAT_VERSION}, but found {found}")
            if "call" not in file:
                raise ValueError("it holds only a report, since no single call was at fault")
            call, group = json.loads(file["call"][()]), file["tensors"]
            return Reproducer(
                str(call["op"]),
                mapped(list(call["args"]), lambda item: _decoded(group, item)),
                {
                    name: mapped(value, lambda item: _decoded(group, item))
                    for name, value in dict(call["kwargs"]).items()
                },
            )
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is no reproducer of `opdiff watch`: {error}") from None
