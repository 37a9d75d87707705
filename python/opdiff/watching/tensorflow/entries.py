"""What a program did since its last step ended. It is kept in case that needs a close look."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

from opdiff.tensorflow.events import Cell, Op
from opdiff.tensorflow.kernels import Tensor
from opdiff.tensorflow.replay import Replay, Scope
from opdiff.tensorflow.sources import Line, Origin, origin_of

# The frames that matter, from the innermost on.
Frames = list[tuple[CodeType, int]]


def origin_of_frames(frames: Frames) -> Origin:
    return origin_of(Line(code.co_filename, line, code.co_name) for code, line in reversed(frames))


class EagerOp(NamedTuple):
    type: str
    inputs: Sequence[Tensor]
    attributes: Sequence[Any]
    outputs: Sequence[Tensor]
    frames: Frames
    scope: str
    # In a backward pass, the attributes of the forward op, by whose identity that is known.
    undoes: Sequence[Any] | None
    # For each variable that it wrote: its name, and its values before, if known, and after.
    written: Sequence[tuple[str, Tensor | None, Tensor]] = ()


class Seed(NamedTuple):
    """Where a backward pass begins."""

    tensor: Tensor


class Constant(NamedTuple):
    """A 16-bit tensor, and the number that the program wrote for it."""

    tensor: Tensor
    wanted: float


class Result(NamedTuple):
    """Of an outermost layer, a loss, or with no sink a gradient."""

    tensor: Tensor
    sink: Any
    name: str
    frames: Frames


class Rerun(NamedTuple):
    """A call, ready to be run again."""

    start: Callable[[Callable[[Op], None]], Replay]  # given what takes its ops
    run: Callable[[Replay, Scope], list[Any]]
    arguments: list[Tensor]
    results: list[Any]  # the program's own, or None where they hold no floats
    cells: list[Cell]
    written: dict[Cell, Tensor]  # what the program left in them


@dataclass
class Call:
    """Of a function, or of a session's `run`."""

    name: str
    key: Hashable  # the same for calls that run the same graph
    frames: Frames
    op_count: int
    size: int  # how many elements it keeps alive
    rerun: Callable[[], Rerun]
    is_part: bool = False  # a forward or backward half, whose results are no one's results
    is_compiled: bool = False
    has_failed: bool = False
    has_gradients: bool = False
    writes_narrow: bool = False
    written: frozenset[Hashable] = frozenset()  # its variables
    non_finite: bytes = b""  # which of its results and variables are, if any
    steps: int | None = None  # by how much it has moved an optimiser's counter, if it has one
    loss_scale: tuple[float, float] | None = None  # before and after


Entry = EagerOp | Seed | Constant | Result | Call
