"""One line that tells how far long work has come."""

import math
import sys
import threading
import time

DELAY_SECONDS = 1.0
PACE_SECONDS = 2.0


class Progress:
    """It shows only in a terminal or a notebook, and only for the main thread."""

    def __init__(self, is_wanted: bool) -> None:
        is_seen = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        is_main = threading.current_thread() is threading.main_thread()
        self.is_on = is_wanted and is_seen and is_main
        self.due = time.monotonic() + DELAY_SECONDS
        self.width = 0
        # When the current pass was first seen, and how far it was then and at the last look.
        self.start = ("", 0.0, 0)
        self.done = 0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.wipe()

    def show(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self.start[0] or done < self.done:
            self.start = (stage, now, done)
        self.done = done
        if self.is_on and now >= self.due:
            line = f"opdiff: {stage}, {min(done + 1, total)} of {total}"
            seconds, steps = now - self.start[1], done - self.start[2]
            if seconds >= PACE_SECONDS and steps > 0:
                line += f", {math.ceil(seconds / steps * (total - done))} s left"
            print("\r" + line.ljust(self.width), end="", file=sys.stderr, flush=True)
            self.width = len(line)

    def print_line(self, line: str) -> None:
        self.wipe()
        print(line, file=sys.stderr)

    def wipe(self) -> None:
        # With spaces, since a notebook knows no escape that clears a line.
        if self.width:
            print("\r" + " " * self.width, end="\r", file=sys.stderr, flush=True)
        self.width = 0
