"""Finds the 16-bit copies in autocast's cache whose weights have changed since."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from opdiff.watching.patches import Patches
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.memory import Memory, Record
from opdiff.watching.pytorch.places import Place
from opdiff.watching.pytorch.tensors import Tensor, Unobserved


@dataclass(slots=True)
class Source:
    weight: Tensor
    copy_layout: tuple[Any, ...]
    has_changed: bool = False


def _is_in_autocast() -> bool:
    # Inside an op autocast looks switched off, and its depth has no getter.
    torch.autocast_increment_nesting()
    return bool(torch.autocast_decrement_nesting() > 0)


class AutocastCache:
    def __init__(self, memory: Memory, here: Callable[[], Place]) -> None:
        self._memory = memory
        self._here = here
        self._linked: list[Record] = []
        self.block: Place | None = None  # where the outermost autocast began

    def install(self, patches: Patches) -> None:
        def note_block(*args: Any) -> None:
            if not _is_in_autocast():
                self.block = self._here()

        patches.precede(torch.autocast, "__enter__", note_block)
        patches.precede(torch, "clear_autocast_cache", self.clear)

    def clear(self) -> None:
        for record in self._linked:
            for copy in record.casts or []:
                copy.source = None
            record.casts = None
        self._linked.clear()

    def note_cast(self, call: Call, copy: Tensor) -> None:
        weight = call.args[0]
        is_cached = weight.requires_grad and weight.is_leaf and weight.dtype is torch.float32
        if not (is_cached and call.is_dense and copy.itemsize == 2 and _is_in_autocast()):
            return
        if torch.is_autocast_cache_enabled():
            source, record = self._memory.record(weight), self._memory.record(copy)
            record.source = Source(weight, (copy.shape, copy.stride(), 0))
            if source.casts is None:
                self._linked.append(source)
            # Under `inference_mode` nothing is cached, and each use makes a copy that soon dies.
            source.casts = [x for x in source.casts or [] if x.storage() is not None] + [record]

    def outdated_reads(self, call: Call) -> list[tuple[Tensor, Tensor]]:
        """Each cached copy that the op reads after a change of its weight, and that weight."""
        if not self._linked:
            return []
        outdated = []
        for tensor in [] if call.place.node else call.reads:
            source = self._memory.record(tensor).source
            if source is not None and source.has_changed:
                source.has_changed = False
                with Unobserved():
                    outdated.append((tensor.as_strided(*source.copy_layout), source.weight))
        for tensor in call.writes:
            for copy in self._memory.record(tensor).casts or []:
                copy.source.has_changed = True
        return outdated
