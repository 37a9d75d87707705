"""Where an op stands: its line, module, phase and step."""

import enum
import fnmatch
import linecache
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from opdiff.watching.engine import engine
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.memory import Memory
from opdiff.watching.pytorch.modules import Modules
from opdiff.watching.pytorch.ops import Op
from opdiff.watching.pytorch.steps import Steps

Line = tuple[CodeType, int]
T = TypeVar("T")

_FORWARD, _BACKWARD = engine.Phase.forward, engine.Phase.backward
_OPDIFF = f"{Path(__file__).parents[2]}/"
_FRAMEWORKS = (f"{Path(torch.__file__).parent}/", _OPDIFF)
_RUNS_BACKWARD = "_engine_run_backward"
_START = f"{Path.cwd()}/"
_STANDARD = sysconfig.get_path("stdlib")


class Owner(enum.Enum):
    PROGRAM = enum.auto()
    LIBRARY = enum.auto()
    FRAMEWORK = enum.auto()
    AUTOGRAD = enum.auto()  # the frames inside it belong to the backward pass
    CHECKPOINT = enum.auto()


_PROGRAM, _LIBRARY = Owner.PROGRAM, Owner.LIBRARY


def _owner_of(code: CodeType) -> Owner:
    file = code.co_filename
    if file.startswith(_FRAMEWORKS):
        if code.co_name == _RUNS_BACKWARD:
            return Owner.AUTOGRAD
        return Owner.CHECKPOINT if file.endswith("utils/checkpoint.py") else Owner.FRAMEWORK
    if "-packages/" in file:
        return (
            Owner.FRAMEWORK
            if "-packages/triton/" in file or "-packages/keras/" in file
            else Owner.LIBRARY
        )
    is_generated = file.startswith(("<frozen ", "<eval_with_key>"))
    return Owner.FRAMEWORK if is_generated or file.startswith(_STANDARD) else Owner.PROGRAM


class Origin(NamedTuple):
    """All that a backward op takes over from the forward op that it undoes."""

    source: Line | None
    caller: Line | None  # the program's own line, where the source is in a library
    module: str
    is_allowed: bool
    frame_key: int


class Place(NamedTuple):
    op: Op
    origin: Origin
    phase: Any
    step: int
    node: str = ""
    node_number: int = -1

    def site(self) -> Any:
        op, origin = self.op, self.origin
        source, caller = engine_line(origin.source), engine_line(origin.caller)
        return engine.Site(
            op.name, op.type, origin.module, source, caller, self.phase, self.step, self.node,
            op.kind,
        )  # fmt: skip


def engine_line(line: Line | None) -> Any:
    if line is None:
        return None
    code, number = line
    file = code.co_filename.encode(errors="replace").decode()
    short = file.rpartition("-packages/")[2].removeprefix(_START)
    return engine.Line(file, short, number, code.co_name, linecache.getline(file, number).strip())


class Recent(Generic[T]):
    """A mapping that keeps only the entries of the last few steps."""

    def __init__(self, steps: int, most_in_a_step: int) -> None:
        self._generations: list[dict[int, T]] = [{} for _ in range(steps)]
        self._most = most_in_a_step

    def add(self, key: int, value: T) -> None:
        """The first value of a key stays."""
        if len(self._generations[0]) >= self._most:
            self.age()
        self._generations[0].setdefault(key, value)

    def get(self, key: int) -> T | None:
        for entries in reversed(self._generations):
            if key in entries:
                return entries[key]
        return None

    def age(self) -> None:
        if self._generations[0]:
            self._generations = [{}, *self._generations[:-1]]


