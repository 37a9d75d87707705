"""`watch --check`: tapes the chosen steps, and has each stretch judged as soon as it is whole."""

import fnmatch
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from opdiff import _native
from opdiff.errors import InputError
from opdiff.nesting import named_results
from opdiff.report import Report
from opdiff.watching.engine import engine
from opdiff.watching.patches import Patches
from opdiff.watching.pytorch.calls import Call
from opdiff.watching.pytorch.modules import Modules
from opdiff.watching.pytorch.places import Place, engine_line
from opdiff.watching.pytorch.steps import Steps
from opdiff.watching.pytorch.taping import judging, script
from opdiff.watching.pytorch.taping.autograd import Follower, Pass
from opdiff.watching.pytorch.taping.document import values_read
from opdiff.watching.pytorch.taping.entries import Entry, Kind, Tape, Value
from opdiff.watching.pytorch.taping.masks import mask_flags
from opdiff.watching.pytorch.taping.recorder import Finish, Recorder
from opdiff.watching.pytorch.taping.store import default_limit
from opdiff.watching.pytorch.tensors import Unobserved, range_of
from opdiff.watching.settings import Settings

if TYPE_CHECKING:
    from opdiff.watching.pytorch.session import Session

# Outside a model's pass nothing is lost by judging a stretch of this size by itself.
_STRETCH_BYTES = 2**27
_STRETCH_OPS = 20_000


def _is_ruined(value: Value) -> bool:
    """Inf and NaN are for the watch itself to follow, which knows when they are harmless."""
    with Unobserved():
        values = range_of(value.data)
        return bool(values.has_nan or (values.has_inf and value.data.float().isposinf().any()))


def _is_finite(values: Iterable[Value | None]) -> bool:
    with Unobserved():
        return all(x is None or range_of(x.data).is_finite for x in values)


def _following_seeds(tape: Tape) -> set[Value | None]:
    found: set[Value | None] = set(tape.seeds)
    for entry in tape.entries:
        if not found.isdisjoint(values_read(entry)):
            found.update(entry.outputs)
    return found


