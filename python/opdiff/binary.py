"""Runs the binary, which does all the judging."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

StrPath = str | os.PathLike[str]


class OpdiffError(Exception):
    """opdiff could give no report."""


class InputError(OpdiffError, ValueError):
    """The model, the inputs or an option is at fault."""


def binary_path() -> Path:
    path = Path(os.environ.get("OPDIFF_BINARY") or Path(__file__).parent / "native/bin/opdiff")
    if not path.is_file():
        raise OpdiffError(f"there is no {path}; install with pip, or set OPDIFF_BINARY to a build")
    return path.absolute()


def call(
    arguments: Sequence[StrPath], given: str = "", folder: Path | None = None
) -> tuple[str, str]:
    """Gives the report that was asked for as `-`, and the text."""
    done = subprocess.run(
        [binary_path(), *arguments],
        input=given,
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    message = done.stderr.strip().removeprefix("error: ")
    if done.returncode == 2:
        raise InputError(message)
    if done.returncode not in (0, 1, 3) or not done.stdout:
        raise OpdiffError(message or f"the binary ended with status {done.returncode}")
    return done.stdout, done.stderr
