"""Chooses what does the judging."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from opdiff.job import Answer, Job


class Engine(Protocol):
    def judge(self, job: Job) -> Answer: ...

    def load_reports(self, paths: Sequence[Path]) -> Answer: ...

    def page_of(self, json_text: str) -> str: ...


def engine() -> Engine:
    if os.environ.get("OPDIFF_BINARY"):
        from opdiff import binary

        return binary
    from opdiff import library

    return library
