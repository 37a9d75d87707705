"""The C++ engine, which makes every judgement. The rest of this package adapts PyTorch to it."""

from opdiff import _native

engine = _native.watch
