"""`--break`"""

import pdb
import signal
import sys
from pathlib import Path
from types import FrameType, TracebackType

_PACKAGE = str(Path(__file__).parents[1])


def _is_under_gdb() -> bool:
    return "\nTracerPid:\t0\n" not in Path("/proc/self/status").read_text()


def stop_in_debugger(place: tuple[FrameType, int] | None) -> None:
    """At that frame and line. The frame may have returned since, but it keeps its variables."""
    if _is_under_gdb():
        # A tracer other than gdb hands the signal on, and by default it would dump core.
        before = signal.signal(signal.SIGTRAP, lambda *_: None)
        signal.raise_signal(signal.SIGTRAP)
        signal.signal(signal.SIGTRAP, before)
        return
    if place is None:
        print("opdiff: the culprit's frame is gone, so pdb cannot stop there", file=sys.stderr)
        return
    innermost, line = place
    frames = TracebackType(None, innermost, innermost.f_lasti, line)
    frame = innermost.f_back
    while frame is not None and not frame.f_code.co_filename.startswith(_PACKAGE):
        frames = TracebackType(frames, frame, frame.f_lasti, frame.f_lineno)
        frame = frame.f_back
    pdb.post_mortem(frames)
