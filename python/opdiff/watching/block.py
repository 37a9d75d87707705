"""`with opdiff.watch():`"""

import dataclasses
import functools
import importlib
import importlib.util
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar

from opdiff.errors import InputError, OpdiffError
from opdiff.paths import StrPath
from opdiff.report import Report
from opdiff.watching import ranks, report_files
from opdiff.watching.patches import Patches
from opdiff.watching.report_files import printable
from opdiff.watching.settings import Settings, choosing_steps

# By the module that a program imports, the package that adapts it.
_ADAPTERS = {"torch": "pytorch", "tensorflow": "tensorflow"}
_GRAVITY = {"agree": 0, "incomplete": 1, "diverged": 2}


class Diverged(Exception):
    """Inf or NaN has reached a result, a loss or the model's state."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def _ending_of(error: BaseException | None) -> str:
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return "finished"
    if isinstance(error, Diverged):
        return "stopped"
    is_interrupt = isinstance(error, KeyboardInterrupt)
    return "interrupted" if is_interrupt else "failed"


def _computes_in_jax() -> bool:
    """TensorFlow imports JAX if it is there, but does not start it."""
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


class Watch:
    """Watches the block of a `with` statement. Afterwards `report` holds what it found."""

    running: ClassVar[list["Watch"]] = []

    def __init__(self, settings: Settings, program: str) -> None:
        self.settings = settings
        self.facts: Any = None  # the engine's own form of the report
        self.program = program
        self._sessions: dict[str, Any] = {}
        self._waiting = Patches()
        self.is_replay = False
        self._is_open = False
        self._has_paused = False
        self._baseline: Any = None

    @property
    def report(self) -> Report:
        if self.facts is None:
            raise OpdiffError("the report is ready only after the `with` block")
        return Report(self.facts.json(), self.facts.text(False))

    def __enter__(self) -> "Watch":
        if self._is_open:
            raise OpdiffError("this watch is running already")
        if not any(map(importlib.util.find_spec, _ADAPTERS)):
            raise InputError(
                "watching needs PyTorch or TensorFlow, and neither is installed; "
                "run `pip install torch` or `pip install tensorflow`"
            )
        self.settings = report_files.checked(self.settings, self.program)
        if self.settings.baseline is not None:
            self._baseline = report_files.read_baseline(self.settings.baseline)
        self._is_open, self._has_paused, self.facts = True, False, None
        self.running.append(self)
        for module in _ADAPTERS:
            self._waiting.once_imported(module, functools.partial(self._open_session, module))
        return self

    def _open_session(self, name: str, module: Any) -> None:
        adapter = importlib.import_module(f"opdiff.watching.{_ADAPTERS[name]}.session")
        self._sessions[name] = adapter.Session(self.settings, self._react)
        self._sessions[name].open()

    def replay(self, run: Callable[[], Any]) -> None:
        """Runs a saved culprit, whose own result then counts as the program's."""
        self.is_replay = True
        # A mark lasts only as long as its tensor.
        result = run()
        if "torch" in self._sessions:
            self._sessions["torch"].judge_replay()
        del result

    def _leading(self) -> str | None:
        """A program may import both frameworks, and compute in one, or only load data in one."""

        def weight(name: str) -> tuple[int, int]:
            facts = self._sessions[name].report(self._run("finished"))
            counts = facts.ops > 0 or facts.verdict == "diverged"
            return _GRAVITY[facts.verdict] if counts else -1, facts.ops

        return max(self._sessions, key=weight, default=None)

    def _facts(self, ending: str, error: BaseException | None = None) -> Any:
        from opdiff.watching.engine import engine

        name = self._leading()
        watcher = engine.Watcher() if name is None else self._sessions[name].watcher
        if _computes_in_jax():
            watcher.add_gap(engine.GapKind.no_ops, "JAX", None)
        run = self._run(ending, error)
        facts = watcher.report(run, 0) if name is None else self._sessions[name].report(run)
        return self.as_asked(facts)

    def as_asked(self, facts: Any) -> Any:
        """With the changes since the baseline, and without the source text if that is unwanted."""
        if self._baseline is not None:
            facts = facts.held_to(self._baseline, printable(self.settings.baseline))
        return facts if self.settings.source else facts.without_source()

    def _run(self, ending: str, error: BaseException | None = None) -> Any:
        from opdiff.watching.engine import engine

        run = engine.WatchReport()
        run.program = printable(self.program)
        rank, run.world_size = ranks.place_in_world()
        run.ranks = [rank]
        run.ending = engine.Ending[ending]
        if ending == "failed":
            run.error = printable(traceback.format_exception_only(error)[0].splitlines()[0][:300])
        return run

    def _react(self, is_ruined: bool) -> None:
        stops = is_ruined and self.settings.stop
        self._pause()
        if stops:
            facts = self._facts("stopped")
            raise Diverged(Report(facts.json(), facts.text(False)))

    def _pause(self) -> None:
        if not self.settings.breaks or self._has_paused or not self._sessions:
            return
        from opdiff.watching.debugger import stop_in_debugger

        facts = self._facts("stopped")
        if facts.verdict == "diverged":
            self._has_paused = True
            # Quitting the debugger must lose nothing.
            self._save(facts)
            print(facts.text(sys.stderr.isatty()), file=sys.stderr, flush=True)
            stop_in_debugger(self._sessions[self._leading() or ""].culprit_frame())

    def _save(self, facts: Any) -> None:
        settings = ranks.own_settings(self.settings, facts)
        report_files.write(settings, facts)
        if settings.trace is None:
            return
        if self._leading() == "tensorflow":
            if content := self._sessions["tensorflow"].trace():
                report_files.write_whole(settings.trace, content)
        elif importlib.util.find_spec("torch") is not None:
            from opdiff.watching.pytorch import reproducer

            evidence = self._sessions["torch"].watcher.evidence if self._sessions else None
            content = reproducer.encoded(facts, evidence.call if evidence else None)
            report_files.write_whole(settings.trace, content)

    def __exit__(
        self, kind: object, error: BaseException | None, frames: TracebackType | None
    ) -> None:
        self._is_open = False
        self._waiting.close()
        self.running.remove(self)
        sessions = list(self._sessions.values())
        for session in reversed(sessions):
            session.close(error)
        self.facts = self._facts(_ending_of(error), error)
        self._pause()
        self._save(self.facts)
        self._sessions = {}
        unused = list(self.settings.allow) if sessions else []
        for session in sessions:
            session.release()
            unused = [x for x in unused if x not in session.locator.matched_patterns]
        if unused:
            warnings.warn(f"no module, function or op matched {unused}", stacklevel=2)


