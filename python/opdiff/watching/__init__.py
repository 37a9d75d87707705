"""Watches a running PyTorch or TensorFlow program. Importing this imports neither."""

from typing import TYPE_CHECKING

from opdiff.paths import StrPath
from opdiff.watching.block import Diverged, Watch, watch

if TYPE_CHECKING:
    from opdiff.watching.pytorch.reproducer import Reproducer

__all__ = ["Diverged", "Watch", "load_reproducer", "watch"]


def load_reproducer(path: StrPath) -> "Reproducer":
    """The culprit's op and operands, from a file that `opdiff watch --trace` wrote."""
    from opdiff.watching.pytorch import reproducer

    return reproducer.load(path)
