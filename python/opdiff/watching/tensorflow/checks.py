"""`--check`: has the engine judge a step's tape."""

import json
import tempfile
from pathlib import Path
from typing import Any

from opdiff import library
from opdiff.case import Case
from opdiff.job import Job, LiveModel
from opdiff.tensor_files import write_capture
from opdiff.tensorflow.events import Op
from opdiff.watching.engine import engine
from opdiff.watching.settings import Settings
from opdiff.watching.tensorflow.places import Locator, engine_line
from opdiff.watching.tensorflow.tape import Tape


def _model_of(case: Case, step: int) -> LiveModel:
    flags = ["--precision", case.precision] if case.precision else []
    return LiveModel(f"step {step}", [case], flags)


def check_tape(
    watcher: Any, locator: Locator, settings: Settings, tape: Tape, place: Op, has_skipped: bool
) -> None:
    with tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
        case = tape.case(Path(folder), has_skipped)
        if case is None:
            return
        flags = ["--max-memory", settings.max_memory] if settings.max_memory else []
        text, _ = library.judge(Job("run", _model_of(case, place.step), flags, is_task=True))
    report = json.loads(text)
    for each in report["unsupported"]:
        source = tape.places[each["ops"][0]].origin.source
        watcher.add_gap(engine.GapKind.unchecked_op, each["type"], engine_line(source))
    if report["verdict"] == "incomplete":
        watcher.add_gap(engine.GapKind.unchecked_step, report["obstacle"], None)
    culprit = tape.places.get((report["culprit"] or {}).get("op", ""))
    # An input is blamed only for NaN, and whether that does harm is the watch's own business.
    if culprit is not None or report["culprit"] is None:
        op = culprit or place
        watcher.take_check(text, locator.site(op), locator.is_allowed(op))


def capture_of(tape: Tape, step: int) -> bytes | None:
    """A file that `opdiff run` and `opdiff reduce` take."""
    with tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
        case = tape.case(Path(folder), False)
        if case is None:
            return None
        write_capture(_model_of(case, step), Path(folder, "step.h5"))
        return Path(folder, "step.h5").read_bytes()
