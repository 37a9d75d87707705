"""The C++ engine, which makes every judgement. The rest of this package adapts frameworks."""

from opdiff import _native

engine = _native.watch