class Checker:
    def __init__(
        self, session: "Session", settings: Settings, steps: Steps, modules: Modules
    ) -> None:
        self._session = session
        self._settings = settings
        self._steps = steps
        self._modules = modules
        # The tape and the engine share the limit.
        self._limit = settings.max_memory and _native.byte_count(settings.max_memory) // 2
        self._recorder = Recorder(self._limit or default_limit())
        self._flags: list[str] = []
        self._follower = Follower(self)
        self._awaits_backward = False
        self._is_judging = False

    def install(self, patches: Patches) -> None:
        self._follower.install(patches)

    def active_recorder(self) -> Recorder | None:
        is_on = self._session.sees_ops and not self._is_judging
        return self._recorder if is_on and self._settings.checks(self._steps.step) else None

    def place_here(self, name: str) -> Place:
        return self._session.place_here(name)

    def allows(self, function: str) -> bool:
        names = (function, f"{function}Backward", f"{function}.backward")
        matches = [
            x for x in self._settings.allow if any(fnmatch.fnmatchcase(name, x) for name in names)
        ]
        self._session.locator.matched_patterns.update(matches)
        return bool(matches)

    def guarded(self, action: Callable[..., None]) -> Callable[..., None]:
        def guarded_action(*args: Any) -> None:
            try:
                if self._session.is_examining:
                    action(*args)
            except Exception as error:
                self._session.give_up(error)

        return guarded_action

    def begin_op(self, call: Call) -> Finish | None:
        if not self._settings.checks(self._steps.step):
            return None
        is_inside = (
            self._modules.is_running
            or self._follower.custom_depth
            or torch._C._current_autograd_node()
        )
        if not is_inside:
            self._awaits_backward |= torch.is_grad_enabled() and any(
                x.requires_grad for x in call.reads
            )
            if not self._awaits_backward and self._is_long():
                self.judge()
        return self._recorder.begin(call)

    def _is_long(self) -> bool:
        recorder = self._recorder
        return recorder.store.bytes > _STRETCH_BYTES or len(recorder.tape.entries) > _STRETCH_OPS

    def _add_output(self, name: str, value: Value | None) -> str | None:
        outputs = self._recorder.tape.outputs
        if value is None or value.kind not in (Kind.RESULT, Kind.VIEW) or _is_ruined(value):
            return None
        if name in outputs:
            name = f"{name}#{len(outputs)}"
        outputs[name] = value
        return name

    def note_call(self, module: Any) -> None:
        """Before an outermost module runs."""
        if self._settings.checks(self._steps.step):
            self._recorder.name_weights(module)

    def note_result(self, path: str, kwargs: Mapping[str, Any], result: Any) -> None:
        """Of an outermost module."""
        if not self._settings.checks(self._steps.step):
            return
        results = named_results(result, lambda x: isinstance(x, torch.Tensor))
        shapes = {}
        for key, tensor in results.items():
            name = self._add_output(
                path if key == "output" else f"{path}.{key}", self._recorder.value_of(tensor)
            )
            if name is not None:
                shapes[name] = tensor.shape
        given = {name: x for name, x in kwargs.items() if isinstance(x, torch.Tensor)}
        flags = mask_flags({name: x.shape for name, x in given.items()}, shapes)
        if flags:
            arguments = self._recorder.tape.arguments
            with Unobserved():
                arguments.append(
                    self._recorder.layout.frozen(
                        given["attention_mask"], f"attention_mask.{len(arguments)}"
                    ).value
                )
            self._flags += [x if x.startswith("--") else f"{x}.{len(arguments) - 1}" for x in flags]
        self._awaits_backward |= any(x.requires_grad for x in results.values())
        # Many calls with gradients and no backward pass are inference that lacks `no_grad`.
        if not self._awaits_backward or (
            self._is_long()
            and not self._steps.has_optimizer
            and len(self._recorder.tape.outputs) > len(results)
        ):
            self.judge()

    def end_backward(self, finished: Pass) -> None:
        self.guarded(self._note_pass)(finished)
        self._session.react()

    def _note_pass(self, finished: Pass) -> None:
        tape = self._recorder.tape
        for loss in finished.losses:
            if loss not in tape.outputs.values():
                self._add_output("loss", loss)
        are_finite = _is_finite(value for _, value in finished.gradients)
        names = {
            id(x): f"weight {name}" if name.startswith("of shape") else name
            for _, name, x in self._modules.weights_and_buffers()
        }
        seeded = _following_seeds(tape)
        for leaf, value in finished.gradients if are_finite else ():
            if value in seeded:
                self._add_output(f"gradient/{names.get(id(leaf), 'input')}", value)
        self.judge()

    def end_step(self) -> None:
        self.judge()
        self._follower.forget_calls()

    def judge(self) -> None:
        tape, flags = self._recorder.tape, self._flags
        self._recorder, self._flags = Recorder(self._limit or default_limit()), []
        self._awaits_backward = False
        watcher = self._session.watcher
        for entry in tape.surrogates:
            watcher.add_surrogate(self._site(entry))
        if all("view" in entry.fields for entry in tape.entries):
            return
        if self._limit:
            flags += ["--max-memory", str(self._limit)]
        self._is_judging = True
        try:
            report = judging.judge(tape, f"step {self._steps.step}", flags)
        except InputError as error:
            watcher.add_gap(engine.GapKind.unchecked_step, str(error), None)
        else:
            self._take(tape, report)
        finally:
            self._is_judging = False

    def _site(self, entry: Entry | None) -> Any:
        return (entry.place if entry and entry.place else self.place_here("an input")).site()

    def _take(self, tape: Tape, report: Report) -> None:
        watcher = self._session.watcher
        entry = judging.culprit_entry(tape, report)
        is_allowed = bool(entry and entry.place and entry.place.origin.is_allowed)
        watcher.take_check(report.json, self._site(entry), is_allowed)
        if report.verdict == "incomplete":
            watcher.add_gap(engine.GapKind.unchecked_step, report.data["obstacle"], None)
        unjudged = {name for group in report.data["not_judged"] for name in group["ops"]}
        for each in tape.entries:
            # No bound holds after inf or NaN, which the watch follows by itself.
            if (
                each.name in unjudged
                and each.place is not None
                and _is_finite([*values_read(each), *each.outputs])
            ):
                watcher.add_gap(
                    engine.GapKind.unchecked_op, each.op, engine_line(each.place.origin.source)
                )
        folder, culprit = self._settings.reproducer, report.culprit
        is_kernel = culprit is not None and culprit.cause in ("wrong-result", "layout")
        if folder is not None and entry is not None and is_kernel and not is_allowed:
            script.write(entry, Path(folder))
