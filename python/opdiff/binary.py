"""The engine, as the executable that OPDIFF_BINARY names."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from opdiff.errors import InputError, OpdiffError
from opdiff.job import Answer, Job, LiveModel
from opdiff.options import joined
from opdiff.paths import StrPath


def binary_path() -> Path:
    path = Path(os.environ.get("OPDIFF_BINARY") or Path(__file__).parent / "native/bin/opdiff")
    if not path.is_file():
        raise OpdiffError(f"there is no {path}; install with pip, or set OPDIFF_BINARY to a build")
    return path.absolute()


def call(arguments: Sequence[StrPath], given: str = "", folder: Path | None = None) -> Answer:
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
    text = done.stderr
    # The lines of --verbose come first, and only they are indented.
    while text.startswith(" "):
        line, _, text = text.partition("\n")
        print(line, file=sys.stderr)
    message = text.strip().removeprefix("error: ")
    if done.returncode == 2:
        raise InputError(message)
    if done.returncode not in (0, 1, 3) or not done.stdout:
        raise OpdiffError(message or f"the binary ended with status {done.returncode}")
    return done.stdout, text


def write_subject(job: Job, folder: Path) -> list[StrPath]:
    """Gives the words that name the files."""
    from opdiff.tensor_files import npz_of, write_capture

    subject = job.subject
    if isinstance(subject, LiveModel):
        write_capture(subject, folder / "capture.h5")
        return [folder / "capture.h5"]
    words: list[StrPath] = [subject.path]
    for flag, samples in [("--inputs", subject.inputs), ("--recorded", subject.recorded)]:
        for label, tensors in samples.items():
            (folder / label).write_bytes(npz_of(tensors))
            words.append(f"{flag}={label if job.is_task else folder / label}")
    return words


def judge(job: Job) -> Answer:
    with tempfile.TemporaryDirectory(prefix="opdiff-") as name:
        words = [job.command, *write_subject(job, Path(name)), *joined(job.flags), "--json=-"]
        words += ["--anonymize"] * job.anonymize + ["--verbose"] * job.verbose
        return call(words, folder=Path(name) if job.is_task else None)


def load_reports(paths: Sequence[Path]) -> Answer:
    return call(["report", *paths, "--json=-"])


def page_of(json_text: str) -> str:
    return call(["report", "/dev/stdin", "--html=-"], json_text)[0]
