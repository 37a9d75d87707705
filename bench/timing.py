"""Times a command, and reads its memory."""

import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: int
    # Without the pages of mapped files, which the system can drop at any time.
    own_peak: int
    cpu: float  # seconds, on all threads together

    def __str__(self) -> str:
        return f"{self.cpu:.3g} s of CPU, {self.peak / 2**20:.0f} MiB"


def memory_of(process: int) -> tuple[int, int]:
    """Its peak so far, and its own memory now."""
    try:
        lines = Path(f"/proc/{process}/status").read_text().splitlines()
    except OSError:
        return 0, 0
    fields = {line.split(":")[0]: line.split()[1] for line in lines if line.endswith(" kB")}
    return int(fields.get("VmHWM", 0)) << 10, int(fields.get("RssAnon", 0)) << 10


def once(command: Command, exit_code: int) -> Cost:
    # The peak that wait4 gives would start from this script's own size.
    samples = [(0, 0)]
    ended = threading.Event()
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)

        def watch() -> None:
            while not ended.wait(0.01):
                samples.append(memory_of(process.pid))

        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        ended.set()
        if process.returncode != exit_code:
            log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
            text = log.read().decode(errors="replace")
            raise SystemExit(f"{command} gave exit {process.returncode}:\n{text}")
    peak, own_peak = (max(sizes) for sizes in zip(*samples, strict=True))
    return Cost(seconds, peak, own_peak, usage.ru_utime + usage.ru_stime)


def measure(command: Command, runs: int, exit_code: int = 0) -> Cost:
    """The median times, and the highest peaks."""
    costs = [once(command, exit_code) for _ in range(runs)]
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        max(cost.peak for cost in costs),
        max(cost.own_peak for cost in costs),
        statistics.median(cost.cpu for cost in costs),
    )
