"""A run of TensorFlow's kernels, as a flat series in which no tensor ever changes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opdiff.tensorflow.kernels import Attributes, Tensor
from opdiff.tensorflow.sources import Origin


@dataclass(eq=False)
class Cell:
    """Stands for a variable, and takes its writes."""

    name: str
    value: Tensor | None
    first_value: Tensor | None = None
    key: Any = None  # tells variables of one name apart
    last_write: str | None = None  # its name on a tape
    is_weight: bool = False  # something other than an optimiser has read it
    is_trained: bool = False  # it was written from gradients, or by an optimiser


@dataclass(eq=False)
class Op:
    """One that writes variables has their old values as its first inputs, and their new ones as its
    first outputs."""

    name: str
    type: str
    attributes: Attributes
    inputs: list[Tensor]
    outputs: list[Tensor]
    origin: Origin = field(default_factory=Origin)
    iterations: tuple[int, ...] = ()
    written: list[Cell] = field(default_factory=list)
    is_opaque: bool = False  # its outputs do not follow from its inputs
    phase: Any = None
    step: int = 0


class Link(NamedTuple):
    """Two tensors that should hold the same values."""

    source: Tensor
    result: Tensor


Event = Op | Link