class Locator:
    def __init__(
        self,
        memory: Memory,
        modules: Modules,
        steps: Steps,
        allow: Sequence[str],
        keeps_frames: bool,
    ) -> None:
        self._memory = memory
        self._modules = modules
        self._steps = steps
        self._allow = allow
        self._allowed: dict[str, bool] = {}
        self.matched_patterns: set[str] = set()
        self._owners: dict[str, Owner] = {}
        self._origins = Recent[Origin](3, 500_000)
        self.frames = Recent[FrameType](2, 50_000) if keeps_frames else None
        self._frame_count = 0
        self.follows_backward = False

    def end_step(self) -> None:
        # Without an optimiser each call of a module is a step, and one graph may span many.
        if self._steps.has_optimizer or self.follows_backward:
            self._origins.age()
        if self.frames is not None:
            self.frames.age()

    def _owner(self, code: CodeType) -> Owner:
        if code.co_name == _RUNS_BACKWARD:
            return _owner_of(code)
        owner = self._owners.get(code.co_filename)
        if owner is None:
            owner = self._owners[code.co_filename] = _owner_of(code)
        return owner

    def _walk(self, stops_at_autograd: bool) -> tuple[FrameType | None, FrameType | None]:
        """The innermost frame outside the framework, and the program's own if that is another."""
        frame: FrameType | None = sys._getframe(2)
        source, owners = None, self._owners
        while frame is not None:
            code = frame.f_code
            # This loop runs for every frame of every op.
            owner = owners.get(code.co_filename) or self._owner(code)
            if owner is _PROGRAM:
                return (frame, None) if source is None else (source, frame)
            if owner is _LIBRARY:
                source = source or frame
            elif stops_at_autograd and code.co_name == _RUNS_BACKWARD:
                break
            frame = frame.f_back
        return source, None

    def _is_recomputing(self) -> bool:
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and (owner := self._owner(frame.f_code)) is not Owner.AUTOGRAD:
            if owner is Owner.CHECKPOINT:
                return True
            frame = frame.f_back
        return False

    def user_frame(self) -> FrameType | None:
        source, caller = self._walk(False)
        return caller or source

    def here(self) -> Line | None:
        frame = self.user_frame()
        return frame and (frame.f_code, frame.f_lineno)

    def _origin(self, op: Op, frames: tuple[FrameType | None, FrameType | None]) -> Origin:
        source, caller = frames
        if self.frames is not None and source is not None:
            self._frame_count += 1
            self.frames.add(self._frame_count, source)
        return Origin(
            source and (source.f_code, source.f_lineno),
            caller and (caller.f_code, caller.f_lineno),
            self._modules.current,
            bool(self._allow) and self._is_allowed(op),
            self._frame_count,
        )

    def _is_allowed(self, op: Op) -> bool:
        names = [op.name, op.type, op.stem, *self._modules.names_in_progress()]
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if not frame.f_code.co_filename.startswith(_OPDIFF):
                names += [frame.f_code.co_name, frame.f_code.co_qualname]
            frame = frame.f_back
        for name in names:
            if name not in self._allowed:
                matches = [each for each in self._allow if fnmatch.fnmatchcase(name, each)]
                self.matched_patterns.update(matches)
                self._allowed[name] = bool(matches)
        return any(self._allowed[name] for name in names)

    def note_view(self, op: Op) -> None:
        """A view computes nothing, but its backward op may sum."""
        if torch.is_grad_enabled() and torch._C._current_autograd_node() is None:
            self._remember(self._origin(op, self._walk(False)))

    def _remember(self, origin: Origin) -> None:
        self._origins.add(torch._C._autograd._get_sequence_nr() - 1, origin)

    def place(self, call: Call) -> Place:
        op = call.op
        node = torch._C._current_autograd_node()
        has_grad = torch.is_grad_enabled()
        if node is None or (has_grad and self._is_recomputing()):
            origin = self._origin(op, self._walk(False))
            place = Place(op, origin, self._phase(call, has_grad), self._steps.step)
        else:
            self.follows_backward = True
            name, number = node.name(), node._sequence_nr()
            origin = self._backward_origin(op, name, number)
            name = name.rpartition("::")[2]
            place = Place(op, origin, _BACKWARD, self._steps.step, name, number)
        if has_grad:
            self._remember(origin)
        return place

    def _backward_origin(self, op: Op, node: str, number: int) -> Origin:
        # This node wraps the one before it, which an in-place op on a view made.
        forward = self._origins.get(number - 1 if node.endswith("CopySlices") else number)
        frames = self._walk(True)
        if frames[0] is None and forward is not None:
            is_allowed = forward.is_allowed or (bool(self._allow) and self._is_allowed(op))
            return forward._replace(is_allowed=True) if is_allowed else forward
        origin = self._origin(op, frames if frames[0] else self._walk(False))
        return origin._replace(module=forward.module) if forward else origin

    def _phase(self, call: Call, has_grad: bool) -> Any:
        if self._modules.is_running or (has_grad and any(x.requires_grad for x in call.reads)):
            self.follows_backward = False
            return _FORWARD
        if self._steps.is_in_optimizer:
            return engine.Phase.optimizer
        if self.follows_backward:
            # Clipping belongs to the update, but making the next batch does not.
            for tensor in call.reads:
                place = self._memory.record(tensor).place
                if place is not None and place.phase is not _FORWARD:
                    return engine.Phase.optimizer
        return _FORWARD