def watch(
    *,
    stop: bool = True,
    allow: str | Iterable[str] = (),
    check: bool = False,
    check_every: int | None = None,
    check_steps: str | range | tuple[int, int | None] | None = None,
    max_memory: str | int | None = None,
    reproducer: StrPath | None = None,
    from_step: int = 0,
    once_a_step: bool = False,
    breakpoint: bool = False,
    json: StrPath | None = None,
    html: StrPath | None = None,
    junit: StrPath | None = None,
    trace: StrPath | None = None,
    sarif: StrPath | None = None,
    baseline: StrPath | None = None,
    source: bool = True,
) -> Watch:
    """Names the step, the op and the line at which the code in a `with` block goes wrong.

    >>> with opdiff.watch(stop=False) as watch:
    ...     train()
    >>> watch.report.culprit

    The code is PyTorch's or TensorFlow's.
    The keywords are the flags of `opdiff watch`. Unless `stop` is false, inf or NaN in a result, a
    loss or the model's state raises `opdiff.Diverged`.
    """
    if from_step < 0:
        raise InputError(f"from_step must be 0 or more, but is {from_step}")
    patterns = (allow,) if isinstance(allow, str) else tuple(allow)
    settings = Settings(stop, patterns, from_step, once_a_step, breakpoint)
    settings = dataclasses.replace(settings, json=json, html=html, junit=junit, trace=trace)
    settings = dataclasses.replace(settings, sarif=sarif, baseline=baseline, source=source)
    limit = None if max_memory is None else str(max_memory)
    settings = dataclasses.replace(settings, check=check, max_memory=limit, reproducer=reproducer)
    settings = choosing_steps(settings, check_every, check_steps)
    return Watch(settings, Path(sys._getframe(1).f_code.co_filename).name)
