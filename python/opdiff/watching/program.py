"""Runs a script or a module in this process, as `python` itself would."""

import builtins
import importlib.machinery
import runpy
import sys
import types
from pathlib import Path

_OWN_FILES = (str(Path(__file__).parents[1]), "<frozen runpy>")


def run_script(script: str, arguments: list[str]) -> None:
    path = Path(script).absolute()
    sys.argv = [script, *arguments]
    sys.path[0] = str(path.resolve().parent)
    main = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", str(path))
    vars(main).update(__file__=str(path), __loader__=loader, __builtins__=builtins, __cached__=None)
    sys.modules["__main__"] = main
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(main))


def run_module(name: str, arguments: list[str]) -> None:
    sys.argv = [name, *arguments]
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _without_own_frames(frames: types.TracebackType | None) -> types.TracebackType | None:
    kept = []
    is_inside = False
    while frames is not None:
        file = frames.tb_frame.f_code.co_filename
        # The mode calls each op through a function of PyTorch's that the program does not.
        is_inside = file.startswith(_OWN_FILES) or (is_inside and file.endswith("torch/_ops.py"))
        if not is_inside:
            kept.append(frames)
        frames = frames.tb_next
    for each in reversed(kept):
        frames = types.TracebackType(frames, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return frames


def show_failure(error: BaseException) -> None:
    """Prints what Python would have printed."""
    if not isinstance(error, SystemExit):
        frames = _without_own_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
    elif error.code is not None and not isinstance(error.code, int):
        print(error.code, file=sys.stderr)
