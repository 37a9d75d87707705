"""Writes npz files and captures. docs/reference/traces.md has a capture's format."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from opdiff.job import LiveModel

if TYPE_CHECKING:
    from numpy.typing import NDArray


FORMAT_VERSION = 1


def npz_of(tensors: Mapping[str, NDArray[Any]]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array.astype("f") if array.dtype.name == "bfloat16" else array)
    return buffer.getvalue()


def link_name(name: str) -> str:
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b"/%@" and name != "." else f"%{byte:02X}"
        for byte in name.encode()
    )


def write_array(group: Any, name: str, array: NDArray[Any]) -> None:
    if array.dtype.name != "bfloat16":
        group[link_name(name)] = array
        return
    kind = h5py.h5t.IEEE_F32LE.copy()
    kind.set_fields(15, 7, 8, 0, 7)
    kind.set_size(2)
    space = h5py.h5s.create_simple(array.shape)
    dataset = h5py.h5d.create(group.id, link_name(name).encode(), kind, space)
    dataset.write(space, space, np.array(array, order="C").view(np.uint16), kind)


def mapped(path: Path) -> NDArray[Any]:
    return np.memmap(path, "u1", "r") if path.stat().st_size else np.empty(0, "u1")


def write_capture(model: LiveModel, path: Path) -> None:
    case = model.cases[0]
    with h5py.File(path, "w") as file:
        file["opdiff_format"] = FORMAT_VERSION
        file["model/path"] = link_name(case.files[0])
        files = file.create_group("model/files")
        for name in case.files:
            write_array(files, name, case.held[name] if case.held else mapped(case.folder / name))
        if case.checkpoint:
            file["model/checkpoint"] = link_name(case.checkpoint)
        file.create_dataset("arguments", data=list(model.flags), dtype=h5py.string_dtype())
        file["recorded"] = int(case.recorded is not None)
        for index, each in enumerate(model.cases):
            for kind, tensors in [("inputs", each.inputs), ("target", each.recorded or {})]:
                group = file.create_group(f"samples/{index}/{kind}", track_order=True)
                for name, array in tensors.items():
                    write_array(group, name, array)
