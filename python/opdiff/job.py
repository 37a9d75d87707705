"""One call of the engine, whether that is the library or an executable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from opdiff.case import Case, Tensors

Command = Literal["run", "fix", "reduce", "compare"]
# The JSON and the text.
Answer = tuple[str, str]


@dataclass(frozen=True)
class StoredModel:
    """A model's file, and samples that go with it, each under its label."""

    path: Path
    inputs: Mapping[str, Tensors] = field(default_factory=dict)
    recorded: Mapping[str, Tensors] = field(default_factory=dict)


@dataclass(frozen=True)
class LiveModel:
    """One case for each sample. All have the graph of the first."""

    name: str
    cases: Sequence[Case]
    # Those that a capture would hold, with their values.
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class Job:
    command: Command
    subject: StoredModel | LiveModel
    # Flags and their values, in turns.
    flags: Sequence[str] = ()
    original: StoredModel | LiveModel | None = None
    anonymize: bool = False
    verbose: bool = False
    # Of a task in a sweep: all its paths are absolute, and its caller shows the progress.
    is_task: bool = False
