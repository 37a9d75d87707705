"""What every framework's model comes down to."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Tensors = dict[str, NDArray[Any]]

SEED = "gradient_seed"


@dataclass(frozen=True)
class Request:
    model: Any
    inputs: Any = None
    kwargs: Mapping[str, Any] | None = None
    loss: Any = None
    outputs: Any = None
    # True is every tensor that the framework can give; else their names, or globs.
    record: bool | str | Sequence[str] = False
    # Those that bear on the verdict, for a frontend that has a recording judged.
    flags: Sequence[str] = ()
    # Whether a PyTorch module is run and taped. Otherwise it is exported.
    is_live: bool = False
    # Whether the options ask for a target other than the framework's own kernels.
    emulates: bool = False
    max_memory: int | str | None = None
    # Whether its tape goes into a file, which `opdiff fix` and `opdiff reduce` may be given.
    is_kept: bool = False

    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Of a call. A tuple goes by position, a mapping by name, and all else is one."""
        named = dict(self.kwargs or {})
        if isinstance(self.inputs, Mapping):
            return (), {**self.inputs, **named}
        if self.inputs is None:
            return (), named
        return (self.inputs if isinstance(self.inputs, tuple) else (self.inputs,)), named


@dataclass
class Sample:
    inputs: Tensors
    # Samples with one signature can share a graph.
    signature: Hashable = None


@dataclass
class Case:
    folder: Path
    # The model first, then its data. All lie in the folder.
    files: list[str]
    inputs: Tensors
    checkpoint: str = ""
    flags: list[str] = field(default_factory=list)
    recorded: Tensors | None = None
    # Where the runtime was allowed a lower one than the graph declares.
    precision: str = ""
    # Of a tape: the content of its files, which are in no folder, and what computes the ops that
    # the engine leaves to the framework.
    held: Tensors | None = None
    foreign: Callable[..., Any] | None = None


@dataclass(frozen=True)
class Frontend:
    # It may write into the folder.
    export: Callable[[Request, Path], Case]
    # None if each sample has to be run.
    sample: Callable[[Request], Sample] | None
