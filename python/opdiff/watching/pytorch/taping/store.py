"""Keeps the tape's copies of tensors: in memory up to a limit, and on the disk beyond it."""

import mmap
import os
import tempfile

import torch

from opdiff.watching.pytorch.tensors import Tensor

_CHUNK_BYTES = 2**26
_ALIGNMENT = 64


def default_limit() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 4


class Store:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._chunk: mmap.mmap | None = None
        self._used = 0
        self.bytes = 0
        self.spilled_bytes = 0

    def copy(self, tensor: Tensor) -> Tensor:
        """A tensor that fills its memory keeps its strides."""
        self.bytes += tensor.nbytes
        if self.bytes <= self._most_bytes or tensor.nbytes < mmap.PAGESIZE:
            return tensor.to("cpu", copy=True)
        self.spilled_bytes += tensor.nbytes
        strides = torch.empty_like(tensor, device="meta").stride()
        return self._on_disk(tensor).as_strided(tensor.shape, strides).copy_(tensor)

    def _on_disk(self, tensor: Tensor) -> Tensor:
        if self._chunk is None or self._used + tensor.nbytes > len(self._chunk):
            if self._chunk is not None:
                self._chunk.madvise(mmap.MADV_DONTNEED)
            size = max(_CHUNK_BYTES, tensor.nbytes)
            with tempfile.TemporaryFile(prefix="opdiff-") as file:
                # A full disk must be an error now, and no signal later.
                os.posix_fallocate(file.fileno(), 0, size)
                self._chunk, self._used = mmap.mmap(file.fileno(), size), 0
        offset = self._used
        self._used += -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT
        return torch.frombuffer(
            self._chunk, dtype=tensor.dtype, count=tensor.numel(), offset=offset
        )
