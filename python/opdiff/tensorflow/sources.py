"""Which line of the program made an op."""

import enum
import functools
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_OWN = f"{Path(__file__).parents[1]}/"
_STANDARD = sysconfig.get_path("stdlib")
_FRAMEWORKS = {"tensorflow", "keras", "tf_keras", "optree", "wrapt"}


class Owner(enum.Enum):
    PROGRAM = enum.auto()
    LIBRARY = enum.auto()
    FRAMEWORK = enum.auto()
    OPTIMIZER = enum.auto()  # a part of the framework


class Line(NamedTuple):
    file: str
    number: int
    function: str


class Origin(NamedTuple):
    source: Line | None = None  # the innermost line outside the framework
    caller: Line | None = None  # the program's own line, where the source is in a library
    functions: tuple[str, ...] = ()
    is_in_optimizer: bool = False


@functools.cache
def owner_of(file: str) -> Owner:
    if file.startswith((_OWN, "<frozen ")) or "__autograph_generated_file" in file:
        return Owner.FRAMEWORK
    _, is_installed, inside = file.rpartition("-packages/")
    if not is_installed:
        return Owner.FRAMEWORK if file.startswith(_STANDARD) else Owner.PROGRAM
    if inside.partition("/")[0] not in _FRAMEWORKS:
        return Owner.LIBRARY
    is_optimizer = "/optimizers/" in inside or inside.endswith("training/optimizer.py")
    return Owner.OPTIMIZER if is_optimizer else Owner.FRAMEWORK


def origin_of(lines: Iterable[Line]) -> Origin:
    """`lines` are a stack, from its outermost frame on."""
    stack = [(owner_of(line.file), line) for line in lines][::-1]
    outside = [(owner, line) for owner, line in stack if owner in (Owner.PROGRAM, Owner.LIBRARY)]
    source = outside[0][1] if outside else None
    own = next((line for owner, line in outside if owner is Owner.PROGRAM), None)
    return Origin(
        source,
        None if own is source else own,
        tuple(line.function for _, line in outside),
        any(owner is Owner.OPTIMIZER for owner, _ in stack),
    )


def origin_in_graph(op: object) -> Origin:
    frames = getattr(op, "traceback", None) or []
    return origin_of(Line(frame.filename, frame.lineno, frame.name) for frame in frames)
